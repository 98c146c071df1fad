"""This machine's CPU and RAM."""

from __future__ import annotations

import os

from .readings import Reading, share


class MachineProbe:
    def __init__(self) -> None:
        self._times: tuple[float, float] | None = None

    def read(self) -> Reading:
        """CPU use is that since the last call, so the first has none."""
        busy, spent, available, whole = (
            _from_proc() if os.path.exists("/proc/stat") else _portably()
        )
        earlier, self._times = self._times, (busy, spent)
        cpu = share(max(busy - earlier[0], 0), spent - earlier[1]) if earlier else None
        return Reading(cpu_percent=cpu, ram_used=whole - available, ram_total=whole)


def _from_proc() -> tuple[float, float, float, float]:
    with open("/proc/stat") as file:
        ticks = [int(word) for word in file.readline().split()[1:9]]
    with open("/proc/meminfo") as file:
        sizes = {words[0]: int(words[1]) << 10 for words in map(str.split, file)}
    idle, waiting = ticks[3:5]
    return sum(ticks) - idle - waiting, sum(ticks), sizes["MemAvailable:"], sizes["MemTotal:"]


def _portably() -> tuple[float, float, float, float]:
    import psutil

    times, memory = psutil.cpu_times(), psutil.virtual_memory()
    return sum(times) - times.idle, sum(times), memory.available, memory.total
