"""The `network` section."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from tpustack.spec.base import Model, holds_output, refuse
from tpustack.spec.sources import AllowedSources
from tpustack.spec.values import AnyCase, Distinct, Key, ProjectId, Region, Zone, not_empty
from tpustack.tpu.model import project_of, resource_path, subnet_reference

DEFAULT_MTU = 1460
_HIGHEST_PORT = 65535

# Changing any of these would move, and so replace, every user's subnets. The block avoids the
# ranges of Google's `default` network, and the salt keeps today's regions apart.
_BLOCK = ipaddress.IPv4Network("10.0.0.0/9")
_REGION_PREFIX = 19
_PROXY_PREFIX = 29
_SALT = "tpustack2"


def subnet_range(region: str) -> str:
    """For workers: the lower half of the region's addresses."""
    return str(next(_addresses_of(region).subnets()))


def proxy_subnet_range(region: str, proxy: str) -> str:
    """Apart from the workers, so that a proxy reaches only the ports that it is routed to."""
    _, upper_half = _addresses_of(region).subnets()
    return str(_chosen_by(proxy, upper_half, _PROXY_PREFIX))


def network_path(project: str, network: str) -> str:
    return f"projects/{project}/global/networks/{network.rpartition('/')[2]}"


def _addresses_of(region: str) -> ipaddress.IPv4Network:
    return _chosen_by(region, _BLOCK, _REGION_PREFIX)


def _chosen_by(name: str, block: ipaddress.IPv4Network, prefix: int) -> ipaddress.IPv4Network:
    """A part of the block that depends on the name alone, so it stays put whatever else exists."""
    slots = 1 << (prefix - block.prefixlen)
    slot = int(hashlib.sha256(f"{_SALT}:{name}".encode()).hexdigest(), 16) % slots
    return ipaddress.IPv4Network((block[slot << (32 - prefix)], prefix))


def _port_range(value: Any) -> str:
    found = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", str(value).replace(" ", ""))
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) <= _HIGHEST_PORT:
        raise refuse("bad-port", f"'{value}' is no port (1 to 65535) or range such as 8000-8010.")
    return found[0]


class RuleSpec(AllowedSources):
    """A firewall rule that lets traffic in."""

    late_keys = frozenset({"allow_from", "ports", "to"})

    ports: Annotated[
        Distinct[Annotated[str, BeforeValidator(_port_range, json_schema_input_type=int | str)]],
        not_empty("bad-port", "List at least one port: Google reads none as all."),
    ]
    """Ports, or ranges such as 8000-8010."""
    protocol: Annotated[Literal["tcp", "udp"], AnyCase] = "tcp"
    """The protocol of those ports."""
    to: Annotated[Distinct[str], not_empty("no-target", "Name at least one TPU.")] | None = None
    """The keys of the TPUs that it opens; in Python, their tags. Default: the whole network."""


class NetworkSpec(Model):
    """The VPC. It is made for you unless `existing` names one."""

    late_keys = frozenset({"existing", "host_project", "subnets", "mtu"})

    existing: Annotated[str, Field(min_length=1)] | None = None
    """A network to use. It is never changed or deleted, though rules are added to it."""
    host_project: ProjectId | None = None
    """With `existing`: the project that shares it, as a Shared VPC. Nothing is made there."""
    subnets: dict[Region, str] = Field(default_factory=dict)
    """With `existing`: the subnet to use in each region. Default: the one named like it."""
    mtu: Annotated[int, Field(ge=1300, le=8896)] | None = None
    """Bytes per packet. Default: 1460. 8896 speeds up multislice. Release all TPUs to change it."""
    rules: dict[Key, RuleSpec] = Field(default_factory=dict)
    """More firewall rules, by a name of your choice."""

    def host_for(self, project: Any) -> Any:
        """The project that shares the network with `project`, or None."""
        host = self.host_project
        if host is None and isinstance(self.existing, str) and isinstance(project, str):
            host = project_of(self.existing)
        return None if host == project else host

    def path_in(self, project: str) -> str:
        """The id of the existing network, for a stack in `project`."""
        return network_path(self.host_for(project) or project, str(self.existing))

    def subnet_in(self, region: str, project: str) -> str:
        return resource_path(subnet_reference(self.path_in(project), self.subnets, region))

    @field_validator("host_project")
    @classmethod
    def _hosts_the_existing(cls, host: Any, info: ValidationInfo) -> Any:
        existing = info.data.get("existing", "")
        if host is not None and existing is None:
            raise refuse("conflict", "Name the network that it shares. Add `existing`.")
        if host and not holds_output([host, existing]) and project_of(existing) not in (None, host):
            raise refuse("conflict", f"`existing` names a network of {project_of(existing)}.")
        return host

    @field_validator("subnets")
    @classmethod
    def _subnets_belong_to_existing(cls, subnets: Any, info: ValidationInfo) -> Any:
        if subnets and info.data.get("existing", "") is None:
            raise refuse("conflict", "It names subnets of a network of yours. Add `existing`.")
        host, existing = info.data.get("host_project"), info.data.get("existing") or ""
        if not holds_output([subnets, host, existing]) and (owner := host or project_of(existing)):
            for subnet in subnets.values():
                if project_of(subnet) not in (None, owner):
                    raise refuse("conflict", f"'{subnet}' is not in {owner}, as the network is.")
        return subnets

    @field_validator("mtu")
    @classmethod
    def _mtu_belongs_to_new(cls, mtu: Any, info: ValidationInfo) -> Any:
        if mtu is not None and info.data.get("existing") is not None:
            raise refuse("conflict", "An existing network is never changed. Remove `mtu`.")
        return mtu


class Placement(Model):
    """Where a component goes. An environment file says this elsewhere."""

    late_keys = frozenset({"project"})

    project: ProjectId
    """The Google Cloud project's ID."""
    zones: Distinct[Zone] = Field(default_factory=list)
