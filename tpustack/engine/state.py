"""A stack's exported state. Nothing else knows how Pulumi lays that out."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

CLAIM = "tpustack:index:Claim"
CONVERGENCE = "tpustack:index:Convergence"
ENVIRONMENT = "tpustack:index:Environment"
JOB = "tpustack:index:Job"
PLAYBOOK = "tpustack:index:Playbook"
PROXY_VM = "tpustack:index:ProxyVm"
RECOVERY = "tpustack:index:Recovery"
SLICE = "tpustack:index:Slice"
SSH_KEY = "tpustack:index:SshKey"
TPU_VM = "tpustack:index:TpuVm"
_SIGNATURE_KEY = "4dabf18193072939515e22adb298388d"
_SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270"

Json = dict[str, Any]


@dataclass
class Resource:
    """One entry of the state, with its secrets unwrapped."""

    saved: Json = field(repr=False)

    def __post_init__(self) -> None:
        saved = self.saved
        self.urn: str = saved.get("urn", "")
        self.type: str = saved["type"]
        self.id: str | None = saved.get("id")
        self.parent: str | None = saved.get("parent")
        self.dependencies: list[str] = saved.get("dependencies") or []
        self.is_custom = bool(saved.get("custom"))
        self.is_protected = bool(saved.get("protect"))
        self.is_retained = bool(saved.get("retainOnDelete"))
        self.is_external = bool(saved.get("external"))
        self.is_superseded = bool(saved.get("delete"))
        """Replaced by an earlier run, which did not get to delete it."""
        self.awaits_successor = bool(saved.get("pendingReplacement"))

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def name(self) -> str:
        return name_in(self.urn)

    def is_inside(self, *types: str) -> bool:
        """Whether it is a part of such a component, however far down."""
        return not set(self.urn.split("::")[2].split("$")[:-1]).isdisjoint(types)

    @cached_property
    def inputs(self) -> Json:
        return dict(_reveal(self.saved.get("inputs") or {}))

    @cached_property
    def outputs(self) -> Json:
        return dict(_reveal(self.saved.get("outputs") or {}))


@dataclass(frozen=True)
class State:
    document: Json

    @classmethod
    def of_outputs(cls, by_type: Mapping[str, Sequence[Json]]) -> State:
        resources = [{"type": kind, "outputs": each} for kind in by_type for each in by_type[kind]]
        return cls({"deployment": {"resources": resources}})

    @classmethod
    def of_checkpoint(cls, saved: Json) -> State | None:
        """From the file of a local backend. None for a format that we have not seen."""
        is_known = saved.get("version") == 3 and "latest" in saved.get("checkpoint", {})
        return cls({"deployment": saved["checkpoint"]["latest"]}) if is_known else None

    @cached_property
    def resources(self) -> list[Resource]:
        return list(map(Resource, self._entries("resources")))

    @property
    def pending_operations(self) -> list[Json]:
        return self._entries("pending_operations")

    @property
    def is_empty(self) -> bool:
        """Whether nothing is recorded that could exist in the cloud."""
        made = any(r.is_custom and not r.type.startswith("pulumi:") for r in self.resources)
        return not made and not self.pending_operations

    def of(self, resource_type: str) -> list[Resource]:
        return [r for r in self.resources if r.type == resource_type and not r.is_superseded]

    def outputs_of(self, resource_type: str) -> list[Json]:
        return [resource.outputs for resource in self.of(resource_type)]

    def machines(self) -> dict[str, set[str]]:
        """The names of each Environment's TpuVms and ProxyVms, by its name."""
        machines = (*self.of(TPU_VM), *self.of(PROXY_VM))
        return {
            environment.name: {each.name for each in machines if each.parent == environment.urn}
            for environment in self.of(ENVIRONMENT)
        }

    def dependents_of(self, resource: Resource) -> list[Resource]:
        """Direct or not. State lists a resource after all that it depends on."""
        found = {resource.urn: resource}
        for each in self.resources:
            if not each.is_superseded and not found.keys().isdisjoint(each.dependencies):
                found[each.urn] = each
        return list(found.values())[1:]

    def is_being_deleted(self, resource: Resource) -> bool:
        return resource.awaits_successor or any(
            operation["type"] == "deleting" and operation["resource"]["urn"] == resource.urn
            for operation in self.pending_operations
        )

    def private_key(self, machine: Json) -> str | None:
        """None for a machine with a key from outside the stack: the user's own keys are tried."""
        wanted = (machine.get("access") or {}).get("publicKey")
        keys = self.outputs_of(SSH_KEY)
        return next((key.get("privateKey") for key in keys if key.get("publicKey") == wanted), None)

    def unfinished_creations(self) -> list[Resource]:
        """Resources that Pulumi began to create and has no record of. They may exist."""
        recorded = {resource.urn for resource in self.resources}
        begun = (each["resource"] for each in self.pending_operations if each["type"] == "creating")
        return [each for each in map(Resource, begun) if each.urn not in recorded]

    def without_pending_operations(self) -> Json:
        """As `pulumi stack import` takes it."""
        deployment = {**self.document["deployment"], "pending_operations": []}
        return {**self.document, "deployment": deployment}

    def _entries(self, key: str) -> list[Json]:
        return list((self.document.get("deployment") or {}).get(key) or ())


def name_in(urn: str) -> str:
    return urn.split("::", 3)[-1]


def _reveal(value: Any) -> Any:
    """Unwraps the secrets in `value`. One that was exported encrypted becomes None."""
    if isinstance(value, list):
        return [_reveal(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get(_SIGNATURE_KEY) == _SECRET_SIGNATURE:
        return _reveal(json.loads(value["plaintext"])) if "plaintext" in value else None
    return {key: _reveal(item) for key, item in value.items()}
