"""How far a TPU's declared jobs have got, by their records alone: no worker is asked.

A job is given as the outputs of its resource, as in an applied record's `jobs`.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.jobs.record import JobStore, Run
from tpustack.remote.output import printable
from tpustack.worker.job.rules import DUE, ENDED, is_blocking

_MOST_TELLING = ("running", "interrupted", "waiting", "failed", "stopped", "finished")


@dataclass(frozen=True)
class JobProgress:
    name: str
    state: str
    """waiting, running or interrupted; or finished, failed, stopped or blocked, which are ends.

    A run that was cut off without warning stays `running` until its TPU is healed."""
    has_work: bool
    """Whether it needs this TPU. A sweep whose last runs are on other copies does not."""
    runs: Sequence[Run]
    run_id: str | None = None
    attempt: int | None = None
    """Both are None for a sweep, and before the first attempt."""
    reason: str | None = None
    last_lines: Sequence[str] = ()
    """Of the worker that failed first."""

    @property
    def has_ended(self) -> bool:
        return self.state in (*ENDED, "blocked")

    @property
    def is_sweep(self) -> bool:
        return bool(self.runs[0].variables)

    @property
    def version(self) -> str:
        """Differs after each new run, attempt or outcome. The copies of a sweep share it."""
        seen = [
            (r.place, r.state, r.record and (r.record.run_id, r.record.attempt)) for r in self.runs
        ]
        return hashlib.sha256(repr(seen).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        return headline(self.name, self.state, self.reason, self.last_lines)


def headline(name: str, state: str, reason: str | None, last_lines: Sequence[str]) -> str:
    """A sentence, then the last lines of a failure."""
    verb = "was " if state == "stopped" else "" if state in ENDED else "is "
    text = f"Job '{name}' {verb}{state}{f': {reason}' if reason else ''}."
    return "\n".join([text, *(f"  | {line}" for line in last_lines)])


def progress_of(job: Mapping[str, Any]) -> JobProgress:
    """Raises TpustackError if a record cannot be read, which never means that it has ended."""
    store = JobStore.of(job)
    runs = store.read()
    if job.get("hasRun") and not store.each and runs[0].record is None:
        raise TpustackError(f"{store.url(runs[0].place)} is gone. `up` begins a new run.")
    if job.get("phase") != "failed":
        runs = [_under(job["command"], run) for run in runs]
    telling = min(runs, key=lambda run: _MOST_TELLING.index(run.state))
    is_due = any(run.state in DUE for run in runs)
    elsewhere = job.get("otherCopies") or ()
    runs_here = any(
        r.record and r.state == "running" and r.record.copy not in elsewhere for r in runs
    )
    found = JobProgress(job["name"], telling.state, is_due or runs_here, runs)
    if record := telling.record:
        lines = list(map(printable, record.last_lines)) if record.state == "failed" else []
        found = replace(found, reason=record.reason and printable(record.reason), last_lines=lines)
        if record.attempt and not store.each:
            found = replace(found, run_id=record.run_id, attempt=record.attempt)
    if store.each:
        found = replace(found, reason=_tally(runs, telling, found.reason))
    if is_due and not runs_here and (blocker := blocker_of(job)):
        reason = f"it comes after '{blocker}', which failed or was stopped"
        found = replace(found, state="blocked", has_work=False, reason=reason)
    return found


def has_work(jobs: Sequence[Mapping[str, Any]]) -> bool:
    """Whether any of a TPU's jobs still needs it."""
    return any(progress_of(job).has_work for job in jobs)


def failures_of(jobs: Sequence[Mapping[str, Any]]) -> list[str]:
    """In words, with their last lines. A sweep's is told by the first of its copies."""
    told = []
    for job in jobs:
        if all(job["copy"] < other for other in job.get("otherCopies") or ()):
            with suppress(TpustackError):  # whoever starts the job reports that
                progress = progress_of(job)
                told += [str(progress)] * (progress.state == "failed")
    return told


def blocker_of(job: Mapping[str, Any]) -> str | None:
    for earlier in job.get("after") or ():
        if is_blocking(run.state for run in JobStore.of(earlier).read()):
            return str(earlier["name"])
    return None


def label_of(variables: Mapping[str, str]) -> str:
    return " ".join(f"{name}={printable(value)}" for name, value in variables.items())


def _under(command: str, run: Run) -> Run:
    """A run that ended under another command is yet to begin under this one."""
    is_outdated = run.record and run.state in ENDED and run.record.command != command
    return replace(run, record=None) if is_outdated else run


def _tally(runs: Sequence[Run], telling: Run, reason: str | None) -> str:
    counts = Counter(run.state for run in runs)
    parts = [f"{counts[state]} {state}" for state in reversed(_MOST_TELLING) if counts[state]]
    tally = f"of {len(runs)} runs, {', '.join(parts)}"
    is_failure = telling.state == "failed"
    return f"{tally}; with {label_of(telling.variables)}, {reason}" if is_failure else tally
