"""The life of a managed instance group, and what it shows of it."""

from __future__ import annotations

import copy
import random
from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from . import group_rules, instances, tpu_vms, vm_life
from .errors import ApiError, Json
from .networks import relative
from .world import Group, World, timestamp

Insert = Callable[[World, str, Json], object]
"""Makes a VM from its path and body, by the rules of any other."""
_LETTERS = "bcdfghjklmnpqrstvwxz0123456789"


def begin(world: World, refusal: ApiError | None) -> Group:
    error = refusal or vm_life.failure(world, "create")
    return Group(setback=(error, world.now() + timedelta(minutes=1)) if error else None)


def members(world: World, path: str) -> list[Json]:
    """The VMs that exist, by worker number."""
    return [world.compute[each] for each in world.groups[path].members if each in world.vms]


def tpu_metadata(world: World, instance: Json) -> dict[str, str]:
    """What Compute Engine itself tells a TPU's VM."""
    path, whole = relative(instance["selfLink"]), tpu_vms.accelerator(instance["machineType"])
    if whole is None:
        return {}
    peers = [path]
    if (owner := world.vms[path].group) and (
        found := group_rules.slice_of(world, world.compute[owner])
    ):
        peers, whole = world.groups[owner].members, found
    return {
        "accelerator-type": whole.name,
        "agent-worker-number": str(peers.index(path)),
        "worker-network-endpoints": ",".join(each.rpartition("/")[2] for each in peers),
    }


def render_instance(world: World, instance: Json) -> Json:
    """Whether Google's API shows those keys is unknown. Here it does when no guest can tell."""
    told = {} if world.fleet.driver else tpu_metadata(world, instance)
    known = instance["metadata"].get("items", [])
    added = [
        {"key": k, "value": v} for k, v in told.items() if k not in instances.metadata_of(instance)
    ]
    metadata = instance["metadata"] | {"items": known + added}
    return instance | {"metadata": metadata} if added else instance


def delete(world: World, path: str, operation: Json) -> None:
    started, error = vm_life.begin(world, operation, "delete")
    if error:
        vm_life.finish(started, error)
    else:
        world.groups[path].deletions.append(started)
        world.compute[path]["targetSize"] = 0


def advance(world: World, insert: Insert) -> bool:
    """Takes each group one step on. Says whether any moved."""
    steps = [_step(world, path, group, insert) for path, group in list(world.groups.items())]
    return any(steps)


def _step(world: World, path: str, group: Group, insert: Insert) -> bool:
    body = world.compute[path]
    surplus = group.members[body["targetSize"] :]
    if doomed := [each for each in surplus if each in world.vms]:
        doomed = [each for each in doomed if not world.vms[each].is_leaving]
        for each in doomed:
            vm_life.delete(world, each)
        return bool(doomed)
    del group.members[body["targetSize"] :]
    if group.deletions:
        if world.faults.is_held("delete", body["name"]):
            return False
        del world.groups[path], world.compute[path]
        for operation in group.deletions:
            vm_life.finish(operation)
        return True
    if not group.members:
        group.made.clear()
        group.state = None
    _name_members(body, group)
    if group_rules.repairs(body):
        for vm in members(world, path):
            if vm["status"] == "TERMINATED":
                vm_life.remove(world, relative(vm["selfLink"]))
        _replace_outdated(world, path)
        group.made &= world.vms.keys()
    return _create(world, path, group, insert)


def _replace_outdated(world: World, path: str) -> None:
    body = world.compute[path]
    if body.get("updatePolicy", {}).get("type") == "PROACTIVE":
        current = _by_number(world, body["instanceTemplate"])
        for vm in members(world, path):
            if instances.metadata_of(vm).get("instance-template") != current:
                vm_life.remove(world, relative(vm["selfLink"]))


def _name_members(body: Json, group: Group) -> None:
    """A VM's name says nothing of its worker number."""
    base, names = body["baseInstanceName"], []
    for number in range(len(group.members), body["targetSize"]):
        random_part, digits = "".join(random.choices(_LETTERS, k=4)), base.count("#")
        names.append(
            f"{base.rstrip('#')}{number + 1:0{digits}}" if digits else f"{base}-{random_part}"
        )
    place = f"{relative(body['zone'])}/instances"
    group.members += [f"{place}/{name}" for name in sorted(names, reverse=True)]


