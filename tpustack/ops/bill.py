"""What a stack costs an hour as it is now. An estimate prices what it may become."""

from __future__ import annotations

import time
from collections.abc import Iterable

from tpustack import catalog
from tpustack.base.errors import BadInput
from tpustack.base.times import parse_time
from tpustack.catalog.prices import PriceList, billed_as
from tpustack.engine.state import ENVIRONMENT, Json, State

_UNBILLED = ("pending", "released", "preempted", "missing", "failed", "stopped")


def tpu_per_hour(tpu: Json, state: State) -> float | None:
    """`tpu` is a Slice's outputs, with what is live laid over them. None if no price is known."""
    is_granted = tpu.get("grantEnd") and parse_time(tpu["grantEnd"]) > time.time()
    if tpu.get("phase") in _UNBILLED or (is_granted and not tpu.get("resolvedApi")):
        return 0
    try:
        kind = catalog.accelerator(tpu.get("resolvedType") or tpu["type"])
    except BadInput:
        return None
    environments = state.outputs_of(ENVIRONMENT)
    own = {name: cost for each in environments for name, cost in each.get("prices", {}).items()}
    capacity = tpu.get("resolvedCapacity") or tpu.get("capacity", "")
    price = f"tpu/{kind.generation}/{billed_as(capacity)}"
    regions = map(catalog.region_of, [tpu["zone"]] if tpu.get("zone") else tpu["zones"])
    return PriceList(own, kind.name).total(price, regions, kind.chips * tpu.get("slices", 1))


def stack_per_hour(tpus: Iterable[float | None], state: State) -> float:
    """Of all that has a price. Whatever is not a TPU counts as the last `up` estimated it."""
    costs = [each.get("cost") or {} for each in state.outputs_of(ENVIRONMENT)]
    items = [item for cost in costs for item in cost.get("items", ())]
    others = [item.get("per_hour") for item in items if not item["name"].startswith("TPU ")]
    return round(sum(each or 0 for each in [*tpus, *others]), 4)
