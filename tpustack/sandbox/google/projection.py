"""The model as a MachineDriver sees it."""

from __future__ import annotations

from collections.abc import Iterator

from ..machines import AttachedDisk, IngressRule, Machine
from . import disks, hardware, instances, networks, nodes, os_login, tpu_vms, vm_life
from .errors import Json
from .fleet import DriverCall
from .world import Node, World


def sync(world: World) -> list[DriverCall]:
    if world.closed:
        return world.fleet.sync([], [])
    running = (
        node for node in world.nodes.values() if node.has_machines and nodes.is_powered(node)
    )
    machines = [machine for node in running for machine in _machines(world, node)]
    machines += [
        _instance(world, each)
        for each in networks.of_kind(world, "instance")
        if each["status"] in vm_life.POWERED or networks.relative(each["selfLink"]) not in world.vms
    ]
    return world.fleet.sync(machines, _ingress_rules(world))


def _machines(world: World, node: Node) -> Iterator[Machine]:
    accelerator = hardware.accelerators()[node.body["acceleratorType"]]
    has_nat = _has_nat(world, node.subnet)
    project = world.project(node.project)
    metadata = os_login.seen_by_guest(world, project, node.body.get("metadata", {})) | {
        "accelerator-type": accelerator.name,
        "instance-id": node.short_name,
        "worker-network-endpoints": ",".join(
            f"unknown:unknown:{worker.internal_ip}" for worker in node.workers
        ),
    }
    for index, worker in enumerate(node.workers):
        yield Machine(
            id=worker.machine_id,
            hostname=worker.hostname,
            network=node.network,
            subnet_range=node.body["cidrBlock"],
            internal_ip=worker.internal_ip,
            external_ip=worker.external_ip,
            tags=tuple(node.body.get("tags", ())),
            metadata=metadata | {"agent-worker-number": str(index)},
            jax_devices=accelerator.devices_per_worker,
            has_internet=has_nat or worker.external_ip is not None,
            generation=accelerator.generation,
            chips=accelerator.chips_per_worker,
            disks=tuple(_disks(world, node)),
        )


def _disks(world: World, node: Node) -> Iterator[AttachedDisk]:
    for path, read_only in disks.attachments(node):
        disk, name = world.compute[path], f"persistent-disk-{node.disk_numbers[path]}"
        yield AttachedDisk(disk["id"], name, int(disk["sizeGb"]), read_only)


def _instance(world: World, instance: Json) -> Machine:
    """A stopped VM keeps its guest, which is all that holds its disk, but no external address."""
    interface = instance["networkInterfaces"][0]
    subnet = networks.relative(interface["subnetwork"])
    project = world.project(networks.relative(instance["selfLink"]).split("/")[1])
    external_ip = networks.external_ip(instance) if instance["status"] in vm_life.POWERED else None
    accelerator = tpu_vms.accelerator(instance["machineType"])
    attached = ((d, world.compute[networks.relative(d["source"])]) for d in instance["disks"][1:])
    return Machine(
        id=vm_life.machine_id(world, instance),
        hostname=instance["name"],
        network=networks.relative(interface["network"]),
        subnet_range=world.compute[subnet]["ipCidrRange"],
        internal_ip=interface["networkIP"],
        external_ip=external_ip,
        tags=tuple(instance.get("tags", {}).get("items", ())),
        metadata=os_login.seen_by_guest(world, project, instances.metadata_of(instance)),
        jax_devices=accelerator.devices if accelerator else 0,
        has_internet=external_ip is not None or _has_nat(world, subnet),
        generation=accelerator.generation if accelerator else None,
        chips=accelerator.chips if accelerator else 0,
        disks=tuple(
            AttachedDisk(
                disk["id"], use["deviceName"], int(disk["sizeGb"]), use["mode"] == "READ_ONLY"
            )
            for use, disk in attached
        ),
    )


def _has_nat(world: World, subnet: str) -> bool:
    return any(subnet in covered for covered in networks.nat_coverage(world))


def _ingress_rules(world: World) -> list[IngressRule]:
    return [
        IngressRule(
            network=networks.relative(rule["network"]),
            source_ranges=tuple(rule.get("sourceRanges", ())),
            source_tags=tuple(rule.get("sourceTags", ())),
            target_tags=tuple(rule.get("targetTags", ())),
            allowed=tuple(
                (entry["IPProtocol"], tuple(entry.get("ports", ()))) for entry in rule["allowed"]
            ),
        )
        for rule in networks.of_kind(world, "firewall")
        if not rule["disabled"]
    ]
