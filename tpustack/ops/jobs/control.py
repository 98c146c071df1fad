"""`job stop` and `job restart`."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from tpustack.base.errors import BadInput, TpustackError
from tpustack.base.notices import Notify
from tpustack.base.parallel import parallel_map
from tpustack.jobs.declared import DeclaredJob, wanted_of
from tpustack.jobs.launch import GRACE_SECONDS
from tpustack.jobs.plan import new_record, settled
from tpustack.jobs.record import JobStore, Run, RunRecord
from tpustack.jobs.remote import raise_any
from tpustack.jobs.survey import JobListing, KeeperStatus, stop_job, survey
from tpustack.ops.jobs.sites import JobSite, declaring
from tpustack.reconcile.examine import lacking
from tpustack.reconcile.marks import find_marks
from tpustack.ssh.connections import Connections
from tpustack.worker.job.rules import DUE

_MOST_ROUNDS = 10


def the_one_meant(name: str, sites: Sequence[JobSite]) -> list[JobSite]:
    """The TPUs of the one declared job of that name. Empty if none declares it."""
    groups = declaring(name, sites)
    if len(groups) > 1:
        keys = " and ".join(group[0].key for group in groups)
        raise BadInput(f"'{name}' is declared on {keys}. Say which you mean.")
    return groups[0] if groups else []


def stop(
    name: str,
    sites: Sequence[JobSite],
    found: JobListing,
    connections: Connections,
    grace: float,
    notify: Notify,
) -> None:
    running = found.hosts_running(name)
    keys = {host.tpu.get("key", "") for host in running}
    if keys:  # where it runs tells which is meant
        groups = (g for g in declaring(name, sites) if any(site.key in keys for site in g))
        group = next(groups, [])
    else:
        group = the_one_meant(name, sites)
    if len(keys) > 1 and not keys <= {site.key for site in group}:
        raise BadInput(f"'{name}' runs on {' and '.join(sorted(keys))}. Say which you mean.")
    if running:
        notify(f"Stopping '{name}'. It has {grace:g} s to save its work.")
    if group:
        _stop_declared(name, group, connections, grace, notify)
    else:
        stop_job(name, running, connections, grace, "stopped")


def _stop_declared(
    name: str, group: Sequence[JobSite], connections: Connections, grace: float, notify: Notify
) -> None:
    """Also its runs that wait, and those that have lost their TPU, so that nothing starts them.

    One copy of a sweep gives up only the run that it has.
    """
    job = group[0].jobs[name]
    wanted, keys = wanted_of(job, healing=True), {site.key for site in group}
    others = set(job.get("otherCopies") or ()) - keys

    def stopped(run: Run, workers: Sequence[KeeperStatus] | None) -> RunRecord | None:
        if run.state in DUE and not others:
            record = run.record or new_record(wanted, run)
        elif run.record and run.state == "running" and run.record.copy not in others:
            if workers is None:
                return None
            if known := settled(run, workers):
                return known
            record = run.record
        else:
            return None
        return replace(record, state="stopped", reason="it was told to stop")

    store = JobStore.of(job)
    with suppress(TpustackError):  # its processes are stopped even without its bucket
        _rewrite(store, lambda run: stopped(run, None))
    hosts = [host for site in group for host in site.all_hosts]
    workers = list(stop_job(name, hosts, connections, grace, "stopped").values())
    try:
        _rewrite(store, lambda run: stopped(run, workers))
    except TpustackError as error:
        if not any(workers):
            raise
        notify(f"warning: Its workers have stopped it, but `heal` may start it again. {error}")


def restart(
    name: str, group: Sequence[JobSite], connections: Connections, notify: Notify, *, fresh: bool
) -> None:
    """With the code and settings that `up` last applied."""
    job = group[0].jobs[name]
    store, wanted = JobStore.of(job), wanted_of(job, healing=True)
    if fresh and set(job.get("otherCopies") or ()) - {site.key for site in group}:
        raise BadInput(f"The copies share the runs of '{name}'. To begin all anew, name no TPU.")
    if store.each and not fresh and all(run.state == "finished" for run in store.read()):
        raise BadInput(f"Every run of '{name}' has finished. To run them all anew, add --fresh.")

    def again(run: Run) -> RunRecord | None:
        record = run.record
        if store.each and not fresh and run.state not in ("failed", "stopped"):
            return None
        if fresh or record is None or record.command != wanted.command:
            return new_record(wanted, run)
        due = replace(record, state="waiting", reason="it was restarted", failures=0)
        return replace(due, snapshot=wanted.snapshot, launch=secrets.token_hex(8))

    found = survey([host for site in group for host in site.all_hosts], connections)
    raise_any(found.errors)
    before = [run.record.snapshot for run in store.read() if run.record and again(run)]
    if not fresh and set(before) - {wanted.snapshot}:
        notify(f"'{name}' goes on with the newer code that `up` has applied.")
    # The records come first. A job that seemed to have ended could lose its TPU to `when_done`.
    _rewrite(store, again)
    running = found.hosts_running(name)
    if running and (fresh or not store.each):
        notify(f"Stopping '{name}'. It has {GRACE_SECONDS} s to save its work.")
        stop_job(name, running, connections, GRACE_SECONDS, "interrupted")
    parallel_map(lambda site: _start(name, site, connections, notify), group)


def _start(name: str, site: JobSite, connections: Connections, notify: Notify) -> None:
    """Also the jobs that come after it, which gave up waiting when it ended."""
    hosts = site.all_hosts
    marks = find_marks(hosts, connections)
    if not hosts or any(lacking(software, hosts, marks) for software in site.software):
        why = "its playbooks have yet to finish" if hosts else f"it is {site.phase}"
        notify(f"{site.key}: '{name}' waits, since {why}. `up`, `heal` or the watcher starts it.")
        return
    later = [j for j in site.jobs.values() if name in (e["name"] for e in j.get("after") or ())]
    for job in (site.jobs[name], *later):
        declared = DeclaredJob.of(job, hosts, connections, healing=True)
        plan = declared.apply(lambda step: None, has_news=True)
        if job["name"] == name and plan.decision.action == "leave" and plan.decision.why:
            notify(f"{site.key}: {plan.describe(name, done=True)}")


def _rewrite(store: JobStore, change: Callable[[Run], RunRecord | None]) -> None:
    """Gives each run what `change` makes of it, once, though keepers write too."""
    done: set[str] = set()
    for _ in range(_MOST_ROUNDS):
        runs = (run for run in store.read() if run.place not in done)
        writes = [(run, record) for run in runs if (record := change(run))]
        results = parallel_map(lambda write: store.write(*write), writes)
        done |= {run.place for (run, _), is_in in zip(writes, results, strict=True) if is_in}
        if all(results):
            return
    raise TpustackError(f"Someone else keeps changing {store.url(store.folder)}. Try again.")
