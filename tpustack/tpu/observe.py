"""Looks at the cloud and changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.base.times import format_time
from tpustack.base.waiting import Waiter
from tpustack.google.errors import UNANSWERED, Cause, CloudError
from tpustack.tpu.backends import backend, from_any
from tpustack.tpu.backends.interface import Backend
from tpustack.tpu.model import DEFAULT_API, Claim, GuestAttributes, Node, RequestId, Site, Tpu
from tpustack.tpu.refusals import RUN_ENDED
from tpustack.tpu.settings import was_raced

# `Claim.used_sites` by owner id, as one step of a run leaves it for the next: from a new Claim or
# a release, to the first ask or the sweep. State cannot say it, since a killed run saves nothing.
handed_over: dict[str, frozenset[Site]] = {}
# The outputs that tell which choice it got.
RESOLVED = ("resolvedType", "resolvedCapacity", "resolvedApi", "runEnds")
_NO_CLAIM = Claim("", "", "", ())


@dataclass(frozen=True)
class Observation:
    """What concerns a claim. Of our own, the one to use comes first."""

    own: Sequence[Tpu] = ()
    foreign: Sequence[Tpu] = ()
    skipped: Mapping[Site, CloudError] = field(default_factory=dict)  # those that we can do without
    claim: Claim = _NO_CLAIM  # with what this look has added to it

    @property
    def main(self) -> Tpu | None:
        return self.own[0] if self.own else None

    @property
    def alive(self) -> Tpu | None:
        return self.main if self.main and self.main.is_alive else None

    @property
    def running(self) -> Tpu | None:
        """The live TPU: what has machines to lose."""
        return self.alive if self.alive and self.alive.nodes else None

    @property
    def is_run_over(self) -> bool:
        return _is_run_over(self.main, self.claim.had_run)

    @property
    def recorded_requests(self) -> list[dict[str, str]]:
        ids = sorted((each.request for each in self.own if each.request), key=str)
        return [
            {"zone": each.zone, "name": each.name, "id": each.uid}
            | ({} if each.api == DEFAULT_API else {"api": each.api})
            for each in ids
        ]


def observe(
    claim: Claim, waiter: Waiter | None = None, without: Collection[Site] = ()
) -> Observation:
    """What has the claim's name, in every claimed zone and back end."""
    return _observe(claim, waiter or Waiter(), lambda api, zone: api.look_up(claim, zone), without)


def observe_labelled(claim: Claim, waiter: Waiter) -> Observation:
    """What carries the claim's id, whatever its name."""
    seen = _observe(claim, waiter, lambda api, zone: api.list_zone(claim.project, zone))
    return replace(seen, foreign=())


def _observe(
    claim: Claim,
    waiter: Waiter,
    look: Callable[[Backend, str], list[Tpu]],
    without: Collection[Site] = (),
) -> Observation:
    handed = handed_over.get(claim.owner_id) if claim.used_sites is None else claim.used_sites
    running = [Site(claim.running_api, claim.running_zone)] if claim.running_zone else []
    used = [*running, *(Site(each.api, each.zone) for each in claim.requests), *(handed or ())]
    claimed = [Site(api, zone) for zone in claim.zones for api in claim.apis]
    own: list[Tpu] = []
    foreign: list[Tpu] = []
    skipped: dict[Site, CloudError] = {}
    for site in dict.fromkeys([*used, *(each for each in claimed if each not in without)]):
        # With the TPU in sight, a spare zone's outage is not worth waiting out.
        is_spare = site not in used and _is_alone(own) and own[0].is_alive
        api = backend(site.api, waiter.impatient() if is_spare else waiter)
        try:
            for tpu in look(api, site.zone):
                (own if tpu.belongs_to(claim) else foreign).append(tpu)
        except CloudError as error:
            if site in used or error.stops_everything:
                raise
            if not (error.cause in UNANSWERED or _is_zonal(error, claim, site.api, waiter)):
                raise
            skipped[site] = error
    for outage in skipped.values():
        if outage.cause in UNANSWERED and handed is None and not _is_alone(own):
            raise outage  # a run that was killed may have asked there
    if own:
        handed_over.pop(claim.owner_id, None)
    own.sort(key=lambda each: _rank(each, claim))
    # An adopted TPU's request has no label, and must stay ours when its nodes go first.
    requests = {*claim.requests, *(each.request for each in own if each.request)}
    learned = replace(claim, requests=requests, used_sites={*used, *(each.site for each in own)})
    return Observation(own, foreign, skipped, learned)


def _is_alone(own: Sequence[Tpu]) -> bool:
    """Outside a race, no zone is asked until what was in another is seen to be gone."""
    return bool(own) and not any(was_raced(each.sample) for each in own)


def _is_zonal(refusal: CloudError, claim: Claim, api: str, waiter: Waiter) -> bool:
    """One in unknown words is about the zone, if the project itself still answers."""
    with suppress(CloudError):
        if refusal.cause is not Cause.ZONE_CLOSED:
            backend(api, waiter).list_zones(claim.project)
        return True
    return False


def _rank(tpu: Tpu, claim: Claim) -> tuple[object, ...]:
    """The TPU in use, else the first that was granted, else the order of the zones."""
    return (
        not tpu.is_alive,
        not tpu.had_run,
        not (tpu.nodes and tpu.site == (claim.running_api, claim.running_zone)),
        tpu.is_waiting,
        tpu.is_pending,
        not tpu.nodes,
        tpu.sample.created,
        [*claim.zones, tpu.zone].index(tpu.zone),
    )


