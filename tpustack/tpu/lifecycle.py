"""Brings a slice up: observe, decide, act, and round again.

No reply is trusted over what is seen next, so a lost reply, a repeated request and a run that
was killed halfway all take the same path as the ordinary case.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tpustack.base.errors import TpustackError
from tpustack.base.waiting import Waiter
from tpustack.google.errors import CloudError
from tpustack.tpu.actions import Actions
from tpustack.tpu.backends import backend
from tpustack.tpu.decide import (
    Ask,
    Clear,
    History,
    NoCapacity,
    Queued,
    Refuse,
    Update,
    Use,
    Wait,
    decide,
)
from tpustack.tpu.model import GuestAttributes, Node, Place, Site, SliceSpec, Tpu
from tpustack.tpu.observe import Observation, observe
from tpustack.tpu.refusals import GRANT_ENDED
from tpustack.tpu.settings import was_raced

# All in seconds.
_DEFAULT_TIMEOUT = 3600.0
_STOCKOUT_PAUSE = 30.0
_GUEST_PATIENCE = 20.0
_WITHDRAWAL_PATIENCE = 60.0
_ABANDON_PATIENCE = 15.0


class Lifecycle:
    """One attempt. After a failure, `seen` and `may_exist` tell what there is to record."""

    def __init__(self, spec: SliceSpec, waiter: Waiter, timeout: float | None = None) -> None:
        self._spec = spec
        self._waiter = waiter
        self._started = waiter.now()
        self._timeout = timeout or _DEFAULT_TIMEOUT + spec.wait
        self._actions = Actions(spec, waiter, self._wait)
        # At first even a direct TPU looks for requests: a killed run may have queued for it.
        self._claim = replace(spec.claim, queues=True)
        self._skipped: dict[Site, CloudError] = {}
        self._accepted: Place | None = None  # of an ask that ended since the last look
        self.seen: Observation | None = None
        self.may_exist = False

    def bring_up(self) -> Tpu | None:
        """The ready TPU, or None: there is no capacity, it has expired, or its run is over."""
        try:
            return self._run()
        except TpustackError:
            self._abandon_race()
            raise

    def guests(self, tpu: Tpu) -> dict[str, Sequence[GuestAttributes]]:
        """Waits a little for host keys. Without them, SSH pins the first key that it meets."""
        since = self._waiter.now()
        try:
            return {node.name: self._guests(node, since) for node in tpu.nodes}
        except CloudError as error:
            self._waiter.warn(f"{error}\nHost keys will be trusted on first use.")
            return {}

    def has_asked_for(self, tpu: Tpu) -> bool:
        return self._spec.place_of(tpu) in self._actions.asked

    @property
    def is_run_over(self) -> bool:
        """And another is not to be asked for. One that ends while we wait is never renewed."""
        if self.seen is None or not self.seen.is_run_over:
            return False
        ended = {each.identity for each in self.seen.own if each.had_run}
        return self._claim.had_run or bool(ended - self._actions.written_off)

    def _run(self) -> Tpu | None:
        while True:
            self._waiter.stop_if_cancelled()
            seen = self._observe()
            if self._spec.has_expired(self._waiter.wall_clock()) or self.is_run_over:
                return None
            match decide(self._spec, seen, self._actions.history):
                case Use(tpu):
                    if not self._wait_for_losers(seen):
                        self._mention_others(seen)
                        return tpu
                case Queued(reason):
                    if not self._wait_in_queue(reason, seen):
                        self._mention_others(seen)
                        self._waiter.warn(f"The TPU is pending: {reason}. `up` or `heal` goes on.")
                        return None
                case NoCapacity(reason):
                    if not self._wait_for_capacity():
                        self._waiter.warn(
                            f"{reason}\nThe TPU is pending: `up` or `heal` asks again."
                        )
                        return None
                case Refuse(reason):
                    raise TpustackError(reason)
                case Wait(reason):
                    self._wait(reason)
                case Ask() if (self._spec.grant_end or math.inf) <= self._waiter.wall_clock():
                    raise TpustackError(GRANT_ENDED)
                case Ask() | Clear() | Update() as action:
                    self.may_exist |= not isinstance(action, Clear)
                    self._actions.send(action)

    def _observe(self) -> Observation:
        renews = self._spec.renews and self.seen is None
        while True:
            try:
                # The operation first: once it is done, the look is sure to show its effect.
                self._accepted = self._actions.follow() or self._accepted
                seen = self.seen = self._look()
                break
            except CloudError as error:
                if not self._actions.wait_if_settling(error):
                    raise
        self.may_exist = bool(seen.own) or isinstance(self._actions.history.in_flight, Ask)
        self._actions.note_failed_requests(seen)
        queues = any(each.queued for each in self._spec.choices) or any(
            each.request for each in (*seen.own, *seen.foreign)
        )
        self._claim = replace(seen.claim, queues=queues)
        if renews and not seen.running:
            self._claim = replace(self._claim, had_run=False)
            self._actions.written_off |= {each.identity for each in seen.own if each.had_run}
        if not seen.alive:
            self._skipped = dict(seen.skipped)
        return seen

    def _look(self) -> Observation:
        claim, spec, accepted = self._claim, self._spec, self._accepted
        if claim.used_sites is not None:
            asked = map(spec.site_of, self._actions.asked)
            claim = replace(claim, used_sites={*claim.used_sites, *asked})
        # An outage costs its retries once in a round of the zones, not at every look.
        seen = observe(claim, self._waiter, without=self._skipped)
        for tpu in seen.foreign if accepted and spec.choices[accepted.choice].queued else ():
            if spec.place_of(tpu) == accepted and tpu.request and tpu.owner_id is None:
                # Google made it for us just now, and shows it with no labels.
                claim = replace(claim, requests={*claim.requests, tpu.request})
                seen = observe(claim, self._waiter, without=self._skipped)
        self._accepted = None
        return replace(seen, skipped={**self._skipped, **seen.skipped})

    def _guests(self, node: Node, since: float) -> list[GuestAttributes]:
        api = backend(node.api, self._waiter)
        while True:
            guests = api.guest_attributes(node.project, node.zone, node.name)
            booted = [guest for guest in guests if guest.hostname or guest.host_keys]
            if len(booted) == len(node.endpoints) or self._waiter.now() - since > _GUEST_PATIENCE:
                return guests
            self._waiter.status("waiting for the workers to boot")
            self._waiter.poll(since)

    @property
    def _elapsed(self) -> float:
        return self._waiter.now() - self._started

    @property
    def _patience(self) -> float:
        """What is left of `wait`, in seconds."""
        return min(self._spec.wait, self._timeout) - self._elapsed

    def _wait_for_capacity(self) -> bool:
        if self._patience <= 0:
            return False
        zones = dict.fromkeys(place.zone for place in self._spec.places)
        self._waiter.status(f"no capacity in {', '.join(zones)}; waiting")
        self._waiter.pause(min(_STOCKOUT_PAUSE, max(self._patience, 0)))
        self._actions.history, self._skipped = History(), {}
        return True

    def _wait_in_queue(self, reason: str, seen: Observation) -> bool:
        history = self._actions.history
        if seen.alive and self._actions.pass_over(seen.alive):
            return True
        if self._patience > 0:
            self._show_and_poll(reason)
            return True
        if self._spec.race and not history.race_over:
            history.race_over = True
            return True
        return self._wait_for_losers(seen)

    def _wait_for_losers(self, seen: Observation) -> bool:
        """Within `wait`, since one that is granted after we leave is billed until the next run."""
        losers = [each for each in seen.own[1:] if not each.is_alive or was_raced(each.sample)]
        soon_gone = any(each.is_leaving or each.is_waiting for each in losers)
        grace = _WITHDRAWAL_PATIENCE if soon_gone else 0
        if not losers or self._patience + grace <= 0:
            return False
        self._show_and_poll(f"withdrawing from {', '.join(each.zone for each in losers)}")
        return True

    def _wait(self, reason: str, at_least: float = 0) -> None:
        if self._elapsed >= self._timeout:
            raise TpustackError(
                f"TPU {self._spec.claim.name} was not ready after {self._timeout:.0f} seconds "
                f"({reason}). It was left as it is: `up` carries on, and `destroy` removes it."
            )
        self._show_and_poll(reason, at_least)

    def _show_and_poll(self, reason: str, at_least: float = 0) -> None:
        self._waiter.status(reason)
        if at_least:
            self._waiter.pause(at_least)
        self._waiter.poll(self._started)

    def _abandon_race(self) -> None:
        """A race that nobody watches could be granted in every zone. What stays is recorded."""
        if not self._spec.race or not self.may_exist:
            return
        waiter = replace(self._waiter, cancel=threading.Event())  # ours may be cancelled already
        since = waiter.now()
        while True:
            with suppress(TpustackError):
                if not self._withdraw_losers():
                    break
            if waiter.now() - since >= _ABANDON_PATIENCE:
                break
            waiter.poll(since)
        if self.seen:
            self._mention_others(self.seen)

    def _withdraw_losers(self) -> bool:
        """Whether there were any still in a queue."""
        self.seen = self._look()
        losers = [each for each in self.seen.own[1:] if each.is_waiting]
        for loser in losers:
            with suppress(TpustackError):  # the next look tells whether it worked
                backend(loser.api, self._waiter).release(loser)
        return bool(losers)

    def _mention_others(self, seen: Observation) -> None:
        for other in seen.own[1:]:
            if other.is_alive and was_raced(other.sample):
                self._waiter.warn(
                    f"{other} lost the race, but is {other.state} and could not be withdrawn yet. "
                    "It is billed once it runs. The next `up`, `heal` or `destroy` removes it."
                )
            elif other.is_alive:
                self._waiter.warn(
                    f"This stack has a second TPU, {other}, which it does not use and which is "
                    "billed. Delete it if it holds nothing that you need; `destroy` will too."
                )
