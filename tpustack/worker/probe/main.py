"""Runs on a worker, and sends readings until its stdin closes."""

from __future__ import annotations

import select
import sys
import time
from dataclasses import asdict

from ..system.chips import device_nodes, holders
from ..wire import send
from .libtpu import read_chips
from .machine import MachineProbe
from .readings import Chip

_FIRST_SECONDS = 0.3
_HOLDER_SECONDS = 30  # the search reads every process's descriptors, through sudo


def _holders() -> list[dict[str, object]] | None:
    """None if some process that we may not see could be holding the chips."""
    found, saw_all = holders()
    listed = [{"pid": each.pid, "user": each.user, "program": each.program} for each in found]
    return listed if listed or saw_all else None


def main(interval: float) -> None:
    machine = MachineProbe()
    machine.read()
    pause, holders_due, had_chips = _FIRST_SECONDS, 0.0, False
    held = None
    while not select.select([sys.stdin], [], [], pause)[0]:
        reading, chips = machine.read(), read_chips()
        if time.monotonic() >= holders_due or bool(chips) != had_chips:
            held, holders_due = _holders(), time.monotonic() + _HOLDER_SECONDS
        reading.chips = chips or [Chip() for _ in device_nodes()]
        send({"reading": asdict(reading), "holders": held})
        pause, had_chips = interval, bool(chips)
