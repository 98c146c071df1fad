"""The variables that a template sees, and the folders in which it finds files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tpustack.playbook import local_files, vault
from tpustack.playbook.arguments import OMIT
from tpustack.playbook.model import Loop, Task, TaskSettings
from tpustack.playbook.template import lookups, templating
from tpustack.playbook.template.first_found import first_found
from tpustack.playbook.template.values import (
    EVERY_VARIABLE,
    LOOKUP_FUNCTIONS,
    MAX_CHARACTERS,
    Interruption,
    UndefinedVariable,
)
from tpustack.worker.agent.declare import Failure

if TYPE_CHECKING:
    from tpustack.playbook.template.jinja import Compiled


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Any = _Unknown()
"""A value that will be known only later."""

MAX_VARIABLES, MAX_DEPTH = 10_000, 50
_CONSTANTS = {"omit": OMIT, "ansible_managed": "Ansible managed"}
_FORESEEABLE_LOOPS = ("loop", "with_items", "with_dict", "with_fileglob", "with_first_found")


class _Anything(str):
    """In a guess, what only a host knows. So is every part of it."""

    __slots__ = ()

    def __getitem__(self, key: object) -> str:
        return self

    def __getattr__(self, name: str) -> str:
        if name.startswith("_"):
            raise AttributeError(name)
        return self


_ANYTHING = _Anything("{{_}}")


class Later(NamedTuple):
    """Data that is worked out only when a template asks for it."""

    compute: Callable[[], Any]


class NotKnownYet(Interruption):
    pass


def holds_unknown(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return value is UNKNOWN or (isinstance(value, list) and any(map(holds_unknown, value)))


class _Expansion:
    """Counts what one value takes to fill in: variables that each use the next twice explode."""

    def __init__(self) -> None:
        self._variables = self._characters = 0

    def count(self, name: str, value: object, depth: int) -> None:
        self._variables += depth > 0
        self._characters += len(value) if isinstance(value, str) else 0
        if self._variables > MAX_VARIABLES or self._characters > MAX_CHARACTERS:
            raise Failure(
                f"Filling in '{name}' takes too much: a value may go through {MAX_VARIABLES} "
                f"variables, and build {MAX_CHARACTERS >> 20} MiB."
            )


class Scope(NamedTuple):
    """`_layers` gives the precedence. Only what the user wrote is a template, never data."""

    local_data: Mapping[str, Any]
    """`item`, `tpu` and the like."""
    given: Mapping[str, Any]
    """From the command line or the environment file, then from imports and includes."""
    host_data: Mapping[str, Any]
    """Registered results, and those of `set_fact`."""
    play_vars: Mapping[str, Any]
    """A task's own come before its blocks', then its role's, then the play's."""
    folders: tuple[Path, ...]
    await_variable: Callable[[str], None] = lambda name: None
    """Returns once no task that was sent ahead can still set this variable."""
    on_file: Callable[[Path, bool], None] = lambda path, is_template: None
    resolving: tuple[str, ...] = ()
    expansion: _Expansion | None = None
    included_vars: Mapping[str, Any] = {}
    facts: Mapping[str, Any] = {}
    inventory_vars: Mapping[str, Any] = {}
    defaults: Mapping[str, Any] = {}
    is_guessing: bool = False
    """At load: what is not known yet stands for anything."""

    def with_data(self, data: Mapping[str, Any]) -> Scope:
        return self._replace(local_data={**self.local_data, **data})

    def with_parameters(self, parameters: Mapping[str, Any]) -> Scope:
        return self._replace(given={**parameters, **self.given}) if parameters else self

    def with_settings(self, settings: TaskSettings) -> Scope:
        scope, own = self.with_parameters(settings.parameters), settings.vars
        if role := settings.role:
            return scope._replace(
                local_data={**self.local_data, **role.data},
                play_vars={**self.play_vars, **role.vars, **own},
                defaults={**self.defaults, **role.defaults},
            )
        return scope._replace(play_vars={**self.play_vars, **own}) if own else scope

    def for_task(self, task: Task) -> Scope:
        return self.with_settings(task.settings)._replace(folders=(*task.folders, *self.folders))

    def _layers(self) -> tuple[tuple[Mapping[str, Any], bool], ...]:
        """Highest precedence first, each with whether the user wrote it."""
        return (
            (self.local_data, False),
            (self.given, True),
            (self.host_data, False),
            (self.included_vars, True),
            (self.play_vars, True),
            (self.facts, False),
            (self.inventory_vars, True),
            (self.defaults, True),
            (_CONSTANTS, False),
        )

    def merged(self) -> dict[str, Any]:
        """Every variable, as it was written."""
        layers = reversed(self._layers()[:-1])
        return {name: value for layer, _ in layers for name, value in layer.items()}

    def is_written(self, name: str) -> bool:
        """Unlike `lookup`, this waits for no task."""
        return name in self.play_vars or name in self.inventory_vars or name in self.given

    def lookup(self, name: str) -> Any:
        self.await_variable(name)
        for layer, is_written in self._layers():
            if name in layer:
                value = layer[name]
                if value is UNKNOWN or (is_written and holds_unknown(value)):
                    if self.is_guessing:
                        return _ANYTHING
                    raise NotKnownYet
                if is_written:
                    return self._resolve(name, value)
                return value.compute() if type(value) is Later else value
        if name in LOOKUP_FUNCTIONS:
            return lookups.function(self, name)
        if name == "vars":
            return _Variables(self)
        raise UndefinedVariable(f"The variable '{name}' is undefined.")

    def for_ansible(self) -> tuple[dict[str, Any], list[str]]:
        """The variables that are plain data, and the names of the others."""
        self.await_variable(EVERY_VARIABLE)
        merged = self.merged()
        others = [
            name
            for name, value in merged.items()
            if type(value) is Later or holds_unknown(value) or any(templating.templates_in(value))
        ]
        return {name: value for name, value in merged.items() if name not in others}, others

    def if_defined(self, name: str) -> list[Any]:
        """Its value in a list, or an empty list."""
        try:
            return [self.lookup(name)]
        except UndefinedVariable:
            return []

    def _resolve(self, name: str, value: Any) -> Any:
        if name in self.resolving:
            raise Failure(f"The variable '{name}' is defined in terms of itself.")
        if len(self.resolving) == MAX_DEPTH:
            raise Failure(f"Variables may be defined by one another {MAX_DEPTH} deep.")
        expansion, resolving = self.expansion or _Expansion(), (*self.resolving, name)
        filled = self._replace(resolving=resolving, expansion=expansion).render(value)
        expansion.count(resolving[0], filled, len(self.resolving))
        return filled

    def render(self, value: Any) -> Any:
        needs_count = self.expansion is None and templating.is_template(value)
        scope = self._replace(expansion=_Expansion()) if needs_count else self
        return templating.render(value, scope.lookup)

    def arguments_of(self, task: Task) -> dict[str, Any]:
        args: dict[str, Any] = self.render(task.args)
        if task.type_name == "set_fact":  # whose names may be templates too
            return {self.render(name): value for name, value in args.items()}
        return args

    def evaluate(self, expression: str) -> Any:
        return templating.evaluate(expression, self.lookup)

    def holds(self, conditions: Iterable[str | bool]) -> bool:
        return all(self._holds(condition) for condition in conditions)

    def _holds(self, condition: str | bool) -> bool:
        verdict = condition if isinstance(condition, bool) else self.evaluate(condition)
        if not isinstance(verdict, bool):  # as in Ansible: the text "false" would count as true
            raise Failure(
                f"The condition {condition!r} gave {type(verdict).__name__}, not true or false. "
                "Compare it with something, or add '| bool'."
            )
        return verdict

    def find(self, name: str, subfolder: str) -> Path:
        path = local_files.find(name, subfolder, self.folders)
        self.on_file(path, subfolder == "templates")
        return path

    def read_text(self, name: str) -> str:
        return vault.read_text(self.find(name, "files"))

    def render_file(self, path: Path, **options: bool) -> str:
        text = vault.read_text(path)
        filled = templating.fill_in_names(text, self.lookup)
        if filled is None:
            filled = self._compile(path, text, **options).run(self.lookup)
        return str(getattr(filled, "text", filled))

    def compile_file(self, path: Path) -> None:
        text = vault.read_text(path)
        if templating.split_at_names(text) is None:
            self._compile(path, text)

    def _compile(
        self, path: Path, text: str, trim_blocks: bool = True, lstrip_blocks: bool = False
    ) -> Compiled:
        from tpustack.playbook.template.jinja import compile_file

        compiled, others = compile_file(path, text, self.folders, trim_blocks, lstrip_blocks)
        for other in others:
            self.on_file(other, True)
        return compiled

    def items(self, loop: Loop) -> list[Scope]:
        """A scope for each turn of the loop."""
        items = self._listed(loop)
        return [
            self.with_data(
                {loop.variable: item, loop.index_variable or "": index}
                | {"ansible_loop_var": loop.variable}
                | ({"ansible_loop": _turn(items, index)} if loop.is_extended else {})
            )
            for index, item in enumerate(items)
        ]

    def foreseen_items(self, loop: Loop | None) -> list[Scope]:
        """At load: as `items`, or one scope in which the item is not known."""
        if loop is None:
            return [self]
        with suppress(Failure, NotKnownYet):
            if loop.keyword in _FORESEEABLE_LOOPS:  # another lookup could run a program
                return self.items(loop)
        return [self.with_data({loop.variable: UNKNOWN, loop.index_variable or "": UNKNOWN})]

    def _listed(self, loop: Loop) -> list[Any]:
        keyword, name = loop.keyword, loop.keyword.removeprefix("with_")
        value = (
            self._defined_parts(loop.items) if name == "first_found" else self.render(loop.items)
        )
        if keyword == "loop" and not isinstance(value, list):
            raise Failure(f"'loop' needs a list, not {value!r}.")
        terms = value if isinstance(value, list) else [value]
        if name in ("loop", "list"):
            return terms
        if name == "items":
            return [item for part in terms for item in (part if isinstance(part, list) else [part])]
        if name == "first_found":
            return first_found(self, terms, {}, loop.subfolder)
        kind = {"dict": dict, "fileglob": str}.get(name, object)
        if not all(isinstance(term, kind) for term in terms):
            raise Failure(f"'{keyword}' cannot go over {value!r}.")
        return lookups.run(self, name, terms)

    def _defined_parts(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._defined_parts(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._defined_parts(item) for item in value]
        with suppress(UndefinedVariable):
            return self.render(value)
        return None


def _turn(items: list[Any], index: int) -> dict[str, Any]:
    left = len(items) - index
    turn = {"index": index + 1, "index0": index, "revindex": left, "revindex0": left - 1}
    ends = {"first": index == 0, "last": left == 1, "length": len(items), "allitems": items}
    before = {"previtem": items[index - 1]} if index else {}
    return {**turn, **ends, **before, **({"nextitem": items[index + 1]} if left > 1 else {})}


class _Variables(Mapping[str, Any]):
    """What templates see as `vars`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __getitem__(self, name: str) -> Any:
        try:
            return self._scope.lookup(name)
        except UndefinedVariable:
            raise KeyError(name) from None

    def __iter__(self) -> Iterator[str]:
        names = (
            name for name in self._scope.merged() if name and name not in self._scope.resolving
        )
        return (name for name in names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
