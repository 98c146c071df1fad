"""What one run of a declared job needs. No input or output: only the rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tpustack.jobs.record import RunRecord
from tpustack.jobs.survey import KeeperStatus
from tpustack.worker.job.rules import ENDED

KEEPS_ITS_CODE = (
    "it goes on with the code that it began with. For the new code, run `tpustack job restart` "
    "after this `up`"
)


@dataclass(frozen=True)
class WantedJob:
    command: str
    snapshot: str | None
    is_healing: bool = False
    is_applied: bool = True
    """False after an `up` that failed to start it, whose command `heal` must not apply."""
    is_shared: bool = False
    """Whether other copies have the same runs. An `up` may have got further with those."""


@dataclass(frozen=True)
class Decision:
    action: Literal["leave", "settle", "begin", "resume", "update"]
    """`settle` writes an outcome that only the workers know into the record. `update` changes
    what a running keeper does next."""
    why: str = ""
    stops_first: bool = False


def decide(
    wanted: WantedJob, record: RunRecord | None, workers: Sequence[KeeperStatus]
) -> Decision:
    """`workers` has the job's status on every worker: empty where it never ran.

    A keeper that is alive here is one of the first release, which runs a single attempt.
    """
    alive = [status for status in workers if status.get("alive")]
    if not all(is_of(record, status) for status in alive):
        return Decision("leave", "a job of this name that is not in its record is running")
    if record is None:
        return Decision("begin", "it has no record")
    follows_record = wanted.is_healing and (alive or not wanted.is_applied)
    if wanted.command != record.command and not follows_record:
        if wanted.is_healing and wanted.is_shared:
            return Decision("leave", "another copy has another command. Run `up`")
        return Decision("begin", "its command changed", stops_first=bool(alive))
    own = [status for status in workers if is_of(record, status)]
    if record.state == "running" and (ended := [s for s in own if s.get("outcome") in ENDED]):
        return Decision("settle", f"it {ended[0]['outcome']}")
    if record.state in ENDED:
        if record.state != "finished" and has_new_code(wanted, record):
            return Decision("begin", f"it {record.state}, and its code changed", bool(alive))
        return Decision("leave", f"it {record.state}{f' ({record.reason})' * bool(record.reason)}")
    if not alive:
        if not record.attempt:
            is_outdated = has_new_code(wanted, record)
            return Decision("begin" if is_outdated else "resume", "it has yet to start")
        return Decision("resume", record.reason or "it was interrupted")
    if has_lost_a_worker(workers):
        return Decision("resume", "it has lost a worker", stops_first=True)
    return Decision("leave", KEEPS_ITS_CODE if has_new_code(wanted, record) else "")


def is_of(record: RunRecord | None, status: KeeperStatus) -> bool:
    attempt = (status.get("runId"), status.get("attempt"))
    return record is not None and attempt == (record.run_id, record.attempt)


def has_new_code(wanted: WantedJob, record: RunRecord) -> bool:
    return wanted.snapshot != record.snapshot and not wanted.is_healing


def has_lost_a_worker(workers: Sequence[KeeperStatus]) -> bool:
    """Of a job that is alive on some of them."""
    is_cut_off = (
        not each or (not each["alive"] and each["state"] in ("interrupted", "not started"))
        for each in workers
    )
    return any(is_cut_off) or len({each.get("id") for each in workers}) > 1
