"""One TPU and its workers, as a Pulumi resource."""

from __future__ import annotations

from contextlib import suppress
from typing import ClassVar

from tpustack.base.errors import TpustackError
from tpustack.provider.checks import refuse, slice_problems
from tpustack.provider.resource import Context, Created, Diff, Resource, changed_keys
from tpustack.provider.slice_properties import COMPARED, INPUTS, OUTPUTS
from tpustack.provider.wire import UNKNOWN, Properties, has_unknown, reveal
from tpustack.reconcile import slice_guards as guards
from tpustack.reconcile.idleness import IdleClock
from tpustack.reconcile.lease import taken_over
from tpustack.reconcile.operation import PartialFailure
from tpustack.reconcile.release import up_has_no_work
from tpustack.reconcile.sightings import forget_seen, note_deleted
from tpustack.reconcile.slice_apply import (
    RELEASED,
    after_failed_update,
    apply,
    is_released,
    last_applied,
    state_from,
)
from tpustack.reconcile.slice_changes import drifted_keys, replacing_keys, undecided_keys
from tpustack.reconcile.slice_choices import choice_for
from tpustack.reconcile.slice_spec import resolved_runtime
from tpustack.tpu.observe import Observation, claim_of, describe, observe
from tpustack.tpu.refusals import zone_removed
from tpustack.tpu.release import release

_NOT_YET_KNOWN = dict.fromkeys(RELEASED, UNKNOWN)
_STAYS_RELEASED = "stays released, since its jobs have ended. `job restart` gives it work again."


class Slice(Resource):
    """A TPU and its workers. Declare it with `delete_before_replace`, after a Claim."""

    inputs: ClassVar = INPUTS
    outputs: ClassVar = OUTPUTS

    def __init__(self) -> None:
        self._created: set[tuple[str, str]] = set()  # by this process: (owner id, name)

    def check(self, inputs: Properties, context: Context) -> Properties:
        plain = reveal(super().check(inputs, context))
        refuse(slice_problems(plain))
        if not context.old_inputs:
            guards.validate_forced_replacement(plain, context)
        return inputs

    def diff(self, id: str, state: Properties, inputs: Properties, context: Context) -> Diff:
        old, new = reveal(state), reveal(inputs)
        seen = _look(old, context)
        changed = changed_keys(old, new, COMPARED)
        if replaces := replacing_keys(old, new, seen.running.sample if seen.running else None):
            guards.allow_replacement(old, new, seen, replaces, context)
            return Diff(changed, replaces, delete_first=True)
        if is_released(new, context):
            changed += _changes_to_release(old, new, seen, context)
        elif not seen.running and _expects_no_work(new):
            context.info(f"TPU {old['name']} {_STAYS_RELEASED}")
            changed += _changes_to_release(old, new, seen, context)
        else:
            changed += _changes_to_run(old, new, seen, context)
            changed += ["release"] if IdleClock(context.store, old).why_released() else []
        return Diff(changed, delete_first=True)

    def create(self, inputs: Properties, context: Context) -> Created:
        new = reveal(inputs)
        if context.preview:
            expected = RELEASED if is_released(new, context) else _NOT_YET_KNOWN
            if expected is _NOT_YET_KNOWN and _expects_no_work(new):
                context.info(f"TPU {new['name']} {_STAYS_RELEASED}")
            runtime = UNKNOWN if "adopt" in new else resolved_runtime(new, {})
            return Created("", state_from(inputs, runtime, expected))
        self._created.add((new["ownerId"], new["name"]))
        with taken_over(context.store, new, context):
            return Created(new["name"], _apply(inputs, {}, context))

    def read(self, id: str, state: Properties, context: Context) -> Properties:
        old = reveal(state)
        seen = _look(old, context)
        return {**state, **describe(seen.main, old), "requests": seen.recorded_requests}

    def update(
        self, id: str, state: Properties, inputs: Properties, context: Context
    ) -> Properties:
        old, new = reveal(state), reveal(inputs)
        if context.preview:
            return state_from(inputs, resolved_runtime(new, old), _expected(old, new, context))
        try:
            # Two leases if a watcher comes or goes, since a heal takes that of its own record.
            with (
                taken_over(context.store, last_applied(old), context),
                taken_over(context.store, new, context),
            ):
                return _apply(inputs, old, context)
        except PartialFailure as failure:
            failure.state = after_failed_update(state, failure.state)
            raise

    def delete(self, id: str, state: Properties, context: Context) -> None:
        old = reveal(state)
        claim = claim_of(old)
        if (claim.owner_id, claim.name) in self._created:
            # The engine made the successor first, and that found this very TPU.
            context.warn(
                f"TPU {claim.name} was kept, since the Slice that succeeds this one has the same "
                "Claim. To get a new TPU from `--replace`, set delete_before_replace."
            )
            return
        guards.refuse_if_protected(old, "deleted")
        if not context.old_inputs.get("hasRecovery"):
            note_deleted(context.store, old)
        with taken_over(context.store, old, context):
            release(claim, context.waiter, context.timeout)


