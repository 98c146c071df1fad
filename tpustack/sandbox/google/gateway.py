"""Google's front end: finds the route, checks the token and the request, applies faults."""

from __future__ import annotations

import functools
import json
from dataclasses import replace
from urllib.parse import parse_qsl, unquote, urlsplit

from . import (
    buckets,
    compute_api,
    group_api,
    instance_api,
    login_apis,
    monitoring,
    objects,
    os_login,
    project_apis,
    queued_api,
    shapes,
    shared_vpc,
    tokens,
    tpu_api,
)
from .errors import ApiError, Json, not_modelled, service_disabled
from .faults import take
from .routing import Call, Reply, Request, Route
from .world import World

_APIS = (
    tpu_api,
    queued_api,
    compute_api,
    group_api,
    instance_api,
    shared_vpc,
    project_apis,
    login_apis,
    tokens,
    os_login,
    buckets,
    objects,
    monitoring,
)
ROUTES: list[Route] = [route for api in _APIS for route in api.ROUTES]
_COMMON_PARAMETERS = ("alt", "$alt", "prettyPrint", "$.xgafv", "quotaUser")


def answer(world: World, request: Request) -> tuple[Reply, Json]:
    """The reply, and an entry for the log."""
    url = urlsplit(request.url)
    path, query = unquote(url.path), dict(parse_qsl(url.query))
    entry: Json = {"method": "unknown", "path": path, "query": query, "body": None, "caller": ""}
    try:
        route, parts = _find_route(f"{request.verb} {url.path}", f"{request.verb} {path}")
        entry["method"] = route.method
        entry["body"] = {} if route.raw else shapes.read_json(request.body)
        entry["caller"] = "" if route.public else tokens.caller(world, request.authorization)
        call = Call(parts, query, entry["body"], entry["caller"], request)
        reply = _run(world, route, _admitted(world, route, call))
        reply = replace(reply, lost=take(world.faults.lost_replies, route.method) is not None)
    except ApiError as error:
        reply = Reply(error.http, error.as_reply())
    return reply, entry | {"status": reply.status}


@functools.lru_cache
def _find_route(as_sent: str, unquoted: str) -> tuple[Route, dict[str, str]]:
    for route in ROUTES:
        # An object's name is one segment, so its slashes must have been escaped.
        if route.api is buckets.STORAGE:
            if match := route.pattern.fullmatch(as_sent):
                return route, {key: unquote(text) for key, text in match.groupdict().items()}
        elif match := route.pattern.fullmatch(unquoted):
            return route, match.groupdict()
    raise not_modelled(unquoted)


def _admitted(world: World, route: Route, call: Call) -> Call:
    if (fault := take(world.faults.refusals, route.method)) and fault.error:
        raise fault.error.with_traceback(None)
    if call.parts.get("project", "-") != "-":
        project = world.project(call.parts["project"])
        call = replace(call, parts={**call.parts, "project": project.id})
        if route.api.service not in project.services:
            raise service_disabled(route.api.title, route.api.service, project.id)
    if world.faults.denies(permission := route.needed_permission):
        resource = unquote(urlsplit(call.request.url).path).split("/", 2)[-1]
        raise ApiError("PERMISSION_DENIED", f"Permission '{permission}' denied on '{resource}'")
    if call.parts.get("zone") in world.faults.unreachable:
        raise ApiError("UNAVAILABLE", "The service is currently unavailable.")
    for name in call.query:
        if name not in (*route.query, *_COMMON_PARAMETERS):
            raise ApiError(
                "INVALID_ARGUMENT",
                f'Invalid JSON payload received. Unknown name "{name}": Cannot bind query '
                "parameter.",
            )
    return replace(call, body=shapes.parse(call.body, dict(route.body), "request"))


def _run(world: World, route: Route, call: Call) -> Reply:
    result = route.handler(world, call)
    if result is None:
        return Reply(204, {}, content=b"")
    if isinstance(result, bytes):
        return Reply(200, {}, content=result)
    if "enum-encoding=int" in call.query.get("$alt", ""):
        result = shapes.with_enum_numbers(result, route.reply)
    # A copy, because it is written out after the lock is released.
    return Reply(200, json.loads(json.dumps(result)))
