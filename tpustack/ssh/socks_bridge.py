"""An HTTP proxy on loopback in front of a SOCKS proxy, which gcloud's tunnel refuses to use."""

from __future__ import annotations

import functools
import secrets
import socket
import threading
from contextlib import suppress

from tpustack.google.outbound import OutboundProxy
from tpustack.ssh.proxied import basic_login, dial_through, read_head
from tpustack.ssh.splice import serve_each, splice


@functools.cache
def bridge_to(proxy: OutboundProxy) -> OutboundProxy:
    """It lasts as long as this process. Its password keeps the machine's other users out."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    bridge = OutboundProxy(
        "http", "127.0.0.1", port, proxy.source, "tpustack", secrets.token_hex(16)
    )
    serve = functools.partial(_serve, proxy, basic_login(bridge))
    threading.Thread(target=serve_each, args=(listener, serve), daemon=True).start()
    return bridge


def _serve(proxy: OutboundProxy, login: str, client: socket.socket) -> None:
    with client, suppress(OSError, ValueError):
        head = read_head(client)
        verb, place = head.split()[:2]
        if verb != "CONNECT" or login not in head:
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return
        address, _, port = place.rpartition(":")
        try:
            server = dial_through(proxy, address.strip("[]"), int(port))
        except OSError as error:
            client.sendall(f"HTTP/1.1 502 {error}\r\n\r\n".encode())
            return
        client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        splice(client, server)
