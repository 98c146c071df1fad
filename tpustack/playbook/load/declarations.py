"""The variables that a play declares, or asks for."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from tpustack.base.errors import suggest
from tpustack.base.yamlfile import YamlMap
from tpustack.playbook.ansible import plugins
from tpustack.playbook.ansible.installation import Ansible, current
from tpustack.playbook.arguments import convert
from tpustack.playbook.load.context import LoadContext
from tpustack.playbook.plays import Prompt
from tpustack.playbook.secrets import Text
from tpustack.playbook.template import templating
from tpustack.playbook.template.scope import UNKNOWN
from tpustack.worker.agent.declare import Argument

_DECLARATION_KEYS = ("type", "description", "default", "required", "choices", "elements")
_VARIABLE_TYPES = ("str", "path", "bool", "int", "float", "list", "dict", "raw")
_PROMPT_KEYS = ("name", "prompt", "default", "private", "confirm", "unsafe")
_HASH_KEYS = ("encrypt", "salt", "salt_size")


def read_prompts(context: LoadContext, play: YamlMap) -> dict[str, Any]:
    """The values of those that were not given: `play` asks for them, and loads again."""
    values = {}
    for node in context.mappings(play, "vars_prompt"):
        context.refuse_other_keys(node, _PROMPT_KEYS + _HASH_KEYS, "a prompt")
        name = context.variable_name(node, "name", None)
        if name is None:
            context.refuse(node, None, "A prompt needs the 'name' of its variable.")
        elif name not in context.scope.given:
            default = node.get("default")
            context.prompts[name] = prompt = Prompt(
                str(node.get("prompt", name)),
                default,
                is_private=context.plain(node, "private", "bool", True),
                confirms=context.plain(node, "confirm", "bool", False),
                encrypt=partial(_hashed, current(), node) if node.get("encrypt") else None,
            )
            values[name] = UNKNOWN if default is None else default
            with context.at(node, "encrypt"):
                if prompt.encrypt:  # with no default too, to find a fault before anyone types
                    hashed = prompt.encrypt(str(default))
                    values[name] = UNKNOWN if default is None else hashed
    return values


def _hashed(ansible: Ansible, prompt: YamlMap, answer: str) -> str:
    options = {key: prompt[key] for key in _HASH_KEYS[1:] if key in prompt}
    with ansible.in_use():
        return Text(plugins.apply("filter", "password_hash", [answer, prompt["encrypt"]], options))


def read_declarations(context: LoadContext, play: YamlMap) -> dict[str, Argument]:
    declared = {}
    entries = context.templated(play, "argument_spec", "dict", {})
    if not isinstance(entries, Mapping):
        context.refuse(play, "argument_spec", "'argument_spec' cannot be a template.")
        return {}
    for name, node in entries.items():
        if not isinstance(node, Mapping):
            context.refuse(entries, name, f"Declare '{name}' as a mapping, such as {{type: str}}.")
            continue
        context.refuse_other_keys(node, _DECLARATION_KEYS, "a declared variable")
        argument = Argument(
            _read_type(context, node, "type", "str"),
            str(node.get("description", "")),
            required=context.plain(node, "required", "bool", False),
            choices=context.plain(node, "choices", "list", ()),
            elements=_read_type(context, node, "elements", "raw"),
        )
        default = node.get("default")
        if default is not None:
            with context.at(node, "default"):
                is_template = templating.is_template(default)
                argument.default = default if is_template else convert(name, default, argument)
        declared[name] = argument
    return declared


def _read_type(context: LoadContext, node: Mapping[str, Any], key: str, default: str) -> str:
    kind = str(node.get(key, default))
    if kind in _VARIABLE_TYPES:
        return kind
    context.refuse(node, key, f"There is no type '{kind}'.{suggest(kind, _VARIABLE_TYPES)}")
    return "raw"
