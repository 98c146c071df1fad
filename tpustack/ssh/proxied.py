"""TCP connections through an HTTP or SOCKS proxy."""

from __future__ import annotations

import base64
import socket

from tpustack.base.errors import BadInput
from tpustack.google.outbound import OutboundProxy
from tpustack.ssh.addresses import endpoint

PROXY_SECONDS = 20.0
_LONGEST_HEAD = 1 << 16


class ProxyFailed(OSError):
    pass


def dial_through(proxy: OutboundProxy, address: str, port: int) -> socket.socket:
    if proxy.kind == "https":
        raise BadInput(f"SSH cannot use the proxy {proxy}. Give its http:// or socks5:// address.")
    try:
        sock = (_dial_http if proxy.kind == "http" else _dial_socks)(proxy, address, port)
    except (OSError, UnicodeError) as error:
        raise ProxyFailed(
            f"the proxy {proxy} did not connect us: {error}. "
            f"To go round it, add {address} to NO_PROXY."
        ) from error
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.settimeout(None)
    return sock


def basic_login(proxy: OutboundProxy) -> str:
    return "Basic " + base64.b64encode(f"{proxy.user}:{proxy.password}".encode()).decode()


def read_head(sock: socket.socket) -> str:
    """An HTTP head, a byte at a time: a buffer would swallow the greeting that follows it."""
    head = b""
    while not head.endswith((b"\r\n\r\n", b"\n\n")):
        if not (byte := sock.recv(1)) or len(head) > _LONGEST_HEAD:
            raise OSError("it did not answer as an HTTP proxy")
        head += byte
    return head.decode("latin-1")


def _dial_http(proxy: OutboundProxy, address: str, port: int) -> socket.socket:
    place = endpoint(address, port)
    lines = [f"CONNECT {place} HTTP/1.1", f"Host: {place}"]
    if proxy.user:
        lines.append(f"Proxy-Authorization: {basic_login(proxy)}")
    sock = socket.create_connection((proxy.address, proxy.port), PROXY_SECONDS)
    try:
        sock.sendall("\r\n".join([*lines, "", ""]).encode())
        status = read_head(sock).splitlines()[0].partition(" ")[2]
        if not status.startswith("2"):
            hint = " (many allow only port 443, which is all that `via: iap` needs)"
            raise OSError(f"it answered {status[:80]!r}{hint if status[:3] == '403' else ''}")
    except BaseException:
        sock.close()
        raise
    return sock


def _dial_socks(proxy: OutboundProxy, address: str, port: int) -> socket.socket:
    import socks

    sock: socket.socket = socks.create_connection(
        (address, port),
        timeout=int(PROXY_SECONDS),
        proxy_type=socks.PROXY_TYPES[proxy.kind.upper()],
        proxy_addr=proxy.address,
        proxy_port=proxy.port,
        proxy_username=proxy.user or None,
        proxy_password=proxy.password or None,
    )
    return sock
