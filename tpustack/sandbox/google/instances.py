"""The rules of Compute Engine's VMs and static addresses."""

from __future__ import annotations

import base64
import hashlib
import re

from tpustack.catalog import region_of

from . import addresses, disks, networks, os_login, policies, tpu_vms
from .errors import ApiError, Json, not_modelled
from .labels import check_labels, check_metadata
from .networks import LINK, invalid, relative
from .world import World

_MACHINE_TYPE = re.compile(r"[a-z]\d[a-z]?-(?:micro|small|medium|[a-z]+-\d+[a-z0-9-]*)")


def metadata_of(instance: Json) -> dict[str, str]:
    items = instance.get("metadata", {}).get("items", [])
    return {item.get("key", ""): item.get("value", "") for item in items}


def complete_address(world: World, body: Json) -> Json:
    check_labels(body.get("labels", {}))
    return {"address": next(addresses.free_external(world)), "status": "RESERVED"} | body


def address_with_users(world: World, address: Json) -> Json:
    users = [LINK + user for user in networks.users_of(world, relative(address["selfLink"]))]
    return address | ({"users": users, "status": "IN_USE"} if users else {})


def complete_instance(world: World, body: Json) -> Json:
    project = world.project(relative(body["selfLink"]).split("/")[1])
    machine_type = body.get("machineType", "")
    short, zone = machine_type.partition("/machineTypes/")[2], body["zone"].rpartition("/")[2]
    is_new = relative(body["selfLink"]) not in world.compute
    if not is_machine_type(short) or (is_new and tpu_vms.is_withdrawn(world, zone, short)):
        why = f"Machine type with name '{short}' does not exist in zone '{zone}'."
        raise invalid("machineType", machine_type, why)
    if is_new:
        check_settings(body)
    _check_labels_and_tags(body)
    os_login.check_policy(project, metadata_of(body))
    for account in body.get("serviceAccounts", []):
        if account.get("email") == "default":
            account["email"] = project.default_account
        if not policies.account_exists(world, email := account.get("email", "")):
            raise invalid("serviceAccounts", email, "The service account was not found.")
    if len(body.get("networkInterfaces", [])) != 1:
        raise not_modelled("a VM without exactly one network interface")
    digest = hashlib.sha256(repr(metadata_of(body)).encode()).digest()
    return body | {
        "machineType": f"{body['zone']}/machineTypes/{short}",
        "metadata": body["metadata"] | {"fingerprint": base64.b64encode(digest[:8]).decode()},
        "disks": [_boot_disk(body, body["disks"][0]), *disks.attached_to_vm(world, body)],
        "networkInterfaces": [_interface(world, body, project.id)],
    }


def is_machine_type(name: str) -> bool:
    return bool(_MACHINE_TYPE.fullmatch(name) or tpu_vms.accelerator(name))


def check_settings(vm: Json) -> None:
    """Of a new instance, or of a template's properties."""
    if not vm.get("disks"):
        raise invalid("disks", "", "No disks are specified.")
    _check_labels_and_tags(vm)
    tpu_vms.check(vm)


def _check_labels_and_tags(vm: Json) -> None:
    check_labels(vm.get("labels", {}))
    check_metadata(metadata_of(vm))
    for tag in vm.get("tags", {}).get("items", []):
        networks.check_name("tags.items", tag)


def set_metadata(vm: Json, metadata: Json) -> Json:
    if metadata.get("fingerprint") != vm["metadata"]["fingerprint"]:
        message = "Supplied fingerprint does not match current metadata fingerprint."
        raise ApiError("FAILED_PRECONDITION", message, reason="conditionNotMet", http=412)
    return {"metadata": metadata}


def detach_disk(vm: Json, asked: Json) -> Json:
    kept = [disk for disk in vm["disks"] if disk["deviceName"] != asked.get("deviceName")]
    if len(kept) == len(vm["disks"]) or kept[:1] != vm["disks"][:1]:
        raise invalid("disk", asked.get("deviceName"), "No such data disk is attached.")
    return {"disks": kept}


def _boot_disk(instance: Json, disk: Json) -> Json:
    if "source" in disk:
        return disk
    wanted = disk.get("initializeParams", {})
    if not wanted.get("sourceImage"):
        raise invalid("disks[0].initializeParams.sourceImage", "", "A boot disk needs an image.")
    size = wanted.get("diskSizeGb", "10")
    if not size.isdecimal() or int(size) < 10:
        raise invalid("disks[0].diskSizeGb", size, "It cannot be smaller than the image (10 GB).")
    source = f"{instance['zone']}/disks/{wanted.get('diskName', instance['name'])}"
    made = {
        "boot": True,
        "autoDelete": True,
        "mode": "READ_WRITE",
        "deviceName": "persistent-disk-0",
    }
    return made | {"source": source, "diskSizeGb": size}


def _interface(world: World, instance: Json, project: str) -> Json:
    asked = instance["networkInterfaces"][0]
    region = region_of(instance["zone"].rpartition("/")[2])
    network = networks.path_of(asked.get("network") or "default", project, "global/networks")
    subnet_text = asked.get("subnetwork") or network.rpartition("/")[2]
    subnet = networks.path_of(subnet_text, project, f"regions/{region}/subnetworks")
    field = "networkInterfaces[0].subnetwork"
    if subnet not in world.compute:
        raise invalid(field, subnet, "The referenced subnetwork resource cannot be found.")
    if f"/regions/{region}/subnetworks/" not in subnet:
        raise invalid(field, subnet, "It must be in the same region as the instance.")
    if asked.get("network") and world.compute[subnet]["network"] != LINK + network:
        raise invalid(field, subnet, "It does not belong to the network.")
    old = world.compute.get(relative(instance["selfLink"]))
    if len(configs := asked.get("accessConfigs", [])) > 1:
        raise invalid("networkInterfaces[0].accessConfigs", len(configs), "At most one is allowed.")
    external = [
        _access_config(world, config, old, f"{project}/regions/{region}") for config in configs
    ]
    return {
        "name": "nic0",
        "network": world.compute[subnet]["network"],
        "subnetwork": LINK + subnet,
        "networkIP": (old and asked.get("networkIP")) or _internal_ip(world, subnet, asked),
    } | ({"accessConfigs": external} if external else {})


def _internal_ip(world: World, subnet: str, asked: Json) -> str:
    body, wanted = world.compute[subnet], asked.get("networkIP")
    for address in addresses.free_internal(world, relative(body["network"]), body["ipCidrRange"]):
        if wanted in (None, address):
            return address
    if wanted:
        why = "It is in use, or outside the subnetwork's range."
        raise invalid("networkInterfaces[0].networkIP", wanted, why)
    raise ApiError("RESOURCE_EXHAUSTED", f"IP space of '{subnet}' is exhausted.")


def _access_config(world: World, config: Json, old: Json | None, place: str) -> Json:
    wanted = config.get("natIP")
    if wanted and not (old and networks.external_ip(old) == wanted):
        field = "networkInterfaces[0].accessConfigs[0].natIP"
        reserved = [
            relative(address["selfLink"])
            for address in networks.of_kind(world, "address")
            if address["address"] == wanted and address["region"].endswith(f"/projects/{place}")
        ]
        if not reserved:
            raise invalid(field, wanted, "The external IP address was not found in this region.")
        if any(networks.users_of(world, reserved[0])):
            raise invalid(field, wanted, "The specified external IP address is already in-use.")
    address = wanted or next(addresses.free_external(world))
    return {"name": config.get("name", "external-nat"), "type": "ONE_TO_ONE_NAT", "natIP": address}
