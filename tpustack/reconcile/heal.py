"""Brings one TPU back to its applied record, by the same steps that the provider takes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from tpustack.base.errors import Unreachable
from tpustack.reconcile import release
from tpustack.reconcile.examine import examine
from tpustack.reconcile.findings import Finding, Verdict
from tpustack.reconcile.healing import UNFINISHED as UNFINISHED
from tpustack.reconcile.healing import Healing, may_act_on
from tpustack.reconcile.healing import Source as Source
from tpustack.reconcile.idleness import IdleClock
from tpustack.reconcile.operation import Operation
from tpustack.reconcile.record import Record
from tpustack.reconcile.sightings import caught_up
from tpustack.reconcile.stores import UNUSABLE, Store, store_of
from tpustack.reconcile.story import Story


def reconcile(record: Record, source: Source, operation: Operation) -> Finding:
    """Raises only Cancelled. With nothing to do, it writes nothing."""
    source = replace(source, store=store_of(record.tpu, source.store))
    story = Story(record, source.store, operation)
    now = operation.waiter.wall_clock
    why_unwanted = partial(release.why_it_stays_released, record, source.store, now())

    def acted_on(found: Finding, *, releases: bool = False) -> Finding:
        if found.verdict is not Verdict.NEEDS_UPDATE:
            return found
        if not may_act_on(record, now()):
            return Finding(Verdict.FAILED, found.phase, UNFINISHED, gave_way=True)
        operation.info(str(found))
        return Healing(record, source, operation, found.phase, story).run(releases)

    found = acted_on(examine(record, caught_up(source.store, record.tpu), operation, why_unwanted))
    may_release = record.standing == "applied" and release.policy_of(record.tpu)
    if may_release and (due := _release_due(record, source.store, found, operation)):
        if due.verdict is Verdict.NEEDS_UPDATE:
            story.conclude(found)  # what led up to the release
        due = acted_on(due, releases=True)
        found = replace(due, changed=due.changed or found.changed)
    story.conclude(found)
    if record.unapplied and found.phase == "ready":
        missing = f"No `up` has got as far as {', '.join(record.unapplied)}. Run `up`."
        return replace(found, verdict=Verdict.FAILED, detail=f"{found.detail} {missing}".strip())
    return found


def _release_due(
    record: Record, store: Store, found: Finding, operation: Operation
) -> Finding | None:
    """Whatever is not known counts as use."""
    clock, now = IdleClock(store, record.tpu), operation.waiter.wall_clock()
    try:
        if found.verdict is not Verdict.WELL and not found.gave_way:
            clock.pause(now)
        if found.phase != "ready" or found.verdict not in (Verdict.WELL, Verdict.HEALED):
            return None
        due = release.release_due(record, caught_up(store, record.tpu), store, now)
        if clock.why_released():  # only under the lease can it be told from one that is under way
            return Finding(Verdict.NEEDS_UPDATE, "ready", "Its release did not finish.")
        return due
    except UNUSABLE as error:
        operation.waiter.stop_if_cancelled()
        with suppress(*UNUSABLE):
            clock.pause(now)
        verdict = Verdict.UNREACHABLE if isinstance(error, Unreachable) else Verdict.FAILED
        return Finding(verdict, "ready", str(error)) if found.verdict is Verdict.WELL else None
