"""Gets each request to stop to Pulumi exactly once. A second one makes it quit without saving."""

from __future__ import annotations

import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tpustack.base.notices import to_stderr
from tpustack.base.waiting import signals_calling


@contextmanager
def recorded_stop_requests() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, which would otherwise end us before Pulumi has saved."""
    requests: list[int] = []
    with signals_calling(requests.append, "SIGINT", "SIGTERM"):
        yield requests


def wait_passing_on(process: subprocess.Popen[Any], stop_requests: list[int]) -> None:
    handled = 0
    while True:
        with _GroupWitness() as witness:
            while handled == len(stop_requests):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                    return
            time.sleep(0.3)  # Some callers, such as `timeout`, signal us and then our group.
        if not witness.was_signalled:
            process.send_signal(signal.SIGINT)
        if not handled and process.poll() is None:
            to_stderr(
                "Stopping once Pulumi has saved its state. Ctrl-C again quits without saving."
            )
        handled = len(stop_requests)


class _GroupWitness:
    """An idle process that dies of any signal to our process group, which Pulumi shares.

    A terminal signals the group and `kill` only us, and a handler cannot tell which it was.
    """

    was_signalled = True  # On Windows, Ctrl-C always reaches the whole console.

    def __enter__(self) -> _GroupWitness:
        if sys.platform != "win32":
            self._idler = subprocess.Popen(["/bin/sh", "-c", "read line"], stdin=subprocess.PIPE)
        return self

    def __exit__(self, *_: object) -> None:
        if sys.platform != "win32":
            self._idler.communicate()
            self.was_signalled = self._idler.returncode not in (0, 1)