def claim_of(outputs: Mapping[str, Any]) -> Claim:
    """From the properties of a Slice or a Claim."""
    requests, fallbacks = outputs.get("requests") or (), outputs.get("fallbacks") or ()
    return Claim(
        project=outputs["project"],
        name=outputs["name"],
        owner_id=outputs["ownerId"],
        zones=[*outputs.get("zones", ()), *outputs.get("claimedZones", ())],
        running_zone=outputs.get("zone"),
        slices=int(outputs.get("slices") or 1),
        queues=any(map(is_queued, [outputs, *fallbacks])) or bool(requests),
        requests=[
            RequestId(each["zone"], each["name"], each["id"], each.get("api", DEFAULT_API))
            for each in requests
        ],
        apis=outputs.get("claimedApis") or [DEFAULT_API],
        running_api=outputs.get("resolvedApi") or DEFAULT_API,
        had_run=bool(outputs.get("runEnds")),
    )


def is_queued(inputs: Mapping[str, Any]) -> bool:
    """Only a queued request can race, name a reservation, hold several slices or flex-start."""
    is_needed = inputs.get("slices") not in (None, 1) or inputs.get("capacity") == "flex-start"
    return is_needed or any(inputs.get(key) for key in ("queued", "race", "reservation"))


def live_outputs(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """The `phase`, `zone`, `workers` and any `health` now of the Slice with these outputs."""
    tpu = observe(claim_of(outputs)).main
    fallback = {"capacity": tpu.capacity} if tpu and outputs.get("fallbacks") else {}
    health = {"health": tpu.ailment} if tpu and tpu.ailment else {}
    return describe(tpu, outputs) | fallback | health


def describe(
    tpu: Tpu | None,
    recorded: Mapping[str, Any],
    guests: Mapping[str, Sequence[GuestAttributes]] | None = None,
) -> dict[str, Any]:
    """Only a ready TPU has workers: the addresses of any other may be someone else's by now."""
    if _is_run_over(tpu, bool(recorded.get("runEnds"))):
        return {"phase": "released", "zone": None, "workers": [], "reason": RUN_ENDED}
    if tpu is None:
        phase = recorded.get("phase")
        phase = phase if phase in ("pending", "released") else "missing"
        return {"phase": phase, "zone": None, "workers": []}
    known = {worker.get("instance"): worker for worker in recorded.get("workers") or ()}
    workers: list[dict[str, Any]] = []
    for slice_index, node in enumerate(tpu.nodes if tpu.is_ready else ()):
        for worker in _workers(node, (guests or {}).get(node.name, ()), known):
            workers.append({"index": len(workers), "slice": slice_index, **worker})
    zone = None if tpu.is_pending else tpu.zone
    return {"phase": tpu.phase, "zone": zone, "workers": workers, **_resolved(tpu, recorded)}


def _is_run_over(tpu: Tpu | None, was_seen_running: bool) -> bool:
    """However it ended: Google shows the end of a run just as it shows a preemption."""
    return (
        was_seen_running if tpu is None else not tpu.is_alive and (was_seen_running or tpu.had_run)
    )


def _resolved(tpu: Tpu, recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Each is absent until it first has something to say."""
    node = tpu.sample
    has_choices = recorded.get("fallbacks") or recorded.get("resolvedType")
    found = {
        "resolvedType": (node.type or recorded["type"]) if has_choices else None,
        "resolvedCapacity": tpu.capacity if has_choices else None,
        "resolvedApi": None if node.api == DEFAULT_API else node.api,
        "runEnds": node.run_end and format_time(node.run_end),
        "reason": None,
    }
    return {key: value for key, value in found.items() if value or recorded.get(key)}


def _workers(
    node: Node, guests: Sequence[GuestAttributes], known: Mapping[str, Any]
) -> list[dict[str, Any]]:
    workers = []
    for index, endpoint in enumerate(node.endpoints):
        instance = f"{node.uid}-{index}"
        before = known.get(instance, {})
        # Entries carry no worker id, so a list with gaps cannot be matched to workers.
        guest = guests[index] if len(guests) == len(node.endpoints) else GuestAttributes()
        worker = {
            "node": node.name,
            "instance": instance,
            "internalIp": endpoint.internal_ip,
            "externalIp": endpoint.external_ip,
            "hostname": endpoint.hostname or guest.hostname or before.get("hostname"),
            "hostKeys": list(guest.host_keys or before.get("hostKeys", ())),
        }
        workers.append({key: value for key, value in worker.items() if value is not None})
    return workers


def find_node(project: str, zone: str, name: str, waiter: Waiter | None = None) -> Node | None:
    """Whoever owns it. None only when Google says that there is none."""
    return from_any(zone, lambda api: api.get_node(project, zone, name), waiter)


def guest_attributes(project: str, zone: str, node: str, worker: int) -> GuestAttributes:
    """What a worker publishes now."""
    found = from_any(zone, lambda api: api.guest_attributes(project, zone, node, worker))
    return found[0] if found else GuestAttributes()


def why_unreachable(project: str, zone: str, node: str) -> str | None:
    """What the cloud knows that explains a lost worker. It asks once, and never fails."""
    try:
        found = find_node(project, zone, node, Waiter().impatient())
    except TpustackError:
        return None
    if found is None or found.is_leaving:
        return f"TPU {node} in {zone} was preempted or deleted. The next `up` recovers it."
    if found.is_dead:
        return f"TPU {found} was preempted ({found.state}). The next `up` recovers it."
    if found.is_ready and not found.ailment:
        return None
    return f"TPU {found} is {found.state}. {found.ailment}".rstrip()
