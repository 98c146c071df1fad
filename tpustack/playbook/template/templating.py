"""Templates and expressions. Jinja is imported only for those that do more than name a value."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from tpustack.playbook.secrets import Text
from tpustack.playbook.template.values import (
    HEADER,
    Locked,
    Lookup,
    UndefinedVariable,
    as_data,
    as_shown,
    with_ending_of,
)

if TYPE_CHECKING:
    from tpustack.playbook.template.jinja import Compiled

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*(?:")"""
LONE_EXPRESSION = re.compile(r"(?s)\{\{-?((?:" + _QUOTED + r"""|(?!\{\{|\}\})[^'"])*?)-?\}\}""")
_NAME = r" *((?!(?i:true|false|none|not|self)\b)[A-Za-z]\w*(?:\.[A-Za-z]\w*)*) *"
_BARE_NAME = re.compile(_NAME, re.ASCII)
_NAME_IN_BRACES = re.compile(r"\{\{" + _NAME + r"\}\}", re.ASCII)


def is_template(value: object) -> bool:
    if not isinstance(value, str) or isinstance(value, Text):
        return False
    return "{{" in value or "{%" in value or "{#" in value


def templates_in(value: object) -> Iterator[str]:
    if isinstance(value, str) and is_template(value):
        yield value
    elif isinstance(value, Mapping):
        yield from templates_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from templates_in(item)


def render(value: Any, lookup: Lookup) -> Any:
    """Fills in every template in `value`, once: what a template yields is never read again."""
    if isinstance(value, str):
        return _render_string(value, lookup) if is_template(value) else value
    if isinstance(value, dict):
        return {key: render(item, lookup) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, lookup) for item in value]
    if isinstance(value, Locked):
        raise value
    return value


def evaluate(expression: str, lookup: Lookup) -> Any:
    if name := _BARE_NAME.fullmatch(expression):
        try:
            return as_data(_follow(name[1], lookup))
        except _NeedsJinja:
            pass
    return _compile(expression, True).run(lookup)


def fill_in_names(text: str, lookup: Lookup) -> str | None:
    """None if the text needs Jinja."""
    if (parts := split_at_names(text)) is None:
        return None
    try:
        filled = "".join(
            str(as_shown(_follow(part, lookup))) if index % 2 else part
            for index, part in enumerate(parts)
        )
    except _NeedsJinja:
        return None
    return with_ending_of(text, filled[:-1] if text.endswith("\n") else filled)


@lru_cache(maxsize=4096)
def split_at_names(text: str) -> list[str] | None:
    """Plain text and dotted names in turn, if that is all there is."""
    parts = _NAME_IN_BRACES.split(text)
    is_plain = not any(is_template(f"{part}{{") for part in parts[:-1:2])
    is_plain = is_plain and not is_template(parts[-1]) and not text.startswith(HEADER)
    return parts if is_plain and "\r" not in text else None


def check_templates(value: object) -> None:
    for template in templates_in(value):
        if split_at_names(template) is None:
            lone = LONE_EXPRESSION.fullmatch(template)
            _compile(lone[1] if lone else template, bool(lone))


def check_expression(expression: str) -> None:
    if not _BARE_NAME.fullmatch(expression):
        _compile(expression, True)


class _NeedsJinja(Exception):
    pass


def _follow(dotted: str, lookup: Lookup) -> Any:
    name, *keys = dotted.split(".")
    try:
        value = lookup(name)
    except UndefinedVariable:
        raise _NeedsJinja from None
    for key in keys:
        if not isinstance(value, dict) or key not in value or hasattr(value, key):
            raise _NeedsJinja
        value = value[key]
    return value


def _render_string(text: str, lookup: Lookup) -> Any:
    if lone := LONE_EXPRESSION.fullmatch(text):  # it keeps its type: a list stays a list
        return evaluate(lone[1], lookup)
    is_one_line = LONE_EXPRESSION.fullmatch(text.removesuffix("\n"))  # as `>` leaves it
    filled = None if is_one_line else fill_in_names(text, lookup)
    return _compile(text, False).run(lookup) if filled is None else filled


def _compile(text: str, is_expression: bool) -> Compiled:
    from tpustack.playbook.template.jinja import compile_text

    return compile_text(text, is_expression)
