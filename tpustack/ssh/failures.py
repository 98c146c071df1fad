"""The ways in which a login fails."""

from __future__ import annotations

from tpustack.base.errors import Unreachable
from tpustack.ssh.addresses import endpoint
from tpustack.ssh.host import Host


class UnreachableForGood(Unreachable):
    """Neither waiting nor another worker would help."""


class NotAuthorized(Unreachable):
    """Waiting helps only if the role was granted a moment ago."""


class HostKeyChanged(UnreachableForGood):
    """The host is not provably the one we know. Nothing was sent to it, and waiting won't help."""


def describe(host: Host) -> str:
    """The host's name, and its address if the name does not hold it."""
    if host.address in host.name:
        return host.name
    return f"{host.name} ({endpoint(host.address, host.port)})"


def cannot_reach(host: Host, cause: str) -> Unreachable:
    return Unreachable(f"Cannot reach {describe(host)}: {cause}")
