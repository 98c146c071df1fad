"""The TPUs and requests of a Google Cloud project that are dead, or that no known stack owns."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tpustack.base.errors import BadInput, TpustackError
from tpustack.base.names import stack_digest
from tpustack.base.notices import to_stderr
from tpustack.base.parallel import parallel_map
from tpustack.base.stack_file import stack_document
from tpustack.base.waiting import Waiter
from tpustack.engine.handle import Stack, open_deployed_stack
from tpustack.engine.last_good import StateLost
from tpustack.engine.state import CLAIM, SLICE
from tpustack.tpu.listing import list_project, remove_dead
from tpustack.tpu.model import Claim, Tpu
from tpustack.tpu.observe import claim_of
from tpustack.tpu.release import sweep


@dataclass(frozen=True)
class Leftover:
    tpu: Tpu
    stack: str | None
    """Which of this Pulumi project's stacks owns it."""
    is_lost: bool = False
    """Made by a stack of the chosen one's name, whose state here does not record it."""
    deleted: bool = False

    @property
    def is_ours_and_dead(self) -> bool:
        return self.stack is not None and self.tpu.is_dead

    @property
    def owner(self) -> str:
        """`unknown` is a label that no state here holds: someone else's stack, or a lost one."""
        if self.stack:
            return "ours"
        return "unknown" if self.tpu.owner_id else "none"

    def to_json(self) -> dict[str, Any]:
        tpu = self.tpu
        return {
            "project": tpu.project,
            "zone": tpu.zone,
            "name": tpu.name,
            "type": tpu.sample.type,
            "nodes": [node.name for node in tpu.nodes],
            "request": tpu.request.name if tpu.request else None,
            "phase": tpu.phase,
            "dead": tpu.is_dead,
            "owner": self.owner,
            "stack": self.stack,
            "lost": self.is_lost,
            "deleted": self.deleted,
        }


@dataclass(frozen=True)
class Leftovers:
    found: list[Leftover]
    errors: list[str]
    """Zones that did not answer, and deletions that failed."""


def find_leftovers(stack: str | None = None) -> Leftovers:
    """In the stack's Google Cloud project. The TPUs of its sister stacks are known too."""
    opened = open_deployed_stack(stack)
    projects = {claim.project for claim in _claims(opened)} or {_declared(opened)}
    tpus, errors = [], []
    for project in sorted(projects):
        listing = list_project(project, Waiter(warn=to_stderr))
        errors += [f"{zone} was not listed: {why}" for zone, why in listing.unreachable.items()]
        tpus += listing.tpus
    claims = _claims_by_stack(opened)  # afterwards, so that what an `up` just made is in them
    found = []
    for tpu in sorted(tpus, key=lambda each: (each.zone, each.name)):
        owner = _owner_of(tpu, claims)
        if owner is None or tpu.is_dead:
            found.append(Leftover(tpu, owner, owner is None and _was_made_by(opened, tpu)))
    return Leftovers(found, errors)


def delete_leftovers(leftovers: Leftovers, chosen: Sequence[Leftover]) -> Leftovers:
    """State needs no change: the next `up` or `heal` finds a dead TPU missing, and asks again."""
    waiter, errors = Waiter(warn=to_stderr), list(leftovers.errors)

    def delete(each: Leftover) -> Leftover:
        if each not in chosen:
            return each
        tpu = each.tpu
        to_stderr(f"Deleting {tpu}.")
        try:
            if each.is_lost and tpu.owner_id:
                claim = Claim(
                    tpu.project, tpu.name, tpu.owner_id, [tpu.zone], tpu.zone, apis=[tpu.api]
                )
                sweep(claim, waiter)
            else:
                remove_dead(tpu, waiter)
        except TpustackError as error:
            errors.append(str(error))
            return each
        return replace(each, deleted=True)

    return Leftovers(parallel_map(delete, leftovers.found, stop=waiter.cancel.set), errors)


def _was_made_by(stack: Stack, tpu: Tpu) -> bool:
    """A TPU's network tag ends in a digest of its Pulumi project, its stack and its name."""
    ending = f"-{stack_digest(stack.project.name, stack.name, tpu.name)}"
    tags = tpu.sample.settings.tags
    return bool(tpu.owner_id) and any(tag.endswith(ending) for tag in tags)


def _owner_of(tpu: Tpu, claims: dict[str, Sequence[Claim]]) -> str | None:
    owners = (
        stack
        for stack, own in claims.items()
        if any(claim.project == tpu.project and tpu.belongs_to(claim) for claim in own)
    )
    return next(owners, None)


def _claims(stack: Stack) -> list[Claim]:
    try:
        state = stack.read_state()
    except StateLost:
        return []
    return [claim_of(each) for kind in (SLICE, CLAIM) for each in state.outputs_of(kind)]


def _claims_by_stack(opened: Stack) -> dict[str, Sequence[Claim]]:
    if file := opened.state_file:  # `stack ls` stumbles over a damaged one
        files = [*file.path.parent.glob("*.json"), *file.path.parent.glob("*.json.gz")]
        names = [each.name.rpartition(".json")[0] for each in files]
    else:
        listed = json.loads(opened.pulumi.capture("stack", "ls", "--json"))
        names = [each["name"] for each in listed]
    claims: dict[str, Sequence[Claim]] = {opened.name: _claims(opened)}
    for name in sorted(set(names) - {opened.name}):
        try:
            claims[name] = _claims(replace(opened, name=name))
        except TpustackError as error:
            opened.notify(f"warning: The TPUs of stack '{name}' show as unknown: {error}")
    return claims


def _declared(stack: Stack) -> str:
    file = stack.project.stack_file(stack.name)
    document = stack_document(file)
    if not isinstance(document, dict) or not isinstance(document.get("project"), str):
        raise BadInput(f"{file} must name the Google Cloud `project` to look in.")
    return str(document["project"])
