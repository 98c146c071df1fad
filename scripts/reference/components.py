"""The reference page of the Python interface, made from its signatures and docstrings."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import tpustack
from scripts.reference.markdown import page, table
from tpustack import components
from tpustack.spec.base import Model

_INTRODUCTION = """\
Import the components from `tpustack.components`, and `connect` from `tpustack`. The keys of each
`...Spec` model and `...Args` type are in [the environment file's reference](environment.md), and
[Components](../components.md) has a whole program."""


def pages() -> dict[str, str]:
    exported = {name: getattr(components, name) for name in components.__all__}
    sections = {
        name: _component(each)
        for name, each in exported.items()
        if inspect.isclass(each) and not issubclass(each, Model)
    }
    sections["limit_spending"] = _callable(components.limit_spending, components.limit_spending)
    sections["connect"] = _callable(tpustack.connect, tpustack.connect)
    return {"docs/reference/components.md": page("Python", _INTRODUCTION, sections)}


def _component(component: Any) -> Iterator[str]:
    yield from _callable(component, component.__init__)
    rows = [(f"`{name}`", f"`{kind}`", meaning) for name, kind, meaning in members(component)]
    yield table(("Member", "Type", "Meaning"), rows)


def _callable(documented: Any, function: Any) -> Iterator[str]:
    lines = []
    for each in inspect.signature(function).parameters.values():
        if each.name == "self" or each.name.startswith("_"):
            continue
        if each.kind is each.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        stars = "**" if each.kind is each.VAR_KEYWORD else ""
        default = "" if each.default is each.empty else f" = {each.default!r}"
        lines.append(f"{stars}{each.name}: {each.annotation}{default}")
    parameters = "".join(f"    {line},\n" for line in lines)
    yield f"```usage\n{documented.__name__}(\n{parameters})\n```"
    yield inspect.getdoc(documented) or ""


def members(owner: type) -> Iterator[tuple[str, str, str]]:
    """Name, type and meaning. From the source, since Python keeps no attribute's docstring."""
    definition: Any = ast.parse(inspect.getsource(owner)).body[0]
    blocks = [each.body if isinstance(each, ast.If) else [each] for each in definition.body]
    for node, following in pairwise([*chain(*blocks), None]):
        if isinstance(node, ast.AnnAssign):
            meaning = following.value.value if isinstance(following, ast.Expr) else ""  # type: ignore[attr-defined]
            member = (ast.unparse(node.target), ast.unparse(node.annotation), meaning)
        elif isinstance(node, ast.FunctionDef):
            kind = ast.unparse(node.returns) if node.returns else ""
            call = "" if node.decorator_list else "()"
            member = (node.name + call, kind, ast.get_docstring(node) or "")
        else:
            continue
        if not member[0].startswith("_"):
            yield member
