"""The routes of Compute Engine. Only an operation on a TPU's VM or on a group takes time."""

from __future__ import annotations

import copy
import re
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from . import disks, groups, hardware, networks, shared_vpc, tokens, tpu_vms, vm_life
from .compute_kinds import COLLECTIONS, GROUPS, INSTANCES, SUBNETS, Collection
from .errors import ApiError, Json, not_modelled
from .networks import COMPUTE, LINK
from .routing import Call, Route, page
from .world import World, new_id, timestamp

LISTING = ("filter", "maxResults", "pageToken", "returnPartialSuccess")
Handler = Callable[[World, Call], Json]
_ONLY_WHEN_STOPPED = ("setMachineType", "setServiceAccount", "updateShieldedInstanceConfig")


def insert(collection: Collection, world: World, call: Call) -> Json:
    name = call.body.get("name", "")
    networks.check_name("name", name)
    path = collection.path(call, name)
    if path in world.compute:
        message = f"The resource '{path}' already exists"
        raise ApiError("ALREADY_EXISTS", message, reason="alreadyExists")
    body = call.body | {
        "kind": f"compute#{collection.kind}",
        "id": new_id(),
        "creationTimestamp": timestamp(),
        "selfLink": LINK + path,
    }
    if region := call.parts.get("region"):
        if not re.fullmatch(r"[a-z]+-[a-z]+\d+", region):
            raise networks.invalid("region", region, "Unknown region.")
        body["region"] = f"{LINK}projects/{call.parts['project']}/regions/{region}"
    if zone := call.parts.get("zone"):
        if not hardware.is_zone(zone):
            raise networks.invalid("zone", zone, "Unknown zone.")
        body["zone"] = f"{LINK}projects/{call.parts['project']}/zones/{zone}"
    late = None
    if collection is GROUPS or (call.caller and "machineType" in body and tpu_vms.chips_of(body)):
        late = tpu_vms.injected_refusal(world, call.parts["project"], call.parts["zone"])
    if collection is INSTANCES:
        shared_vpc.check_instance(world, call)
    store(collection, world, body)
    if body.get("autoCreateSubnetworks"):
        for index, region in enumerate(hardware.regions()):
            subnet = {"name": name, "network": path, "ipCidrRange": f"10.{128 + 2 * index}.0.0/20"}
            insert(SUBNETS, world, Call({**call.parts, "region": region}, {}, subnet))
    operation = done(world, "insert", body)
    if collection is GROUPS:
        world.groups[path] = groups.begin(world, late)
    elif collection is INSTANCES and call.caller and tpu_vms.chips_of(body):
        vm_life.create(world, path, operation, late)
    return operation


def insert_member(world: World, path: str, body: Json) -> None:
    """For a group, which is no caller."""
    parts = path.split("/")
    insert(INSTANCES, world, Call({"project": parts[1], "zone": parts[3]}, {}, body))


def store(collection: Collection, world: World, body: Json) -> None:
    path = networks.relative(body["selfLink"])
    complete = collection.complete(world, collection.defaults | body)
    kept = {key: value for key, value in complete.items() if value not in ([], "")}
    world.compute[path] = copy.deepcopy(collection.defaults) | kept


def find(collection: Collection, world: World, call: Call) -> Json:
    path = collection.path(call, call.parts["name"])
    if call.parts["name"].isdecimal():
        ids = {collection.path(call, each["id"]): key for key, each in world.compute.items()}
        path = ids.get(path, path)
    if path not in world.compute:
        raise networks.missing(path)
    return world.compute[path]


def _get(collection: Collection, world: World, call: Call) -> Json:
    return collection.render(world, find(collection, world, call))


def filtered(call: Call, items: Iterable[Json]) -> list[Json]:
    """Of filters, it knows `FIELD = VALUE` and `FIELD eq REGEX`."""
    text = call.query.get("filter", "")
    wanted = re.fullmatch(r'\(?(\w+) ?(=| eq ) ?"?([^" ]+?)"?\)?', text)
    if text and not wanted:
        raise not_modelled(f"the filter {text}")
    if not wanted:
        return list(items)
    pattern = re.escape(wanted[3]) if wanted[2] == "=" else wanted[3]
    return [item for item in items if re.fullmatch(pattern, item.get(wanted[1], ""))]


def _under(prefix: str, collection: Collection, world: World, call: Call) -> list[Json]:
    items = filtered(call, networks.of_kind(world, collection.kind))
    return [collection.render(world, i) for i in items if i["selfLink"].startswith(LINK + prefix)]


def _list(collection: Collection, world: World, call: Call) -> Json:
    if not hardware.is_zone(zone := call.parts.get("zone", "us-east1-b")):
        raise networks.invalid("zone", zone, "Unknown zone.")
    found = _under(collection.path(call, ""), collection, world, call)
    reply = page(call, "items", found, world.page_size, "maxResults")
    return reply | {"kind": f"compute#{collection.kind}List"}


def _list_everywhere(collection: Collection, world: World, call: Call) -> Json:
    items = _under(f"projects/{call.parts['project']}/", collection, world, call)
    reply = page(call, "items", items, world.page_size, "maxResults", by="selfLink")
    scopes: Json = {}
    for item in reply.get("items", []):
        scope = "/".join(networks.relative(item["selfLink"]).split("/")[2:-2])
        scopes.setdefault(scope, {collection.plural: []})[collection.plural].append(item)
    return reply | {"kind": f"compute#{collection.kind}AggregatedList", "items": scopes}


