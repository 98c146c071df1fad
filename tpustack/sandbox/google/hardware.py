"""What the fake cloud offers: the catalog's types and runtimes, in any zone.

Google's published zone lists are only hints, so a type is missing from a zone only where it has
been withdrawn.
"""

from __future__ import annotations

import re
from functools import cache

from tpustack import catalog

from .errors import ApiError, Json
from .world import World

_ZONE = re.compile(r"[a-z]+-[a-z]+\d+-(?:[a-z]|ai\d+[a-z])")


@cache
def accelerators() -> dict[str, catalog.Accelerator]:
    """By the API's own spelling, the only one it accepts."""
    return {accelerator.name: accelerator for accelerator in catalog.accelerators()}


def zones() -> list[str]:
    return sorted(
        {zone for accelerator in catalog.accelerators(None) for zone in accelerator.zones}
    )


def regions() -> list[str]:
    return sorted({catalog.region_of(zone) for zone in zones()})


def is_zone(text: str) -> bool:
    return _ZONE.fullmatch(text) is not None


def check_zone(zone: str) -> str:
    if not is_zone(zone):
        message = f"Location {zone} is not found or access is unauthorized."
        raise ApiError("PERMISSION_DENIED", message)
    return zone


def offered_types(world: World, zone: str) -> list[str]:
    return [name for name in accelerators() if (zone, name) not in world.faults.withdrawn]


def accelerator_config(name: str) -> Json:
    family = name.partition("-")[0].upper().replace("V5LITEPOD", "V5LITE_POD")
    return {"type": family, "topology": accelerators()[name].topology}


def runtimes(world: World) -> dict[str, bool]:
    """Every version that works, and whether `runtimeVersions.list` shows it."""
    return dict.fromkeys(catalog.known_runtimes(), True) | world.extra_runtimes
