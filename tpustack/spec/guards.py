"""Refuses what would surprise on the bill, before anything is created."""

from __future__ import annotations

from collections import Counter

from tpustack import catalog
from tpustack.catalog.prices import billed_as, dollars
from tpustack.spec.choice_checks import choices_at
from tpustack.spec.cost import (
    estimate,
    is_late,
    proxy_regions,
    wanted_tpus,
    workers_by_region,
)
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.findings import Findings, KeyPath
from tpustack.spec.limits import GrantSpec
from tpustack.spec.tpu import TpuSpec

_USUAL_ADDRESS_QUOTA = 8
_Pools = Counter[tuple[str, str, str]]  # chips by generation, capacity and zone


def check_spending(spec: EnvironmentSpec, findings: Findings) -> None:
    tpus = wanted_tpus(spec)
    if spec.grant:
        _check_grant(spec.grant, tpus, findings)
    if spec.budget:
        _check_budget(spec, spec.budget.per_hour, findings)
    addresses = Counter(proxy_regions(spec).values())
    if spec.access.via == "external":
        addresses += workers_by_region(tpus.values())
        addresses.update(
            [catalog.region_of(zone)] if isinstance(zone := spec.watcher_zone, str) else []
        )
    for region, count in addresses.items():
        if count > _USUAL_ADDRESS_QUOTA:
            message = (
                f"This may take {count} external addresses in {region}, where the usual quota is "
                f"{_USUAL_ADDRESS_QUOTA}. Check IN_USE_ADDRESSES, or use `via: iap`."
            )
            findings.warn(("access", "via"), "address-quota", message)


def _check_grant(grant: GrantSpec, tpus: dict[str, TpuSpec], findings: Findings) -> None:
    if grant.has_ended and tpus:
        message = (
            f"The grant ended on {grant.until}, so {', '.join(tpus)} would be billed. Set "
            "`enabled: false` or destroy the stack; to pay, remove `grant`."
        )
        findings.error(("grant", "until"), "grant-ended", message)
    taken: _Pools = Counter()
    taken_by_pods = taken.copy()
    for own, tpu in tpus.items():
        key = tpu.copy_of.key if tpu.copy_of else own
        if is_late(tpu):
            message = (
                "To be checked against the grant, its type, zones and capacity cannot be Outputs."
            )
            findings.error(("tpus", key), "outside-grant", message)
            continue
        # It gets only one of its choices, so each pool loses no more than the largest takes.
        before, before_by_pods = taken.copy(), taken_by_pods.copy()
        for choice, at in choices_at(tpu, ("tpus", key)):
            chips, by_pods = _check_choice(grant, choice, before, before_by_pods, findings, at)
            taken |= chips
            taken_by_pods |= by_pods


def _check_choice(
    grant: GrantSpec, tpu: TpuSpec, taken: _Pools, by_pods: _Pools, findings: Findings, at: KeyPath
) -> tuple[_Pools, _Pools]:
    """Returns the chips that are taken with it: by all TPUs, and by pods."""
    taken, by_pods = taken.copy(), by_pods.copy()
    if tpu.resolved_api != "tpu":
        message = "Nothing says that a grant covers Compute Engine. It would be billed."
        findings.error((*at, "api" if tpu.api else "type"), "outside-grant", message)
        return taken, by_pods
    accelerator = catalog.accelerator(tpu.type)
    chips = accelerator.chips * tpu.slices
    for index, zone in enumerate(tpu.zones):
        pool = (accelerator.generation, billed_as(tpu.capacity), zone)
        others = taken[pool]
        taken[pool] += chips
        by_pods[pool] += chips if accelerator.workers > 1 else 0
        place = (*at, *(("zone",) if tpu.zone else ("zones", index)))
        if taken[pool] > (granted := grant.chips(*pool)):
            message = (
                f"The grant gives {granted or 'no'} {pool[1]} {pool[0]} chips in {zone}, and "
                f"this {tpu.type} takes {chips}"
                + (f", beside {others} for other TPUs that may land there" if others else "")
                + ". It would be billed."
            )
            findings.error(place, "outside-grant", message)
        elif accelerator.workers > 1 and by_pods[pool] > grant.chips(*pool, for_pods=True):
            message = (
                f"The grant's `devices` in {zone} are each a {pool[0]}-8, and cannot make a "
                f"pod such as this {tpu.type}. It would be billed."
            )
            findings.error(place, "outside-grant", message)
    return taken, by_pods


def _check_budget(spec: EnvironmentSpec, limit: float, findings: Findings) -> None:
    cost, at = estimate(spec), ("budget", "per_hour")
    unpriced = [item for item in cost.items if item.per_hour is None]
    at_most = cost.per_hour + sum(item.at_most or 0 for item in unpriced)
    remedy = f"Set {', '.join(sorted({item.price for item in unpriced}))} under `prices`."
    if cost.per_hour > limit:
        message = f"The estimate is {dollars(cost.per_hour)} an hour, over {dollars(limit)}."
        findings.error(at, "over-budget", message)
    elif at_most > limit:
        message = f"A price is unknown, and on demand it would be {dollars(at_most)} an hour."
        findings.error(at, "unknown-cost", f"{message} {remedy}")
    elif any(item.at_most is None for item in unpriced):
        findings.warn(at, "unknown-cost", f"Unknown prices are not counted. {remedy}")
