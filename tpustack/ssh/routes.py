"""How bytes get to a host that needs no jump: directly, through a proxy, or through IAP."""

from __future__ import annotations

import errno
import socket
import threading
from collections.abc import Hashable
from functools import partial
from typing import Protocol

from tpustack.google.outbound import proxy_for
from tpustack.ssh.failures import cannot_reach
from tpustack.ssh.host import Host
from tpustack.ssh.iap import open_tunnel
from tpustack.ssh.proxied import ProxyFailed, dial_through
from tpustack.ssh.waiting import in_background

CONNECT_SECONDS = 10.0


class Stream(Protocol):
    """What sockets and Paramiko's channels have in common."""

    def send(self, data: bytes, /) -> int: ...
    def recv(self, size: int, /) -> bytes: ...
    def settimeout(self, seconds: float | None, /) -> None: ...
    def shutdown(self, how: int, /) -> None: ...
    def close(self) -> None: ...


def server_of(host: Host) -> Hashable:
    """The sshd that this host's login goes to. Hosts that share one share its limit on logins."""
    return host.address, host.port


def open_stream(host: Host, cancel: threading.Event | None) -> Stream:
    """A stream that ends at the host's sshd. Raises Unreachable, with the likely cause."""
    return open_tunnel(host, host.tunnel, cancel) if host.tunnel else dial(host, cancel)


def dial(host: Host, cancel: threading.Event | None) -> socket.socket:
    try:
        if proxy := proxy_for(host.address, host.port):
            return in_background(partial(dial_through, proxy, host.address, host.port), cancel)
        return in_background(partial(_dial, host.address, host.port), cancel)
    except ProxyFailed as error:
        raise cannot_reach(host, str(error)) from error
    except (OSError, UnicodeError) as error:
        raise cannot_reach(host, _explain(host, error)) from error


def _dial(address: str, port: int) -> socket.socket:
    sock = socket.create_connection((address, port), CONNECT_SECONDS)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def _explain(host: Host, error: OSError | UnicodeError) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "its name does not resolve. Check the spelling; ~/.ssh/config is not read."
    if isinstance(error, ConnectionRefusedError):
        return f"connection refused. It may be booting, or no sshd listens on port {host.port}."
    if isinstance(error, TimeoutError):
        advice = (
            "Check that access.allow_from covers this machine's address (an internal address "
            "answers only inside its VPC), and that `tpustack status` shows the TPU as ready."
            if host.origin or host.tpu
            else f"Check that it is up, and that port {host.port} is open to this machine."
        )
        return f"timed out after {CONNECT_SECONDS:g} s, probably at a firewall. {advice}"
    if error.errno in (errno.ENETUNREACH, errno.EHOSTUNREACH):
        return "no route to it. It is down, or on a network that this machine is not on."
    return f"{error.strerror or error}."
