"""Reads and writes stacks/NAME.lock. It holds versions only, and names no package index."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tpustack.base.errors import BadInput
from tpustack.base.files import write_whole
from tpustack.base.yamlfile import read_text

_FORMAT = 1
_PIN = re.compile(r"([a-z0-9][a-z0-9-]*)(==[\w.!]+| @ git\+https://\S+)")


@dataclass(frozen=True)
class LockEntry:
    venv: str
    declarations: tuple[str, ...]
    """Digests of what was asked for."""
    python: str
    pins: dict[str, str]


def lock_path(stack_file: Path) -> Path:
    return stack_file.with_suffix(".lock")


def read_lock(path: Path) -> list[LockEntry]:
    if not path.exists():
        return []
    try:
        document = json.loads(read_text(path))
        if document["format"] > _FORMAT:
            message = "It was written by a newer tpustack. Upgrade tpustack."
            raise BadInput.of("bad-lock", message, path)
        return [
            LockEntry(
                each["venv"], tuple(each["declarations"]), each["python"], _pins(each["pins"])
            )
            for each in document["venvs"]
        ]
    except (ValueError, KeyError, TypeError):
        advice = "It is damaged, perhaps by a merge. Restore it, or delete it and run `lock`."
        raise BadInput.of("bad-lock", advice, path) from None


def write_lock(path: Path, entries: list[LockEntry]) -> None:
    venvs = [
        {**vars(entry), "pins": [name + pin for name, pin in sorted(entry.pins.items())]}
        for entry in entries
    ]
    try:
        write_whole(path, json.dumps({"format": _FORMAT, "venvs": venvs}, indent=2) + "\n", 0o644)
    except OSError as error:
        raise BadInput.of("bad-lock", f"It cannot be written: {error.strerror}.", path) from None


def _pins(lines: list[str]) -> dict[str, str]:
    matches = [_PIN.fullmatch(line) for line in lines]
    if not all(matches):
        raise ValueError
    return {match[1]: match[2] for match in matches if match}
