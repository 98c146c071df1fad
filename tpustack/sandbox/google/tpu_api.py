"""The routes of the Cloud TPU API v2."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from . import capacity, disks, hardware, nodes, operations, project_apis, times, tpu_shapes
from .errors import ApiError, Json, invalid_argument, not_found
from .faults import take
from .fleet import made_up_host_keys
from .node_checks import check_patchable_fields, checked_node
from .routing import PAGING, Api, Call, Route, page
from .shapes import camel_case
from .world import Node, Operation, Worker, World

T = TypeVar("T")

TPU = Api("tpu.googleapis.com", "Cloud TPU API")


def location(call: Call) -> str:
    return f"projects/{call.parts['project']}/locations/{hardware.check_zone(call.parts['zone'])}"


def named(known: Mapping[str, T], collection: str, call: Call) -> T:
    """The one that the call's path names."""
    name = f"{location(call)}/{collection}/{call.parts['name']}"
    if name not in known:
        raise not_found(name)
    return known[name]


def list_in_zones(world: World, call: Call, key: str, items: Iterable[Json]) -> Json:
    """A page of one zone's items, or of all zones' but for those that cannot be reached."""
    zone, start = call.parts["zone"], f"projects/{call.parts['project']}/locations/"
    scope = start if zone == "-" else f"{location(call)}/"
    silent = sorted(world.faults.unreachable) if zone == "-" else []
    found = [
        item
        for item in items
        if item["name"].startswith(scope) and item["name"].split("/")[3] not in silent
    ]
    reply = page(call, key, found, world.page_size)
    return reply | ({"unreachable": [start + each for each in silent]} if silent else {})


def _create_node(world: World, call: Call) -> Json:
    project, zone = world.project(call.parts["project"]), hardware.check_zone(call.parts["zone"])
    node = checked_node(world, project, zone, call.query.get("nodeId", ""), call.body)
    disks.check_attachments(world, node, node.body)
    capacity.check_chip_quota(world, [node])
    return operations.render(nodes.create(world, node)[0])


def _get_node(world: World, call: Call) -> Json:
    return nodes.render(named(world.nodes, "nodes", call))


def _get_node_in_alpha(world: World, call: Call) -> Json:
    """Of what v2alpha1 adds, only the end of a run."""
    node = named(world.nodes, "nodes", call)
    end = {"terminationTimestamp": times.write(node.run_end)} if node.run_end else {}
    rendered: Json = nodes.render(node) | {"apiVersion": "V2_ALPHA1"}
    return rendered | {"schedulingConfig": rendered.get("schedulingConfig", {}) | end}


def _list_nodes(world: World, call: Call) -> Json:
    return list_in_zones(world, call, "nodes", map(nodes.render, world.nodes.values()))


def _patch_node(world: World, call: Call) -> Json:
    node = named(world.nodes, "nodes", call)
    body = copy.deepcopy(node.body)
    for path in map(camel_case, call.query.get("updateMask", "").split(",")):
        if path in ("description", "tags", "labels", "metadata", "dataDisks"):
            body.pop(path, None)
            if path in call.body:
                body[path] = call.body[path]
        elif path == "networkConfig.enableExternalIps":
            wanted = call.body.get("networkConfig", {}).get("enableExternalIps", False)
            body["networkConfig"]["enableExternalIps"] = wanted
        else:
            raise invalid_argument(f'The field "UpdateMask" cannot be "{path}".')
    check_patchable_fields(body)
    disks.check_attachments(world, node, body)
    return operations.render(nodes.update(world, node, body))


def _act(action: Callable[[World, Node], Operation], world: World, call: Call) -> Json:
    return operations.render(action(world, named(world.nodes, "nodes", call)))


def _guest_attributes(world: World, call: Call) -> Json:
    node, path = named(world.nodes, "nodes", call), call.body.get("queryPath", "")
    workers = {str(index): worker for index, worker in enumerate(node.workers)}
    # gcloud asks for all workers with one empty id.
    wanted = list(filter(None, call.body.get("workerIds", []))) or list(workers)
    entries = []
    for index in wanted:
        if index not in workers:
            raise invalid_argument(f'The field "WorkerIds" cannot be "{index}".')
        items = [
            item
            for item in _published(world, node, workers[index])
            if path.rstrip("/") in ("", item["namespace"], f"{item['namespace']}/{item['key']}")
        ]
        if not items:
            message = f"The resource '{path}' of type 'GuestAttributes' was not found."
            raise ApiError("INVALID_ARGUMENT", message)
        entries.append({"queryValue": {"items": items}} | ({"queryPath": path} if path else {}))
    return {"guestAttributes": entries}


def _published(world: World, node: Node, worker: Worker) -> list[Json]:
    find_keys = world.fleet.host_keys if node.has_machines else made_up_host_keys
    keys = [key.split() for key in find_keys(worker.machine_id)]
    if node.state == "CREATING" or not nodes.is_powered(node) or not keys:
        return []
    return [
        {"namespace": "deviceInfo", "key": "hostname", "value": worker.hostname},
        *({"namespace": "hostkeys", "key": key[0], "value": key[1]} for key in keys),
    ]


