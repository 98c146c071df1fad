"""The methods of managed instance groups that other resources lack, and lists of operations."""

from __future__ import annotations

from functools import partial

from . import compute_api, group_rules, groups
from .compute_api import LISTING
from .compute_kinds import GROUPS
from .errors import Json
from .networks import COMPUTE, invalid, relative
from .routing import Call, Route, page
from .shapes import IGNORED
from .world import World

_ZONE = "/compute/v1/projects/{project}/zones/{zone}"
_MEMBER_METHODS = [
    f"{verb}Instances" for verb in ("abandon", "delete", "recreate", "start", "stop", "suspend")
]


def _resize(world: World, call: Call) -> Json:
    group, size = compute_api.find(GROUPS, world, call), call.query.get("size", "")
    if not size.isdecimal():
        raise invalid("size", size, "It must be a number.")
    compute_api.store(GROUPS, world, group | {"targetSize": int(size)})
    return compute_api.done(world, "compute.instanceGroupManagers.resize", group)


def _list_members(world: World, call: Call) -> Json:
    path = relative(compute_api.find(GROUPS, world, call)["selfLink"])
    members = groups.managed_instances(world, path)
    return page(call, "managedInstances", members, world.page_size, "maxResults")


def _refuse(what: str, world: World, call: Call) -> Json:
    raise group_rules.refuse_for_slices(world, compute_api.find(GROUPS, world, call), what)


def _instance_group(world: World, call: Call) -> Json:
    group = compute_api.find(GROUPS, world, call)
    size = len(groups.members(world, relative(group["selfLink"])))
    same = {key: group[key] for key in ("name", "zone", "id")}
    return same | {
        "kind": "compute#instanceGroup",
        "selfLink": group["instanceGroup"],
        "size": size,
    }


def _list_operations(world: World, call: Call) -> Json:
    place = "/projects/{project}/zones/{zone}".format(**call.parts)
    found = [each for each in world.documents.values() if each.get("zone", "").endswith(place)]
    return page(call, "items", compute_api.filtered(call, found), world.page_size, "maxResults")


def _route(method: str, handler: compute_api.Handler, *query: str, **body: object) -> Route:
    line = f"POST {_ZONE}/instanceGroupManagers/{{name}}/{method}"
    permission = f"compute.instanceGroupManagers.{'get' if 'list' in method else 'update'}"
    name = f"instanceGroupManagers.{method}"
    return Route(COMPUTE, name, line, handler, query, body, permission=permission)


ROUTES = [
    _route("resize", _resize, "size", "requestId"),
    _route("listManagedInstances", _list_members, *LISTING),
    *(_route(name, partial(_refuse, name), instances=IGNORED) for name in _MEMBER_METHODS),
    _route("resizeRequests", partial(_refuse, "Resize request"), name=str, resizeBy=int),
    Route(COMPUTE, "instanceGroups.get", f"GET {_ZONE}/instanceGroups/{{name}}", _instance_group),
    Route(COMPUTE, "zoneOperations.list", f"GET {_ZONE}/operations", _list_operations, LISTING),
    Route(
        COMPUTE,
        "autoscalers.list",
        f"GET {_ZONE}/autoscalers",
        lambda world, call: {"kind": "compute#autoscalerList"},
        LISTING,
    ),
]
