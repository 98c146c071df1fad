"""Puts together what the records and the workers say of each job, in the public form."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.base.notices import to_stderr
from tpustack.base.times import format_time
from tpustack.jobs.progress import JobProgress, progress_of
from tpustack.jobs.record import Run
from tpustack.jobs.survey import JobListing, describe
from tpustack.ops.jobs.sites import JobSite, declared_names, declaring, hosts_of

Entry = dict[str, Any]


def list_jobs(sites: Sequence[JobSite], found: JobListing, only: str | None = None) -> list[Entry]:
    """Where a record cannot be read, the workers have the last word."""
    names: Collection[str] = [only] if only else sorted({*found.jobs, *declared_names(sites)})
    return [entry for name in names for entry in _entries(name, sites, found)]


def _entries(name: str, sites: Sequence[JobSite], found: JobListing) -> Iterator[Entry]:
    left = dict(found.jobs.get(name, {}))
    for group in declaring(name, sites):
        try:
            progress = progress_of(group[0].jobs[name])
        except TpustackError as error:
            to_stderr(f"warning: {error}")
            continue
        store = "gs://{bucket}/{folder}".format(**group[0].jobs[name])
        own = {}
        for host in (host for host in hosts_of(group) if host in left):
            status = left[host]
            # One that was started by hand, or declared otherwise, matters while it is running.
            if status.get("store", store if status["runId"] else None) == store:
                own[host] = left.pop(host)
            elif not status["alive"]:
                del left[host]
        yield _declared(progress, group, describe(name, own))
    yield from describe(name, left)


def _declared(progress: JobProgress, group: Sequence[JobSite], starts: Sequence[Entry]) -> Entry:
    job = group[0].jobs[progress.name]
    started = [run.record.started for run in progress.runs if run.record and run.record.started]
    entry = {
        "name": progress.name,
        "state": progress.state,
        "reason": progress.reason,
        "command": job["command"],
        "started": format_time(min(started)) if started else None,
        "run_id": progress.run_id,
        "attempt": progress.attempt,
        "workers": {},
        "tpus": [site.key for site in group],
        "last_lines": list(progress.last_lines),
    }
    if progress.is_sweep:
        entry["workers"] = {name: each for s in starts for name, each in s["workers"].items()}
        entry["runs"] = [_run_of(run, group) for run in progress.runs]
    for start in () if progress.is_sweep else starts:
        if (start["run_id"], start["attempt"]) == (progress.run_id, progress.attempt):
            # The workers know first.
            keys = start if progress.state == "running" else ("started", "workers")
            entry |= {key: start[key] for key in keys}
    if entry["state"] == "running" and not job.get("otherCopies") and not group[0].hosts:
        entry |= {"state": "interrupted", "reason": f"its TPU is {group[0].phase}"}
    return entry


def _run_of(run: Run, group: Sequence[JobSite]) -> Entry:
    record = run.record if run.record and run.record.attempt else None
    tpu = record and (record.copy or group[0].key)
    is_cut_off = run.state == "running" and any(s.key == tpu and not s.hosts for s in group)
    return {
        "variables": run.variables,
        "state": "interrupted" if is_cut_off else run.state,
        "reason": record and record.reason,
        "run_id": record and record.run_id,
        "attempt": record and record.attempt,
        "tpu": tpu,
    }
