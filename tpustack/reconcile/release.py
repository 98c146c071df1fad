"""Whether a TPU is to be given back for being done or idle, and whether it then stays so.

A Slice's `release` has `whenIdle` in seconds, and for `when_done` the declared `jobs`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tpustack.base.errors import TpustackError
from tpustack.reconcile.examine import connect_to_hosts
from tpustack.reconcile.findings import Finding, Verdict
from tpustack.reconcile.idleness import IdleClock
from tpustack.reconcile.needs import has_expired
from tpustack.reconcile.record import Record
from tpustack.reconcile.stores import UNUSABLE, Store
from tpustack.reconcile.values import Properties
from tpustack.ssh import inventory
from tpustack.tpu.refusals import RUN_ENDED

if TYPE_CHECKING:
    from tpustack.remote.program import Program
    from tpustack.ssh.host import Host

DONE = "Its jobs have ended."
_SILENCE = 60.0  # seconds


@dataclass(frozen=True)
class Activity:
    busy: str | None
    """Who is using it, in words."""
    quiet_for: float
    """Seconds since the last use that left a trace on a worker."""


def policy_of(tpu: Properties) -> Properties:
    return {} if tpu.get("protect") else tpu.get("release") or {}


def is_done(record: Record) -> bool:
    """Not while the jobs differ from the declared ones: an `up` is on its way to them."""
    declared = policy_of(record.tpu).get("jobs")
    applied = {job["name"]: job for job in record.jobs}
    if not declared or not all(_is_applied(job, applied.get(job["name"])) for job in declared):
        return False
    return not _jobs_have_work(record)


def _jobs_have_work(record: Record) -> bool:
    from tpustack.jobs.progress import has_work

    return has_work(record.jobs)


def _is_applied(declared: Properties, applied: Properties | None) -> bool:
    if applied is None:
        return False
    # Its `snapshot` may be the first release's packing of the code that was staged.
    applied = {**applied, "snapshot": applied.get("staged", applied.get("snapshot"))}
    return _terms_of(declared) == _terms_of(applied)


def _terms_of(job: Properties) -> list[object]:
    """All that decides whether it has work."""
    keys = ["bucket", "folder", "command", "each", "snapshot", "otherCopies"]
    earlier = [each["folder"] for each in job.get("after") or ()]
    return [earlier, *(job.get(key) or None for key in keys)]


def up_has_no_work(tpu: Properties, *, counts_new_code: bool = True) -> bool:
    """Under `when_done`. Unlike `heal`, `up` also starts a failed job whose code has changed."""
    if not (jobs := policy_of(tpu).get("jobs")):
        return False
    from tpustack.jobs.progress import progress_of

    for job in jobs:
        progress = progress_of(job)
        ended = [run.record for run in progress.runs if run.state in ("failed", "stopped")]
        has_new_code = any(each.snapshot != job.get("snapshot") for each in ended if each)
        if progress.has_work or (has_new_code and counts_new_code):
            return False
    return True


def why_it_stays_released(record: Record, store: Store, now: float) -> str | None:
    """For a TPU that is not running. Raises if that cannot be told."""
    clock = IdleClock(store, record.tpu)
    if reason := clock.why_released() or (DONE if is_done(record) else None):
        return reason
    return clock.reason if clock.has_added_up(now) and not _jobs_have_work(record) else None


def why_released(tpu: Properties, store: Store, now: float | None = None) -> str | None:
    """For a TPU that is known to be released."""
    if tpu.get("enabled") is False:
        return "It has `enabled: false`."
    if has_expired(tpu, now):
        return f"It expired at {tpu['expires']}."
    with suppress(*UNUSABLE):
        if idle := IdleClock(store, tpu).why_released():
            return idle
        if up_has_no_work(tpu, counts_new_code=False):
            return DONE
    return RUN_ENDED if tpu.get("runEnds") else tpu.get("reason")


def release_due(record: Record, tpu: Properties, store: Store, now: float) -> Finding | None:
    """For a ready TPU: that it is to be released, or why it stays though its jobs have ended.

    Raises if a worker or a job's record cannot be read.
    """
    clock, done = IdleClock(store, tpu), is_done(record)
    if not done and (not clock.limit or _jobs_have_work(record)):
        clock.reset()
        return None
    activity = activity_of(inventory.worker_hosts(tpu, record.private_key))
    if activity.busy:
        clock.reset()
        stays = Finding(Verdict.WELL, "ready", f"{DONE} It stays while {activity.busy}.")
        return stays if done else None
    if done or clock.has_run_out(now, activity.quiet_for):
        return Finding(Verdict.NEEDS_UPDATE, "ready", DONE if done else clock.reason)
    return None


def save_before_release(record: Record, tpu: Properties, *, interrupt: bool = False) -> None:
    """Puts its jobs' logs and outcomes in their buckets. `interrupt` lets them save their work."""
    from tpustack.jobs.launch import GRACE_SECONDS
    from tpustack.jobs.saving import save_jobs
    from tpustack.jobs.survey import stop_job

    hosts = inventory.worker_hosts(tpu, record.private_key)
    with connect_to_hosts() as connections:
        for job in record.jobs if interrupt else ():
            stop_job(job["name"], hosts, connections, GRACE_SECONDS, "interrupted")
        save_jobs(record.jobs, hosts, connections)


def activity_of(hosts: Sequence[Host]) -> Activity:
    """Raises unless every worker answers."""
    from tpustack.jobs.remote import on_all
    from tpustack.remote.process import WorkerProcess

    def ask(host: Host) -> Activity:
        def on_end(said: str) -> TpustackError:
            return TpustackError(f"{host.name} did not say whether it is in use. {said}".strip())

        connection = connections.open(host)
        process = WorkerProcess(_program(), host, connection, on_end, silence_seconds=_SILENCE)
        with closing(process):
            reply = process.receive()
        return Activity(reply["busy"] and f"{host.name} {reply['busy']}", reply["quietFor"])

    with connect_to_hosts() as connections:
        found = on_all(hosts, ask, connections)
    busy = next((each.busy for each in found if each.busy), None)
    return Activity(busy, min(each.quiet_for for each in found))


@functools.cache
def _program() -> Program:
    from tpustack.remote.program import Program

    return Program("activity", "report()")