def _create(world: World, path: str, group: Group, insert: Insert) -> bool:
    """A group never gives up. A slice or a flex-start VM waits as PENDING; any other, unmade."""
    body = world.compute[path]
    template = group_rules.properties_of(world, body)
    can_wait = group_rules.is_bulk(body) or tpu_vms.model_of(template) == "FLEX_START"
    unmade, group.error = [each for each in group.members if each not in group.made], None
    try:
        if group.setback and world.now() < group.setback[1]:
            raise group.setback[0].with_traceback(None)
        for each in unmade:
            if error := not can_wait and tpu_vms.shortage(world, [template | body]):
                raise error
            insert(world, each, _instance(world, body, each))
            vm_life.add(world, each, body["name"], path)
            group.made.add(each)
    except ApiError as error:
        group.error = error
        return False
    waiting = [vm for vm in members(world, path) if vm["status"] == "PENDING"]
    if waiting and not world.faults.is_held("grant", body["name"]):
        group.error = tpu_vms.shortage(world, waiting)
        if group.error is None:
            vm_life.grant(world, [relative(vm["selfLink"]) for vm in waiting])
            return True
    return bool(unmade)


def _instance(world: World, group: Json, path: str) -> Json:
    vm, zone = copy.deepcopy(group_rules.properties_of(world, group)), relative(group["zone"])
    for disk in vm["disks"]:
        if "source" in disk:
            disk["source"] = f"{zone}/disks/{disk['source']}"
    origin = {"instance-template": group["instanceTemplate"], "created-by": group["selfLink"]}
    items = [{"key": key, "value": _by_number(world, link)} for key, link in origin.items()]
    return vm | {
        "name": path.rpartition("/")[2],
        "machineType": f"{zone}/machineTypes/{vm['machineType']}",
        "metadata": {"items": [*vm.get("metadata", {}).get("items", []), *items]},
    }


def _by_number(world: World, link: str) -> str:
    _, project, rest = relative(link).split("/", 2)
    return f"projects/{world.project(project).number}/{rest}"


def render(world: World, body: Json) -> Json:
    path = relative(body["selfLink"])
    group, managed = world.groups[path], managed_instances(world, path)
    actions = Counter(each["currentAction"].lower() for each in managed)
    statuses = Counter(each.get("instanceStatus", "").lower() or "nonExistent" for each in managed)
    status: Json = {
        "isStable": set(actions) <= {"none"},
        "versionTarget": {"isReached": True},
        "stateful": {"hasStatefulConfig": False, "perInstanceConfigs": {"allEffective": True}},
        "allInstancesConfig": {"effective": True},
        "currentInstanceStatuses": dict(statuses),
    }
    if topology := group_rules.topology_of(world, body):
        state = _state(body, group, statuses)
        status["appliedAcceleratorTopologies"] = [{"acceleratorTopology": topology, "state": state}]
        status["bulkInstanceOperation"] = {"inProgress": state == "ACTIVATING"}
        if group.error:
            check = {"timestamp": timestamp(), "error": vm_life.errors_of(group.error)}
            status["bulkInstanceOperation"]["lastProgressCheck"] = check
    return body | {"currentActions": dict(actions), "status": status}


def _state(body: Json, group: Group, statuses: Counter[str]) -> str:
    if not body["targetSize"]:
        return "DEACTIVATING" if statuses else "INCOMPLETE"
    if statuses.keys() & {"terminated", "stopping"} or statuses.total() < len(group.members):
        group.state = "FAILED"  # for good, even if the VM is started again
    if "repairing" in statuses:
        return group.state or "REACTIVATING"
    return group.state or ("ACTIVE" if set(statuses) == {"running"} else "ACTIVATING")


def managed_instances(world: World, path: str) -> list[Json]:
    group, body, found = world.groups[path], world.compute[path], []
    for each in sorted(group.members):
        entry: Json = {
            "name": each.rpartition("/")[2],
            "instance": body["selfLink"].replace(path, each),
            "currentAction": "CREATING",
            "version": body["versions"][0],
        }
        if vm := world.vms.get(each):
            instance = world.compute[each]
            entry |= {"id": instance["id"], "instanceStatus": instance["status"]}
            if instance["status"] not in ("PENDING", "STAGING"):
                entry["currentAction"] = "DELETING" if vm.is_leaving else "NONE"
            if end := vm_life.run_end(instance):
                entry["scheduling"] = {"terminationTimestamp": end}
        elif each in group.made:
            continue
        if group.error and entry["currentAction"] == "CREATING":
            entry["lastAttempt"] = {"errors": vm_life.errors_of(group.error)}
        found.append(entry)
    return found
