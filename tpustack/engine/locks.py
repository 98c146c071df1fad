"""Who holds a stack's lock, and whether that process is certainly dead."""

from __future__ import annotations

import json
import re
import socket
from contextlib import suppress
from dataclasses import dataclass

from tpustack.engine.handle import Stack

_LOCK_COUNT = re.compile(r"currently locked by (\d+) lock")
_HOLDER = re.compile(r"created by (.*)@(\S*) \(pid (\d+)\)")


@dataclass(frozen=True)
class LockOwner:
    user: str
    host: str
    pid: int

    def __str__(self) -> str:
        return f"{self.user}@{self.host} (pid {self.pid})"

    @property
    def is_local(self) -> bool:
        import psutil

        # Laptops often share a host name, so the user must match too. Windows adds a domain.
        theirs, ours = (
            name.rpartition("\\")[2] for name in (self.user, psutil.Process().username())
        )
        return self.host == socket.gethostname() and theirs == ours

    @property
    def is_dead(self) -> bool:
        from tpustack.reconcile.lease import is_running

        return self.is_local and not is_running(self.pid)


def holders_in_refusal(stderr: str) -> list[LockOwner] | None:
    """Every holder that Pulumi named; [] if it did not name them all; None if it met no lock."""
    count = _LOCK_COUNT.search(stderr)
    if count is None:
        return [] if "Another update is currently in progress" in stderr else None
    holders = [LockOwner(user, host, int(pid)) for user, host, pid in _HOLDER.findall(stderr)]
    return holders if len(holders) == int(count[1]) else []


def holders_on_disk(stack: Stack) -> list[LockOwner]:
    """The holders in a file:// backend. Pulumi has no command that lists them for the others."""
    holders = []
    for file in stack.state_file.locks if stack.state_file else ():
        with suppress(OSError, ValueError, KeyError):
            lock = json.loads(file.read_bytes())
            holders.append(LockOwner(lock["username"], lock["hostname"], lock["pid"]))
    return holders
