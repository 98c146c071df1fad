"""What Compute Engine tells of a VM's guest, of a project, and of what Google itself offers."""

from __future__ import annotations

from functools import partial

from . import compute_api, hardware, instances, os_login, tpu_vms, vm_life
from .compute_kinds import INSTANCES
from .errors import ApiError, Json
from .networks import COMPUTE, LINK, missing
from .routing import Call, Route
from .world import World


def _guest_attributes(world: World, call: Call) -> Json:
    instance = compute_api.find(INSTANCES, world, call)
    metadata = world.project(call.parts["project"]).metadata | instances.metadata_of(instance)
    if not os_login.is_on(metadata, "enable-guest-attributes"):
        message = "Guest attributes endpoint is disabled. Set enable-guest-attributes to TRUE."
        raise ApiError("FAILED_PRECONDITION", message, reason="badRequest")
    machine = vm_life.machine_id(world, instance)
    if problem := world.fleet.boot_error(machine):
        raise ApiError("FAILED_PRECONDITION", problem, reason="resourceNotReady")
    path = call.query.get("queryPath", "")
    keys = map(str.split, world.fleet.host_keys(machine))
    published = {f"hostkeys/{key[0]}": key[1] for key in keys}
    published |= world.guest_attributes.get(machine, {})
    items = [
        {"namespace": name.partition("/")[0], "key": name.partition("/")[2], "value": value}
        for name, value in published.items()
        if path.rstrip("/") in ("", name.partition("/")[0], name)
    ]
    if not items:
        message = f"The resource '{path}' of type 'Guest Attribute' was not found."
        raise ApiError("NOT_FOUND", message, reason="notFound")
    return {"kind": "compute#guestAttributes", "queryPath": path, "queryValue": {"items": items}}


def _get_project(world: World, call: Call) -> Json:
    project = world.project(call.parts["project"])
    items = [{"key": key, "value": value} for key, value in project.metadata.items()]
    return {
        "kind": "compute#project",
        "name": project.id,
        "selfLink": f"{LINK}projects/{project.id}",
        "defaultServiceAccount": project.default_account,
        "commonInstanceMetadata": {"kind": "compute#metadata"}
        | ({"items": items} if items else {}),
    }


def _offered(kind: str, world: World, call: Call) -> Json:
    """Every zone, type and family of images exists. No image does by its own name."""
    path = call.request.url.partition("/compute/v1/")[2].partition("?")[0]
    if (kind == "image" and "/family/" not in path) or not hardware.is_zone(
        call.parts.get("zone", "us-east1-b")
    ):
        raise missing(path)
    zone, name = call.parts.get("zone", ""), call.parts.get("name", "")
    if kind == "machineType" and tpu_vms.is_withdrawn(world, zone, name):
        raise missing(path)
    return {"kind": f"compute#{kind}", "name": path.rpartition("/")[2], "selfLink": LINK + path}


_ZONE = "GET /compute/v1/projects/{project}/zones/{zone}"
_IMAGES = "GET /compute/v1/projects/{publisher}/global/images"

ROUTES = [
    Route(
        COMPUTE,
        "instances.getGuestAttributes",
        _ZONE + "/instances/{name}/getGuestAttributes",
        _guest_attributes,
        ["queryPath"],
    ),
    Route(COMPUTE, "projects.get", "GET /compute/v1/projects/{project}", _get_project, ["fields"]),
    Route(COMPUTE, "zones.get", _ZONE, partial(_offered, "zone")),
    *(
        Route(COMPUTE, f"{kind}s.get", f"{_ZONE}/{kind}s/{{name}}", partial(_offered, kind))
        for kind in ("machineType", "diskType")
    ),
    Route(COMPUTE, "images.get", _IMAGES + "/{name}", partial(_offered, "image")),
    Route(COMPUTE, "images.getFromFamily", _IMAGES + "/family/{name}", partial(_offered, "image")),
]
