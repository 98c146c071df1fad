"""What every part of templating shares: its errors, and how a value is shown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tpustack.base.yamlfile import as_typed
from tpustack.worker.agent.declare import Failure

Lookup = Callable[[str], Any]
"""The value of a variable; raises UndefinedVariable."""

MAX_CHARACTERS = 64 << 20
"""Of what one template may build."""

EVERY_VARIABLE = "*"
LOOKUP_FUNCTIONS = ("lookup", "query", "q")
HEADER = "#jinja2:"


class UndefinedVariable(Failure):
    pass


class Locked(Failure):
    """Stands for a value of a vault that could not be opened, and is raised where it is used."""


class Interruption(Exception):
    """Raised by a variable's lookup, and no fault of the template that asked."""


def as_shown(value: Any) -> Any:
    """A value as it appears inside a longer string. A version such as 3.10 keeps its zero."""
    if value is None:
        return ""
    return as_typed(value) if isinstance(value, float) else value


class _ListWithText(list[Any]):
    text: str


class _MappingWithText(dict[Any, Any]):
    text: str


def with_text(value: Any, text: str) -> Any:
    """A list or a mapping that stands for this text where only text will do."""
    both = _ListWithText(value) if isinstance(value, list) else _MappingWithText(value)
    both.text = text
    return both


def with_ending_of(template: str, rendered: str) -> str:
    """As in Ansible: Jinja drops the last newline, and the result then gets as many as it lacks."""
    wanted, present = (len(text) - len(text.rstrip("\n")) for text in (template, rendered))
    return rendered + "\n" * (wanted - present)


def as_data(value: Any) -> Any:
    """As it can be sent to a host; raises if any part is undefined."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: as_data(item) for key, item in value.items()}
    return [as_data(item) for item in value] if isinstance(value, Iterable) else str(value)
