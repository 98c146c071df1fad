"""Reads the keywords that plays, roles and blocks hand down to their tasks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tpustack.playbook.load.advice import USE_ANSIBLE
from tpustack.playbook.load.context import LoadContext
from tpustack.playbook.model import SSH_CONNECTIONS, TaskSettings
from tpustack.playbook.template import templating

_TEMPLATED = {
    "become": "bool",
    "become_user": "str",
    "become_method": "str",
    "remote_user": "str",
    "timeout": "int",
    "ignore_errors": "bool",
    "ignore_unreachable": "bool",
    "check_mode": "bool",
    "diff": "bool",
    "delegate_to": "str",
    "delegate_facts": "bool",
}
_KNOWN_AT_LOAD = {"run_once": "bool", "any_errors_fatal": "bool", "throttle": "int"}
SETTING_KEYWORDS = (
    *(key for key in _TEMPLATED if not key.startswith("delegate")),
    *(*_KNOWN_AT_LOAD, "name", "vars", "tags", "environment", "no_log"),
    *("connection", "module_defaults", "collections"),
)
"""On a play, and on all that is in one."""
INHERITED_KEYWORDS = (*SETTING_KEYWORDS, "when", "delegate_to", "delegate_facts")


def read_settings(
    context: LoadContext, node: Mapping[str, Any], outer: TaskSettings
) -> TaskSettings:
    variables = context.variables(node, "vars")
    outer = replace(outer, vars={**outer.vars, **variables})
    own = {
        key: context.templated(node, key, kind, getattr(outer, key))
        for key, kind in _TEMPLATED.items()
        if key in node
    } | {
        key: context.known(node, key, kind, getattr(outer, key), outer)
        for key, kind in _KNOWN_AT_LOAD.items()
        if key in node
    }
    if isinstance(own.get("timeout"), int) and own["timeout"] < 0:
        context.refuse(node, "timeout", "'timeout' is in seconds and cannot be negative.")
    connection = _choice(context, node, "connection", (*SSH_CONNECTIONS, "local"), outer)
    if variables.get("ansible_connection", connection) == "local":
        own["delegate_to"] = "localhost"
    if not templating.is_template(own.get("become_method")):  # which is checked on each host
        _choice(context, node, "become_method", ("sudo",), outer)
    tags = {str(tag).strip() for tag in _flat(context.known(node, "tags", "list", [], outer))}
    layers = context.templated(node, "environment", "raw", [])
    environment = [
        context.templated({"environment": layer}, "environment", "dict", {}, at=node)
        for layer in _flat(layers)
    ]
    collections = tuple(map(str, context.plain(node, "collections", "list", ())))
    # Where only a host could tell whether to hide a task's output, it is hidden.
    is_hidden = context.known(node, "no_log", "bool", outer.no_log, outer, if_unknown=True)
    return replace(
        outer,
        when=outer.when + context.conditions(node, "when"),
        tags=outer.tags | tags,
        environment=(*outer.environment, *filter(None, environment)),
        no_log=is_hidden,
        notify=names_in(node, "notify") or outer.notify,
        collections=collections + outer.collections,
        module_defaults={**outer.module_defaults, **_module_defaults(context, node)},
        **own,
    )


def names_in(node: Mapping[str, Any], key: str) -> tuple[str, ...]:
    return tuple(map(str, _flat(node.get(key) or [])))


def _flat(value: Any) -> list[Any]:
    return [item for part in value for item in _flat(part)] if isinstance(value, list) else [value]


def _choice(
    context: LoadContext,
    node: Mapping[str, Any],
    key: str,
    choices: tuple[str, ...],
    settings: TaskSettings,
) -> str:
    value = str(context.known(node, key, "str", choices[0], settings))
    if (short := value.removeprefix("ansible.builtin.")) not in choices:
        message = f"'{key}: {value}' is not supported. Write '{choices[0]}', or else: {USE_ANSIBLE}"
        context.refuse(node, key, message, "unsupported")
    return short


def _module_defaults(context: LoadContext, node: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {}
    for part in _flat(node.get("module_defaults") or []):
        for name, args in part.items() if isinstance(part, Mapping) else [("", part)]:
            if not name or not isinstance(args, Mapping | None):
                message = "'module_defaults' maps each task's name to a mapping of its arguments."
                context.refuse(node, "module_defaults", message)
            elif str(name).startswith("group/") or templating.is_template(name):
                message = f"'{name}' is not supported. Give the defaults under each task's name."
                context.refuse(part, name, message, "unsupported")
            else:
                defaults[str(name).rpartition(".")[2]] = args or {}
    return defaults
