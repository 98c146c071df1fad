"""Accelerator types, their runtimes and their zones."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tpustack.base.errors import BadInput, suggest
from tpustack.catalog.data import table

_CHIPS_PER_POD_WORKER = 4
_CUBE_SIDE = 4  # large v4 and v5p slices are built of 4x4x4 cubes
_RUNTIME_KEYS = {"tpu": "runtime", "compute": "image"}


@dataclass(frozen=True)
class Accelerator:
    name: str
    """As the API spells it: `v5litepod-16`."""
    generation: str
    chips: int
    workers: int
    devices: int
    """As JAX counts them, over all workers."""
    topology: str
    runtimes: Mapping[str, str]
    """The default of each API that serves it: a runtime version, or a family of images."""
    machine_type: str
    """A worker's on Compute Engine, or empty."""
    zones: tuple[str, ...]
    """Where Google lists it: a hint, since projects are given other zones too."""

    @property
    def api(self) -> str:
        """The one that is used unless another is asked for."""
        return next(iter(self.runtimes))

    @property
    def runtime(self) -> str:
        return self.runtimes[self.api]

    @property
    def chips_per_worker(self) -> int:
        return self.chips // self.workers

    @property
    def devices_per_worker(self) -> int:
        return self.devices // self.workers


def accelerators(api: str | None = "tpu") -> list[Accelerator]:
    """Those that one API serves, or with None all."""
    return [each for each in _by_name().values() if api is None or api in each.runtimes]


def accelerator(name: str) -> Accelerator:
    """Looks a type up by any of its usual spellings."""
    family, _, size = _respelt(name).partition("-")
    generation = _generations_by_spelling().get(family)
    if generation is None:
        hint = suggest(name.lower(), _by_name()) or " A type looks like v6e-16 or v4-8."
        raise BadInput.of("unknown-type", f"'{name}' is no TPU type.{hint}")
    prefix = table("accelerators")[generation]["prefix"]
    family = family if prefix.startswith("v") else prefix
    if found := _by_name().get(f"{prefix}-{size}"):
        return found
    wanted = int(size) if size.isdecimal() else 0
    if re.fullmatch(r"\d{1,3}(x\d{1,3}){1,2}", size):
        counted = table("accelerators")[generation]["counted_per_chip"]
        wanted = math.prod(map(int, size.split("x"))) * counted
        if f"{prefix}-{wanted}" in _by_name():
            message = f"'{size}' is a topology, and a type has a size. Did you mean"
            raise BadInput.of("unknown-type", f"{message} {family}-{wanted}?")
    sizes = [_size(each) for each in accelerators(None) if each.generation == generation]
    nearest = sorted(sorted(sizes, key=lambda each: abs(each - wanted))[:2])
    choices = " or ".join(f"{family}-{each}" for each in nearest)
    raise BadInput.of("unknown-type", f"{generation} has no size '{size}'. Did you mean {choices}?")


def generation_named(name: str) -> str | None:
    """By any of its usual spellings, or by one of its types."""
    return _generations_by_spelling().get(_respelt(name).partition("-")[0])


def known_runtimes(api: str = "tpu") -> list[str]:
    listed = table("runtimes") if api == "tpu" else []
    return list(dict.fromkeys([*listed, *(each.runtimes[api] for each in accelerators(api))]))


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def _respelt(name: str) -> str:
    return re.sub(r"^tpu-?v?", "v", re.sub(r"[\s_]+", "-", name.strip().lower()))


def _size(found: Accelerator) -> int:
    return int(found.name.rpartition("-")[2])


def _generations_by_spelling() -> dict[str, str]:
    return {
        spelling: generation
        for generation, facts in table("accelerators").items()
        for spelling in (
            generation.replace("tpu", "v"),
            facts["prefix"],
            facts["prefix"].removesuffix("pod"),
        )
    }


@functools.cache
def _by_name() -> dict[str, Accelerator]:
    found = (
        _describe(generation, facts, topology)
        for generation, facts in table("accelerators").items()
        for topology in (*facts["topologies"], *_cube_shapes(facts.get("cubes_up_to_chips", 0)))
    )
    return {each.name: each for each in found}


def _describe(generation: str, facts: Mapping[str, Any], topology: str) -> Accelerator:
    chips = math.prod(int(side) for side in topology.split("x"))
    workers = 1 if chips <= facts["one_worker_up_to_chips"] else chips // _CHIPS_PER_POD_WORKER
    return Accelerator(
        name=f"{facts['prefix']}-{chips * facts['counted_per_chip']}",
        generation=generation,
        chips=chips,
        workers=workers,
        devices=chips * facts["devices_per_chip"],
        topology=topology,
        runtimes={api: facts[key] for api, key in _RUNTIME_KEYS.items() if key in facts},
        machine_type=facts.get("machine_type", "").format(chips=chips // workers),
        zones=tuple(facts["zones"]),
    )


def _cube_shapes(most_chips: int) -> Iterator[str]:
    """For every number of cubes, the shape nearest to a cube."""
    for cubes in range(1, most_chips // _CUBE_SIDE**3 + 1):
        shapes = (
            (a, b, cubes // (a * b))
            for a in range(1, math.isqrt(cubes) + 1)
            for b in range(a, math.isqrt(cubes // a) + 1)
            if cubes % (a * b) == 0
        )
        yield "x".join(str(side * _CUBE_SIDE) for side in min(shapes, key=sum))
