"""What is declared and what is seen, in terms that no one API dictates."""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tpustack.google.errors import CloudError

OWNER_LABEL = "tpustack-owner"
CAPACITIES = ("spot", "on-demand", "preemptible", "reserved", "flex-start")
DEFAULT_API = "tpu"  # the back end of whatever names none


class Condition(enum.Enum):
    """What a back end makes of its service's states."""

    WAITING = enum.auto()  # in a queue: there is no machine to lose
    GRANTED = enum.auto()  # out of the queue, and being provisioned
    IN_TRANSIT = enum.auto()  # expected to become ready, or to die, with no help
    READY = enum.auto()
    IN_DOUBT = enum.auto()  # stopped, or unheard of: only its owner can tell what to do
    DEAD = enum.auto()  # it will never run again, and holds nothing worth keeping
    LEAVING = enum.auto()


class _InCondition:
    """At any time it is exactly one of alive, dead and leaving."""

    condition: Condition

    @property
    def is_dead(self) -> bool:
        return self.condition is Condition.DEAD

    @property
    def is_leaving(self) -> bool:
        return self.condition is Condition.LEAVING

    @property
    def is_alive(self) -> bool:
        return not self.is_dead and not self.is_leaving

    @property
    def is_ready(self) -> bool:
        return self.condition is Condition.READY

    @property
    def is_in_transit(self) -> bool:
        return self.condition is Condition.IN_TRANSIT

    @property
    def is_waiting(self) -> bool:
        return self.condition is Condition.WAITING

    @property
    def is_pending(self) -> bool:
        return self.condition in (Condition.WAITING, Condition.GRANTED)


@dataclass(frozen=True)
class RequestId:
    """Of what stands in a queue for a TPU, and may outlive its nodes."""

    zone: str
    name: str
    uid: str
    api: str = DEFAULT_API


class Site(NamedTuple):
    """Where to look."""

    api: str
    zone: str


class Place(NamedTuple):
    """What to ask for: one of a spec's `choices`, by its index, in one of its zones."""

    choice: int
    zone: str


@dataclass(frozen=True)
class Disk:
    source: str  # projects/P/zones/Z/disks/NAME
    mode: str  # ro or rw

    @property
    def name(self) -> str:
        return self.source.rpartition("/")[2]


@dataclass(frozen=True)
class Claim:
    """Where a slice's nodes may be, and the label that proves them ours."""

    project: str
    name: str
    owner_id: str
    zones: Sequence[str]
    running_zone: str | None = None  # where it was last seen
    slices: int = 1
    queues: bool = True  # False saves looking for requests where there can be none
    requests: Collection[RequestId] = ()  # recorded ones, which need no label
    apis: Sequence[str] = (DEFAULT_API,)  # every back end that may have been asked
    used_sites: Collection[Site] | None = None  # the only ones that were asked, if that is known
    running_api: str = DEFAULT_API  # goes with `running_zone`
    had_run: bool = False  # it was last seen in a flex-start run

    @property
    def node_names(self) -> list[str]:
        if self.slices == 1:
            return [self.name]
        return [f"{self.name}-{index}" for index in range(self.slices)]


@dataclass(frozen=True)
class NodeSettings:
    """The part of a node that can change while it runs."""

    labels: Mapping[str, str] = field(default_factory=dict)
    tags: Sequence[str] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    external_ips: bool = False
    disks: Sequence[Disk] = ()
    of_workers: Sequence[NodeSettings] = ()  # by index, where each worker has its own


@dataclass(frozen=True)
class SliceSpec:
    claim: Claim
    type: str
    runtime: str
    capacity: str
    zones: Sequence[str]
    network: str | None = None
    subnets: Mapping[str, str] = field(default_factory=dict)  # by region
    service_account: str | None = None
    external_ips: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    tags: Sequence[str] = ()
    ssh_keys: Sequence[str] = ()
    os_login: bool = False
    disks: Sequence[Disk] = ()
    wait: float = 0  # seconds to wait for capacity
    queued: bool = False
    race: bool = False
    reservation: str | None = None
    expires: float | None = None  # seconds since the epoch
    grant_end: float | None = None  # likewise; a TPU that runs by then is left running
    adopt: str | None = None  # the uid of a node that was made elsewhere
    api: str = DEFAULT_API  # the back end to ask
    max_run: int | None = None  # seconds, of a flex-start run
    boot_disk_gb: int | None = None
    fallbacks: Sequence[SliceSpec] = ()
    renews: bool = True  # whether to ask for another flex-start run once one is over

    @property
    def choices(self) -> list[SliceSpec]:
        return [self, *self.fallbacks]

    @property
    def places(self) -> list[Place]:
        """In order of preference."""
        return [Place(n, zone) for n, each in enumerate(self.choices) for zone in each.zones]

    def site_of(self, place: Place) -> Site:
        return Site(self.choices[place.choice].api, place.zone)

    def place_of(self, tpu: Tpu) -> Place:
        kinds = [(each.api, each.type, each.capacity, each.zones) for each in self.choices]
        return Place(nearest_choice(kinds, tpu.sample), tpu.zone)

    def choice_for(self, tpu: Tpu) -> SliceSpec:
        return self.choices[self.place_of(tpu).choice]

    @property
    def valid_until(self) -> float | None:
        """When a queued request must lapse."""
        return min(
            (each for each in (self.expires, self.grant_end) if each is not None), default=None
        )

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now

    def subnet_in(self, region: str) -> str:
        """Unless one is named: the network's namesake, as in automatic networks."""
        return subnet_reference(self.network or "", self.subnets, region)


