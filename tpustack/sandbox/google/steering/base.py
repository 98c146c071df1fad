"""What all controls stand on."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from .. import compute_api, groups, nodes, projection, queued, vm_life
from ..errors import Json
from ..world import World


class BaseControls:
    def __init__(self, world: World) -> None:
        self._world = world
        self._log: deque[Json] = deque(maxlen=100_000)

    @contextmanager
    def _changing(self) -> Iterator[World]:
        """The world, up to date. On leaving, waits until the machines have followed."""
        with self._world.lock:
            self._advance()
            yield self._world
            jobs = projection.sync(self._world)
        for job in jobs:
            job.join()

    def _advance(self) -> None:
        world = self._world
        while (
            queued.advance(world)
            | nodes.advance(world)
            | vm_life.advance(world)
            | groups.advance(world, compute_api.insert_member)
        ):
            projection.sync(world)
