"""What push and pull have in common: plan for every worker, show deletions, then act."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tpustack.base.errors import ExitCode, TpustackError
from tpustack.ops.transfer.session import TransferSession
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host
from tpustack.ssh.parallel import on_each
from tpustack.worker.transfer.tree import FILE


@dataclass
class TransferPlan:
    """For one worker. Numbers are positions in `entries`."""

    session: TransferSession
    entries: list[list[Any]]
    stale: list[int]
    other_mode: list[int]
    doomed: list[str]
    problems: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[int]:
        return [position for position in self.stale if self.entries[position][1] == FILE]

    def size_of(self, positions: Sequence[int]) -> int:
        return sum(self.entries[position][3] for position in positions)

    def leave_blocked(self, blocked: Sequence[int]) -> None:
        """A file where a folder belongs is someone's data: only --delete removes it."""
        paths = {self.entries[position][0] for position in blocked} - set(self.doomed)
        for path in sorted(paths):
            self.problems.append(
                f"Something of another kind is in the way of {path}. Exclude it or move it. "
                "--delete removes it unless it may be ignored."
            )
        below = tuple(f"{path}/" for path in paths)
        self.stale = [
            position
            for position in self.stale
            if not f"{self.entries[position][0]}/".startswith(below)
        ]


class Transfer:
    """Call `plan`, show `plans`, then call `apply`."""

    def __init__(self, hosts: Sequence[Host], connections: Connections) -> None:
        self.hosts = hosts
        self.plans: dict[str, TransferPlan] = {}
        self.errors: dict[str, TpustackError] = {}
        self.notes: list[str] = []
        self.bytes_moved = 0
        """Between this machine and the workers."""
        self.on_bytes: Callable[[int], object] = lambda count: None
        self._connections = connections
        self._lock = threading.Lock()

    def plan(self) -> None:
        raise NotImplementedError

    def apply(self) -> None:
        raise NotImplementedError

    @property
    def exit_code(self) -> int:
        codes = [error.exit_code for error in self.errors.values()]
        codes += [ExitCode.FAILED for plan in self.plans.values() if plan.problems]
        return max(codes, default=ExitCode.DONE)

    def report(self) -> Mapping[str, Any]:
        hosts: dict[str, Any] = {name: {"errors": [str(e)]} for name, e in self.errors.items()}
        for name, plan in self.plans.items():
            errors = plan.problems + hosts.get(name, {}).get("errors", [])
            counts = {"copied": len(plan.files), "bytes": plan.size_of(plan.files)}
            hosts[name] = {**counts, "deleted": plan.doomed, "errors": errors}
        return {"hosts": hosts, "bytes_moved": self.bytes_moved}

    def _on_each(self, hosts: Sequence[Host], work: Callable[[Host], object]) -> None:
        for host, result in zip(
            hosts, on_each(hosts, work, stop=self._connections.close), strict=True
        ):
            if isinstance(result, TpustackError):
                self.errors[host.name] = result

    def _planned_hosts(self) -> list[Host]:
        return [host for host in self.hosts if host.name in self.plans.keys() - self.errors.keys()]

    def _count(self, count: int) -> None:
        with self._lock:
            self.bytes_moved += count
        self.on_bytes(count)
