"""What the engine, the providers and the program said, and which errors only follow from others."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tpustack.engine.state import Json

_MARKUP = re.compile(r"<\{%.*?%\}>|\x1b\[[0-9;]*m")
_ONE_ERROR = re.compile(r"\A1 error occurred:\s+\* ")
_ECHO = re.compile(
    r"(update|preview|destroy) failed"
    r"|The playbooks did not finish on every host\."
    r"|an unhandled error occurred: [Pp]rogram exited with non-zero exit code: \d+"
    # pulumi-gcp is asked to check what the engine then skips, without the failed one's outputs.
    r"|gcp:\S+ resource '.*' has a problem: Missing required (property|argument)(?s:.*)"
)


@dataclass(frozen=True)
class Diagnostic:
    urn: str
    severity: str
    """`error`, `warning` or `info`, which includes all that the program prints."""
    text: str
    is_status: bool = False
    """Whether the next one for its resource takes its place."""

    @classmethod
    def of(cls, payload: Json) -> Diagnostic:
        severity = payload["severity"] if payload["severity"] in ("error", "warning") else "info"
        text = _ONE_ERROR.sub("", _MARKUP.sub("", payload["message"])).rstrip().lstrip("\n")
        is_status = severity == "info" and bool(payload.get("ephemeral"))
        return cls(payload.get("urn", ""), severity, text, is_status)


@dataclass
class Errors:
    """The errors of one preview or update, in the order in which they came."""

    causes: list[Diagnostic] = field(default_factory=list)

    def is_news(self, error: Diagnostic) -> bool:
        """Takes note of it. The first error is always news."""
        if error in self.causes or (self.causes and _ECHO.fullmatch(error.text)):
            return False
        self.causes.append(error)
        return True
