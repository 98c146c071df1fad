"""Facts about the network, in Ansible's shape."""

from __future__ import annotations

import os
import sys

from .reading import lines, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_REQUESTS = {"address": 0x8915, "broadcast": 0x8919, "netmask": 0x891B}
_TYPES = {"1": "ether", "32": "infiniband", "512": "ppp", "772": "loopback", "65534": "tunnel"}
_SCOPES = {"00": "global", "10": "host", "20": "link", "40": "site"}


def _dotted(address: bytes) -> str:
    return ".".join(map(str, address))


def _ipv4(interface: str) -> dict[str, str]:
    import fcntl
    import socket

    handle, name = socket.socket(type=socket.SOCK_DGRAM), interface.encode().ljust(256, b"\0")
    try:
        found = {key: fcntl.ioctl(handle, code, name)[20:24] for key, code in _REQUESTS.items()}
    except OSError:
        return {}
    finally:
        handle.close()
    return {
        **{key: _dotted(value) if any(value) else "" for key, value in found.items()},
        "network": _dotted(bytes(a & b for a, b in zip(found["address"], found["netmask"]))),
        "prefix": str(sum(bin(part).count("1") for part in found["netmask"])),
    }


def _colons(digits: str) -> str:
    import socket

    return socket.inet_ntop(socket.AF_INET6, bytes.fromhex(digits))


def _ipv6(interface: str) -> list[dict[str, str]]:
    return [
        {
            "address": _colons(row[0]),
            "prefix": str(int(row[2], 16)),
            "scope": _SCOPES.get(row[3], ""),
        }
        for row in map(str.split, lines("/proc/net/if_inet6"))
        if row[5] == interface
    ]


def interfaces() -> list[str]:
    return [line.partition(":")[0].strip() for line in lines("/proc/net/dev")[2:]]


def _link(name: str) -> dict[str, Any]:
    folder = f"/sys/class/net/{name}"
    kind = "bridge" if os.path.isdir(f"{folder}/bridge") else _TYPES.get(text(f"{folder}/type"))
    mac = {} if kind == "loopback" else {"macaddress": text(f"{folder}/address")}
    return {**mac, "mtu": int(text(f"{folder}/mtu") or 0), "type": kind or "unknown"}


def interface(name: str) -> dict[str, Any]:
    addresses = {"ipv4": _ipv4(name), "ipv6": _ipv6(name)}
    return {
        "device": name,
        "active": text(f"/sys/class/net/{name}/operstate") != "down",
        "promisc": bool(int(text(f"/sys/class/net/{name}/flags") or "0", 16) & 0x100),
        **_link(name),
        **{key: value for key, value in addresses.items() if value},
    }


def _default_ipv4() -> dict[str, Any]:
    routes = [line.split() for line in lines("/proc/net/route")[1:]]
    defaults = [route for route in routes if route[1] == route[7] == "00000000"]
    if not defaults:
        return {}
    name, _, gateway, *_ = min(defaults, key=lambda route: int(route[6]))
    via = _dotted(int(gateway, 16).to_bytes(4, sys.byteorder))
    return {"interface": name, "alias": name, "gateway": via, **_ipv4(name), **_link(name)}


def _default_ipv6() -> dict[str, Any]:
    for route in map(str.split, lines("/proc/net/ipv6_route")):
        for address in _ipv6(route[9]) if route[1] == "00" else ():
            if address["scope"] == "global":
                way = {"interface": route[9], "gateway": _colons(route[4])}
                return {**way, **address, **_link(route[9])}
    return {}


def _outward() -> list[str]:
    return [name for name in interfaces() if name != "lo"]


FACTS: dict[str, Callable[[], Any]] = {
    "all_ipv4_addresses": lambda: [each["address"] for each in map(_ipv4, _outward()) if each],
    "all_ipv6_addresses": lambda: [each["address"] for name in _outward() for each in _ipv6(name)],
    "default_ipv4": _default_ipv4,
    "default_ipv6": _default_ipv6,
    "interfaces": interfaces,
}
