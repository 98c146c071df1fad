"""The calls of the Cloud TPU API, version 2."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from tpustack.base.waiting import Waiter
from tpustack.google.errors import Cause, CloudError, ignoring
from tpustack.google.transport import call_google, pages, reading
from tpustack.tpu.backends.tpu_api import replies as read
from tpustack.tpu.backends.tpu_api.bodies import location, node_body, request_body, settings_body
from tpustack.tpu.backends.tpu_api.states import QueuedRequest
from tpustack.tpu.model import GuestAttributes, Node, NodeSettings, Operation, RequestId, SliceSpec

T = TypeVar("T")

_API = "https://tpu.googleapis.com/v2/"
_ALPHA = "https://tpu.googleapis.com/v2alpha1/"  # only it knows flex-start


class Calls:
    def __init__(self, waiter: Waiter) -> None:
        self._waiter = waiter

    def get_node(self, project: str, zone: str, name: str) -> Node | None:
        path, action = _node_path(project, zone, name), f"look up TPU {name} in {zone}"
        node = self._find(path, action, partial(read.node, project, zone))
        if node and node.capacity == "flex-start":
            return replace(node, run_end=self._find(path, action, read.run_end, _ALPHA))
        return node

    def list_nodes(self, project: str, zone: str) -> list[Node]:
        path, action = f"{location(project, zone)}/nodes", f"list the TPUs of {project} in {zone}"
        return self._list(path, action, partial(read.node, project, zone))

    def create_node(self, spec: SliceSpec, zone: str, settings: NodeSettings) -> Operation:
        claim = spec.claim
        path, action = (
            f"{location(claim.project, zone)}/nodes",
            f"create TPU {claim.name} in {zone}",
        )
        return self._start("POST", path, action, node_body(spec, zone, settings), nodeId=claim.name)

    def update(self, node: Node, settings: NodeSettings) -> Operation:
        old = node.settings
        differs = {
            "labels": old.labels != settings.labels,
            "tags": old.tags != settings.tags,
            "metadata": old.metadata != settings.metadata,
            "networkConfig.enableExternalIps": old.external_ips != settings.external_ips,
            "dataDisks": old.disks != settings.disks,
        }
        mask = ",".join(field for field in differs if differs[field])
        path, action = _node_path(node.project, node.zone, node.name), f"change TPU {node}"
        return self._start("PATCH", path, action, settings_body(settings), updateMask=mask)

    def delete_node(self, node: Node) -> Operation:
        path = _node_path(node.project, node.zone, node.name)
        return self._start("DELETE", path, f"delete TPU {node}")

    def get_request(self, project: str, zone: str, name: str) -> QueuedRequest | None:
        path = _request_path(project, zone, name)
        action = f"look up the request for TPU {name} in {zone}"
        return self._find(path, action, partial(read.request, project, zone))

    def list_requests(self, project: str, zone: str) -> list[QueuedRequest]:
        path = f"{location(project, zone)}/queuedResources"
        action = f"list the queued requests of {project} in {zone}"
        return self._list(path, action, partial(read.request, project, zone))

    def create_request(self, spec: SliceSpec, zone: str, settings: NodeSettings) -> Operation:
        claim = spec.claim
        return self._start(
            "POST",
            f"{location(claim.project, zone)}/queuedResources",
            f"queue for TPU {claim.name} in {zone}",
            request_body(spec, zone, settings),
            api=_ALPHA if spec.capacity == "flex-start" else _API,
            queuedResourceId=claim.name,
            requestId=str(uuid.uuid4()),
        )

    def delete_request(self, project: str, request: RequestId, with_nodes: bool) -> Operation:
        path = _request_path(project, request.zone, request.name)
        action = f"delete the request for TPU {request.name} in {request.zone}"
        return self._start("DELETE", path, action, force="true" if with_nodes else None)

    def list_zones(self, project: str) -> list[str]:
        path, action = f"projects/{project}/locations", f"list the zones of {project}"
        return self._list(path, action, lambda zone: str(zone["locationId"]))

    def follow(self, operation: Operation) -> Operation:
        name, action = operation.name, operation.action
        found = self._find(name, f"follow the request to {action}", partial(read.operation, action))
        return found or Operation(name, action, done=True)

    def guest_attributes(
        self, project: str, zone: str, name: str, worker: int | None = None
    ) -> list[GuestAttributes]:
        url = f"{_API}{_node_path(project, zone, name)}:getGuestAttributes"
        action = f"read the guest attributes of TPU {name} in {zone}"
        body = {"workerIds": ["" if worker is None else str(worker)]}  # as gcloud asks
        try:
            reply = call_google("POST", url, action, body=body, waiter=self._waiter)
        except CloudError as error:
            if error.cause is Cause.NOT_FOUND or "was not found" in error.detail:
                return []
            raise
        with reading(action):
            return [read.guest(entry) for entry in reply.get("guestAttributes", ())]

    def offers_type(self, project: str, zone: str, type: str) -> bool:
        path = f"{location(project, zone)}/acceleratorTypes/{quote(type, safe='')}"
        return self._offers(path, f"look up {type} in {zone}")

    def offers_runtime(self, project: str, zone: str, runtime: str) -> bool:
        path = f"{location(project, zone)}/runtimeVersions/{quote(runtime, safe='')}"
        return self._offers(path, f"look up {runtime} in {zone}")

    def _offers(self, path: str, action: str) -> bool:
        with ignoring(Cause.BAD_TYPE, Cause.INVALID, Cause.ZONE_CLOSED):
            return self._find(path, action, dict) is not None
        return False

    def _list(self, path: str, action: str, parse: Callable[[Any], T]) -> list[T]:
        found: list[T] = []
        for page in pages(_API + path, action, waiter=self._waiter):
            if page.get("unreachable"):
                raise CloudError(Cause.UNAVAILABLE, action, "the zone did not answer.")
            with reading(action):
                found += map(parse, page.get(path.rpartition("/")[2], ()))
        return found

    def _find(self, path: str, action: str, parse: Callable[[Any], T], api: str = _API) -> T | None:
        try:
            reply = call_google("GET", api + path, action, waiter=self._waiter)
        except CloudError as error:
            if error.cause is Cause.NOT_FOUND:
                return None
            raise
        with reading(action):
            return parse(reply)

    def _start(
        self,
        verb: str,
        path: str,
        action: str,
        body: object = None,
        api: str = _API,
        **params: str | None,
    ) -> Operation:
        url = api + path
        reply = call_google(verb, url, action, body=body, params=params, waiter=self._waiter)
        with reading(action):
            return read.operation(action, reply)


def _node_path(project: str, zone: str, name: str) -> str:
    return f"{location(project, zone)}/nodes/{quote(name, safe='')}"


def _request_path(project: str, zone: str, name: str) -> str:
    return f"{location(project, zone)}/queuedResources/{quote(name, safe='')}"
