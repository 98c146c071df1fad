"""Which of Ansible's filters, tests and lookups a template needs, as far as its text shows."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import nodes

from tpustack.playbook.ansible import plugins
from tpustack.playbook.template import filters, lookups
from tpustack.playbook.template.environment import environment
from tpustack.playbook.template.values import LOOKUP_FUNCTIONS
from tpustack.worker.agent.declare import Failure

Borrowed = tuple[str, str]
"""The kind of a plugin, and its name."""

_BY_NAME = {"map": ("filter", 0), "select": ("test", 0), "reject": ("test", 0)}
_BY_NAME |= {"selectattr": ("test", 1), "rejectattr": ("test", 1)}


def borrowed_in(tree: nodes.Template) -> Iterator[Borrowed]:
    for call in tree.find_all(nodes.Call):
        is_lookup = isinstance(call.node, nodes.Name) and call.node.name in LOOKUP_FUNCTIONS
        if is_lookup and call.args and isinstance(call.args[0], nodes.Const):
            name, options = str(call.args[0].value), {each.key for each in call.kwargs}
            if not lookups.is_ours(name, options - {"wantlist"}):
                yield "lookup", name
    for use in tree.find_all((nodes.Filter, nodes.Test)):  # Jinja lets them pass inside an `if`
        assert isinstance(use, nodes.Filter | nodes.Test)
        kind = "filter" if isinstance(use, nodes.Filter) else "test"
        if not _is_ours(kind, use.name) or not _fits(kind, use):
            yield kind, use.name
        kind, position = _BY_NAME.get(use.name, ("", len(use.args)))
        for named in use.args[position : position + 1]:
            if isinstance(named, nodes.Const) and not _is_ours(kind, str(named.value)):
                yield kind, str(named.value)


def require(borrowed: Iterable[Borrowed]) -> None:
    """Each playbook asks for itself, since the plugins' files become part of it."""
    for kind, name in borrowed:
        if kind == "lookup":
            lookups.check(name)
        if not plugins.exists(kind, name):
            what = (
                "is" if kind != "lookup" and not _is_ours(kind, name) else "with these options is"
            )
            raise Failure(f"The {kind} '{name}' {what} not supported.{plugins.way_out(name)}")


def _is_ours(kind: str, name: str) -> bool:
    own = environment().filters if kind == "filter" else environment().tests
    return dict.__contains__(own, name)


def _fits(kind: str, use: Any) -> bool:
    name = use.name.removeprefix("ansible.builtin.")
    if name == "random":  # Jinja's takes no number, and no seed
        return not (use.args or use.kwargs or isinstance(use.node, nodes.Const))
    own = (filters.FILTERS if kind == "filter" else filters.TESTS).get(name)
    try:
        if inspect.isfunction(own):
            inspect.signature(own).bind_partial(
                0, *use.args, **{each.key: 0 for each in use.kwargs}
            )
    except TypeError:
        return False
    return True
