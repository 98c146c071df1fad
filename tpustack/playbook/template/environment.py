"""Jinja's sandbox as Ansible sets it up, which also follows secrets and refuses huge values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sized
from datetime import datetime, timezone
from functools import cache, wraps
from typing import Any, cast

from jinja2 import ChainableUndefined, Environment, StrictUndefined, nodes, pass_context
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing
from jinja2.visitor import NodeTransformer

from tpustack.playbook.ansible import plugins
from tpustack.playbook.ansible.installation import is_installed
from tpustack.playbook.secrets import derived
from tpustack.playbook.template import filters
from tpustack.playbook.template.values import (
    LOOKUP_FUNCTIONS,
    MAX_CHARACTERS,
    Lookup,
    UndefinedVariable,
    as_shown,
)

LOOKUP, FILL_IN = "the lookup", "the filling"
"""Among a template's values, under names that no template can write."""
_MAX_BITS = 1 << 16
_EXTENDED = {*filters.FILTERS, *filters.TESTS, "random", "unique"}
"""Those that can take more in Ansible than here."""


class Undefined(ChainableUndefined, StrictUndefined):
    """`a.b.c | default(1)` works however little of it exists; any other use is an error."""

    __slots__ = ()
    __repr__ = StrictUndefined._fail_with_undefined_error


class Shown(str):
    """A list or a mapping as text. A template that gives nothing else gives the value itself."""

    value: Any

    def __str__(self) -> str:
        return self


@pass_context  # or Jinja would turn constants into text while compiling
def _finalize(context: Context, value: Any) -> Any:
    if not isinstance(value, list | dict):
        return as_shown(value)
    shown = Shown(value)
    shown.value = value
    return shown


def value_of(lookup: Lookup, name: str) -> Any:
    try:
        return lookup(name)
    except UndefinedVariable as error:
        return Undefined(hint=str(error))  # an error only if it is used


class _Context(Context):
    def resolve_or_missing(self, key: str) -> Any:
        """A file that is included by a variable has names that nobody could look up before."""
        found = super().resolve_or_missing(key)
        return value_of(self[LOOKUP], key) if found is missing and LOOKUP in self else found


class _Filling(NodeTransformer):
    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        if not isinstance(node.value, str) or "{{" not in node.value:
            return node
        return nodes.Call(nodes.EnvironmentAttribute("fill_in"), [node], [], None, None)


class _Generator(CodeGenerator):
    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        """As in Ansible, text that is written out in a lookup's arguments is a template too."""
        if isinstance(node.node, nodes.Name) and node.node.name in LOOKUP_FUNCTIONS:
            node.args[1:] = map(_Filling().visit, node.args[1:])
        super().visit_Call(node, frame, forward_caller=forward_caller)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        """Jinja takes a slice without asking the environment."""
        if isinstance(part := node.arg, nodes.Slice):
            self.write("environment.slice_of(")
            for each in (node.node, part.start, part.stop, part.step):
                self.visit(each or nodes.Const(None), frame)
                self.write(", ")
            self.write(")")
        else:
            super().visit_Getitem(node, frame)


class _Sandbox(SandboxedEnvironment):
    context_class = _Context
    code_generator_class = _Generator
    intercepted_binops = frozenset(("*", "**"))

    @pass_context
    def fill_in(self, context: Context, text: str) -> Any:
        return context[FILL_IN](text)

    def slice_of(self, value: Any, *bounds: int | None) -> Any:
        return derived(value[slice(*bounds)], value)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, function, *args, **kwargs)
        owner = None if isinstance(function, Undefined) else getattr(function, "__self__", None)
        return derived(result, [owner, args, kwargs])

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length()
            if (bits * right if operator == "**" else bits + right.bit_length()) > _MAX_BITS:
                raise OverflowError(f"a number may have {_MAX_BITS} bits")
        for items, count in ((left, right), (right, left)):
            is_repeated = isinstance(items, Sized) and isinstance(count, int)
            if is_repeated and len(items) * count > MAX_CHARACTERS:
                raise OverflowError(f"a value may have {MAX_CHARACTERS >> 20} MiB")
        return super().call_binop(context, operator, left, right)


class _Plugins(dict[str, Callable[..., Any]]):
    """Our filters or tests. Ansible's stand behind them, for names and options that they lack."""

    def __init__(self, kind: str, jinja: Mapping[str, Any], added: Mapping[str, Any]) -> None:
        self._kind = kind
        for name, function in {**jinja, **added}.items():
            self[name] = self[f"ansible.builtin.{name}"] = self._backed(name, function)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or plugins.exists(self._kind, str(name))

    def __missing__(self, name: str) -> Callable[..., Any]:
        @pass_context  # or Jinja would call it while compiling, once for all hosts
        def apply(context: Context, /, *args: Any, **kwargs: Any) -> Any:
            return derived(plugins.apply(self._kind, name, args, kwargs), [args, kwargs])

        return apply

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def _backed(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def apply(*args: Any, **kwargs: Any) -> Any:
            try:
                result = function(*args, **kwargs)
            except TypeError:
                if name not in _EXTENDED or not is_installed():
                    raise
                given = args[1:] if isinstance(args[0], Context | Environment) else args
                result = plugins.apply(self._kind, name, given, kwargs)
            # As in Ansible, `select` gives a list, which has a length and can be added to.
            return derived(list(result) if isinstance(result, Iterator) else result, [args, kwargs])

        return apply


def _now(utc: bool = False, fmt: str | None = None) -> datetime | str:
    moment = datetime.now(timezone.utc).replace(tzinfo=None) if utc else datetime.now()
    return moment.strftime(fmt) if fmt else moment


@cache
def environment() -> Environment:
    sandbox: Any = _Sandbox(undefined=Undefined, trim_blocks=True, finalize=_finalize)
    sandbox.filters = _Plugins("filter", sandbox.filters, filters.FILTERS)
    sandbox.tests = _Plugins("test", sandbox.tests, filters.TESTS)
    sandbox.globals.update(now=_now, undef=lambda hint="It must be given.": Undefined(hint=hint))
    return cast(Environment, sandbox)
