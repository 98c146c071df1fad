"""Checks values against their declaration, and converts them as Ansible does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tpustack.base.errors import suggest
from tpustack.base.yamlfile import as_typed
from tpustack.playbook.ansible.tasks import RealTask
from tpustack.worker.agent.declare import Argument, Failure, TaskType

TYPES = {
    "str": "text",
    "path": "a path",
    "source": "a path",
    "template": "a path",
    "expression": "an expression",
    "float": "a number",
    "bool": "true or false",
    "int": "a whole number",
    "list": "a list",
    "dict": "a mapping",
    "raw": "anything",
}
OMIT = "__omit_this_argument__"
TEMPLATED = "__templated_arguments__"
"""Holds a template that gives a mapping of further arguments."""
TRUE_WORDS = ("yes", "y", "on", "true", "t", "1")
FALSE_WORDS = ("no", "n", "off", "false", "f", "0")


def convert(name: str, value: Any, argument: Argument) -> Any:
    if value is None:
        if argument.required:
            raise Failure(f"'{name}' needs a value.")
        return argument.default
    converted = convert_to(argument.type, name, value)
    if argument.type == "list":
        converted = [convert_to(argument.elements, name, item) for item in converted]
    if argument.choices and converted not in argument.choices:
        advice = suggest(converted, map(str, argument.choices))
        raise Failure(f"'{name}' cannot be {converted!r}.{advice}")
    return converted


def convert_to(kind: str, name: str, value: Any) -> Any:
    if kind == "str" and isinstance(value, list | dict):
        value = getattr(value, "text", value)
    scalar = value is not None and not isinstance(value, Mapping | list | tuple)
    if kind in ("raw", "expression") or (kind == "dict" and isinstance(value, Mapping)):
        return value
    if kind in ("str", "path", "source", "template") and scalar:
        return as_typed(value) if isinstance(value, float) else _text(value)
    if kind == "bool" and str(value).lower() in TRUE_WORDS + FALSE_WORDS:
        return str(value).lower() in TRUE_WORDS
    if kind == "int" and str(value).strip().removeprefix("-").isdecimal():
        return int(value)
    if kind == "float" and re.fullmatch(r"-?\d+(\.\d+)?", str(value).strip()):
        return float(value)
    if kind == "list" and isinstance(value, list | tuple):
        return list(value)
    if kind == "list" and scalar:
        return (value.split(",") if value else []) if isinstance(value, str) else [value]
    raise Failure(f"'{name}' must be {TYPES[kind]}, not {value!r}.")


def _text(value: object) -> str:
    return value if isinstance(value, str) else str(value)  # a Secret stays one


def as_environment(values: Mapping[Any, Any]) -> dict[str, str]:
    return {
        str(name): convert_to("str", name, "" if value is None else value)
        for name, value in values.items()
        if value != OMIT
    }


def canonical_name(task_type: TaskType, name: str) -> str:
    aliased = (key for key, argument in task_type.arguments.items() if name in argument.aliases)
    return next(aliased, name)


def naming_mistakes(task_type: TaskType, given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """(argument, message) for all that is wrong whatever the values are."""
    if task_type.open_arguments or isinstance(task_type, RealTask):
        return
    declared = task_type.arguments
    unknown = [name for name in given if name not in declared and name != TEMPLATED]
    for name in unknown:
        yield name, f"The argument '{name}' is not supported.{suggest(name, declared)}"
    if unknown or TEMPLATED in given:
        return  # what seems missing is probably just misspelt, or yet to come
    for name, argument in declared.items():
        if argument.required and name not in given:
            yield name, f"The argument '{name}' is required."
    if task_type.one_of and sum(name in given for name in task_type.one_of) != 1:
        yield "", f"Give exactly one of: {', '.join(task_type.one_of)}."


def bind(task_type: TaskType, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every declared argument, converted or at its default. Raises Failure."""
    if TEMPLATED in given:
        further = convert_to("dict", "args", given[TEMPLATED])
        given = {**{canonical_name(task_type, key): further[key] for key in further}, **given}
        del given[TEMPLATED]
        for _, message in naming_mistakes(task_type, given):
            raise Failure(message)
    given = {name: value for name, value in given.items() if value != OMIT}
    args = dict(given)
    for name, argument in task_type.arguments.items():
        args[name] = convert(name, given.get(name), argument)
    if task_type.check:
        task_type.check(args)
    return args
