"""The rules of instance templates, workload policies and managed instance groups."""

from __future__ import annotations

import re

from tpustack import catalog

from . import instances, tpu_vms
from .errors import ApiError, Json, not_modelled
from .networks import LINK, invalid, link_to, relative
from .world import World

_BASE_NAME = re.compile(r"[a-z][-a-z0-9]{0,57}|[a-z][-a-z0-9]{0,51}-#{1,10}")
_FIXED_IN_A_SLICE = ("instanceTemplate", "targetSizePolicy", "resourcePolicies")


def complete_template(world: World, body: Json) -> Json:
    """Neither its subnet nor its account is looked at before a VM is made from it."""
    vm = body.get("properties", {})
    if not vm.get("disks") or not vm.get("networkInterfaces") or not vm.get("machineType"):
        raise invalid("properties", "", "It needs a machine type, a disk and an interface.")
    boot = vm["disks"][0].get("initializeParams", {})
    names = [vm["machineType"], boot.get("diskType", "")]
    if any("/" in name for name in [*names, *(disk.get("source", "") for disk in vm["disks"])]):
        raise invalid("properties", "", "A template names its zonal resources without a URL.")
    vm["scheduling"] = {k: v for k, v in vm.get("scheduling", {}).items() if v != ""}
    instances.check_settings(vm)
    project = LINK + "/".join(relative(body["selfLink"]).split("/")[:2])
    interface = {"name": "nic0"} | vm["networkInterfaces"][0]
    for key in interface.keys() & {"network", "subnetwork"}:
        path = relative(interface[key])
        interface[key] = LINK + path if path.startswith("projects/") else f"{project}/{path}"
    disks = [
        {"index": index, "deviceName": f"persistent-disk-{index}", "mode": "READ_WRITE"} | disk
        for index, disk in enumerate(vm["disks"])
    ]
    scheduling = {"automaticRestart": tpu_vms.model_of(vm) != "SPOT"} | vm["scheduling"]
    made = {"disks": disks, "networkInterfaces": [interface], "scheduling": scheduling}
    return body | {"properties": vm | made}


def complete_policy(world: World, body: Json) -> Json:
    if "workloadPolicy" not in body:
        raise not_modelled("resource policies other than workload policies")
    if not re.fullmatch(r"\d+(x\d+){1,2}", topology := topology_in(body) or "1x1"):
        raise invalid("workloadPolicy.acceleratorTopology", topology, "It is malformed.")
    return body


def complete_group(world: World, body: Json) -> Json:
    old = world.compute.get(relative(body["selfLink"]), {})
    named = [body.get("instanceTemplate"), *(v.get("instanceTemplate") for v in body["versions"])]
    template = next((each for each in named if each != old.get("instanceTemplate") and each), None)
    template = template or old.get("instanceTemplate", "")
    template = _in_region(world, body, "instanceTemplate", template, "instanceTemplate")
    version = next(iter(body["versions"]), {}) | {"instanceTemplate": template}
    body = {"baseInstanceName": body["name"]} | body
    body |= {"instanceTemplate": template, "versions": [version]}
    on_failure = {"defaultActionOnFailure": "REPAIR", "forceUpdateOnRepair": "NO"}
    body["instanceLifecyclePolicy"] = on_failure | body.get("instanceLifecyclePolicy", {})
    if policy := body.pop("resourcePolicies", {}).get("workloadPolicy"):
        policy = _in_region(world, body, "resourcePolicies", policy, "resourcePolicy")
        body["resourcePolicies"] = {"workloadPolicy": policy}
    if not _BASE_NAME.fullmatch(body["baseInstanceName"]):
        raise invalid("baseInstanceName", body["baseInstanceName"], "It is malformed or too long.")
    if old and slice_of(world, old):
        for key in filter(lambda key: old.get(key) != body.get(key), _FIXED_IN_A_SLICE):
            raise invalid(key, body.get(key), "It cannot be changed in a group with a topology.")
    for why in filter((breaches := _breaches(world, body, old)).get, breaches):
        raise invalid("instanceTemplate", relative(template), why)
    return body | {"instanceGroup": body["selfLink"].replace("GroupManagers/", "Groups/")}


def _breaches(world: World, group: Json, old: Json) -> Json:
    vm, topology, size = properties_of(world, group), topology_of(world, group), group["targetSize"]
    model, scheduling = tpu_vms.model_of(vm), vm["scheduling"]
    action, whole = scheduling.get("instanceTerminationAction"), slice_of(world, group)
    hosts = whole.chips // tpu_vms.chips_of(vm) if whole else 0
    return {
        "MIGs with TPU accelerator topology require BULK mode in target size policy.": (
            topology and not is_bulk(group)
        ),
        "BULK mode needs a TPU machine type and a workload policy with a topology.": (
            is_bulk(group) and not (topology and tpu_vms.chips_of(vm))
        ),
        f"The machine type makes no slice of the topology {topology}.": topology and hosts < 2,
        f"The target size must be 0 or {hosts}.": topology and size not in (0, hosts),
        "The default action on failure must be DO_NOTHING.": (
            (topology or model == "FLEX_START") and repairs(group)
        ),
        "A Spot VM in a group must have the termination action STOP.": (
            model == "SPOT" and action == "DELETE"
        ),
        "A flex-start VM in a group must have the termination action DELETE.": (
            model == "FLEX_START" and action != "DELETE"
        ),
        "automaticRestart must not be false in a slice.": (
            topology and model != "SPOT" and not scheduling["automaticRestart"]
        ),
        "A disk that several VMs share must be READ_ONLY.": (
            size > 1 and any("source" in d and d["mode"] != "READ_ONLY" for d in vm["disks"])
        ),
        "A group in BULK mode grows only from 0.": (
            is_bulk(group) and 0 < old.get("targetSize", 0) < size
        ),
    }


def _in_region(world: World, group: Json, field: str, reference: str, kind: str) -> str:
    link = link_to(world, group, field, reference, kind)
    region = catalog.region_of(group["zone"].rpartition("/")[2])
    if "/regions/" in link and f"/regions/{region}/" not in link:
        raise invalid(field, reference, "It must be in the group's region.")
    return link


def properties_of(world: World, group: Json) -> Json:
    properties: Json = world.compute[relative(group["instanceTemplate"])]["properties"]
    return properties


def topology_in(policy: Json) -> str | None:
    topology: str | None = policy.get("workloadPolicy", {}).get("acceleratorTopology")
    return topology


def topology_of(world: World, group: Json) -> str | None:
    link = group.get("resourcePolicies", {}).get("workloadPolicy", "")
    return topology_in(world.compute.get(relative(link), {}))


def slice_of(world: World, group: Json) -> catalog.Accelerator | None:
    topology = topology_of(world, group)
    machine_type = properties_of(world, group)["machineType"]
    return tpu_vms.accelerator(machine_type, topology) if topology else None


def is_bulk(group: Json) -> bool:
    return bool(group.get("targetSizePolicy", {}).get("mode") == "BULK")


def repairs(group: Json) -> bool:
    return bool(group["instanceLifecyclePolicy"]["defaultActionOnFailure"] == "REPAIR")


def refuse_for_slices(world: World, group: Json, what: str) -> ApiError:
    if slice_of(world, group):
        message = f"{what} is not allowed for a managed instance group with TPU."
        return ApiError("INVALID_ARGUMENT", message, reason="invalid")
    return not_modelled(what)
