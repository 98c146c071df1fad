"""One entry of `tpus`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator

from tpustack import catalog
from tpustack.catalog.pins import release_on_image
from tpustack.spec.base import Model, holds_output, is_output, refuse
from tpustack.spec.choice import (
    Api,
    Capacity,
    FallbackSpec,
    Gigabytes,
    Reservation,
    Runtime,
    TpuType,
    Zones,
    has_queue,
)
from tpustack.spec.job import Jobs
from tpustack.spec.playbooks import PlaybookUse, PlaybookUses
from tpustack.spec.secrets import Variables
from tpustack.spec.storage import Mounts
from tpustack.spec.times import Duration, Expiry
from tpustack.spec.unattended import ReleaseSpec
from tpustack.spec.values import (
    MAX_NAME_LENGTH,
    CloudName,
    Distinct,
    Labels,
    OneOrMore,
    Zone,
    matching,
    slug,
)

Role = Annotated[
    str,
    matching(
        r"((projects|organizations)/[^/\s]+/)?roles/[\w.]+",
        "bad-role",
        "a role such as roles/artifactregistry.reader",
    ),
]


@dataclass(frozen=True)
class CountedEntry:
    """An entry with `count`, as its copies know it."""

    key: str
    name: str | None
    keys: list[str]
    """Of all its copies."""


class TpuSpec(Model):
    """A TPU and what runs on it."""

    late_keys = frozenset(
        {"type", "zone", "zones", "capacity", "reservation", "name", "runtime", "expires"}
        | {"enabled", "service_account", "labels", "env"}
    )

    type: TpuType
    """The accelerator type, such as v6e-16."""
    zone: Zone | None = None
    """Where it runs."""
    zones: Zones = Field(
        default=None,  # filled in from `zone` below
        validate_default=True,
    )
    """In place of `zone`: several, in order of preference."""
    capacity: Capacity
    """How it is paid for. There is no default, since it is money."""
    reservation: Reservation | None = None
    """With `capacity: reserved`: which reservation. Such a TPU is queued."""
    max_run: Duration | None = None
    """With `capacity: flex-start`: how long a run lasts, from 10m to 7d."""
    api: Api | None = None
    """The Cloud TPU API or Compute Engine. Default: tpu, and for TPU7x compute."""
    boot_disk_gb: Gigabytes | None = None
    """On Compute Engine: the size of each worker's boot disk. Default: 200."""
    fallbacks: OneOrMore[FallbackSpec] = Field(default_factory=list)
    """What else will do when there is no capacity, in order."""
    slices: Annotated[int, Field(ge=1, le=256, strict=True)] = 1
    """How many slices of this type, joined as one multislice. More than one are queued."""
    count: Annotated[int, Field(ge=1, le=100, strict=True)] | None = None
    """How many independent copies, as KEY-0, KEY-1 and so on. They share the runs of a sweep."""
    queued: bool | None = None
    """Wait in Google's queue, rather than ask again and again. Default: only where needed."""
    race: bool = False
    """With `queued`: ask in all zones at once, and keep the first that is granted."""
    wait: Duration = 600
    """How long `up` waits for capacity, such as 90s or 2h. Then the TPU stays pending."""
    enabled: bool = True
    """False releases the TPU and keeps the rest."""
    expires: Expiry | None = None
    """When to release it: at 2027-01-31T18:00Z, or 12h after the `up` that first applied that."""
    release: ReleaseSpec = Field(default_factory=ReleaseSpec)
    """Release it once its jobs have ended, or once it is idle."""
    protect: bool = False
    """Refuse to replace or destroy it. It is still recovered after a preemption."""
    name: CloudName | None = None
    """Its name in the cloud. Default: STACK-KEY."""
    runtime: Runtime | None = None
    """The image. Default: the one for its generation, chosen once, at creation."""
    labels: Labels = Field(default_factory=dict)
    """Labels besides the stack's."""
    service_account: (
        Annotated[str, matching(r"[^@\s]+@[^@\s]+", "bad-account", "an email address")] | None
    ) = None
    """The account it runs as. Default: one of its own, with the least roles."""
    roles: Distinct[Role] = Field(default_factory=list)
    """More project roles for its own account."""
    env: Variables = Field(default_factory=dict)
    """Environment variables on the workers. `{secret: NAME}` reads one from Pulumi's config."""
    mounts: Mounts = Field(default_factory=dict)
    """Disks and buckets, by the folder where every worker sees them."""
    playbooks: PlaybookUses = Field(default_factory=list)
    """Built-in playbooks or files, run in order on every worker."""
    jobs: Jobs = Field(default_factory=dict)
    """Commands that start once the playbooks are done, and again after a preemption."""

    _copy_of: CountedEntry | None = PrivateAttr(None)

    @property
    def copy_of(self) -> CountedEntry | None:
        return self._copy_of

    def copies(self, key: str) -> dict[str, TpuSpec]:
        """The TPUs that this entry stands for, by their keys."""
        if self.count is None:
            return {key: self}
        original = CountedEntry(key, self.name, [f"{key}-{index}" for index in range(self.count)])
        copies = {}
        for index, own in enumerate(original.keys):
            name = None if self.name is None else f"{self.name}-{index}"
            copies[own] = self.model_copy(update={"count": None, "name": name})
            copies[own]._copy_of = original
        return copies

    @property
    def is_queued(self) -> bool:
        if self.queued or self.slices > 1 or self.reservation is not None:
            return True
        if self.queued is False or holds_output([self.type, self.zones]):
            return False
        # A slice on Compute Engine waits by itself. Only another choice is a reason to give it up.
        is_slice = self.resolved_api == "compute" and catalog.accelerator(self.type).workers > 1
        return is_slice and len(self.zones) == 1

    @property
    def resolved_api(self) -> str:
        return self.api or catalog.accelerator(self.type).api

    @property
    def resolved_runtime(self) -> str:
        accelerator = catalog.accelerator(self.type)
        return self.runtime or accelerator.runtimes.get(self.resolved_api, accelerator.runtime)

    @property
    def has_late_choice(self) -> bool:
        return holds_output([self.type, self.zones, self.capacity, self.runtime, self.reservation])

    @property
    def choices(self) -> list[TpuSpec]:
        """The first choice and then each fallback, as TPUs that have no other."""
        if not self.fallbacks or self.has_late_choice:
            return [self]
        first = self.model_copy(update={"fallbacks": [], "queued": bool(self.queued)})
        return [first, *(first._falling_back_to(each) for each in self.fallbacks)]

    @property
    def all_zones(self) -> list[str]:
        if len(choices := self.choices) == 1:
            return self.zones
        return list(dict.fromkeys(zone for each in choices for zone in each.zones))

    def _falling_back_to(self, fallback: FallbackSpec) -> TpuSpec:
        """A key of ours carries over only where it can apply."""
        given = {key: value for key, value in fallback if value is not None}
        if zones := ([fallback.zone] if fallback.zone else fallback.zones):
            given |= {"zone": fallback.zone, "zones": zones}
        new = self.model_copy(update=given)
        old_kind, kind = (catalog.accelerator(each.type) for each in (self, new))
        applies = {
            "reservation": new.capacity == "reserved",
            "max_run": new.capacity == "flex-start",
            "boot_disk_gb": new.resolved_api == "compute",
            "runtime": (kind.generation, new.resolved_api)
            == (old_kind.generation, self.resolved_api),
        }
        dropped: dict[str, Any] = {key: None for key in applies if not applies[key]}
        if not has_queue(kind, new.resolved_api, new.capacity):
            dropped["queued"] = False
        return new.model_copy(update=dropped | given)

    @property
    def implied_playbooks(self) -> list[PlaybookUse]:
        """What its other keys need done on the workers, before its `playbooks`."""
        # With no `env` it removes an earlier one, so that a deleted secret leaves the workers.
        has_work = self.playbooks or self.jobs
        needs_environment = has_work or self.slices > 1 or is_output(self.env) or self.env
        return [PlaybookUse("environment", {"env": self.env})] if needs_environment else []

    @field_validator("name")
    @classmethod
    def _can_be_numbered(cls, name: Any, info: ValidationInfo) -> Any:
        if name is None or not (count := info.data.get("count")):
            return name
        if is_output(name) or len(f"{name}-{count - 1}") > MAX_NAME_LENGTH:
            message = (
                f"With `count` it must be plain text of up to {MAX_NAME_LENGTH - 3} characters."
            )
            raise refuse("bad-name", message)
        return name

    @field_validator("reservation")
    @classmethod
    def _is_reserved(cls, reservation: Any, info: ValidationInfo) -> Any:
        capacity = info.data.get("capacity", "reserved")
        if reservation is not None and not is_output(capacity) and capacity != "reserved":
            raise refuse("conflict", "A reservation is used only with `capacity: reserved`.")
        return reservation

    @field_validator("slices")
    @classmethod
    def _can_be_joined(cls, slices: int, info: ValidationInfo) -> int:
        name = info.data.get("type")
        if slices > 1 and isinstance(name, str) and name.startswith(("v2-", "v3-")):
            raise refuse("conflict", "Multislice needs v4 or later.")
        return slices

    @field_validator("queued")
    @classmethod
    def _is_queued_where_needed(cls, queued: bool | None, info: ValidationInfo) -> bool | None:
        if queued is False and (info.data.get("slices", 1) > 1 or info.data.get("reservation")):
            raise refuse("conflict", "Google gives a multislice or a reservation only by queue.")
        if queued is False and info.data.get("capacity") == "flex-start":
            raise refuse("conflict", "Google gives flex-start capacity only by queue.")
        return queued

    @field_validator("queued", "slices")
    @classmethod
    def _has_a_queue(cls, value: Any, info: ValidationInfo) -> Any:
        queues = value is True or (value or 0) > 1
        if queues and info.data.get("capacity") == "preemptible":
            raise refuse("conflict", "There is no queue for preemptible TPUs. Use spot.")
        return value

    @field_validator("race")
    @classmethod
    def _races_in_queues(cls, race: bool, info: ValidationInfo) -> bool:
        if race and not info.data.get("queued", True):
            raise refuse("conflict", "A race is between queues. Add `queued: true`.")
        return race

    @field_validator("zones", mode="wrap")
    @classmethod
    def _zone_or_zones(cls, zones: Any, validate: Any, info: ValidationInfo) -> Any:
        if "zone" not in info.data:  # it is wrong, and reported already
            return []
        zone = info.data["zone"]
        if zones is None and zone is None:
            raise refuse("no-zone", "Say where it runs, as in `zone: europe-west4-a`.")
        if zone is not None and zones is not None and not is_output(zone) and zones != [zone]:
            raise refuse("conflict", "Give `zone` or `zones`, not both.")
        return validate([zone] if zones is None else zones)

    @field_validator("playbooks")
    @classmethod
    def _fit_the_image(cls, uses: Any, info: ValidationInfo) -> Any:
        """A legacy image has torch_xla installed, so there the playbook's defaults are its own."""
        runtime = info.data.get("runtime")
        if not isinstance(runtime, str) or (installed := release_on_image(runtime)) is None:
            return uses
        defaults = {"version": installed.version, "system_site_packages": True}
        return [
            replace(use, variables={**defaults, **use.variables})
            if use.source == installed.framework
            else use
            for use in uses
        ]

    @field_validator("roles")
    @classmethod
    def _roles_are_for_our_account(cls, roles: Any, info: ValidationInfo) -> Any:
        # Removing a grant that we did not make first would take it from the account's other users.
        if roles and info.data.get("service_account") is not None:
            message = "An account of yours is never changed. Grant it the roles yourself."
            raise refuse("conflict", message)
        return roles


def default_name(stack: str, key: str) -> str:
    name = slug(f"{stack}-{key}")
    return name if name[:1].isalpha() else f"tpu-{name}"