@dataclass(frozen=True)
class Endpoint:
    internal_ip: str
    external_ip: str | None = None
    hostname: str | None = None  # where it is known without asking the worker


@dataclass(frozen=True)
class Node(_InCondition):
    """One slice: the workers that run as one machine."""

    project: str
    zone: str
    name: str
    state: str  # in Google's word, only to be shown
    condition: Condition = Condition.IN_DOUBT
    uid: str = ""  # differs between two nodes that had the same name
    type: str = ""
    runtime: str = ""
    capacity: str = "on-demand"
    network: str = ""
    subnet: str = ""
    service_account: str = ""
    settings: NodeSettings = field(default_factory=NodeSettings)
    endpoints: Sequence[Endpoint] = ()
    request: str = ""  # the name of the queued request that made it
    created: float = 0
    ailment: str = ""  # a sentence, if Google finds it unwell
    api: str = DEFAULT_API
    run_end: float | None = None  # of a flex-start run, in seconds since the epoch

    def __str__(self) -> str:
        return f"{self.name} in {self.zone}"

    @property
    def owner_id(self) -> str | None:
        return self.settings.labels.get(OWNER_LABEL)


@dataclass(frozen=True)
class Tpu(_InCondition):
    """What lives and dies as one: one or more nodes, and the request for them if there is one."""

    name: str  # the node's, or the prefix of a multislice's
    uid: str
    condition: Condition
    phase: str  # as `status` and state have it
    state: str  # in Google's word, only to be shown
    sample: Node  # what its nodes are like, or will be
    nodes: Sequence[Node]  # in the order of the slices
    capacity: str
    advice: str  # completes "TPU NAME ...", for one that is in doubt
    unlabel_command: str  # takes the owner's label off
    size: int = 1  # how many nodes it has when it is whole
    request: RequestId | None = None
    request_owner_id: str | None = None
    is_busy: bool = False  # Google is acting on it, and refuses to delete it meanwhile
    failure: CloudError | None = None  # why its phase is "failed"
    had_run: bool = False  # it is what a flex-start run has left behind
    hindrance: str = ""  # completes "TPU NAME ...", for one that can never be adopted
    parts: Sequence[str] = ()  # for its back end: what `release` deletes next

    def __str__(self) -> str:
        return f"{self.name} in {self.zone}"

    @property
    def api(self) -> str:
        return self.sample.api

    @property
    def project(self) -> str:
        return self.sample.project

    @property
    def zone(self) -> str:
        return self.sample.zone

    @property
    def identity(self) -> RequestId | str:
        """The same before it has nodes, and after."""
        return self.request or self.uid

    @property
    def site(self) -> Site:
        return Site(self.api, self.zone)

    @property
    def owner_id(self) -> str | None:
        return self.sample.owner_id or self.request_owner_id

    @property
    def ailment(self) -> str:
        return next((node.ailment for node in (*self.nodes, self.sample) if node.ailment), "")

    def belongs_to(self, claim: Claim) -> bool:
        """A node with no label goes with its request. One with another's label decides for all."""
        owners = {node.owner_id for node in self.nodes} or {None}
        if self.request_owner_id == claim.owner_id or self.request in claim.requests:
            owners.discard(None)
        return self.project == claim.project and owners <= {claim.owner_id}


@dataclass(frozen=True)
class Operation:
    name: str
    action: str  # completes "Could not ..."
    done: bool = False
    error: CloudError | None = None


@dataclass(frozen=True)
class GuestAttributes:
    """What a worker publishes about itself once it has booted."""

    hostname: str | None = None
    host_keys: Sequence[str] = ()


def nearest_choice(kinds: Sequence[tuple[str, str, str, Sequence[str]]], node: Node) -> int:
    """Each kind is an API, a type, a capacity and zones. With none of its type, the first."""
    likeness = [
        (True, capacity == node.capacity, node.zone in zones)
        if (api, type) == (node.api, node.type)
        else (False, False, False)
        for api, type, capacity, zones in kinds
    ]
    return likeness.index(max(likeness))


def same_resource(one: str | None, other: str | None) -> bool:
    """Whether two references (name, id or self link) can mean the same network or subnet."""
    if not one or not other:
        return not one and not other
    paths = [resource_path(reference).split("/") for reference in (one, other)]
    return all(a == b for a, b in zip(*map(reversed, paths), strict=False))


def subnet_reference(network: str, subnets: Mapping[str, str], region: str) -> str:
    """A subnet's bare name means the project of its network, which may be a Shared VPC's host."""
    subnet = subnets.get(region) or network.rpartition("/")[2]
    project = project_of(network)
    is_bare = project and "/" not in subnet
    return f"projects/{project}/regions/{region}/subnetworks/{subnet}" if is_bare else subnet


def project_of(reference: str) -> str | None:
    """The project that an id or a self link names."""
    first, *rest = resource_path(reference).split("/")
    return rest[0] if first == "projects" and rest else None


def resource_path(reference: str) -> str:
    """A self link without its host and version."""
    _, marker, rest = reference.partition("/projects/")
    return f"projects/{rest}" if marker else reference
