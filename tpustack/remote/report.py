"""How a run ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

# As a shell on Linux reports them; the controller may number its signals differently.
_SIGNALS = {
    134: "SIGABRT",
    137: "SIGKILL, often from running out of memory",
    139: "SIGSEGV",
    143: "SIGTERM",
}


def describe_exit(code: int) -> str:
    return f"exit code {code} ({_SIGNALS[code]})" if code in _SIGNALS else f"exit code {code}"


@dataclass(frozen=True)
class HostFailure:
    host: str
    exit_code: int
    message: str
    last_lines: Sequence[str] = ()


@dataclass
class RunReport:
    failures: list[HostFailure] = field(default_factory=list)
    """In the order they were seen. What we stopped is no failure."""
    stopped: list[str] = field(default_factory=list)
    not_started: list[str] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)
    """Told to stop, but never said that they had."""

    @property
    def exit_code(self) -> int:
        return self.failures[0].exit_code if self.failures else 0

    def summary(self) -> str:
        """The first failure comes first. Empty if all went well."""
        lines = []
        for position, failure in enumerate(self.failures):
            lines.append(failure.message)
            if position == 0:
                lines += [f"  {line}" for line in failure.last_lines]
        if self.stopped:
            lines.append(f"Stopped on {_some(self.stopped)}.")
        if self.not_started:
            lines.append(f"Not started on {_some(self.not_started)}.")
        if self.unconfirmed:
            lines.append(f"It may still be running on {', '.join(self.unconfirmed)}.")
        return "\n".join(lines)


def _some(names: Sequence[str]) -> str:
    if len(names) > 8:
        return f"{len(names)} hosts"
    return ", ".join(sorted(names, key=lambda name: (len(name), name)))
