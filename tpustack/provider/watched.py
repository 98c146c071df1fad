"""Keeps the watcher's copy of a resource in step with its state."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from tpustack.base.errors import TpustackError
from tpustack.provider.resource import Context, Created, Diff, PartialFailure, Resource
from tpustack.provider.wire import Properties, decode, encode, has_unknown, reveal
from tpustack.reconcile import copies
from tpustack.reconcile.stores import watcher_bucket

WATCHED = {f"tpustack:index:{name}" for name in ("Slice", "Recovery", "Convergence", "Job")}
_INPUTS_OF_A_RECORD = ("tpu", "machine", "hasRecovery", "ownerId", "jobs", "alerts", "privateKey")
# The id of each resource that this run keeps, by its copy. The engine deletes a replaced resource
# after its successor is made, perhaps only in a later run, and the two have the same copy.
_kept: dict[tuple[str, str], str] = {}


class Watched(Resource):
    """The copy is written before the lease is let go, so the watcher never acts on an old one."""

    def __init__(self, resource: Resource, token: str) -> None:
        self._resource, self._token = resource, token

    def lacking(self, inputs: Properties) -> list[str]:
        return self._resource.lacking(inputs)

    def check(self, inputs: Properties, context: Context) -> Properties:
        return self._resource.check(inputs, context)

    def read(self, id: str, state: Properties, context: Context) -> Properties | None:
        return self._resource.read(id, state, context)

    def diff(self, id: str, state: Properties, inputs: Properties, context: Context) -> Diff:
        diff = self._resource.diff(id, state, inputs, context)
        if old_bucket := _bucket(context.old_inputs):
            _kept[old_bucket, copies.name_of(context.urn)] = id
        if diff.changed or diff.replaces or not (bucket := _bucket(inputs)):
            return diff
        copy = self._copy(inputs, state, context)
        if has_unknown([bucket, copy]) or copies.read_copy(bucket, context.urn) != copy:
            return replace(diff, changed=["watcher"])
        return diff

    def create(self, inputs: Properties, context: Context) -> Created:
        if context.preview or not (bucket := _bucket(inputs)):
            return self._resource.create(inputs, context)
        id = f"{context.name}-{secrets.token_hex(4)}"
        make = self._resource.create
        return Created(
            id, self._copied(bucket, id, inputs, context, lambda: make(inputs, context).state)
        )

    def update(
        self, id: str, state: Properties, inputs: Properties, context: Context
    ) -> Properties:
        change = partial(self._resource.update, id, state, inputs, context)
        bucket = _bucket(inputs)
        if not context.preview and _bucket(context.old_inputs) != bucket:
            with self._withdrawn(id, context):  # that watcher is deleted only at the end of the run
                pass
        if context.preview or not bucket:
            return change()
        return self._copied(bucket, id, inputs, context, change)

    def delete(self, id: str, state: Properties, context: Context) -> None:
        with self._withdrawn(id, context):
            self._resource.delete(id, state, context)

    def _copied(
        self,
        bucket: str,
        id: str,
        inputs: Properties,
        context: Context,
        change: Callable[[], Properties],
    ) -> Properties:
        """Makes the change, and copies the state that it leaves, even if it fails halfway."""
        with _leased(inputs, context):
            try:
                state, failure = change(), None
            except PartialFailure as partly:
                state, failure = partly.state, str(partly)
            _kept[bucket, copies.name_of(context.urn)] = id
            try:
                copies.write_copy(bucket, self._copy(inputs, state, context))
            except TpustackError as error:
                with suppress(TpustackError):
                    copies.remove_copy(bucket, context.urn)
                failure = failure or f"It was applied, but the watcher was not told. {error}"
        if failure is not None:
            raise PartialFailure(failure, id, state)
        return state

    @contextmanager
    def _withdrawn(self, id: str, context: Context) -> Iterator[None]:
        bucket = _bucket(context.old_inputs)
        with _leased(context.old_inputs, context) if bucket else nullcontext():
            if bucket and _kept.get((bucket, copies.name_of(context.urn)), id) == id:
                copies.remove_copy(bucket, context.urn)
            yield

    def _copy(self, inputs: Properties, state: Properties, context: Context) -> Properties:
        given = {key: inputs[key] for key in _INPUTS_OF_A_RECORD if key in inputs}
        copy = {"urn": context.urn, "type": self._token, "inputs": given, "outputs": state}
        return decode(encode(reveal(copy)))  # as the engine would hand it back


def _machine(inputs: Properties) -> Properties:
    """Empty for a Recovery, and for playbooks on plain hosts."""
    found = reveal(inputs if "access" in inputs else inputs.get("tpu") or inputs.get("machine"))
    return found if isinstance(found, dict) and isinstance(found.get("access"), dict) else {}


def _bucket(inputs: Properties) -> str | None:
    return reveal(inputs.get("watcherBucket")) or watcher_bucket(_machine(inputs))


@contextmanager
def _leased(inputs: Properties, context: Context) -> Iterator[None]:
    from tpustack.reconcile.lease import taken_over

    machine = _machine(inputs)
    with taken_over(context.store, machine, context) if machine else nullcontext():
        yield
