"""What has been set up to go wrong."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tpustack.catalog import region_of

from .errors import ApiError


@dataclass
class Fault:
    pattern: str
    times: int | None
    """None lasts until it is cleared."""
    error: ApiError | None = None

    def worded(self, project: str, zone: str, type: str) -> ApiError:
        """Its error, with the blanks of a known refusal filled in."""
        assert self.error
        blanks = {"project": project, "zone": zone, "region": region_of(zone), "type": type}
        message = re.sub(
            r"\{(\w+)\}", lambda found: blanks.get(found[1], found[0]), self.error.message
        )
        return ApiError(self.error.status, message, http=self.error.http)


def take(faults: list[Fault], name: str) -> Fault | None:
    """The oldest fault that applies to this name, with one use counted."""
    for fault in faults:
        if fault.times != 0 and fnmatchcase(name, fault.pattern):
            if fault.times is not None:
                fault.times -= 1
            return fault
    return None


@dataclass
class Faults:
    refusals: list[Fault] = field(default_factory=list)
    lost_replies: list[Fault] = field(default_factory=list)
    hung_operations: list[Fault] = field(default_factory=list)
    failed_operations: list[Fault] = field(default_factory=list)
    zone_refusals: list[Fault] = field(default_factory=list)
    """Of the TPU API, by ZONE/METHOD."""
    late_zone_refusals: list[Fault] = field(default_factory=list)
    """How creations end, by zone."""
    drops_labels: bool = False
    holds: set[tuple[str, str]] = field(default_factory=set)
    """Verbs, each with a pattern of the names of nodes or queued resources."""
    stockouts: set[str] = field(default_factory=set)
    quotas: dict[str, int] = field(default_factory=dict)
    request_quotas: dict[str, int] = field(default_factory=dict)
    reservations: dict[tuple[str, str], int] = field(default_factory=dict)
    """Chips by zone and name. A reservation that is not here has no limit."""
    unreachable: set[str] = field(default_factory=set)
    denied: set[str] = field(default_factory=set)
    """Patterns of permissions that the caller lacks."""
    token_expired: bool = False
    withdrawn: set[tuple[str, str]] = field(default_factory=set)
    """Zones, each with an accelerator type that it does not offer."""

    def is_held(self, verb: str, node: str) -> bool:
        return any(held == verb and fnmatchcase(node, names) for held, names in self.holds)

    def denies(self, permission: str) -> bool:
        return any(fnmatchcase(permission, pattern) for pattern in self.denied)
