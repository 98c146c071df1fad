"""What has happened to a stack's TPUs and jobs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from tpustack.base.parallel import parallel_map
from tpustack.engine.handle import Stack, open_deployed_stack
from tpustack.engine.state import SLICE
from tpustack.reconcile.events import Event, events_of
from tpustack.reconcile.stores import UNUSABLE
from tpustack.reconcile.values import Properties

_PAUSE = 5  # seconds
_LOOKS_PER_READING_OF_STATE = 12


class StackEvents:
    def __init__(self, stack: str | None = None) -> None:
        self._stack: Stack = open_deployed_stack(stack)
        self.stack = self._stack.name
        self._tpus: list[Properties] = self._stack.read_state().outputs_of(SLICE)

    def so_far(self) -> list[Event]:
        found = parallel_map(partial(events_of, self._stack.store), self._tpus)
        return sorted((event for each in found for event in each), key=lambda event: event.time)

    def follow(self) -> Iterator[Event]:
        """Those so far, and then each new one. It outlasts an outage."""
        shown: set[tuple[str, int, float]] = set()
        events, looks = self.so_far(), 0
        while True:
            for event in events:
                if (key := (event.tpu, event.number, event.time)) not in shown:
                    shown.add(key)
                    yield event
            time.sleep(_PAUSE)
            with suppress(*UNUSABLE):
                if (looks := looks + 1) % _LOOKS_PER_READING_OF_STATE == 0:
                    self._tpus = self._stack.read_state().outputs_of(SLICE)
                events = self.so_far()
