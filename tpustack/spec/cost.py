"""What a stack costs an hour. A TPU is priced at the dearest choice and zone that it may get."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from typing import Any

from tpustack import catalog
from tpustack.catalog.data import table
from tpustack.catalog.prices import PriceList, billed_as, dollars
from tpustack.spec.base import holds_output
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.storage import DiskSpec, least_throughput
from tpustack.spec.storage_checks import disk_readers
from tpustack.spec.tpu import TpuSpec

_HOURS_A_MONTH = 730
_NAT_BILLS_AT_MOST_VMS = 32
_SMALL_VM_DISK = ("disk/pd-standard", 10)


@dataclass(frozen=True)
class CostItem:
    name: str
    per_hour: float | None
    """None where the price is unknown."""
    price: str
    """The name under `prices` that sets it."""
    granted: bool = False
    at_most: float | None = None
    """For a TPU of unknown price: what it would cost on demand."""


@dataclass(frozen=True)
class Estimate:
    items: list[CostItem]

    @property
    def per_hour(self) -> float:
        """Of the items whose price is known."""
        return round(sum(item.per_hour or 0 for item in self.items), 4)

    @property
    def unknown(self) -> list[str]:
        return [item.name for item in self.items if item.per_hour is None]

    def to_json(self) -> dict[str, Any]:
        shown = ("name", "per_hour", "price", "granted")
        return {
            "per_hour": self.per_hour,
            "unknown": self.unknown,
            "prices_of": table("prices")["date"],
            "items": [{key: asdict(item)[key] for key in shown} for item in self.items],
        }

    def lines(self) -> list[str]:
        total = f"{dollars(self.per_hour)} an hour" + (" plus unknown" if self.unknown else "")
        basis = f"at prices of {table('prices')['date']}, plus traffic and buckets"
        return [f"Estimate: {total} {basis}", *(f"  {_line(item)}" for item in self.items)]


def wanted_tpus(spec: EnvironmentSpec) -> dict[str, TpuSpec]:
    """Those that `up` would have running, as far as is known before it."""
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        key: tpu
        for key, tpu in spec.every_tpu.items()
        if tpu.enabled is not False and not (isinstance(tpu.expires, str) and tpu.expires <= now)
    }


def is_late(tpu: TpuSpec) -> bool:
    return holds_output([tpu.type, tpu.zones, tpu.capacity])


def workers_by_region(tpus: Iterable[TpuSpec]) -> Counter[str]:
    """The most that may land in each."""
    workers: Counter[str] = Counter()
    for tpu in (tpu for tpu in tpus if not is_late(tpu)):
        most: Counter[str] = Counter()
        for choice in tpu.choices:
            most |= Counter(dict.fromkeys(_regions(choice), _workers(choice)))
        workers += most
    return workers


def proxy_regions(spec: EnvironmentSpec) -> dict[str, str]:
    first = next((zone for zone in spec.zones[:1] if isinstance(zone, str)), "")
    return {key: catalog.region_of(proxy.zone or first) for key, proxy in spec.proxies.items()}


def estimate(spec: EnvironmentSpec) -> Estimate:
    prices = _PriceList(spec.prices)
    tpus = wanted_tpus(spec)
    items = [item for key, tpu in tpus.items() for item in _dearest_items(key, tpu, spec)]
    items += _ways_out([tpu for tpu in tpus.values() if not is_late(tpu)], spec, prices)
    for key, region in proxy_regions(spec).items():
        items += _small_vm(f"proxy {key}", spec.proxies[key].machine_type, region, prices)
    if spec.watcher:
        zone = spec.watcher_zone
        region = catalog.region_of(zone if isinstance(zone, str) else "")
        way_out = "address" if spec.access.via == "external" else "nat"
        items += _small_vm("watcher", spec.watcher.machine_type, region, prices, way_out)
    readers = disk_readers(spec.tpus)
    for key, disk in spec.disks.items():
        for name, price, units in _billed_monthly(disk, readers[key]):
            regions = [catalog.region_of(disk.zone)]
            items.append(prices.item(f"disk {key}: {name}", price, regions, units / _HOURS_A_MONTH))
    return Estimate(items)


def list_price(accelerator: catalog.Accelerator, capacity: str, zone: str) -> float | None:
    """An hour of the whole TPU."""
    price, regions = f"tpu/{accelerator.generation}/{capacity}", [catalog.region_of(zone)]
    return _PriceList({}, accelerator.name).total(price, regions, accelerator.chips)


def monthly_throughput_cost(throughput: int) -> str:
    """Of a Hyperdisk ML, at the list price."""
    return f"${throughput * table('prices')['dollars']['disk/hyperdisk-ml-throughput']:,.0f}"


def monthly_disk_cost(kind: str, size_gb: int, zone: str, throughput: int | None) -> float | None:
    """Of a disk that exists, at the list price."""
    given: dict[str, Any] = {"type": kind, "size_gb": size_gb, "throughput": throughput}
    parts = _billed_monthly(DiskSpec.model_construct(zone=zone, **given), 0)
    prices, regions = _PriceList({}), [catalog.region_of(zone)]
    costs = [prices.total(price, regions, units) for _, price, units in parts]
    return None if None in costs else sum(each or 0 for each in costs)


def bucket_price() -> float:
    """Of a GB for a month."""
    return float(table("prices")["dollars"]["bucket"])


def _billed_monthly(disk: DiskSpec, readers: int) -> Iterator[tuple[str, str, float]]:
    if disk.size_gb is None:
        return
    price = f"disk/{disk.type}"
    yield f"{disk.size_gb} GB", price, disk.size_gb
    if disk.type == "hyperdisk-ml":
        throughput = disk.throughput or least_throughput(disk, readers)
        yield f"{throughput} MiB/s", f"{price}-throughput", throughput
    elif disk.type == "hyperdisk-balanced":
        for extra in ("iops", "throughput"):
            rule = table("disks")["hyperdisk_balanced_extras"][extra]
            units = min(rule["per_gb"] * disk.size_gb, rule["most"])
            yield f"default {extra}", f"{price}-{extra}", units


class _PriceList(PriceList):
    def item(self, name: str, price: str, regions: Iterable[str], units: float) -> CostItem:
        return CostItem(name, self.total(price, regions, units), price)


def _small_vm(
    name: str, machine: object, region: str, prices: _PriceList, way_out: str = "address"
) -> Iterator[CostItem]:
    kind, (disk, gigabytes) = machine if isinstance(machine, str) else "unknown", _SMALL_VM_DISK
    yield prices.item(f"{name}: {kind}", f"vm/{kind}", [region], 1)
    yield prices.item(f"{name}: {'NAT' if way_out == 'nat' else way_out}", way_out, [region], 1)
    yield prices.item(f"{name}: disk", disk, [region], gigabytes / _HOURS_A_MONTH)


def _dearest_items(key: str, tpu: TpuSpec, spec: EnvironmentSpec) -> list[CostItem]:
    def most(items: list[CostItem]) -> float:
        return sum(
            (each.at_most or 0) if each.per_hour is None else each.per_hour for each in items
        )

    prices = _PriceList(spec.prices)
    return max(
        ([_tpu_item(key, each, spec), *_boot_disks(key, each, prices)] for each in tpu.choices),
        key=most,
    )


def _boot_disks(key: str, tpu: TpuSpec, prices: _PriceList) -> Iterator[CostItem]:
    """The Cloud TPU API's are in its price."""
    boot = table("disks")["boot"]
    if is_late(tpu) or tpu.resolved_api != "compute":
        return
    if kind := boot["types"].get(catalog.accelerator(tpu.type).generation):
        size = _workers(tpu) * (tpu.boot_disk_gb or boot["default_gb"])
        name = f"TPU {key}: boot disks, {size} GB"
        yield prices.item(name, f"disk/{kind}", _regions(tpu), size / _HOURS_A_MONTH)