def _apply(inputs: Properties, old: Properties, context: Context) -> Properties:
    new = reveal(inputs)
    # The notes go by the Claim, so they outlive a Slice that is replaced.
    for declared in filter(None, [old, new]):
        IdleClock(context.store, declared).forget()
        forget_seen(context.store, declared)
    if is_released(new, context) or not up_has_no_work(new) or _look(old or new, context).running:
        return apply(inputs, old, context, renews=True)
    state = apply({**inputs, "enabled": False}, old, context)
    return {key: value for key, value in state.items() if key != "enabled"} | inputs


def _expects_no_work(new: Properties) -> bool:
    """For a plan, when the jobs' bucket may not exist yet."""
    with suppress(TpustackError):
        return not has_unknown(new.get("release")) and up_has_no_work(new)
    return False


def _look(old: Properties, context: Context) -> Observation:
    return observe(claim_of(old), context.waiter)


def _changes_to_release(
    old: Properties, new: Properties, seen: Observation, context: Context
) -> list[str]:
    if tpu := seen.running:
        if refusal := guards.refusal_to_release(old, new, context):
            raise TpustackError(f"TPU {tpu} was not released. {refusal}")
        why = "`enabled: false`" if new.get("enabled") is False else f"The expiry {new['expires']}"
        context.warn(f"{why} releases {guards.loss(tpu)}")
    return ["phase"] if seen.own or old.get("phase") != "released" else []


def _changes_to_run(
    old: Properties, new: Properties, seen: Observation, context: Context
) -> list[str]:
    changed = []
    if tpu := seen.running:
        zones = choice_for(new, tpu.sample)["zones"]
        if not has_unknown([zones, new.get("fallbacks")]) and tpu.zone not in zones:
            raise TpustackError(zone_removed(tpu))
        if undecided := undecided_keys(new, tpu.sample):
            keys = ", ".join(undecided)
            context.warn(f"Not known yet: {keys}. A change replaces {guards.loss(tpu)}")
        changed += drifted_keys(old, tpu)
    live = describe(seen.main, old)
    if seen.is_run_over:
        context.warn(f"The flex-start run of TPU {old['name']} has ended. This asks for another.")
    elif live["phase"] != "ready":
        context.info(f"TPU {old['name']} is {live['phase']}.")
    if live["phase"] != "ready" or old.get("phase") != "ready" or "lastApplied" in old:
        changed.append("phase")
    if live["workers"] != old.get("workers", []):
        changed.append("workers")
    requests = seen.recorded_requests
    if len(requests) > 1 or requests != old.get("requests", []):
        changed.append("requests")
    return changed


def _expected(old: Properties, new: Properties, context: Context) -> Properties:
    if is_released(new, context):
        return RELEASED
    tpu = _look(old, context).running
    if tpu is None and _expects_no_work(new):
        return RELEASED
    may_go = has_unknown([new.get("enabled"), new.get("expires")])
    if tpu is None or not tpu.is_ready or may_go or undecided_keys(new, tpu.sample):
        return _NOT_YET_KNOWN
    expected = {**_NOT_YET_KNOWN, **describe(tpu, {**old, "fallbacks": new.get("fallbacks")})}
    if new.get("externalIps", False) != tpu.sample.settings.external_ips:
        expected["workers"] = UNKNOWN
    return expected
