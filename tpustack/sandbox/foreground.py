"""Runs the user's command in a sandbox as if they had started it themselves."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tpustack.base.waiting import signals_calling
from tpustack.sandbox.session import Sandbox

_GRACE_SECONDS = 30


def run_in_foreground(sandbox: Sandbox, command: Sequence[str], cwd: Path | None = None) -> int:
    """Returns its exit code as a shell would. Each Ctrl-C reaches it once.

    Pulumi takes a second SIGINT as an order to stop without saving. So the command either shares
    our terminal and hears Ctrl-C from it, or has a session of its own and hears it from us.
    """
    shares_terminal = _has_terminal()
    received: list[int] = []
    with signals_calling(received.append, "SIGINT", "SIGTERM", "SIGHUP"):
        process = sandbox.popen(command, cwd, start_new_session=not shares_terminal)
        deadline = float("inf")
        while process.poll() is None:
            while received:
                number = received.pop(0)
                if number != signal.SIGINT:
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
                _pass_on(process, number, shares_terminal)
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.02)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _pass_on(process: subprocess.Popen[str], number: int, shares_terminal: bool) -> None:
    with suppress(ProcessLookupError):
        if not shares_terminal:
            os.killpg(process.pid, number)
        elif number != signal.SIGINT:
            process.send_signal(number)


def _has_terminal() -> bool:
    """Whether Ctrl-C at a terminal reaches this process group."""
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
