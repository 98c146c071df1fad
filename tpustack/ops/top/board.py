"""The latest word from every worker, and what it adds up to."""

from __future__ import annotations

import statistics
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tpustack.base.errors import ExitCode, TpustackError
from tpustack.worker.probe.readings import Reading

_AT_WORK_PERCENT = 20
_STRAGGLER_SHARE = 0.75
_FIRST_WAIT_SECONDS = 3


@dataclass(frozen=True)
class HolderSummary:
    pid: int
    user: str
    program: str

    def __str__(self) -> str:
        return f"{self.program} (pid {self.pid}, {self.user})"


@dataclass(frozen=True)
class WorkerRow:
    name: str
    tpu: str
    """Workers are compared only with those of the same TPU."""
    reading: Reading = field(default_factory=Reading)
    holders: tuple[HolderSummary, ...] | None = None
    error: TpustackError | None = None
    is_straggler: bool = False


@dataclass(frozen=True)
class Frame:
    source: str
    workers: Sequence[WorkerRow]
    notes: Sequence[str] = ()

    @property
    def exit_code(self) -> int:
        return max((w.error.exit_code for w in self.workers if w.error), default=ExitCode.DONE)


class Board:
    """Safe to share between threads. `tpus` gives each worker's TPU, by the worker's name."""

    def __init__(self, source: str, tpus: Mapping[str, str], stale_seconds: float) -> None:
        self._source = source
        self._stale_seconds = stale_seconds
        self._workers = {name: WorkerRow(name, tpu) for name, tpu in tpus.items()}
        self._heard: dict[str, float] = {}
        self._notes: dict[str, Sequence[str]] = {}
        self._lock = threading.Lock()
        self.has_heard_all = threading.Event()

    def post(
        self,
        name: str,
        reading: Reading | None = None,
        holders: tuple[HolderSummary, ...] | None = None,
        error: TpustackError | None = None,
    ) -> None:
        with self._lock:
            tpu = self._workers[name].tpu
            self._workers[name] = WorkerRow(name, tpu, reading or Reading(), holders, error)
            self._heard[name] = time.monotonic()
            if len(self._heard) == len(self._workers):
                self.has_heard_all.set()

    def set_notes(self, topic: str, notes: Sequence[str]) -> None:
        with self._lock:
            self._notes[topic] = notes

    def snapshot(self) -> Frame:
        with self._lock:
            workers = [self._unless_stale(worker) for worker in self._workers.values()]
            notes = dict.fromkeys(note for each in self._notes.values() for note in each)
        return Frame(self._source, with_stragglers(workers), list(notes))

    def when_all_have_answered(self) -> Frame:
        while not self.has_heard_all.wait(1):  # Windows delivers no Ctrl-C to an endless wait
            pass
        return self.snapshot()

    def every(self, interval: float, duration: float | None) -> Iterator[Frame]:
        """A slow worker holds the first one up only briefly, and is unknown until it answers."""
        self.has_heard_all.wait(_FIRST_WAIT_SECONDS)
        end = time.monotonic() + (float("inf") if duration is None else duration)
        yield self.snapshot()
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(interval, left))
            yield self.snapshot()

    def _unless_stale(self, worker: WorkerRow) -> WorkerRow:
        now = time.monotonic()
        is_stale = now - self._heard.get(worker.name, now) > self._stale_seconds
        return WorkerRow(worker.name, worker.tpu, error=worker.error) if is_stale else worker


def with_stragglers(workers: Sequence[WorkerRow]) -> list[WorkerRow]:
    """A straggler's slowest chip is far less busy than the median worker of a TPU at work."""
    known: dict[str, list[float]] = {}
    for worker in workers:
        if (busy := worker.reading.busy_percent) is not None:
            known.setdefault(worker.tpu, []).append(busy)
    usual = {tpu: statistics.median_high(each) for tpu, each in known.items() if len(each) > 1}

    def lags(worker: WorkerRow) -> bool:
        slowest, median = _slowest(worker.reading), usual.get(worker.tpu, 0)
        is_at_work = median >= _AT_WORK_PERCENT
        return is_at_work and slowest is not None and slowest < _STRAGGLER_SHARE * median

    return [replace(worker, is_straggler=lags(worker)) for worker in workers]


def _slowest(reading: Reading) -> float | None:
    known = [chip.duty_percent for chip in reading.chips if chip.duty_percent is not None]
    return min(known, default=reading.busy_percent)
