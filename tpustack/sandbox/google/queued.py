"""The life of a queued resource. Each `advance` takes it one step, if nothing holds it up."""

from __future__ import annotations

import copy
from collections.abc import Callable

from . import capacity, disks, nodes, operations, tpu_shapes
from .errors import ApiError, Json
from .shapes import without_defaults
from .world import Node, Operation, QueuedResource, World

VERBS = ("accept", "grant", "provision", "suspend")
WAITING = ("ACCEPTED", "WAITING_FOR_RESOURCES")
_DELETABLE = (*WAITING, "SUSPENDED", "FAILED")


def render(request: QueuedResource) -> Json:
    state: Json = {"state": request.state, "stateInitiator": request.initiator}
    if request.state == "FAILED" and request.error:
        state["failedData"] = {"error": request.error.as_operation_error()}
    elif request.state in tpu_shapes.STATES_WITH_DATA:
        state[f"{request.state.lower()}Data"] = {}
    body = copy.deepcopy(request.body) | {"name": request.name, "state": state}
    rendered: Json = without_defaults(body, tpu_shapes.QUEUED_RESOURCE)
    return rendered


def create(world: World, request: QueuedResource) -> Operation:
    world.queued[request.name] = request
    for spec in request.body["tpu"]["nodeSpec"] if world.faults.drops_labels else ():
        spec["node"] = nodes.without_labels(spec["node"])
    request.operations = [operations.begin(world, request.name, "create")]
    return request.operations[0]


def delete(world: World, request: QueuedResource, force: bool) -> Operation:
    if request.state not in (*_DELETABLE, "DELETING") and not (force and request.state == "ACTIVE"):
        raise ApiError(
            "FAILED_PRECONDITION",
            f"DeleteQueuedResource is not supported when state is {request.state} (must be one of "
            f"[{' '.join(_DELETABLE)}]).",
        )
    request.operations.append(operations.begin(world, request.name, "delete"))
    request.state, request.initiator = "DELETING", "USER"
    return request.operations[-1]


def fail(request: QueuedResource, error: ApiError) -> None:
    force_state(request, "FAILED")
    request.error = error


def force_state(request: QueuedResource, state: str) -> None:
    was_queueing = request.state == "CREATING"
    request.state = state
    if was_queueing:
        _finish(request, operations.response("QueuedResource", render(request)))


def vanish(world: World, request: QueuedResource) -> None:
    for node in nodes_of(world, request):
        nodes.vanish(world, node)
    del world.queued[request.name]
    _finish(request, operations.EMPTY)


def nodes_of(world: World, request: QueuedResource) -> list[Node]:
    return [node for node in request.nodes if world.nodes.get(node.name) is node]


def advance(world: World) -> bool:
    """Says whether anything changed. Older requests are served first."""
    changed = False
    for request in list(world.queued.values()):
        if step := _STEPS.get(before := request.state):
            changed |= bool(step(world, request)) or request.state != before
    return changed


def _is_held(world: World, request: QueuedResource, verb: str) -> bool:
    return world.faults.is_held(verb, request.short_name)


def _accept(world: World, request: QueuedResource) -> None:
    if not _is_held(world, request, "accept"):
        force_state(request, "ACCEPTED")


def _grant(world: World, request: QueuedResource) -> None:
    now = world.now()
    if request.valid_until and now >= request.valid_until:
        message = "The queued resource could not be provisioned within its valid interval."
        fail(request, ApiError("DEADLINE_EXCEEDED", message))
    elif not _is_held(world, request, "grant"):
        is_early = request.valid_after and now < request.valid_after
        has_room = not is_early and capacity.has_room(world, request)
        request.state = "PROVISIONING" if has_room else "WAITING_FOR_RESOURCES"


def _provision(world: World, request: QueuedResource) -> bool:
    if _is_held(world, request, "provision"):
        return False
    if not request.nodes[0].workers:
        _start_nodes(world, request)
        return True
    alive = nodes_of(world, request)
    if len(alive) < len(request.nodes) or any(map(_is_lost, alive)):
        failure = next(filter(None, (node.failure for node in request.nodes)), None)
        fail(request, failure or ApiError("INTERNAL", "an internal error has occurred"))
    elif all(node.state != "CREATING" for node in alive):
        request.state = "ACTIVE"
    return False


def _start_nodes(world: World, request: QueuedResource) -> None:
    try:
        for node in request.nodes:
            if node.name in world.nodes:
                raise ApiError("ALREADY_EXISTS", f"Resource '{node.name}' already exists")
            if node.has_machines and node.subnet not in world.compute:
                raise ApiError("NOT_FOUND", f"The resource '{node.subnet}' was not found")
            disks.check_attachments(world, node, node.body)
            nodes.create(world, node)
            node.run_end = world.now() + request.max_run if request.max_run else None
    except ApiError as error:
        fail(request, error)


def _is_lost(node: Node) -> bool:
    return node.state in ("DELETING", "PREEMPTED", "TERMINATED")


def _watch(world: World, request: QueuedResource) -> None:
    """One lost node ends the request, and with it all the others."""
    alive = nodes_of(world, request)
    if any(node.run_end and node.run_end <= world.now() for node in alive):
        request.state, request.initiator = "SUSPENDING", "SERVICE"
    elif len(alive) < len(request.nodes) or any(map(_is_lost, alive)):
        by_google = any(node.state in ("PREEMPTED", "TERMINATED") for node in alive)
        request.state, request.initiator = "SUSPENDING", "SERVICE" if by_google else "USER"


def _remove_nodes(world: World, request: QueuedResource) -> bool:
    staying = [
        node
        for node in nodes_of(world, request)
        if not (node.change and node.change.verb == "delete")
    ]
    for node in staying:
        nodes.take_away(world, node)
    return bool(staying)


def _suspend(world: World, request: QueuedResource) -> bool:
    if _is_held(world, request, "suspend"):
        return False
    if not nodes_of(world, request):
        request.state = "SUSPENDED"
    return _remove_nodes(world, request)


def _delete(world: World, request: QueuedResource) -> bool:
    if nodes_of(world, request) or _is_held(world, request, "delete"):
        return _remove_nodes(world, request)
    vanish(world, request)
    return True


def _finish(request: QueuedResource, result: Json) -> None:
    while request.operations:
        operations.finish(request.operations.pop(), result)


# A step returns True if it changed something besides the request's own state.
_STEPS: dict[str, Callable[[World, QueuedResource], bool | None]] = {
    "CREATING": _accept,
    "ACCEPTED": _grant,
    "WAITING_FOR_RESOURCES": _grant,
    "PROVISIONING": _provision,
    "ACTIVE": _watch,
    "SUSPENDING": _suspend,
    "SUSPENDED": _remove_nodes,
    "FAILED": _remove_nodes,
    "DELETING": _delete,
}
