"""`TPUMonitor`, with tpubar's interface."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TextIO

from tpustack.monitor.bars import DEFAULT_COLOURS, Bars, is_colour
from tpustack.monitor.idle import IdleWatch
from tpustack.monitor.stats import CloudSource, tpubar_stats
from tpustack.worker.probe.libtpu import read_chips
from tpustack.worker.probe.machine import MachineProbe
from tpustack.worker.probe.readings import Reading

_SECONDS_IN = {"m": 60, "h": 3600, "d": 86400, "w": 604800}
_DEFAULT_REFRESH = 10


class TPUMonitor:
    """Bars for the TPU, its memory, and this machine's CPU and RAM.

    `profiler` is 'v1' for Cloud Monitoring, or 'v2' for the runtime on this worker. No method
    raises: a problem is written once to `fileout`, and what could not be read is None.
    """

    def __init__(
        self,
        tpu_name: str | None = None,
        project: str | None = None,
        profiler: str | None = "v1",
        refresh_secs: float = _DEFAULT_REFRESH,
        fileout: TextIO | None = None,
        verbose: bool = False,
        disable: bool = False,
        tpu_util: str = "green",
        tpu_secondary: str = "yellow",
        cpu_util: str = "blue",
        ram_util: str = "blue",
        *,
        zone: str | None = None,
    ) -> None:
        self.fileout = fileout or sys.stdout
        self.verbose = verbose
        self.current_stats = tpubar_stats([], Reading())
        self._disable = disable
        self._bars: Bars | None = None
        self._said: set[str] = set()
        self._hooks: dict[str, tuple[Callable[[dict[str, Any]], object], int]] = {}
        self._idle: IdleWatch | None = None
        self._updates = 0
        self._created = time.monotonic()
        self._stop: threading.Event | None = None
        self._drawing = threading.RLock()
        self._machine = MachineProbe()
        self._cloud = CloudSource(tpu_name, project, zone) if profiler == "v1" else None
        if profiler not in ("v1", "v2"):
            self._warn(f"profiler is 'v1' or 'v2', not {profiler!r}. Using 'v2'.")
        self.refresh_secs = self._seconds(refresh_secs)
        asked = {"TPU": tpu_util, "HBM": tpu_secondary, "CPU": cpu_util, "RAM": ram_util}
        self._colours = {bar: self._colour(bar, colour) for bar, colour in asked.items()}
        with self._guard("read this machine"):
            self._machine.read()

    def __enter__(self) -> TPUMonitor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, daemon: bool = True) -> None:
        """Shows the bars. With `daemon` a thread updates them; without, call `update`."""
        with self._drawing:
            with self._guard("draw the bars"):
                if not self._bars and not self._disable:
                    self._bars = Bars(self._colours, self.fileout)
            with self._guard("start"):
                if daemon and not self._stop:
                    self._stop = threading.Event()
                    threading.Thread(
                        target=self._keep_updating,
                        args=[self._stop],
                        name="TPUMonitor",
                        daemon=True,
                    ).start()

    def close(self, *_: object) -> None:
        """Does not wait for a reading that is under way. It can be a signal handler."""
        with self._drawing, self._guard("close the bars"):
            stop, bars, self._stop, self._bars = self._stop, self._bars, None, None
            if stop:
                stop.set()
            if bars:
                bars.close()

    def update(self) -> None:
        """Takes one reading, draws it and calls the hooks that are due."""
        self._publish(self._read())

    def add_hook(self, name: str, hook: Callable[[dict[str, Any]], object], freq: int = 10) -> None:
        """Calls `hook(current_stats)` at every `freq`-th update."""
        with self._guard(f"add the hook {name}"):
            self._hooks[name] = (hook, max(int(freq), 1))

    def rm_hook(self, name: str) -> None:
        with self._guard(f"remove the hook {name}"):
            del self._hooks[name]

    def create_timeout_hook(
        self, hook: Callable[[str], object], min_mxu: float = 10.0, num_timeouts: int = 20
    ) -> None:
        """Once the TPU has passed 5%, calls `hook(message)` after so many low readings in a row."""
        with self._guard("add the timeout hook"):
            self._idle = IdleWatch(hook, float(min_mxu), max(int(num_timeouts), 1))

    def log(self, message: object) -> None:
        """Writes a line above the bars."""
        with self._drawing, suppress(Exception):
            if self._bars:
                self._bars.write(str(message))
            else:
                print(message, file=self.fileout, flush=True)

    def get_time(self, fmt: str = "mins") -> float:
        """The monitor's age, in secs, mins, hrs, days or wks."""
        return (time.monotonic() - self._created) / _SECONDS_IN.get(str(fmt)[:1], 1)

    def trace(self) -> None:
        """tpubar traced TPU Nodes, which are gone. This says what to use in its place."""
        self._warn("trace() records nothing. Use your framework's profiler, such as jax.profiler.")

    def _keep_updating(self, stop: threading.Event) -> None:
        while not stop.is_set():
            stats = self._read()
            if not stop.is_set():
                self._publish(stats)
            stop.wait(self._seconds(self.refresh_secs))

    def _read(self) -> dict[str, Any]:
        machine = Reading()
        workers: list[Reading] = []
        with self._guard("read this machine"):
            machine = self._machine.read()
        with self._guard("read the TPU"):
            workers = self._cloud.read() if self._cloud else [replace(machine, chips=read_chips())]
        return tpubar_stats(workers, machine)

    def _publish(self, stats: dict[str, Any]) -> None:
        self.current_stats = stats
        self._updates += 1
        with self._drawing, self._guard("draw the bars"):
            if bars := self._bars:
                bars.show("TPU", stats["tpu_mxu"])
                bars.show("HBM", stats["tpu_mem_per"], stats["tpu_mem_str"])
                bars.show("CPU", stats["cpu_util"])
                bars.show("RAM", stats["ram_per"], stats["ram_util_str"])
        if self.verbose:
            self.log(stats)
        for name, (hook, every) in list(self._hooks.items()):
            if self._updates % every == 0:
                with self._guard(f"run the hook {name}"):
                    hook(dict(stats))
        if self._idle:
            with self._guard("run the timeout hook"):
                self._idle.see(stats["tpu_mxu"])

    def _seconds(self, given: float) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            if 0 < float(given) <= threading.TIMEOUT_MAX:
                return float(given)
        self._warn(f"refresh_secs is a number above 0, not {given!r}. Using {_DEFAULT_REFRESH}.")
        return _DEFAULT_REFRESH

    def _colour(self, bar: str, colour: str) -> str:
        if is_colour(colour):
            return colour
        self._warn(
            f"{colour!r} is no colour like 'cyan' or '#00ff00'. Using {DEFAULT_COLOURS[bar]}."
        )
        return DEFAULT_COLOURS[bar]

    @contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn(f"could not {action}: {type(error).__name__}: {error}", topic=action)

    def _warn(self, message: str, topic: str = "") -> None:
        if self.verbose or (topic or message) not in self._said:
            self._said.add(topic or message)
            self.log(f"TPUMonitor: {message}")
