"""How a resource type of pulumi-gcp is described."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tpustack.base.errors import suggest
from tpustack.provider.wire import UNKNOWN, Properties

_KINDS = {str: "a string", bool: "true or false", int: "a whole number"}


@dataclass(frozen=True)
class Field:
    shape: Any = str
    """`str`, `bool`, `int`, `dict` (of strings), a list of one shape, or shapes by name."""
    required: bool = False
    replaces: bool | Callable[[Any, Any], bool] = False
    default: Any = None
    computed: bool = False
    """If it is omitted, whatever Google has stands."""
    implied: Any = None
    """What Google may put there if it is omitted, which is then no difference."""
    refers: bool = False
    """It names other resources, by name, id or URL alike."""
    ignores_case: bool = False
    filled: bool = False
    """Google fills in whatever is omitted inside it."""
    shared: bool = False
    """A mapping of which only the keys that were given are read and written."""
    local: bool = False
    """It steers the provider, and Google never sees it."""


KEY = Field(required=True, replaces=True)
PARENT = Field(required=True, replaces=True, refers=True)
AUTO_NAME = ("name", 63)
LABELS = Field(dict, shared=True)
POLICY = Field(default="DELETE", local=True)


class RestCalls(Protocol):
    """Values have Pulumi's names, and are all known and revealed."""

    def create(self, values: Properties) -> None: ...

    def read(self, values: Properties) -> Properties | None:
        """What Google has, or None if it is gone."""

    def update(self, values: Properties, changes: Properties) -> None: ...

    def delete(self, values: Properties) -> None: ...


@dataclass(frozen=True)
class ResourceType:
    id: str
    """A format string over its inputs and outputs."""
    backend: RestCalls
    inputs: Mapping[str, Field]
    outputs: tuple[str, ...] = ()
    auto_name: tuple[str, int] | None = None
    """The input that Pulumi makes up when it is omitted, and its greatest length."""
    importable: bool = False
    """Its id holds all the inputs that it takes to find it."""
    one_of: tuple[str, ...] = ()
    """Inputs of which at least one must be given, if only as an empty list."""


def shape_problems(value: Any, shape: Any, where: str) -> Iterator[str]:
    if value is UNKNOWN:
        return
    if shape is dict:
        shape = dict.fromkeys(value if isinstance(value, dict) else (), str)
    if isinstance(shape, dict) and isinstance(value, dict):
        for key, item in value.items():
            inner = f"{where}.{key}".lstrip(".")
            if key in shape:
                yield from shape_problems(item, shape[key], inner)
            elif not key.startswith("__"):
                yield f"The sandbox cannot rehearse the input '{inner}'.{suggest(key, shape)}"
    elif isinstance(shape, list) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from shape_problems(item, shape[0], f"{where}[{index}]")
    elif isinstance(shape, dict | list):
        yield f"The input '{where}' must be a {'list' if isinstance(shape, list) else 'mapping'}."
    elif type(value) is not shape and not (shape is str and type(value) is int):
        yield f"The input '{where}' must be {_KINDS[shape]}."


def coerce(value: Any, shape: Any) -> Any:
    """The real provider takes a number for a string, as in `ports: [22]`."""
    if shape is dict and isinstance(value, dict):
        shape = dict.fromkeys(value, str)
    if isinstance(value, dict):
        return {key: coerce(item, shape[key]) for key, item in value.items() if key in shape}
    if isinstance(value, list):
        return [coerce(item, shape[0]) for item in value]
    return str(value) if shape is str and type(value) is int else value


def comparable(value: Any, refers: bool) -> Any:
    """Every list here is a set to the real provider, and an empty value equals none."""
    if isinstance(value, dict):
        items = ((key, comparable(item, refers)) for key, item in sorted(value.items()))
        value = {key: item for key, item in items if item}
    elif isinstance(value, list):
        value = sorted((comparable(item, refers) for item in value), key=repr)
    elif refers and isinstance(value, str):
        value = value.rpartition("/")[2]
    return value or None


def fits(given: Any, live: Any) -> bool:
    """Whether `live` is `given` with gaps filled in. An omitted list is an empty one."""
    if isinstance(given, dict) and isinstance(live, dict):
        lists: Properties = {key: [] for key, item in live.items() if isinstance(item, list)}
        return all(fits(item, live.get(key)) for key, item in (lists | given).items())
    if isinstance(given, list) and isinstance(live, list):
        return len(given) == len(live) and all(map(fits, given, live))
    return bool(comparable(given, refers=True) == comparable(live, refers=True))
