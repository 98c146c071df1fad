"""The routes of the Cloud TPU API's queued resources."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from functools import partial

from . import operations, queued, tpu_shapes
from .errors import Json, invalid_argument
from .queued_checks import checked_request
from .routing import PAGING, Call
from .shapes import one_of
from .tpu_api import ZONE, list_in_zones, location, named, tpu_route
from .world import Operation, World


def _once(start: Callable[[World, Call], Operation], world: World, call: Call) -> Json:
    """A repeated `requestId` gets the first call's operation, and has no effect."""
    request_id = call.query.get("requestId")
    if not request_id:
        return operations.render(start(world, call))
    try:
        key = (location(call), start.__name__, uuid.UUID(request_id))
    except ValueError:
        raise invalid_argument(f'The field "RequestId" cannot be "{request_id}".') from None
    if key not in world.answered:
        world.answered[key] = start(world, call)
    return operations.render(world.answered[key])


def _create(world: World, call: Call) -> Operation:
    location(call)
    project, name = world.project(call.parts["project"]), call.query.get("queuedResourceId", "")
    request = checked_request(world, project, call.parts["zone"], name, call.body)
    return queued.create(world, request)


def _delete(world: World, call: Call) -> Operation:
    force = call.query.get("force", "").lower() == "true"
    return queued.delete(world, named(world.queued, "queuedResources", call), force)


def _get(world: World, call: Call) -> Json:
    return queued.render(named(world.queued, "queuedResources", call))


def _list(world: World, call: Call) -> Json:
    return list_in_zones(world, call, "queuedResources", map(queued.render, world.queued.values()))


_ALL = ZONE + "/queuedResources"
_ONE = _ALL + "/{name}"
_SHAPE = tpu_shapes.QUEUED_RESOURCE
_FLEX_START = {"provisioningModel": one_of("FLEX_START"), "runDuration": {"maxRunDuration": str}}
_route = partial(tpu_route, reply=tpu_shapes.OPERATION)

ROUTES = [
    _route(
        "queuedResources.create",
        f"POST {_ALL}",
        partial(_once, _create),
        ["queuedResourceId", "requestId"],
        tpu_shapes.QUEUED_RESOURCE_REQUEST,
    ),
    _route(
        "queuedResources.create",
        f"POST {_ALL}".replace("/v2/", "/v2alpha1/"),
        partial(_once, _create),
        ["queuedResourceId", "requestId"],
        tpu_shapes.QUEUED_RESOURCE_REQUEST | _FLEX_START,
    ),
    _route("queuedResources.get", f"GET {_ONE}", _get, reply=_SHAPE),
    _route(
        "queuedResources.list", f"GET {_ALL}", _list, PAGING, reply={"queuedResources": [_SHAPE]}
    ),
    _route(
        "queuedResources.delete", f"DELETE {_ONE}", partial(_once, _delete), ["force", "requestId"]
    ),
]
