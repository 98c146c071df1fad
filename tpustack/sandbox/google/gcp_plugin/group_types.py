"""Compute Engine's instance templates and managed instance groups, for VMs without chips."""

from __future__ import annotations

import time

from tpustack.provider.wire import Properties

from .backends import POLL_SECONDS, Compute, compute_type, pick
from .fields import POLICY, Field
from .vm_types import INTERFACE, SHIELDS, vm_body


def _properties(values: Properties) -> Properties:
    if "metadataStartupScript" in values:
        script = {"startup-script": values["metadataStartupScript"]}
        values = values | {"metadata": values.get("metadata", {}) | script}
    disks = [
        {"boot": True, "autoDelete": disk.get("autoDelete", True)}
        | {"initializeParams": pick(disk, "sourceImage", "diskType") | _size(disk)}
        for disk in values["disks"]
    ]
    project, region = f"projects/{values['project']}", values.get("region", "")
    homes = {
        "network": f"{project}/global/networks",
        "subnetwork": f"{project}/regions/{region}/subnetworks",
    }
    vm = vm_body(values, region)
    for interface in vm["networkInterfaces"]:
        bare = (key for key in homes if "/" not in interface.get(key, "/"))
        interface |= {key: f"{homes[key]}/{interface[key]}" for key in bare}
    return vm | pick(values, "machineType", "shieldedInstanceConfig") | {"disks": disks}


def _size(disk: Properties) -> Properties:
    return {"diskSizeGb": str(disk["diskSizeGb"])} if "diskSizeGb" in disk else {}


class _Template(Compute):
    """It never changes, so what it was made from is still true."""

    def to_body(self, values: Properties) -> Properties:
        return pick(values, "name", "description") | {"properties": _properties(values)}

    def to_state(self, body: Properties, values: Properties) -> Properties:
        given, made = values["networkInterfaces"], body["properties"]["networkInterfaces"]
        interfaces = [
            one | pick(other, "subnetwork") for one, other in zip(given, made, strict=True)
        ]
        unique = f"{body['selfLink']}?uniqueId={body['id']}"
        return values | body | {"networkInterfaces": interfaces, "selfLinkUnique": unique}


class _Group(Compute):
    def to_body(self, values: Properties) -> Properties:
        body = pick(values, "name", "description", "baseInstanceName", "targetSize", "versions")
        policy = values.get("updatePolicy") or {}
        limits = {
            key: {"fixed": policy[f"{key}Fixed"]} for key in _LIMITS if f"{key}Fixed" in policy
        }
        given = pick(policy, "type", "minimalAction", "replacementMethod") | limits
        return body | ({"updatePolicy": given} if given else {})

    def create(self, values: Properties) -> None:
        super().create(values)
        self._settle(values)

    def to_state(self, body: Properties, values: Properties) -> Properties:
        return body | pick(values, "project", "zone", "updatePolicy", "versions")

    def update(self, values: Properties, changes: Properties) -> None:
        super().update(values, changes)
        self._settle(values)

    def _settle(self, values: Properties) -> None:
        while values.get("waitForInstances") and (group := self.read(values)):
            if group["status"]["isStable"]:
                return
            time.sleep(POLL_SECONDS)


def _fixed(shape: object = str, required: bool = False) -> Field:
    return Field(shape, required=required, replaces=True)


_LIMITS = ("maxSurge", "maxUnavailable")
_DISK = {"sourceImage": str, "diskSizeGb": int, "diskType": str, "boot": bool, "autoDelete": bool}
_UPDATES = dict.fromkeys(("type", "minimalAction", "replacementMethod"), str)

TYPES = {
    "gcp:compute/instanceTemplate:InstanceTemplate": compute_type(
        _Template("global/instanceTemplates"),
        {
            "region": Field(replaces=True, computed=True),
            "description": _fixed(),
            "machineType": _fixed(required=True),
            "disks": _fixed([_DISK], required=True),
            "networkInterfaces": Field([INTERFACE], replaces=True, filled=True),
            "labels": _fixed(dict),
            "metadata": _fixed(dict),
            "metadataStartupScript": _fixed(),
            "tags": _fixed([str]),
            "serviceAccount": _fixed({"email": str, "scopes": [str]}),
            "shieldedInstanceConfig": _fixed(dict.fromkeys(SHIELDS, bool)),
        },
        outputs=("creationTimestamp", "selfLinkUnique"),
    ),
    "gcp:compute/instanceGroupManager:InstanceGroupManager": compute_type(
        _Group("zones/{zone}/instanceGroupManagers"),
        {
            "description": Field(),
            "baseInstanceName": _fixed(required=True),
            "versions": Field([{"instanceTemplate": str, "name": str}], required=True),
            "targetSize": Field(int, computed=True),
            "updatePolicy": Field(
                _UPDATES | {f"{key}Fixed": int for key in _LIMITS}, computed=True
            ),
            "waitForInstances": Field(bool, local=True),
            "deletionPolicy": POLICY,
        },
        outputs=("creationTimestamp", "instanceGroup"),
    ),
}
