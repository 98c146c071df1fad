"""Which versions of a framework, of libtpu and of Python belong together.

Each framework has a JSON file. In a release's row, `pins` is what its wheel requires, `with` is
what it needs but does not declare, and `caps` are bounds that were found necessary later.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from tpustack.base.errors import BadInput
from tpustack.catalog.data import table

FRAMEWORKS = ("jax", "torch_xla", "torch_tpu", "tensorflow")
PYTHONS = tuple(f"3.{minor}" for minor in range(8, 21))
PLACEHOLDER_LABEL = "placeholder"
"""The local version label of the empty libtpu that the sandbox serves where an index has none."""


@dataclass(frozen=True)
class Release:
    framework: str
    version: str
    python: str
    package: str
    extra: str = ""
    required: Mapping[str, str] = field(default_factory=dict)
    companions: Mapping[str, str] = field(default_factory=dict)
    caps: Mapping[str, str] = field(default_factory=dict)
    links: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    wheel: str | None = None
    """Where it is, if it is on no index."""
    image: str | None = None
    """The runtime that has it installed."""
    is_listed: bool = True

    def __str__(self) -> str:
        return f"{self.framework} {self.version}"

    @property
    def pins(self) -> dict[str, str]:
        return {self.package: f"=={self.version}", **self.required, **self.companions, **self.caps}

    @property
    def pythons(self) -> list[str]:
        return [python for python in PYTHONS if python in SpecifierSet(self.python)]

    @property
    def requirements(self) -> list[str]:
        name = self.package + (f"[{self.extra}]" if self.extra else "")
        own = f"{name} @ {self.wheel}" if self.wheel else f"{name}=={self.version}"
        return [own, *(name + spec for name, spec in {**self.companions, **self.caps}.items())]


@functools.cache
def releases(framework: str) -> list[Release]:
    """Oldest first."""
    facts = table(framework)
    return [_from_row(framework, {**facts, **row}) for row in facts["releases"]]


def release(framework: str, wanted: str | None = None) -> Release:
    """The newest listed release that fits a version such as 2.8, or a range such as ~=0.10.0."""
    listed, facts = releases(framework), table(framework)
    wanted = wanted or facts["default"]
    if fitting := [each for each in listed if each.version in _as_range(wanted)]:
        return fitting[-1]
    if reason := facts.get("withdrawn", {}).get(wanted):
        later = next(each for each in listed if Version(each.version) > Version(wanted))
        message = f"{framework} {wanted} was withdrawn: {reason}. Use {later.version}."
        raise BadInput.of("unknown-version", message)
    if newer := _newer_version(wanted, listed[-1].version):
        return _guessed(listed[-1], newer)
    known = ", ".join(each.version for each in listed)
    message = f"No {framework} release fits '{wanted}'. Known: {known}."
    raise BadInput.of("unknown-version", message)


def release_on_image(runtime: str | None) -> Release | None:
    return next((each for each in releases("torch_xla") if runtime and each.image == runtime), None)


def _from_row(framework: str, row: Mapping[str, Any]) -> Release:
    return Release(
        *(framework, row["version"], row["python"], row["package"], row.get("extra", "")),
        required=row["pins"],
        companions=row.get("with", {}),
        caps=row.get("caps", {}),
        links=tuple(row.get("links", ())),
        environment=row.get("environment", {}),
        wheel=row.get("wheel"),
        image=row.get("image"),
    )


def _as_range(wanted: str) -> SpecifierSet:
    series = ".*" if wanted.count(".") == 1 and wanted.replace(".", "").isdecimal() else ""
    try:
        return SpecifierSet(f"=={wanted}{series}" if wanted[0].isdigit() else wanted)
    except InvalidSpecifier:
        message = f"'{wanted}' is neither a version such as 0.10.2 nor a range such as ~=0.10.0."
        raise BadInput.of("bad-version", message) from None


def _newer_version(wanted: str, newest: str) -> str | None:
    """The first version that `wanted` admits, if that is past the catalog's end."""
    named = [each.version.removesuffix(".*") for each in _as_range(wanted)]
    try:
        later = [text for text in named if Version(text) > Version(newest)]
    except InvalidVersion:
        return None
    return min((text for text in later if text in _as_range(wanted)), key=Version, default=None)


def _guessed(newest: Release, version: str) -> Release:
    """Its wheel will bring its own libtpu. torch_xla's torch is always of its own series."""
    series = ".".join(version.split(".")[:2])
    return replace(
        newest,
        version=version,
        python=f">={newest.pythons[0]}",
        required={},
        companions={"torch": f"~={series}.0"} if "torch" in newest.companions else {},
        is_listed=False,
    )
