"""What a resource implements. Plain Python: no gRPC and no Pulumi."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from tpustack.base.errors import BadInput, Problem, suggest
from tpustack.base.pulumi_files import configured_backend, find_project_file
from tpustack.provider.wire import UNKNOWN, Properties, reveal
from tpustack.reconcile.operation import Level as Level
from tpustack.reconcile.operation import Operation
from tpustack.reconcile.operation import PartialFailure as PartialFailure
from tpustack.reconcile.stores import Store, store_beside
from tpustack.reconcile.values import FORMAT_VERSION as FORMAT_VERSION
from tpustack.reconcile.values import changed_keys as changed_keys
from tpustack.reconcile.values import require_readable as require_readable

Kind = Literal["string", "integer", "number", "boolean", "strings", "stringMap", "any"]


@dataclass(frozen=True)
class Property:
    """One input or output, for the schema and for the default `check`."""

    kind: Kind
    description: str
    required: bool = False
    secret: bool = False
    part: str | None = None  # a key that it must have, or that each of its items must

    def is_lacking(self, value: object) -> bool:
        if value is None or self.part is None:
            return value is None and self.required
        items = value if isinstance(value, list) else [value]
        return any(isinstance(item, dict) and self.part not in item for item in items)

    def accepts(self, value: object) -> bool:
        if value is UNKNOWN or self.kind == "any":
            return True
        if self.kind == "strings":
            return isinstance(value, list) and _all_text(value)
        if self.kind == "stringMap":
            return isinstance(value, dict) and _all_text(value.values())
        return type(value) in _SCALARS[self.kind]


_SCALARS = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
_KIND_NAMES = {
    "string": "a string",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "strings": "a list of strings",
    "stringMap": "a mapping of strings",
}


def _all_text(values: Iterable[object]) -> bool:
    return all(value is UNKNOWN or isinstance(value, str) for value in values)


@dataclass(frozen=True)
class Context(Operation):
    """One call from the engine. `preview` is only ever set for create and update."""

    urn: str = ""
    preview: bool = False
    old_inputs: Properties = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[-1]

    @property
    def store(self) -> Store:
        """Where the leases are. The engine does not say, so its backend is found as it was."""
        from tpustack.base.yamlfile import load_yaml

        file = find_project_file(Path.cwd())
        backend = load_yaml(file).get("backend") if file else None
        url = configured_backend(backend.get("url") if isinstance(backend, dict) else None)
        return store_beside(url, file.parent if file else Path.cwd())


@dataclass(frozen=True)
class Diff:
    """Names of properties: `changed` asks for an update, `replaces` for a replacement."""

    changed: Sequence[str] = ()
    replaces: Sequence[str] = ()
    delete_first: bool = False


@dataclass(frozen=True)
class Created:
    id: str
    state: Properties


class Resource:
    """One instance serves every resource of its type, from many threads.

    Values may be `wire.Secret` anywhere, and `wire.UNKNOWN` in check, diff and previews. Raise
    TpustackError for an expected failure. The first line of the docstring goes into the schema.
    """

    inputs: ClassVar[Mapping[str, Property]] = {}
    outputs: ClassVar[Mapping[str, Property]] = {}  # besides the inputs

    def lacking(self, inputs: Properties) -> list[str]:
        """The inputs that it cannot do without, and that are missing, whole or in part."""
        plain = reveal(inputs)
        return [name for name, each in self.inputs.items() if each.is_lacking(plain.get(name))]

    def check(self, inputs: Properties, context: Context) -> Properties:
        """Returns the inputs to use, or raises BadInput. By default: names and types."""
        if problems := self._problems(reveal(inputs)):
            raise BadInput(Problem("bad-property", problem) for problem in problems)
        return inputs

    def diff(self, id: str, state: Properties, inputs: Properties, context: Context) -> Diff:
        return Diff(changed=changed_keys(state, inputs, self.inputs))

    def create(self, inputs: Properties, context: Context) -> Created:
        """In a preview, changes nothing and gives UNKNOWN for what it cannot tell."""
        raise NotImplementedError

    def read(self, id: str, state: Properties, context: Context) -> Properties | None:
        """The state after a refresh. None makes the engine forget it, which a TPU must not."""
        return state

    def update(
        self, id: str, state: Properties, inputs: Properties, context: Context
    ) -> Properties:
        """In a preview, changes nothing and keeps known the outputs that will stay."""
        return {**{key: state[key] for key in state if key not in self.inputs}, **inputs}

    def delete(self, id: str, state: Properties, context: Context) -> None:
        """By default there is nothing outside the state to remove."""

    def _problems(self, inputs: Properties) -> list[str]:
        problems = [
            f"There is no input '{name}'.{suggest(name, self.inputs)}"
            for name in inputs
            if name not in self.inputs and not name.startswith("__")
        ]
        for name in self.lacking(inputs):
            what = f"must have a `{self.inputs[name].part}`" if name in inputs else "is required"
            problems.append(f"The input '{name}' {what}.")
        for name, declared in self.inputs.items():
            if name in inputs and not declared.accepts(inputs[name]):
                problems.append(f"The input '{name}' must be {_KIND_NAMES[declared.kind]}.")
        return problems
