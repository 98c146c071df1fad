"""Loads an environment, reporting every problem at once."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from tpustack.base.errors import Problem
from tpustack.base.stack_file import read_stack_file
from tpustack.playbook.load.loader import Playbook
from tpustack.playbook.run.local_permission import REFUSED, permission_for_up
from tpustack.spec.access import AccessSpec
from tpustack.spec.checks import check_environment, check_jobs, declared_keys
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.explain import validate
from tpustack.spec.findings import Findings, KeyPath
from tpustack.spec.limits import BudgetSpec, GrantSpec
from tpustack.spec.network import NetworkSpec
from tpustack.spec.playbooks import parse_use
from tpustack.spec.proxy import ProxySpec
from tpustack.spec.secrets import secret_names
from tpustack.spec.software_checks import check_tpu_software
from tpustack.spec.storage import BucketSpec, DiskSpec
from tpustack.spec.tpu import TpuSpec
from tpustack.spec.unattended_checks import check_watched


@dataclass(frozen=True)
class LoadedEnvironment:
    spec: EnvironmentSpec
    path: Path
    problems: list[Problem]
    """Only warnings: errors are raised."""
    playbooks: dict[str, list[Playbook]]
    """By the key of their TPU or proxy, with those that other keys imply."""
    secret_names: list[str]
    sources: list[Path]
    """Its own file, then those that it extends."""

    @property
    def files(self) -> list[Path]:
        """Every file and folder of the user's that the declaration reads."""
        proxies = self.spec.proxies.values()
        named = [
            *self.spec.access.keys,
            *(proxy.tls.cert for proxy in proxies if proxy.tls),
            *(relay.key for proxy in proxies for relay in proxy.relays),
        ]
        paths = [self.path.parent / Path(name).expanduser() for name in named]
        used = [file for each in self.playbooks.values() for book in each for file in book.files()]
        found = [*self.sources, *filter(os.path.exists, paths), *used]
        return sorted({Path(os.path.abspath(path)) for path in found})


def load_environment(path: Path, stack: str | None = None) -> LoadedEnvironment:
    read = read_stack_file(path)
    data = read.document
    findings = Findings(data, str(path))
    findings.include((), read.problems)
    spec = validate(EnvironmentSpec, data, findings)
    document = _mapping(data)
    checkable = spec or _valid_parts(document)
    check_environment(checkable, stack or path.stem, path.parent, findings, document)
    buckets = {**dict.fromkeys(declared_keys(document, "buckets")), **checkable.buckets}
    for key, tpu in checkable.tpus.items():
        check_jobs(tpu, buckets, path.parent, findings, ("tpus", key))
    playbooks = _all_playbooks(checkable, document, path.parent, findings)
    warnings = findings.warnings_or_raise()
    return LoadedEnvironment(checkable, path, warnings, playbooks, secret_names(data), read.files)


def _all_playbooks(
    spec: EnvironmentSpec, document: Mapping[str, Any], base: Path, findings: Findings
) -> dict[str, list[Playbook]]:
    playbooks = {}
    for key, written in _mapping(document.get("tpus")).items():
        entries = (
            spec.tpus[key].playbooks if key in spec.tpus else _mapping(written).get("playbooks")
        )
        playbooks[key] = load_playbooks(entries, base, findings, ("tpus", key, "playbooks"))
    for key, tpu in spec.tpus.items():
        playbooks[key][:0] = load_playbooks(tpu.implied_playbooks, base, findings, ("tpus", key))
    for key, tpu in spec.tpus.items():
        check_tpu_software(tpu, playbooks[key], findings, ("tpus", key))
        check_watched(playbooks[key] if spec.watcher else (), findings, ("tpus", key))
    for key in spec.proxies:
        playbooks[key] = load_playbooks("proxy", base, findings, ("proxies", key))
    return playbooks


def load_playbooks(entries: Any, base: Path, findings: Findings, at: KeyPath) -> list[Playbook]:
    loaded = []
    for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        try:
            use = parse_use(entry)
        except PydanticCustomError:
            continue  # the model reports it
        with findings.catching((*at, index)):
            loaded.append(playbook := use.load(base))
            findings.include((*at, index), playbook.warnings)
            if playbook.uses_localhost and permission_for_up() != "run":
                message = f"Playbook {playbook.name} has tasks on localhost. {REFUSED}"
                findings.warn((*at, index), "localhost", message)
    return loaded


def _mapping(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {}


def _valid_parts(document: Mapping[str, Any]) -> EnvironmentSpec:
    """What is left of a faulty file, so that one fault does not hide the others."""

    def part(model: Any, data: Any) -> Any:
        try:
            return model.model_validate(data)
        except ValidationError:
            return None

    def entries(model: Any, section: str) -> dict[str, Any]:
        parts = {key: part(model, data) for key, data in _mapping(document.get(section)).items()}
        return {key: entry for key, entry in parts.items() if entry}

    return EnvironmentSpec.model_construct(
        network=part(NetworkSpec, document.get("network")) or NetworkSpec(),
        access=part(AccessSpec, document.get("access")) or AccessSpec(),
        tpus=entries(TpuSpec, "tpus"),
        buckets=entries(BucketSpec, "buckets"),
        disks=entries(DiskSpec, "disks"),
        proxies=entries(ProxySpec, "proxies"),
        budget=part(BudgetSpec, document["budget"]) if document.get("budget") else None,
        grant=part(GrantSpec, document["grant"]) if document.get("grant") else None,
    )
