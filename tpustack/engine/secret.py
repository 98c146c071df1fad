"""Stores a secret in a stack's Pulumi config."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from tpustack.base.errors import BadInput
from tpustack.base.notices import to_stderr
from tpustack.engine.handle import open_stack
from tpustack.engine.project import find_project

_KEY = re.compile(r"([\w.-]+:)?\w[\w.-]*", re.ASCII)


def set_secret(
    key: str,
    read_value: Callable[[], bytes],
    stack: str | None = None,
    *,
    start: Path | None = None,
) -> str:
    """Stores the value, less one final newline, and returns the stack's name.

    The value is read only once the arguments are known to be good, since a person may type it.
    """
    if not _KEY.fullmatch(key):
        # Not echoed: it may be KEY=VALUE.
        raise BadInput(
            "A secret's key is made of letters, digits, '-', '_' and '.'. Its value goes on stdin."
        )
    project = find_project(start)
    name = project.choose_stack(stack)
    value = _checked(re.sub(rb"\r?\n\Z", b"", read_value()))
    opened = open_stack(project, name, to_stderr)
    opened.create_if_missing()
    # Pulumi strips one newline of its platform, which would otherwise be the value's own.
    shielded = value + os.linesep.encode()
    opened.pulumi.capture("config", "set", "--secret", opened.flag, key, stdin=shielded)
    return name


def _checked(value: bytes) -> bytes:
    if not value:
        raise BadInput("The secret is empty. Pipe it in: `tpustack secret set KEY < FILE`.")
    try:
        value.decode()
    except UnicodeDecodeError:
        raise BadInput("Pulumi keeps only UTF-8 text as a secret. Encode it, as base64.") from None
    return value
