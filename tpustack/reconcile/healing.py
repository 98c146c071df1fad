"""What a heal does to one TPU while it holds the lease."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tpustack.base.errors import Cancelled, TpustackError
from tpustack.reconcile import release, slice_apply
from tpustack.reconcile.examine import connect_to_hosts, has_work, in_cloud, lacking
from tpustack.reconcile.findings import Finding, Verdict
from tpustack.reconcile.idleness import IdleClock
from tpustack.reconcile.lease import Busy, Lease, name_of
from tpustack.reconcile.marks import find_marks
from tpustack.reconcile.needs import Need, has_expired
from tpustack.reconcile.operation import Level, Operation, PartialFailure, playbooks_are_skipped
from tpustack.reconcile.proxies import repoint
from tpustack.reconcile.record import Record
from tpustack.reconcile.sightings import caught_up, note_seen
from tpustack.reconcile.stores import UNUSABLE, Store, watcher_bucket
from tpustack.reconcile.story import Story
from tpustack.reconcile.values import Properties
from tpustack.ssh import inventory

if TYPE_CHECKING:
    from tpustack.reconcile.software import Work

UNFINISHED = "An `up` or `destroy` has not finished with it. Run that again, if it has ended."
_OVERTAKEN = "An `up`, a `destroy` or another `heal` took over."
_EXPIRED = "It expired while it was being set up. The next heal releases it."
_REREAD_EVERY = 30.0  # seconds


@dataclass(frozen=True)
class Source:
    """Where records come from: Pulumi's state, or a copy of them."""

    reread: Callable[[Record], Record | None]
    """The same TPU's record as it is now. None once there is none."""
    store: Store
    near: Path | None = None
    """Where the playbooks' folder may be on this machine, for files too large for a record."""


def may_act_on(record: Record, now: float) -> bool:
    """An expiry also holds for a TPU whose first `up`, or whose destroy, was cut short."""
    is_overdue = record.standing == "withdrawn" and has_expired(record.tpu, now)
    return record.standing == "applied" or is_overdue