def _get_operation(world: World, call: Call) -> Json:
    return operations.render(named(world.operations, "operations", call))


def _list_operations(world: World, call: Call) -> Json:
    found = map(operations.render, world.operations.values())
    return list_in_zones(world, call, "operations", found)


def _cancel_operation(world: World, call: Call) -> Json:
    nodes.cancel(named(world.operations, "operations", call))
    return {}


def _list_locations(world: World, call: Call) -> Json:
    zones = {*hardware.zones(), *(node.zone for node in world.nodes.values())}
    zones.update(request.zone for request in world.queued.values())
    parent = f"projects/{call.parts['project']}/locations"
    found = [{"name": f"{parent}/{zone}", "locationId": zone} for zone in zones]
    return page(call, "locations", found, world.page_size)


def _accelerator_types(world: World, call: Call) -> list[Json]:
    return [
        {
            "name": f"{location(call)}/acceleratorTypes/{name}",
            "type": name,
            "acceleratorConfigs": [hardware.accelerator_config(name)],
        }
        for name in hardware.offered_types(world, call.parts["zone"])
    ]


def _runtime_versions(world: World, call: Call) -> list[Json]:
    return [
        {"name": f"{location(call)}/runtimeVersions/{version}", "version": version}
        for version, listed in hardware.runtimes(world).items()
        if listed
    ]


def _generate_identity(world: World, call: Call) -> Json:
    location(call)
    project = world.project(call.parts["project"])
    return {"identity": {"email": project_apis.generate_identity(project, TPU.service)}}


_ZONES = "/v2/projects/{project}/locations"
ZONE = _ZONES + "/{zone}"
_NODE = ZONE + "/nodes/{name}"
_OPERATION = ZONE + "/operations/{name}"


def tpu_route(
    method: str, template: str, handler: Callable[[World, Call], Json], *more: Any, **named: Any
) -> Route:
    """One that a zone can be made to refuse."""

    def handle(world: World, call: Call) -> Json:
        zone = call.parts.get("zone")
        if zone and (fault := take(world.faults.zone_refusals, f"{zone}/{method}")):
            node = (call.body.get("tpu", {}).get("nodeSpec") or [{}])[0].get("node", call.body)
            raise fault.worded(call.parts["project"], zone, node.get("acceleratorType", ""))
        return handler(world, call)

    return Route(TPU, method, template, handle, *more, **named)


def _fixed_collection(
    key: str, items: Callable[[World, Call], list[Json]], shape: Json
) -> list[Route]:
    def list_all(world: World, call: Call) -> Json:
        return page(call, key, items(world, call), world.page_size)

    def get(world: World, call: Call) -> Json:
        return named({item["name"]: item for item in items(world, call)}, key, call)

    return [
        tpu_route(f"{key}.list", f"GET {ZONE}/{key}", list_all, PAGING, reply={key: [shape]}),
        tpu_route(f"{key}.get", f"GET {ZONE}/{key}/{{name}}", get, reply=shape),
    ]


_BODY = tpu_shapes.NODE_REQUEST
ROUTES = [
    tpu_route("nodes.create", f"POST {ZONE}/nodes", _create_node, ["nodeId"], _BODY),
    tpu_route("nodes.get", f"GET {_NODE}", _get_node, reply=tpu_shapes.NODE),
    tpu_route("nodes.get", f"GET {_NODE}".replace("/v2/", "/v2alpha1/"), _get_node_in_alpha),
    tpu_route(
        "nodes.list", f"GET {ZONE}/nodes", _list_nodes, PAGING, reply={"nodes": [tpu_shapes.NODE]}
    ),
    tpu_route("nodes.patch", f"PATCH {_NODE}", _patch_node, ["updateMask"], _BODY),
    tpu_route("nodes.delete", f"DELETE {_NODE}", partial(_act, nodes.delete)),
    tpu_route("nodes.stop", f"POST {_NODE}:stop", partial(_act, nodes.stop)),
    tpu_route("nodes.start", f"POST {_NODE}:start", partial(_act, nodes.start)),
    tpu_route(
        "nodes.getGuestAttributes",
        f"POST {_NODE}:getGuestAttributes",
        _guest_attributes,
        body={"queryPath": str, "workerIds": [str]},
    ),
    tpu_route("operations.get", f"GET {_OPERATION}", _get_operation, reply=tpu_shapes.OPERATION),
    tpu_route(
        "operations.list",
        f"GET {ZONE}/operations",
        _list_operations,
        PAGING,
        reply={"operations": [tpu_shapes.OPERATION]},
    ),
    tpu_route("operations.cancel", f"POST {_OPERATION}:cancel", _cancel_operation),
    tpu_route("locations.list", f"GET {_ZONES}", _list_locations, PAGING),
    tpu_route(
        "locations.generateServiceIdentity",
        f"POST {ZONE}:generateServiceIdentity",
        _generate_identity,
    ),
    *_fixed_collection("acceleratorTypes", _accelerator_types, tpu_shapes.ACCELERATOR_TYPE),
    *_fixed_collection("runtimeVersions", _runtime_versions, {}),
]
