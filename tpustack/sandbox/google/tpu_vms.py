"""What Compute Engine demands of a VM that has TPU chips, and whether it has room for one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tpustack import catalog
from tpustack.catalog import region_of

from .errors import ApiError, Json
from .faults import take
from .networks import invalid, of_kind
from .world import World

_RESERVATION_KEY = "compute.googleapis.com/reservation-name"
_FLEX_SECONDS = range(600, 604801)
_WAIT_SECONDS = (0, *range(90, 7201))
_TERMINATION_ACTIONS = {
    "STANDARD": (None,),
    "SPOT": (None, "STOP", "DELETE"),
    "FLEX_START": ("STOP", "DELETE"),
    "RESERVATION_BOUND": ("DELETE",),
}


@cache
def accelerator(machine_type: str, topology: str | None = None) -> catalog.Accelerator | None:
    """With no topology, that of one such VM alone."""
    name = machine_type.rpartition("/")[2]
    offered = [each for each in catalog.accelerators("compute") if each.machine_type == name]
    generations = {each.generation for each in offered}
    if topology is None:
        return next((each for each in offered if each.workers == 1), None)
    # Two VMs of four chips make a v6e-8 too.
    kin = (each for each in catalog.accelerators("compute") if each.generation in generations)
    return next((each for each in kin if each.topology == topology), None)


def chips_of(vm: Json) -> int:
    found = accelerator(vm["machineType"])
    return found.chips if found else 0


def model_of(vm: Json) -> str:
    return str(vm.get("scheduling", {}).get("provisioningModel", "STANDARD"))


def check(vm: Json) -> None:
    """Of an instance, or of a template's properties."""
    found = accelerator(vm["machineType"])
    if found is None:
        return
    scheduling, model = vm.get("scheduling", {}), model_of(vm)
    action = scheduling.get("instanceTerminationAction")
    seconds = int(scheduling.get("maxRunDuration", {}).get("seconds", 0))
    wait = int(vm.get("params", {}).get("requestValidForDuration", {}).get("seconds", 0))
    is_reserved = _reservation(vm) is not None
    disk = vm["disks"][0].get("initializeParams", {}).get("diskType", "").rpartition("/")[2]
    breaches = {
        "A TPU cannot migrate, so onHostMaintenance must be TERMINATE.": (
            scheduling.get("onHostMaintenance") != "TERMINATE"
        ),
        f"{model} cannot have the termination action {action}.": (
            action not in _TERMINATION_ACTIONS[model]
        ),
        "A Spot VM cannot restart by itself.": (
            model == "SPOT" and scheduling.get("automaticRestart")
        ),
        "FLEX_START needs a maxRunDuration of 10 minutes to 7 days.": (
            model == "FLEX_START" and seconds not in _FLEX_SECONDS
        ),
        "requestValidForDuration must be 0, or 90 to 7200 seconds.": wait not in _WAIT_SECONDS,
        f"{model} cannot consume a reservation.": model in ("SPOT", "FLEX_START") and is_reserved,
        "RESERVATION_BOUND needs a specific reservation.": (
            model == "RESERVATION_BOUND" and not is_reserved
        ),
        "This machine type needs threadsPerCore 1.": (
            found.chips == 8 and vm.get("advancedMachineFeatures", {}).get("threadsPerCore") != 1
        ),
        f"It cannot boot from {disk}.": (
            disk and disk.startswith("hyperdisk") == (found.generation == "v5p")
        ),
    }
    for why in filter(breaches.get, breaches):
        raise invalid("machineType", found.machine_type, why)


def shortage(world: World, wanted: Sequence[Json]) -> ApiError | None:
    """Why these VMs of one zone cannot be had now. Its `reason` is Compute Engine's code."""
    first = wanted[0]
    zone, name, chips = first["zone"].rpartition("/")[2], _reservation(first), chips_of(first)
    if not chips:
        return None
    beside = [
        vm
        for vm in of_kind(world, "instance")
        if vm["zone"] == first["zone"] and vm["status"] not in ("PENDING", "TERMINATED")
    ]
    limit, size = world.faults.quotas.get(zone), world.faults.reservations.get((zone, name or ""))
    if limit is not None and sum(map(chips_of, [*wanted, *beside])) > limit:
        region = region_of(zone)
        message = f"Quota 'TPUS_PER_TPU_FAMILY' exceeded.  Limit: {limit}.0 in region {region}."
        return ApiError("PERMISSION_DENIED", message, reason="QUOTA_EXCEEDED")
    drawing = [*wanted, *(vm for vm in beside if _reservation(vm) == name)]
    if name and size is not None and sum(map(chips_of, drawing)) > size:
        message = f"Specified reservations [{name}] do not have available resources."
    elif not name and zone in world.faults.stockouts:
        message = f"The zone '{zone}' does not have enough resources available."
    else:
        return None
    return ApiError("UNAVAILABLE", message, reason="ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS")


def injected_refusal(world: World, project: str, zone: str) -> ApiError | None:
    """What `refuse` has set up. Raises an early one, and returns one that comes later."""
    of_creations = [
        each for each in world.faults.zone_refusals if each.pattern.endswith("*.create")
    ]
    if early := take(of_creations, f"{zone}/instances.create"):
        raise early.worded(project, zone, "")
    late = take(world.faults.late_zone_refusals, zone)
    return late.worded(project, zone, "") if late else None


def is_withdrawn(world: World, zone: str, machine_type: str) -> bool:
    """A machine type goes with any accelerator type that is made of it."""
    types = [each for each in catalog.accelerators("compute") if each.machine_type == machine_type]
    return any((zone, each.name) in world.faults.withdrawn for each in types)


def _reservation(vm: Json) -> str | None:
    affinity = vm.get("reservationAffinity", {})
    if affinity.get("consumeReservationType") != "SPECIFIC_RESERVATION":
        return None
    if affinity.get("key") != _RESERVATION_KEY or not affinity.get("values"):
        raise invalid("reservationAffinity", affinity, f"It needs {_RESERVATION_KEY} and a name.")
    return str(affinity["values"][0]).rpartition("/")[2]
