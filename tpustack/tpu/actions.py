"""Carries out what `decide` chose, and writes the outcome into its History."""

from __future__ import annotations

from collections.abc import Callable

from tpustack.base.waiting import Waiter
from tpustack.google.errors import PASSING, SETTLING, UNANSWERED, Cause, CloudError
from tpustack.tpu.backends import backend
from tpustack.tpu.decide import MAX_TRIES, Action, Ask, Clear, History, Update
from tpustack.tpu.model import Operation, Place, RequestId, SliceSpec, Tpu
from tpustack.tpu.observe import Observation, handed_over
from tpustack.tpu.release import is_too_early
from tpustack.tpu.settings import initial_settings

_SETTLING_PATIENCE = 300.0  # seconds


class Actions:
    """`wait(reason, seconds)` pauses for at least that long, and raises once time is up."""

    def __init__(self, spec: SliceSpec, waiter: Waiter, wait: Callable[[str, float], None]) -> None:
        self._api = backend(spec.api, waiter)  # that of the last action
        self._spec = spec
        self._waiter = waiter
        self._wait = wait
        self._started = waiter.now()
        self._operation: Operation | None = None
        self._failures: set[RequestId | str] = set()
        self.history = History()
        self.asked: dict[Place, float] = {}  # when
        self.written_off: set[RequestId | str] = set()  # whose end is no news

    def send(self, action: Action) -> None:
        self.history.in_flight = None
        if isinstance(action, Clear) and self.history.clears[action.tpu.zone]:
            self._wait(f"clearing {action.tpu}", 0)  # what keeps dying must not spin us
        self._waiter.stop_if_cancelled()  # the lease may have run out since we looked
        try:
            self._operation = self._start(action)
        except CloudError as error:
            if error.cause in UNANSWERED:
                raise  # it may have been carried out: try nothing else
            self._failed(action, error)
        else:
            self.history.in_flight = action

    def follow(self) -> Place | None:
        """The place, if an ask there has just ended well."""
        if self._operation and (action := self.history.in_flight):
            if not self._operation.done:
                self._operation = self._api.follow(self._operation)
            if self._operation.done:
                self.history.in_flight = None
                if self._operation.error:
                    self._failed(action, self._operation.error)
                elif isinstance(action, Ask):
                    return action.place
        return None

    def note_failed_requests(self, seen: Observation) -> None:
        """A queued request fails long after its operation has succeeded."""
        for tpu in seen.own:
            if not (tpu.failure or tpu.phase == "failed") or tpu.identity in self._failures:
                continue
            self._failures.add(tpu.identity)
            if (place := self._spec.place_of(tpu)) not in self.asked:
                if self._spec.choice_for(tpu).queued:
                    self.history.failed_before = place
                self._waiter.warn(str(tpu.failure or f"The request in {tpu.zone} had failed."))
            elif tpu.failure:
                self._ask_failed(place, tpu.failure)

    def pass_over(self, tpu: Tpu) -> bool:
        """A stock-out shows in a queue only as silence, so each place gets a share of `wait`.

        A request from an earlier run may have waited for days, and keeps its place.
        """
        spec, history, place = self._spec, self.history, self._spec.place_of(tpu)
        if spec.race or history.toured or tpu.is_busy or place not in self.asked:
            return False
        share = spec.wait / (len(spec.places) + 1)
        has_other = history.passed_over or any(not history.asks[each] for each in spec.places)
        if not has_other or not 0 < share <= self._waiter.now() - self.asked[place]:
            return False
        is_new = place not in history.passed_over
        history.passed_over.add(place)
        return is_new

    def wait_if_settling(self, error: CloudError) -> bool:
        if error.cause not in SETTLING or self._waiter.now() - self._started >= _SETTLING_PATIENCE:
            return False
        self._wait(f"waiting for a new API or service account to take effect: {error.detail}", 2)
        return True

    def _start(self, action: Action) -> Operation:
        match action:
            case Ask(place):
                spec, zone = self._spec.choices[place.choice], place.zone
                self._waiter.status(f"asking for a {spec.type} in {zone}")
                self.history.asks[place] += 1
                self.asked[place] = self._waiter.now()
                if place in self.history.passed_over:
                    self.history.passed_over.clear()
                    self.history.toured = True
                handed_over.pop(spec.claim.owner_id, None)
                self._api = backend(spec.api, self._waiter)
                return self._api.ask(spec, zone, initial_settings(spec, zone))
            case Clear(tpu):
                self._waiter.status(f"{tpu} is {tpu.state}; clearing it")
                self.history.clears[tpu.zone] += 1
                self.written_off.add(tpu.identity)
                self._api = backend(tpu.api, self._waiter)
                return self._api.release(tpu)
            case Update(node, settings):
                self.history.patches[node.name] += 1
                self._api = backend(node.api, self._waiter)
                return self._api.update(node, settings)

    def _failed(self, action: Action, error: CloudError) -> None:
        match action:
            case Ask(place):
                self._ask_failed(place, error)
            case Clear(tpu) if is_too_early(tpu, error):
                self._wait(f"waiting to clear {tpu}", 0)
            case Update(node) if error.cause in (Cause.BUSY, Cause.PREEMPTED):
                self.history.patches[node.name] -= 1
                self._wait(f"waiting for another change to {node}", 0)
            case _ if error.cause is not Cause.NOT_FOUND:
                raise error

    def _ask_failed(self, place: Place, error: CloudError) -> None:
        history, zone = self.history, place.zone
        capacity = self._spec.choices[place.choice].capacity
        if error.cause is Cause.RESERVATION and capacity != "reserved":
            error = CloudError(Cause.STOCKOUT, error.action, error.detail)  # Google's own reserve
        history.errors[place] = error
        just_freed = history.clears[zone] and history.asks[place] < MAX_TRIES
        if self.wait_if_settling(error):
            history.asks[place] -= 1
        elif error.cause is Cause.QUOTA and just_freed:
            self._wait(f"{zone}: waiting for the quota of what was just deleted", 5)
        elif error.cause is Cause.IN_USE and just_freed:
            self._wait(f"{zone}: waiting for what was just deleted to let go of its disk", 60)
        elif error.stops_everything:
            history.fatal = error
        elif error.cause in PASSING or error.cause in (Cause.BUSY, Cause.INTERNAL):
            self._wait(f"{zone}: {error.cause.value}; trying again", 2)
        elif error.cause is not Cause.NAME_TAKEN:  # the next look tells whose it is
            history.given_up.add(place)
            self._waiter.status(f"{zone}: {error.cause.value}")
