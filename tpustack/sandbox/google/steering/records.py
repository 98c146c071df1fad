"""What the fake cloud holds, and what it was asked."""

from __future__ import annotations

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase

from .. import nodes, queued
from ..errors import Json
from ..world import World
from .arguments import check_method
from .base import BaseControls


class Records(BaseControls):
    def dump(self) -> Json:
        """All that somebody made and that is still there, in the APIs' shapes."""
        with self._changing() as world:
            accounts = [
                {"kind": "iam#serviceAccount", **account.body}
                for account in world.accounts.values()
            ]
            resources = [
                *world.compute.values(),
                *_buckets(world),
                *accounts,
                *_granted_roles(world),
            ]
            return {
                "nodes": [nodes.render(world.nodes[name]) for name in sorted(world.nodes)],
                "queuedResources": [queued.render(world.queued[n]) for n in sorted(world.queued)],
                "resources": json.loads(json.dumps(resources)),
            }

    def requests(self, method: str = "*") -> list[Json]:
        """The API calls so far, oldest first: method, path, query, body, caller and status."""
        check_method(method, "unknown")
        with self._world.lock:
            return [entry for entry in self._log if fnmatchcase(entry["method"], method)]


def _buckets(world: World) -> Iterator[Json]:
    for bucket in world.buckets.values():
        yield bucket.body | {"objects": sorted(bucket.objects), "bindings": bucket.policy.bindings}


def _granted_roles(world: World) -> Iterator[Json]:
    for project in world.projects.values():
        for binding in project.policy.bindings:
            yield {"kind": "iam#binding", "projectId": project.id, **binding}
