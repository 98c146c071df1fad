"""What a whole declared job needs of one TPU: the records to write, and what to tell its keeper."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tpustack.jobs.decide import (
    KEEPS_ITS_CODE,
    Decision,
    WantedJob,
    decide,
    has_lost_a_worker,
    has_new_code,
    is_of,
)
from tpustack.jobs.record import Run, RunRecord
from tpustack.jobs.survey import KeeperStatus
from tpustack.worker.job.rules import ENDED, new_run_id

_MOST_URGENT = ("settle", "begin", "resume", "leave")


@dataclass(frozen=True)
class JobPlan:
    decision: Decision
    """For the job as a whole."""
    steps: Sequence[tuple[Run, Decision]] = ()
    writes: Sequence[tuple[Run, RunRecord]] = ()
    has_keeper: bool = False
    """Whether one is running that takes orders."""

    @property
    def due(self) -> list[Run]:
        return [run for run, step in self.steps if step.action in ("begin", "resume")]

    @property
    def abandoned(self) -> list[RunRecord]:
        """The runs that new ones take the place of."""
        begun = (run.record for run, step in self.steps if step.action == "begin")
        return [record for record in begun if record and record.attempt]

    def describe(self, name: str, *, done: bool) -> str:
        decision = self.decision
        if decision.action in ("leave", "settle", "update"):
            return decision.why and f"Job '{name}' is not started again: {decision.why}."
        first = self.steps[0][0]
        what, after = "started as a new run", ""
        if first.variables:
            what = f"started for {len(self.due)} of its {len(self.steps)} runs"
            after = f" {len(self.abandoned)} of them get a new run id." * bool(self.abandoned)
        elif self.abandoned:
            after = (
                f" The new run id leaves behind what was saved under {self.abandoned[0].run_id}."
            )
        elif decision.action == "resume" and first.record and first.record.attempt:
            record = first.record
            what = f"started again as attempt {record.attempt + 1} of run {record.run_id}"
        what = f"stopped and {what}" if decision.stops_first else what
        verb = "was" if done else "is running, and would be" if decision.stops_first else "would be"
        return f"Job '{name}' {verb} {what}: {decision.why}.{after}"


def plan_idle(
    wanted: WantedJob,
    runs: Sequence[Run],
    workers: Sequence[KeeperStatus],
    is_elsewhere: Callable[[Run], bool],
) -> JobPlan:
    """Where no keeper takes orders. `is_elsewhere` tells a run that another copy is running."""
    steps = [
        (run, Decision("leave") if is_elsewhere(run) else decide(wanted, run.record, workers))
        for run in runs
    ]
    decision = min((step for _, step in steps), key=lambda step: _MOST_URGENT.index(step.action))
    if (
        decision.action == "leave"
        and runs[0].variables
        and not any(w.get("alive") for w in workers)
    ):
        decision = Decision("leave", "none of its runs is due")
    return JobPlan(decision, steps, _writes(wanted, steps, workers))


def plan_busy(
    wanted: WantedJob,
    runs: Sequence[Run],
    workers: Sequence[KeeperStatus],
    is_orphaned: Callable[[Run], bool],
    orders: str,
) -> JobPlan:
    """Where a keeper is at work. `orders` is the digest of those that it should have."""
    alive = [status for status in workers if status.get("alive")]
    places = {run.place for run in runs}
    under_way = [s for s in alive if s.get("record") and not s.get("outcome")]
    stale = not wanted.is_healing and any(s["command"] != wanted.command for s in under_way)
    dropped = not wanted.is_healing and any(s["record"] not in places for s in under_way)
    is_broken = has_lost_a_worker(workers)

    def step(run: Run) -> Decision:
        is_stopped = (stale or is_broken) and any(is_of(run.record, each) for each in alive)
        if run.record and run.state == "running" and not (is_stopped or is_orphaned(run)):
            return Decision("leave", KEEPS_ITS_CODE if has_new_code(wanted, run.record) else "")
        return decide(wanted, run.record, [])

    steps = [(run, step(run)) for run in runs]
    # The keeper is not told to run a record that was deleted under it.
    writes = [write for write in _writes(wanted, steps, []) if write[0].record]
    behind = KEEPS_ITS_CODE if any(step.why == KEEPS_ITS_CODE for _, step in steps) else ""
    if stale or dropped:
        why = "its command changed" if stale else "`each` no longer has the run under way"
        decision = Decision("begin", why, stops_first=True)
    elif is_broken:
        decision = Decision("resume", "it has lost a worker", stops_first=True)
    elif writes:
        decision = next(step for run, step in steps if run == writes[0][0])
    elif wanted.is_applied and any(s.get("orders", orders) != orders for s in alive):
        decision = Decision("update", behind or "its new settings hold from its next attempt")
    else:
        decision = Decision("leave", behind)
    return JobPlan(decision, steps, writes, has_keeper=True)


def new_record(wanted: WantedJob, run: Run) -> RunRecord:
    first = new_run_id(), 0, "waiting", wanted.command, wanted.snapshot
    return RunRecord(*first, launch=secrets.token_hex(8), variables=run.variables)


def settled(run: Run, workers: Sequence[KeeperStatus]) -> RunRecord | None:
    """Its record with the outcome, if the workers know one that they could not write."""
    if run.record is None or run.state != "running":
        return None
    for status in workers:
        if is_of(run.record, status) and status.get("outcome") in ENDED:
            # The first release's keepers kept no `recorded`.
            plain = {"state": status["outcome"], "reason": status.get("reason")}
            return RunRecord.from_json({**run.record.to_json(), **status.get("recorded", plain)})
    return None


def _writes(
    wanted: WantedJob, steps: Sequence[tuple[Run, Decision]], workers: Sequence[KeeperStatus]
) -> list[tuple[Run, RunRecord]]:
    """They make runs due. Only a keeper claims one, and it begins a sweep's runs by itself."""
    writes = []
    for run, step in steps:
        if step.action == "settle" and (record := settled(run, workers)):
            writes.append((run, record))
        elif step.action == "begin" and (run.record or not run.variables):
            writes.append((run, new_record(wanted, run)))
        elif step.action == "resume" and run.record and run.state == "running":
            writes.append((run, replace(run.record, state="interrupted")))
    return writes
