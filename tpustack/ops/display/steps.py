"""The engine's steps, by the names that a person knows their resources by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tpustack.engine.losses import BUCKET, DISK
from tpustack.engine.state import CONVERGENCE, JOB, SLICE, Json, name_in

_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_CHANGES = {
    **{op: op for op in ("create", "update", "delete", "import")},
    **dict.fromkeys(("replace", "create-replacement", "import-replacement"), "replace"),
    "delete-replaced": "delete",
}
NOUNS = {
    SLICE: "TPU",
    BUCKET: "bucket",
    DISK: "disk",
    "gcp:compute/instance:Instance": "VM",
    "gcp:compute/instanceGroupManager:InstanceGroupManager": "VM group",
}
RECORDS = "tpustack's own records"
# By a part of their types.
_SUPPORT = {
    "gcp:projects/service": "APIs",
    "gcp:compute/network": "network",
    "gcp:compute/subnetwork": "network",
    "gcp:compute/firewall": "firewall rules",
    "gcp:compute/router": "NAT",
    "gcp:compute/address": "addresses",
    "gcp:compute/instanceTemplate": "VM templates",
    "gcp:serviceaccount/account": "accounts",
    "IAM": "roles",
    "tpustack:": RECORDS,
}


def type_in(urn: str) -> str:
    return urn.split("::")[2].rpartition("$")[2] if urn else ""


def known(value: Any) -> Any:
    """None for what a preview cannot tell yet, and for a secret."""
    return None if value == _UNKNOWN or (isinstance(value, dict) and is_secret(value)) else value


def is_secret(value: Json) -> bool:
    return "ciphertext" in value and len(value) == 2


@dataclass(frozen=True)
class Step:
    op: str
    urn: str
    type: str
    old: Json
    new: Json
    differences: list[str]
    """Those that force a replacement, if there are any."""

    @classmethod
    def of(cls, metadata: Json) -> Step:
        old, new = metadata.get("old") or {}, metadata.get("new") or {}
        differences = metadata.get("keys") or metadata.get("diffs") or []
        return cls(metadata["op"], metadata["urn"], metadata["type"], old, new, differences)

    @property
    def change(self) -> str | None:
        """None if nothing in the cloud or on a worker changes."""
        is_real = (self.new or self.old).get("custom") and not self.type.startswith("pulumi:")
        return _CHANGES.get(self.op) if is_real and not self.old.get("external") else None

    @property
    def inputs(self) -> Json:
        return (self.new or self.old).get("inputs") or {}

    @property
    def outputs(self) -> Json:
        return self.new.get("outputs") or {}

    @property
    def old_outputs(self) -> Json:
        return self.old.get("outputs") or {}

    @property
    def key(self) -> str | None:
        """Of the TPU or proxy that it is, or runs on."""
        if self.type not in (SLICE, CONVERGENCE, JOB):
            return None
        machine = known(self.inputs.get("tpu") or self.inputs.get("machine")) or self.inputs
        return str(known(machine.get("key")) or name_in(self.urn))

    @property
    def name(self) -> str:
        return self.key or str(known(self.inputs.get("name")) or name_in(self.urn))

    @property
    def support(self) -> str | None:
        """Its sort, if it is something that our components need and nobody asked for."""
        is_part = "tpustack:" in self.urn.split("::")[2]
        if not is_part or self.type in NOUNS or self.key:
            return None
        found = (sort for part, sort in _SUPPORT.items() if part in self.type)
        sort = next(found, self.type.rpartition(":")[2])
        return RECORDS if sort == "APIs" and self.change == "delete" else sort  # they stay on


class Steps:
    """The latest step of each resource in one preview or update."""

    def __init__(self) -> None:
        self._by_urn: dict[str, Step] = {}
        self._keys: dict[str, str] = {}

    def __iter__(self) -> Iterator[Step]:
        return iter(self._by_urn.values())

    def add(self, step: Step) -> None:
        # What is deleted after its successor was made is part of that replacement.
        if step.op != "delete-replaced" or step.urn not in self._by_urn:
            self._by_urn[step.urn] = step
        if step.key:
            self._keys[name_in(step.urn)] = step.key

    def of(self, resource_type: str) -> list[Step]:
        return [step for step in self if step.type == resource_type]

    def subject(self, urn: str) -> str:
        """What a message about `urn` is about. It can come before the resource's first step."""
        kind, name = type_in(urn), name_in(urn)
        if kind in ("", "pulumi:pulumi:Stack", "tpustack:index:Environment"):
            return ""
        if not kind.startswith("tpustack:"):
            return f"{kind.rpartition(':')[2]} {name}"
        return self._keys.get(name) or self._keys.get(name.partition("/")[0]) or name
