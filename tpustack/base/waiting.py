"""Time, cancellation and progress."""

from __future__ import annotations

import itertools
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tpustack.base.errors import Cancelled


def _ignore(text: str) -> None:
    pass


@dataclass(frozen=True)
class Waiter:
    """All three in one object, which tests can replace."""

    cancel: threading.Event = field(default_factory=threading.Event)
    status: Callable[[str], None] = _ignore
    warn: Callable[[str], None] = _ignore
    now: Callable[[], float] = time.monotonic
    wall_clock: Callable[[], float] = time.time
    sleep: Callable[[float], object] | None = None  # default: a real sleep that `cancel` ends
    check: Callable[[], None] = lambda: None  # may set `cancel`, just before that is looked at

    def pause(self, seconds: float) -> None:
        (self.sleep or self.cancel.wait)(seconds)
        self.stop_if_cancelled()

    def poll(self, since: float) -> None:
        """Looks often at first and then less, so that a wait is overrun by a tenth at most."""
        self.pause(min(10.0, max(0.2, (self.now() - since) / 10)))

    def impatient(self) -> Waiter:
        """An hour passes at each look at its clock, so nothing is tried twice."""
        return replace(self, now=itertools.count(step=3600).__next__)

    def stop_if_cancelled(self) -> None:
        self.check()
        if self.cancel.is_set():
            raise Cancelled("Interrupted. The next `up` or `destroy` finishes the job.")


@contextmanager
def signals_calling(handler: Callable[[int], object], *names: str) -> Iterator[None]:
    """For the length of the block. A signal that this system lacks is left out."""
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []  # only that one gets signals
    before = {each: signal.signal(each, lambda number, _: handler(number)) for each in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
