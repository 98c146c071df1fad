"""One entry of `proxies`. Whatever reaches nginx's config is held to a narrow pattern here."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, field_validator

from tpustack.spec.base import Model, refuse
from tpustack.spec.secrets import SecretReference
from tpustack.spec.sources import Ranges, check_sources
from tpustack.spec.values import AnyCase, Labels, MachineType, OneOrMore, Zone, matching

SSH_PORT = 22
_FIRST_UNPRIVILEGED_PORT = 1024


@dataclass(frozen=True)
class Destination:
    tpu: str
    worker: int | None
    """None stands for all."""
    port: int


def _destination(value: Any) -> Destination:
    if isinstance(value, Destination):
        return value
    found = re.fullmatch(r"([\w-]+)(?:/(all|\d{1,5}))?:(\d{1,5})", str(value), re.ASCII)
    if not found or not 0 < int(found[3]) <= 65535:
        forms = "train:8000 (worker 0), train/2:8000 or train/all:8000"
        raise refuse("bad-destination", f"'{value}' is not of the form {forms}.")
    return Destination(found[1], None if found[2] == "all" else int(found[2] or 0), int(found[3]))


def _not_ssh(port: int) -> int:
    if port == SSH_PORT:
        raise refuse("bad-port", "Port 22 is the proxy's own SSH.")
    return port


Port = Annotated[int, Field(ge=1, le=65535), AfterValidator(_not_ssh)]


class RouteSpec(Model):
    """A port of the proxy that leads to workers."""

    late_keys = frozenset({"basic_auth"})

    listen: Port
    """The proxy's port."""
    to: Annotated[Destination, PlainValidator(_destination, json_schema_input_type=str)]
    """`train:8000` is worker 0, `train/2:8000` another, and `train/all:8000` balances."""
    protocol: Annotated[Literal["http", "tcp"], AnyCase] = "http"
    """`tcp` passes bytes on as they are."""
    host: (
        Annotated[
            str,
            AnyCase,
            matching(r"(\*\.)?[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63}){0,8}", "bad-host", "a host name"),
        ]
        | None
    ) = None
    """Only requests for this host name. Default: any."""
    path: Annotated[
        str,
        matching(
            r"/[A-Za-z0-9._~/-]{0,200}",
            "bad-path",
            "a path of letters, digits and . _ ~ - that starts with /",
        ),
    ] = "/"
    """Only requests whose path starts so. The worker gets the whole path."""
    tls: bool | None = None
    """Default: on for HTTP routes of a proxy that has `tls`, except on port 80."""
    basic_auth: SecretReference | None = None
    """A secret that holds `USER:PASSWORD`, one pair a line."""

    @field_validator("host", "path", "basic_auth")
    @classmethod
    def _is_http(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("protocol") == "tcp" and value not in (None, "/"):
            raise refuse("conflict", "It needs `protocol: http`.")
        return value


class TlsSpec(Model):
    """The user's own certificate."""

    late_keys = frozenset({"cert", "key"})

    cert: str
    """A PEM file with the certificate, then its chain."""
    key: SecretReference
    """A secret that holds the private key, as PEM."""


class RelaySpec(Model):
    """A port that a machine elsewhere publishes with `tpustack expose`."""

    listen: Annotated[int, Field(ge=_FIRST_UNPRIVILEGED_PORT, le=65535)]
    """The proxy's port."""
    key: str
    """The public key that may publish it, and do nothing else: a `.pub` file, or the key."""
    public: bool = False
    """Let it be published from anywhere."""
    publish_from: Ranges | None = Field(default=None, validate_default=True)
    """Where the publishing machine connects from. They can reach the proxy's SSH port."""

    @field_validator("publish_from")
    @classmethod
    def _named_sources(cls, ranges: Any, info: ValidationInfo) -> Any:
        return check_sources(ranges, info, required=True)


class ProxySpec(Model):
    """A small VM with a static address, running nginx."""

    late_keys = frozenset({"allow_from", "labels", "machine_type"})

    zone: Zone | None = None
    """Where it runs. Default: the first TPU's first zone, chosen once, at creation."""
    machine_type: MachineType = "e2-small"
    """Its Compute Engine machine type."""
    labels: Labels = Field(default_factory=dict)
    """Labels besides the stack's."""
    tls: TlsSpec | None = None
    """The certificate for its routes."""
    routes: OneOrMore[RouteSpec] = Field(default_factory=list)
    """Ports that lead to workers."""
    relays: OneOrMore[RelaySpec] = Field(default_factory=list)
    """Ports that lead to machines elsewhere."""
    public: bool = False
    """Open its routes and relays to the whole internet."""
    allow_from: Ranges | None = Field(default=None, validate_default=True)
    """Who may connect to its routes and relays."""

    @field_validator("allow_from")
    @classmethod
    def _named_sources(cls, ranges: Any, info: ValidationInfo) -> Any:
        has_ports = bool(info.data.get("routes") or info.data.get("relays"))
        return check_sources(ranges, info, required=has_ports)

    def has_tls(self, route: RouteSpec) -> bool:
        by_default = self.tls is not None and route.protocol == "http" and route.listen != 80
        return by_default if route.tls is None else route.tls
