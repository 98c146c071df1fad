"""The HTTP or SOCKS proxy that this machine's traffic leaves by, if there is one."""

from __future__ import annotations

import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlsplit

from tpustack.base.errors import BadInput
from tpustack.google import gcloud

_DEFAULT_PORTS = {"http": 80, "https": 443}
_DEFAULT_PORTS |= dict.fromkeys(("socks4", "socks4a", "socks5", "socks5h"), 1080)
# Only the machine itself can ask its metadata server.
_ALWAYS_DIRECT = ("metadata.google.internal", "169.254.169.254")
# Python's gRPC would send even a plugin's calls to the engine, on loopback, through the proxy.
_GRPC_STAYS_HERE = {"grpc_proxy": "", "no_grpc_proxy": "127.0.0.1,localhost"}


@dataclass(frozen=True)
class OutboundProxy:
    kind: str
    """http, https, socks4 or socks5. Names are always resolved by the proxy."""
    address: str
    port: int
    source: str
    """The setting that names it."""
    user: str = ""
    password: str = field(default="", repr=False)

    def url(self, scheme: str | None = None) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" if self.user else ""
        address = f"[{self.address}]" if ":" in self.address else self.address
        return f"{scheme or self.kind}://{login}{address}:{self.port}"

    def __str__(self) -> str:
        return f"{replace(self, user='').url()} (from {self.source})"


def find_proxy() -> OutboundProxy | None:
    for name in ("HTTPS_PROXY", "ALL_PROXY"):
        if url := _variable(name):
            return _parse(url, name)
    return _from_gcloud()


def proxy_for(address: str, port: int) -> OutboundProxy | None:
    proxy = find_proxy()
    if proxy is None or any(_covers(entry, address.lower(), port) for entry in _exceptions()):
        return None
    # To a proxy on another machine, "localhost" is that machine.
    return None if _is_loopback(address) and not _is_loopback(proxy.address) else proxy


def proxy_variables() -> dict[str, str]:
    """For Pulumi and its plugins. Go reads neither ALL_PROXY nor gcloud's settings."""
    proxy = find_proxy()
    if proxy is None:
        return dict(_GRPC_STAYS_HERE) if _variable("HTTP_PROXY") else {}
    if proxy.kind == "socks4":
        raise BadInput(f"Pulumi cannot use the SOCKS4 proxy {proxy}. Use SOCKS5 or HTTP.")
    variables = {"HTTPS_PROXY": proxy.url(), "NO_PROXY": ",".join(_exceptions())}
    if os.name != "nt":  # where the two spellings are one variable
        variables |= {name.lower(): value for name, value in variables.items()}
    return variables | _GRPC_STAYS_HERE


def _variable(name: str) -> str:
    return (os.environ.get(name.lower()) or os.environ.get(name, "")).strip()


def _parse(url: str, source: str) -> OutboundProxy:
    with suppress(ValueError, KeyError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        scheme = "socks5" if parts.scheme == "socks" else parts.scheme
        usual_port = _DEFAULT_PORTS[scheme]
        if parts.hostname:
            login = unquote(parts.username or ""), unquote(parts.password or "")
            return OutboundProxy(
                scheme.rstrip("ah"), parts.hostname, parts.port or usual_port, source, *login
            )
    # The value is not shown: it may hold a password.
    raise BadInput(
        f"{source} does not name a proxy. Write http://HOST:PORT or socks5://HOST:PORT, with "
        "USER:PASSWORD@ before the host if it needs a login."
    )


def _from_gcloud() -> OutboundProxy | None:
    found = gcloud.settings("proxy")
    kind, address, port = (found.get(name, "") for name in ("type", "address", "port"))
    if not (kind or address or port):
        return None
    kind = kind.removesuffix("_no_tunnel")
    if not (kind in _DEFAULT_PORTS and address and port.isdecimal() and 0 < int(port) < 65536):
        raise BadInput(
            "gcloud's proxy settings are incomplete. With `gcloud config set`, give all or none of "
            "proxy/type (http, socks4 or socks5), proxy/address and proxy/port."
        )
    login = found.get("username", ""), found.get("password", "")
    return OutboundProxy(kind, address, int(port), "gcloud's proxy settings", *login)


def _exceptions() -> list[str]:
    listed = _variable("NO_PROXY").lower().replace(",", " ").split()
    return list(dict.fromkeys([*listed, *_ALWAYS_DIRECT]))


def _covers(entry: str, address: str, port: int) -> bool:
    entry = entry.removesuffix(f":{port}") if entry.count(":") == 1 else entry
    with suppress(ValueError):
        return ipaddress.ip_address(address) in ipaddress.ip_network(entry.strip("[]"), False)
    return entry == "*" or f".{address}".endswith(f".{entry.lstrip('*.')}")


def _is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return address.lower() == "localhost"