def _tpu_item(key: str, tpu: TpuSpec, spec: EnvironmentSpec) -> CostItem:
    if is_late(tpu):
        return CostItem(f"TPU {key}", None, "tpu")
    accelerator, prices = catalog.accelerator(tpu.type), _PriceList(spec.prices, tpu.type)
    size = f"{tpu.slices} x {tpu.type}" if tpu.slices > 1 else tpu.type
    name, chips = f"TPU {key}: {size}, {tpu.capacity}", accelerator.chips * tpu.slices
    price = f"tpu/{accelerator.generation}/{billed_as(tpu.capacity)}"
    grant = spec.grant
    if (
        grant
        and not grant.has_ended
        and tpu.resolved_api == "tpu"
        and all(grant.chips_for(accelerator, tpu.capacity, zone) >= chips for zone in tpu.zones)
    ):
        return CostItem(name, 0, price, granted=True)
    on_demand = prices.total(f"tpu/{accelerator.generation}/on-demand", _regions(tpu), chips)
    return CostItem(name, prices.total(price, _regions(tpu), chips), price, at_most=on_demand)


def _ways_out(tpus: list[TpuSpec], spec: EnvironmentSpec, prices: _PriceList) -> Iterator[CostItem]:
    by_region = workers_by_region(tpus)
    workers = sum(max(map(_workers, tpu.choices)) for tpu in tpus)
    if spec.access.via == "external" and workers:
        yield prices.item(f"external addresses: {workers}", "address", by_region, workers)
    elif spec.network.existing is None:
        for region, count in by_region.items():
            billed = min(count, _NAT_BILLS_AT_MOST_VMS)
            yield prices.item(f"NAT in {region}", "nat", [region], billed)
            yield prices.item(f"NAT in {region}: address", "address", [region], 1)


def _regions(tpu: TpuSpec) -> list[str]:
    return sorted(set(map(catalog.region_of, tpu.zones)))


def _workers(tpu: TpuSpec) -> int:
    return catalog.accelerator(tpu.type).workers * tpu.slices


def _line(item: CostItem) -> str:
    if item.per_hour is None:
        return f"{'unknown':>8}  {item.name}; set {item.price} under `prices`"
    return f"{'granted' if item.granted else dollars(item.per_hour):>8}  {item.name}"
