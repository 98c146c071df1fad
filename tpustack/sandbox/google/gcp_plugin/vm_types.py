"""Compute Engine's VMs and static addresses."""

from __future__ import annotations

from tpustack.base.errors import TpustackError
from tpustack.provider.wire import Properties

from .backends import Compute, call, compute_type, pick
from .fields import LABELS, POLICY, Field, fits

_NEED_A_STOP = ("machineType", "serviceAccount", "shieldedInstanceConfig")
SHIELDS = {"enableSecureBoot": False, "enableVtpm": True, "enableIntegrityMonitoring": True}


def vm_body(values: Properties, region: str) -> Properties:
    """What an instance and a template write alike."""
    metadata, interfaces = values.get("metadata", {}), values["networkInterfaces"]
    return pick(values, "labels") | {
        "networkInterfaces": [_interface_body(each, region) for each in interfaces],
        "metadata": {"items": [{"key": key, "value": text} for key, text in metadata.items()]},
        "tags": {"items": values.get("tags", [])},
        "serviceAccounts": [values["serviceAccount"]] if values.get("serviceAccount") else [],
    }


def _interface_body(given: Properties, region: str) -> Properties:
    interface = pick(given, "network", "subnetwork")
    if "subnetworkProject" in given and "/" not in given.get("subnetwork", "/"):
        subnets = f"projects/{given['subnetworkProject']}/regions/{region}/subnetworks"
        interface["subnetwork"] = f"{subnets}/{given['subnetwork']}"
    if given.get("networkIp"):
        interface["networkIP"] = given["networkIp"]
    addresses = [each.get("natIp") for each in given.get("accessConfigs", [])]
    return interface | {"accessConfigs": [{"natIP": each} if each else {} for each in addresses]}


def _interface_state(live: Properties) -> Properties:
    return pick(live, "name", "network", "subnetwork") | {
        "subnetworkProject": live["subnetwork"].split("/")[-5],
        "networkIp": live["networkIP"],
        "accessConfigs": [{"natIp": each["natIP"]} for each in live.get("accessConfigs", [])],
    }


class _Instance(Compute):
    def to_body(self, values: Properties) -> Properties:
        values = {name: value for name, value in values.items() if value is not None}
        disk = values["bootDisk"].get("initializeParams", {})
        wanted = {"sourceImage": disk.get("image"), "diskSizeGb": str(disk.get("size", 10))}
        shared = vm_body(values, values["zone"].rpartition("-")[0])
        return (shared | pick(values, "name", "description")) | {
            "machineType": "zones/{zone}/machineTypes/{machineType}".format(**values),
            "disks": [{"boot": True, "autoDelete": True, "initializeParams": wanted}],
            "shieldedInstanceConfig": SHIELDS | values.get("shieldedInstanceConfig", {}),
        }

    def to_state(self, body: Properties, values: Properties) -> Properties:
        return (body | pick(values, "project", "zone", "bootDisk")) | {
            "instanceId": body["id"],
            "currentStatus": body["status"],
            "machineType": body["machineType"].rpartition("/")[2],
            "networkInterfaces": list(map(_interface_state, body["networkInterfaces"])),
            "metadata": {item["key"]: item["value"] for item in body["metadata"].get("items", [])},
            "tags": body["tags"].get("items", []),
            "serviceAccount": next(iter(body.get("serviceAccounts", [])), None),
        }

    def update(self, values: Properties, changes: Properties) -> None:
        path, body = self.path(values), self.to_body(values)
        moves = _moves(call("GET", path)["networkInterfaces"], values["networkInterfaces"])
        stops = moves or any(name in changes for name in _NEED_A_STOP)
        if stops and not values.get("allowStoppingForUpdate"):
            raise TpustackError(
                "Changing the machine_type, service_account or shielded_instance_config on a "
                "started instance requires stopping it. To acknowledge this, please set "
                "allow_stopping_for_update = true in your config."
            )
        body["metadata"] |= pick(call("GET", path)["metadata"], "fingerprint")
        calls = {
            "labels": ("POST", "setLabels", pick(body, "labels")),
            "metadata": ("POST", "setMetadata", body["metadata"]),
            "tags": ("POST", "setTags", body["tags"]),
            "machineType": ("POST", "setMachineType", pick(body, "machineType")),
            "serviceAccount": ("POST", "setServiceAccount", values.get("serviceAccount") or {}),
            "shieldedInstanceConfig": (
                "PATCH",
                "updateShieldedInstanceConfig",
                body["shieldedInstanceConfig"],
            ),
        }
        nic = "?networkInterface=nic0"
        if "networkInterfaces" in changes:
            call("POST", f"{path}/deleteAccessConfig{nic}&accessConfig=external-nat")
            for config in body["networkInterfaces"][0]["accessConfigs"]:
                call("POST", f"{path}/addAccessConfig{nic}", config)
        if stops:
            call("POST", f"{path}/stop")
        if moves:
            call("PATCH", f"{path}/updateNetworkInterface{nic}", body["networkInterfaces"][0])
        for verb, action, sent in (calls[name] for name in changes if name in calls):
            call(verb, f"{path}/{action}", sent)
        if stops:
            call("POST", f"{path}/start")


def _moves(old: list[Properties], new: list[Properties]) -> bool:
    return not fits(pick(new[0], "network", "subnetwork"), pick(old[0], "network", "subnetwork"))


def _changes_its_address_alone(old: list[Properties], new: list[Properties]) -> bool:
    return not (_moves(old, new) or fits(pick(new[0], "networkIp"), old[0] | {"accessConfigs": []}))


INTERFACE = {
    "network": str,
    "subnetwork": str,
    "subnetworkProject": str,
    "networkIp": str,
    "accessConfigs": [{"natIp": str}],
}
_BOOT_DISK = {"initializeParams": {"image": str, "size": int, "type": str}}

TYPES = {
    "gcp:compute/address:Address": compute_type(
        Compute("regions/{region}/addresses"),
        {
            "addressType": Field(replaces=True, default="EXTERNAL"),
            "description": Field(replaces=True),
            "networkTier": Field(replaces=True, computed=True),
            "address": Field(replaces=True, computed=True),
            "deletionPolicy": POLICY,
        },
        outputs=("creationTimestamp", "users"),
    ),
    "gcp:compute/instance:Instance": compute_type(
        _Instance("zones/{zone}/instances"),
        {
            "machineType": Field(required=True),
            "bootDisk": Field(_BOOT_DISK, required=True, replaces=True),
            "networkInterfaces": Field(
                [INTERFACE], required=True, replaces=_changes_its_address_alone, filled=True
            ),
            "description": Field(local=True),
            "labels": LABELS,
            "metadata": Field(dict),
            "tags": Field([str]),
            "serviceAccount": Field({"email": str, "scopes": [str]}),
            "shieldedInstanceConfig": Field(
                dict.fromkeys(SHIELDS, bool), computed=True, filled=True
            ),
            "allowStoppingForUpdate": Field(bool, local=True),
            "deletionPolicy": POLICY,
        },
        outputs=("creationTimestamp", "currentStatus", "instanceId"),
    ),
}
