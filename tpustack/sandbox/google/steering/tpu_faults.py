"""What can happen to a TPU, a queued resource or a zone."""

from __future__ import annotations

from fnmatch import fnmatchcase

from tpustack.base.errors import BadInput

from .. import nodes, queued
from .arguments import (
    check_amount,
    check_type,
    check_verb,
    check_zone,
    find_node,
    find_request,
    late_error,
)
from .base import BaseControls

_HOLDS = (*nodes.VERBS, *queued.VERBS)


class TpuFaults(BaseControls):
    def preempt(self, name: str) -> None:
        """Take a TPU away. A direct one stays listed; a queued one goes, and its request stays."""
        self.force_state(name, "PREEMPTED")

    def maintenance(self, name: str, worker: int | None = None) -> None:
        """Wipe the boot disk of one worker or all. The TPU keeps its id and addresses."""
        with self._changing() as world:
            node = find_node(world, name)
            if node.state != "READY":
                raise BadInput(f"'{name}' is {node.state}. Only a READY TPU gets maintenance.")
            if worker is not None and not 0 <= worker < len(node.workers):
                raise BadInput(f"The workers of '{name}' are 0 to {len(node.workers) - 1}.")
            nodes.reimage(node.workers if worker is None else [node.workers[worker]])

    def force_state(self, name: str, state: str) -> None:
        """Put a TPU in any state, such as REPAIRING, or one that no client knows yet."""
        with self._changing() as world:
            nodes.force_state(find_node(world, name), state)

    def health(self, name: str, health: str) -> None:
        """Give a READY TPU a health, such as TIMEOUT or UNHEALTHY_MAINTENANCE."""
        with self._changing() as world:
            find_node(world, name).health = health

    def drop_labels(self) -> None:
        """Let new queued resources and their TPUs come back with no labels and no metadata."""
        with self._changing() as world:
            world.faults.drops_labels = True

    def vanish(self, name: str) -> None:
        """Delete a TPU behind its owner's back. Its request stays, SUSPENDED."""
        with self._changing() as world:
            nodes.vanish(world, find_node(world, name))

    def force_request_state(self, name: str, state: str) -> None:
        """Put a queued resource in any state, from which it goes on as usual."""
        with self._changing() as world:
            queued.force_state(find_request(world, name), state)

    def fail_request(
        self, name: str, code: int = 13, message: str = "an internal error has occurred"
    ) -> None:
        """End a queued resource as FAILED, with this gRPC code."""
        with self._changing() as world:
            queued.fail(find_request(world, name), late_error(code, message))

    def vanish_request(self, name: str) -> None:
        """Delete a queued resource and its TPUs behind its owner's back."""
        with self._changing() as world:
            queued.vanish(world, find_request(world, name))

    def stockout(self, zone: str) -> None:
        """Run a zone out of TPUs: creations fail and requests wait, unless they are reserved."""
        with self._changing() as world:
            world.faults.stockouts.add(check_zone(zone))

    def restock(self, zone: str) -> None:
        """End a stock-out. Waiting requests are granted, the oldest first."""
        with self._changing() as world:
            world.faults.stockouts.discard(check_zone(zone))

    def quota(self, zone: str, chips: int | None) -> None:
        """Limit the chips that a project holds in a zone, in TPUs of any state."""
        with self._changing() as world:
            _set_limit(world.faults.quotas, zone, chips)

    def request_quota(self, zone: str, requests: int | None) -> None:
        """Limit the queued resources that a project holds in a zone, dead ones included."""
        with self._changing() as world:
            _set_limit(world.faults.request_quotas, zone, requests)

    def reserve(self, zone: str, chips: int, name: str = "") -> None:
        """Give a reservation a size. Until then, every reservation exists and has no limit."""
        check_amount(chips)
        with self._changing() as world:
            world.faults.reservations[check_zone(zone), name] = chips

    def withdraw(self, zone: str, type: str) -> None:
        """Stop offering an accelerator type in a zone."""
        with self._changing() as world:
            world.faults.withdrawn.add((check_zone(zone), check_type(type, None)))

    def hold(self, verb: str, name: str = "*") -> None:
        """Keep TPUs or requests whose names match in the middle of a step, until `release`.

        For a TPU: create, delete, update, stop or start. For a request: accept (it stays
        CREATING), grant (ACCEPTED), provision (PROVISIONING, with no TPU yet), suspend or delete.
        """
        with self._changing() as world:
            world.faults.holds.add((check_verb(verb, _HOLDS), name))

    def release(self, verb: str, name: str = "*") -> None:
        """End a hold."""
        check_verb(verb, _HOLDS)
        with self._changing() as world:
            holds = world.faults.holds
            holds -= {hold for hold in holds if hold[0] == verb and fnmatchcase(hold[1], name)}


def _set_limit(limits: dict[str, int], zone: str, limit: int | None) -> None:
    """None lifts it."""
    check_amount(limit or 0)
    limits.pop(check_zone(zone), None)
    if limit is not None:
        limits[zone] = limit