class Healing:
    def __init__(
        self, record: Record, source: Source, caller: Operation, phase: str, story: Story
    ) -> None:
        self._record, self._source, self._caller, self._story = record, source, caller, story
        self._reason, self._is_provisioning = "", False
        self._phase, self._changed = phase, False
        self._errors: list[str] = []
        self._ended = threading.Event()
        self._lease = Lease(source.store, name_of(record.tpu), "heal", caller)
        # The work stops when the caller says so, and also when the lease or the record goes.
        clock = replace(caller.clock, check=self._check)
        self._operation = replace(caller, cancel=threading.Event(), clock=clock, log=self._log)
        self._lease.on_loss = self._operation.cancel.set
        self._read_at = caller.waiter.now()

    def run(self, releases: bool) -> Finding:
        """With `releases`, it is running, and was found to be done or idle."""
        before, gave_way = self._phase, False
        try:
            with self._holding_the_lease():
                if found := self._heal(releases):
                    return found
        except UNUSABLE as error:
            self._caller.waiter.stop_if_cancelled()
            is_overtaken = self._operation.cancel.is_set()
            gave_way = is_overtaken or isinstance(error, Busy)
            stopped = _EXPIRED if self._has_outlasted_the_tpu() else _OVERTAKEN
            self._errors.append(stopped if is_overtaken else str(error))
        if self._errors:
            verdict, detail = Verdict.FAILED, "\n".join(self._errors)
        elif self._phase == "pending":
            verdict, detail = Verdict.PENDING, "It is waiting for capacity."
        else:
            was = "brought up to date" if before == self._phase else before
            verdict, detail = Verdict.HEALED, self._reason or f"It was {was}."
        return Finding(verdict, self._phase, detail, self._changed, gave_way)

    def _heal(self, releases: bool) -> Finding | None:
        """Returns what it found, if that turns out to be nothing to act on."""
        record = self._source.reread(self._record)  # it may have changed before we had the lease
        if record is None or not may_act_on(record, self._now()):
            raise Busy(UNFINISHED)
        if watcher_bucket(record.tpu) != watcher_bucket(self._record.tpu):
            raise Busy(_OVERTAKEN)  # its lease has moved
        self._record, self._read_at = record, self._caller.waiter.now()
        before = tpu = caught_up(self._source.store, record.tpu)
        clock = IdleClock(self._source.store, tpu)
        why_unwanted = partial(
            release.why_it_stays_released, record, self._source.store, self._now()
        )
        need, found = in_cloud(tpu, self._operation, why_unwanted)
        if found.verdict not in (Verdict.NEEDS_UPDATE, Verdict.WELL) or (
            need is Need.NOTHING and found.phase != "ready"
        ):
            return found
        if need is Need.RECOVER:
            self._story.lost(tpu, found.phase)
            with suppress(*UNUSABLE):
                clock.pause(self._now())
        elif need is Need.RELEASE:
            self._reason = found.detail
            self._save_what_can_be_saved(tpu, found.phase)
        elif releases and need is Need.NOTHING:
            if stays := self._prepare_release(tpu):
                clock.take_back_release()
                return stays
            need = Need.RELEASE
        if self._reason == clock.reason:
            clock.note_release()
        # Loaded first, since a TPU that cannot be given its software is not worth buying.
        works = self._load() if need is not Need.RELEASE and has_work(record) else []
        if need is not Need.NOTHING:
            is_given_back = need is Need.RELEASE and not has_expired(tpu, self._now())
            wanted = {**tpu, "enabled": False} if is_given_back else tpu
            tpu = self._settle(wanted, is_new=need is Need.RECOVER)
        self._phase = tpu["phase"]
        self._changed |= tpu["phase"] != "pending" or before["phase"] != "pending"
        if tpu["phase"] == "ready" and has_work(record):
            self._provision(tpu, works, is_new=need is Need.RECOVER)
        errors = len(self._errors)
        if tpu["workers"] != before.get("workers", []) and not playbooks_are_skipped():
            for proxy in record.proxies:
                with self._step():
                    repoint(proxy, record.private_key, self._source.store, self._operation)
        if len(self._errors) == errors:  # else the next heal sees new workers, and tries again
            note_seen(self._source.store, record.tpu, tpu)
        return None

    def _prepare_release(self, tpu: Properties) -> Finding | None:
        """Returns what it found, if the TPU turns out to be in use after all."""
        release.save_before_release(self._record, tpu)
        due = release.release_due(self._record, tpu, self._source.store, self._now())
        if due is None or due.verdict is not Verdict.NEEDS_UPDATE:
            return due or Finding(Verdict.WELL, "ready")
        self._fence()
        self._reason = due.detail
        return None

    def _save_what_can_be_saved(self, tpu: Properties, phase: str) -> None:
        """An expiry is a limit on the bill, so it waits for nobody."""
        if phase == "ready" and tpu.get("workers") and self._record.jobs and has_work(self._record):
            try:
                release.save_before_release(self._record, tpu, interrupt=True)
            except TpustackError as error:
                self._operation.warn(f"The last of its jobs' logs could not be saved: {error}")

    def _now(self) -> float:
        return self._caller.waiter.wall_clock()

    def _log(self, level: Level, text: str) -> None:
        self._caller.log(level, text)
        if level == "status" and text.startswith("no capacity"):  # and `wait` may be hours
            self._story.waiting()

    def _load(self) -> list[Work]:
        from tpustack.reconcile.software import Work

        return [Work.from_record(each, self._source.near) for each in self._record.software]

    def _settle(self, tpu: Properties, is_new: bool) -> Properties:
        self._fence()
        try:
            return slice_apply.apply(tpu, tpu, self._operation)
        except PartialFailure as failure:
            self._phase, self._changed = failure.state["phase"], True
            raise
        finally:
            if is_new:
                self._undo_if_unwanted(tpu)

    def _undo_if_unwanted(self, tpu: Properties) -> None:
        """A destroy that did not wait for us may have swept before our request arrived."""
        now = self._source.reread(self._record)
        is_given_up = now is None or (now.standing == "withdrawn" and not now.tpu.get("protect"))
        if is_given_up or (now and now.tpu.get("enabled") is False):
            released = {**tpu, "enabled": False, "protect": False}
            slice_apply.apply(released, released, self._caller)
            self._phase = "released"
        if now != self._record:
            self._operation.cancel.set()
            raise Cancelled(_OVERTAKEN)

    def _provision(self, tpu: Properties, works: list[Work], is_new: bool) -> None:
        from tpustack.jobs.declared import DeclaredJob

        hosts = inventory.worker_hosts(tpu, self._record.private_key)
        self._is_provisioning = True
        with connect_to_hosts() as connections, self._step():
            marks = [] if is_new else find_marks(hosts, connections)
            may_be_bare = is_new or any(isinstance(each, TpustackError) for each in marks)
            for software, work in zip(self._record.software, works, strict=True):
                if may_be_bare or lacking(software, hosts, marks):
                    self._fence()
                    work.apply(hosts, connections, self._operation, are_new=True)
            for job in self._record.jobs:
                with self._step():
                    declared = DeclaredJob.of(job, hosts, connections, healing=True)
                    plan = declared.apply(self._operation.status)
                    if text := plan.describe(job["name"], done=True):
                        self._operation.info(text)

    @contextmanager
    def _step(self) -> Iterator[None]:
        """One whose failure does not hold up those after it."""
        self._fence()
        try:
            yield
        except TpustackError as error:
            self._fence()
            self._errors.append(str(error))

    @contextmanager
    def _holding_the_lease(self) -> Iterator[None]:
        self._lease.take()
        threading.Thread(target=self._pass_on_cancel, daemon=True).start()
        try:
            yield
        finally:
            self._lease.release()
            self._ended.set()

    def _pass_on_cancel(self) -> None:
        while not self._ended.wait(0.1):
            if self._caller.cancel.is_set() or self._has_outlasted_the_tpu():
                self._operation.cancel.set()

    def _has_outlasted_the_tpu(self) -> bool:
        """A playbook that hangs must not keep the bill running."""
        return self._is_provisioning and has_expired(self._record.tpu, self._now())

    def _fence(self) -> None:
        self._operation.waiter.stop_if_cancelled()

    def _check(self) -> None:
        """Before each act, since a laptop may have slept for days after it looked."""
        self._lease.keep()
        if self._caller.waiter.now() - self._read_at >= _REREAD_EVERY:
            self._read_at = self._caller.waiter.now()
            with suppress(TpustackError):
                if self._source.reread(self._record) != self._record:
                    self._operation.cancel.set()
        if self._caller.cancel.is_set():
            self._operation.cancel.set()