def _patch(collection: Collection, world: World, call: Call) -> Json:
    old = find(collection, world, call)
    for key, value in call.body.items():
        same = value == old.get(key) or str(old.get(key)).endswith(f"/{value}")
        if key not in collection.patchable and not same:
            raise networks.invalid(key, value, "This field cannot be changed.")
    path = networks.relative(old["selfLink"])
    if call.body.get("mtu", old.get("mtu")) != old.get("mtu"):
        for user in networks.users_of(world, path):
            if "/instances/" in user:
                raise _in_use(collection, path, user)
    store(collection, world, old | call.body)
    return done(world, "patch", old)


def _act(collection: Collection, verb: str, world: World, call: Call) -> Json:
    old = find(collection, world, call)
    path = networks.relative(old["selfLink"])
    if verb in _ONLY_WHEN_STOPPED and old["status"] != "TERMINATED":
        message = f"The resource '{path}' is not ready: stop it first."
        raise ApiError("FAILED_PRECONDITION", message, reason="resourceNotReady")
    operation = done(world, verb, old)
    changes = collection.actions[verb][1](
        old, call.body | dict(call.query) if verb == "detachDisk" else call.body
    )
    if path in world.vms and "status" in changes:
        vm_life.set_status(world, path, changes["status"])
    elif path in world.vms and (error := vm_life.failure(world, "update")):
        vm_life.finish(operation, error)
    else:
        store(collection, world, old | changes)
    return operation


def _delete(collection: Collection, world: World, call: Call) -> Json:
    old = find(collection, world, call)
    path = networks.relative(old["selfLink"])
    doomed = [path]
    if old.get("autoCreateSubnetworks"):
        doomed += [
            u for u in networks.users_of(world, path) if u.endswith(f"/subnetworks/{old['name']}")
        ]
    for user in (*networks.users_of(world, path), *disks.users_of(world, path)):
        if user not in doomed:
            raise _in_use(collection, path, user)
    operation = done(world, "delete", old)
    if path in world.groups:
        groups.delete(world, path, operation)
    elif path in world.vms:
        vm_life.delete(world, path, operation)
    else:
        for each in doomed:
            del world.compute[each]
    return operation


def _in_use(collection: Collection, path: str, user: str) -> ApiError:
    return ApiError(
        "FAILED_PRECONDITION",
        f"The {collection.kind} resource '{path}' is already being used by '{user}'",
        reason="resourceInUseByAnotherResource",
    )


def done(world: World, verb: str, target: Json) -> Json:
    name = f"operation-{uuid.uuid4()}"
    world.documents[name] = {
        "kind": "compute#operation",
        "id": new_id(),
        "name": name,
        "selfLink": f"{target['selfLink'].rsplit('/', 2)[0]}/operations/{name}",
        "operationType": verb,
        "targetLink": target["selfLink"],
        "targetId": target["id"],
        "status": "DONE",
        "progress": 100,
        "user": tokens.USER,
        **dict.fromkeys(("insertTime", "startTime", "endTime"), timestamp()),
        **{place: target[place] for place in ("region", "zone") if place in target},
    }
    return world.documents[name]


def _get_operation(world: World, call: Call) -> Json:
    if call.parts["name"] not in world.documents:
        raise networks.missing(call.parts["name"])
    return world.documents[call.parts["name"]]


def _once(route: Route) -> Route:
    """A request that repeats the `requestId` of another gets that one's operation."""

    def handle(world: World, call: Call) -> Json | bytes | None:
        key = call.query.get("requestId")
        reply = world.compute_answers.get(key or "") or route.handler(world, call)
        if key and isinstance(reply, dict):
            world.compute_answers[key] = reply
        return reply

    is_read = route.template.startswith("GET")
    return route if is_read else replace(route, handler=handle, query=[*route.query, "requestId"])


def _routes(collection: Collection) -> list[Route]:
    key, shape = collection.plural, collection.shape
    every = f"/compute/v1/projects/{{project}}/{collection.scope}/{key}"
    one, delete = every + "/{name}", partial(_delete, collection)
    routes = [
        Route(COMPUTE, f"{key}.insert", f"POST {every}", partial(insert, collection), body=shape),
        Route(COMPUTE, f"{key}.get", f"GET {one}", partial(_get, collection)),
        Route(COMPUTE, f"{key}.list", f"GET {every}", partial(_list, collection), LISTING),
        Route(COMPUTE, f"{key}.delete", f"DELETE {one}", delete, ["noGracefulShutdown"]),
    ]
    if collection.patchable:
        patch = partial(_patch, collection)
        routes.append(Route(COMPUTE, f"{key}.patch", f"PATCH {one}", patch, ["paths"], shape))
    for verb, (asked, _) in collection.actions.items():
        line = f"{'PATCH' if verb.startswith('update') else 'POST'} {one}/{verb}"
        is_of_interface = verb.endswith(("AccessConfig", "NetworkInterface"))
        query = ["networkInterface", "accessConfig"] if is_of_interface else []
        query += ["deviceName"] if verb == "detachDisk" else []
        act = partial(_act, collection, verb)
        routes.append(Route(COMPUTE, f"{key}.{verb}", line, act, query, asked))
    if collection.scope != "global":
        line = f"GET /compute/v1/projects/{{project}}/aggregated/{key}"
        query = [*LISTING, "includeAllScopes"]
        list_all = partial(_list_everywhere, collection)
        routes.append(Route(COMPUTE, f"{key}.aggregatedList", line, list_all, query))
    return list(map(_once, routes))


ROUTES = [route for collection in COLLECTIONS for route in _routes(collection)] + [
    Route(
        COMPUTE,
        f"{kind}Operations.{method}",
        f"{verb} /compute/v1/projects/{{project}}/{scope}/operations/{{name}}{ending}",
        _get_operation,
    )
    for method, verb, ending in (("get", "GET", ""), ("wait", "POST", "/wait"))
    for kind, scope in (
        ("global", "global"),
        ("region", "regions/{region}"),
        ("zone", "zones/{zone}"),
    )
]
