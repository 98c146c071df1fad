"""Hands a TPU that something else made to a stack, and describes it as YAML."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tpustack.base.errors import BadInput, TpustackError
from tpustack.base.notices import to_stderr
from tpustack.base.pulumi_files import adoption_key
from tpustack.base.stack_file import stack_document
from tpustack.catalog import accelerator, region_of
from tpustack.engine.handle import open_stack
from tpustack.engine.project import find_project
from tpustack.engine.state import SLICE, State
from tpustack.spec.base import Model
from tpustack.spec.explain import validate
from tpustack.spec.findings import Findings
from tpustack.spec.values import CloudName, Key, ProjectId, Zone
from tpustack.tpu.adoption import find_adoptable
from tpustack.tpu.model import Tpu, resource_path


class _Wanted(Model):
    key: Key
    name: CloudName
    zone: Zone
    project: ProjectId


@dataclass(frozen=True)
class Adoption:
    stack: str
    file: Path
    declaration: dict[str, Any]
    """What the stack's file has to say."""
    notes: list[str]


def adopt(key: str, name: str, zone: str, stack: str | None = None) -> Adoption:
    """Touches nothing in the cloud. The next `up` labels the TPU, if it is still the same one."""
    project = find_project()
    stack = project.choose_stack(stack)
    file = project.stack_file(stack)
    document = stack_document(file)
    if not isinstance(document, dict) or not document.get("project"):
        raise BadInput(f"{file} must name the TPU's Google Cloud `project`.")
    findings = Findings(None, None)
    given = {"key": key, "name": name, "zone": zone, "project": document["project"]}
    validate(_Wanted, given, findings)
    findings.warnings_or_raise()

    holding = find_adoptable(document["project"], zone, name)
    opened = open_stack(project, stack, to_stderr)
    opened.create_if_missing()
    state = opened.read_state()
    _refuse_if_taken(key, holding, state)
    setting = ("--plaintext", opened.flag, "--", adoption_key(holding.name), holding.uid)
    opened.pulumi.capture("config", "set", *setting)
    return Adoption(stack, file, *_describe(key, holding, document, state))


def _refuse_if_taken(key: str, holding: Tpu, state: State) -> None:
    for tpu in state.outputs_of(SLICE):
        if tpu.get("key") == key and tpu["name"] != holding.name:
            raise TpustackError(
                f"'{key}' is already this stack's TPU {tpu['name']}, which the next `up` would "
                "delete. Adopt under another key."
            )
        if tpu["name"] == holding.name and tpu.get("zone") not in (None, holding.zone):
            raise TpustackError(
                f"This stack already has a TPU named {holding.name}, in {tpu['zone']}. "
                "Adopt this one into another stack."
            )


def _describe(
    key: str, holding: Tpu, document: dict[str, Any], state: State
) -> tuple[dict[str, Any], list[str]]:
    sample = holding.sample
    declaration: dict[str, Any] = {"project": holding.project}
    notes = []
    if _may_choose_network(key, document, state):
        declaration["network"] = _network_of(holding)
    else:
        notes.append(
            f"It stays on its network, {_short(sample.network, holding.project)}, until it is next "
            "recovered. If that is not the stack's, allow SSH to it there yourself."
        )
    access = document.get("access")
    if sample.settings.external_ips and not (
        isinstance(access, dict) and access.get("via") == "external"
    ):
        notes.append(
            "It has external addresses. `up` removes them unless `access` has `via: external`, "
            "and its network then needs Cloud NAT to reach the internet."
        )
    return {**declaration, "tpus": {key: _tpu_of(holding)}}, notes


def _may_choose_network(key: str, document: dict[str, Any], state: State) -> bool:
    """The network is the whole stack's, and another one would replace its other machines."""
    others = {*(document.get("proxies") or ())}
    with suppress(TypeError):
        others |= set(document.get("tpus") or ()) - {key}
    return not others and all(tpu.get("key") == key for tpu in state.outputs_of(SLICE))


def _network_of(holding: Tpu) -> dict[str, Any]:
    network: dict[str, Any] = {"existing": _short(holding.sample.network, holding.project)}
    if subnet := holding.sample.subnet:
        network["subnets"] = {region_of(holding.zone): _short(subnet, holding.project)}
    return network


def _tpu_of(holding: Tpu) -> dict[str, Any]:
    sample = holding.sample
    keys = {
        "name": holding.name,
        "type": sample.type,
        "zone": holding.zone,
        "api": holding.api if holding.api != accelerator(sample.type).api else None,
        "capacity": holding.capacity,
        "runtime": sample.runtime,
        "queued": holding.request is not None and holding.api == "tpu",
        "slices": holding.size if holding.size > 1 else None,
        "service_account": sample.service_account if "@" in sample.service_account else None,
    }
    return {name: value for name, value in keys.items() if value}


def _short(reference: str, project: str) -> str:
    """A bare name means the TPU's own project, so a Shared VPC keeps its path."""
    path = resource_path(reference or "default")
    is_elsewhere = path.startswith("projects/") and path.split("/")[1] != project
    return path if is_elsewhere else path.rpartition("/")[2]
