"""Compute Engine's calls, which are alike for every kind of resource. Each goes by its path."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tpustack.base.waiting import Waiter
from tpustack.google.errors import Cause, CloudError, compute_failure_of, ignoring
from tpustack.google.transport import call_google, pages, reading
from tpustack.tpu.model import Operation, resource_path

Json = dict[str, Any]

_API = "https://compute.googleapis.com/compute/v1/"
_SHORT_OPERATION = 300.0  # seconds


class Calls:
    def __init__(self, waiter: Waiter) -> None:
        self.waiter = waiter

    def find(self, path: str, action: str, **params: str) -> Json | None:
        with ignoring(Cause.NOT_FOUND):
            return call_google("GET", _API + path, action, params=params, waiter=self.waiter)
        return None

    def items(self, path: str, action: str, **params: str) -> list[Json]:
        listed = pages(_API + path, action, params, self.waiter)
        return [item for page in listed for item in page.get("items", ())]

    def items_everywhere(self, project: str, kind: str, action: str) -> Iterator[Json]:
        url = f"{_API}projects/{project}/aggregated/{kind}"
        for page in pages(url, action, None, self.waiter):
            if page.get("unreachables"):
                raise CloudError(Cause.UNAVAILABLE, action, "a zone did not answer.")
            for scope in page.get("items", {}).values():
                yield from scope.get(kind, ())

    def members(self, group: str, action: str) -> list[Json]:
        listed = pages(f"{_API}{group}/listManagedInstances", action, None, self.waiter, "POST")
        return [member for page in listed for member in page.get("managedInstances", ())]

    def start(
        self, verb: str, path: str, action: str, body: object = None, **params: str
    ) -> Operation:
        """The id makes a request count once, however often a lost reply has it sent."""
        self.waiter.stop_if_cancelled()
        query = {**params, "requestId": str(uuid.uuid4())}
        reply = call_google(verb, _API + path, action, body=body, params=query, waiter=self.waiter)
        return _operation(action, reply)

    def carry_out(
        self, verb: str, path: str, action: str, body: object = None, **params: str
    ) -> Operation:
        """For a short step that the next one needs."""
        started, operation = self.waiter.now(), self.start(verb, path, action, body, **params)
        while not operation.done:
            if self.waiter.now() - started >= _SHORT_OPERATION:
                raise CloudError(Cause.UNAVAILABLE, action, "Google has not finished it.")
            self.waiter.poll(started)
            operation = self.follow(operation)
        if operation.error:
            raise operation.error
        return operation

    def follow(self, operation: Operation) -> Operation:
        found = self.find(operation.name, f"follow the request to {operation.action}")
        action = operation.action
        return _operation(action, found) if found else Operation(operation.name, action, done=True)


def _operation(action: str, raw: Mapping[str, Any]) -> Operation:
    with reading(action):
        errors: Sequence[Json] = raw.get("error", {}).get("errors", ())
        error = compute_failure_of(errors, action) if errors else None
        return Operation(resource_path(raw["selfLink"]), action, raw["status"] == "DONE", error)
