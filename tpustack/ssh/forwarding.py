"""Port forwarding in both directions, over a connection that is made again when it is lost."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import paramiko

from tpustack.base.errors import BadInput, TpustackError
from tpustack.base.notices import Notify
from tpustack.ssh.addresses import endpoint
from tpustack.ssh.channels import CHANNEL_ERRORS, close_channel, open_forward
from tpustack.ssh.connections import Connections
from tpustack.ssh.failures import UnreachableForGood
from tpustack.ssh.host import Host
from tpustack.ssh.routes import CONNECT_SECONDS
from tpustack.ssh.splice import serve_each, splice

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 20.0


def stay_connected(
    connect: Callable[[], paramiko.Transport], first: paramiko.Transport, say: Notify
) -> None:
    """Calls `connect` until it succeeds, whenever the connection ends. Ctrl-C is the way out."""
    transport, never = first, threading.Event()
    while True:
        while transport.is_active():
            transport.join(1)  # Windows does not deliver Ctrl-C to a wait that has no timeout
        say("The connection was lost. Connecting again.")
        pause, said = _FIRST_PAUSE_SECONDS, ""
        while not transport.is_active():
            never.wait(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
            try:
                transport = connect()
            except UnreachableForGood:
                raise
            except TpustackError as error:
                if str(error) != said:
                    say(said := str(error))
        say("Connected again.")


def listen_on_loopback(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(
            f"Cannot listen on 127.0.0.1:{port}: {error.strerror}. Choose another with "
            "--local-port; 0 takes any free one."
        ) from error


class LocalForward:
    """Joins each client of `listener` to a port on the host's own loopback.

    `find_host` is asked before each login, since a recovered TPU is another machine.
    """

    def __init__(
        self, connections: Connections, find_host: Callable[[], Host], port: int, say: Notify
    ) -> None:
        self._connections, self._find_host = connections, find_host
        self._port, self._say = port, say
        self.host = find_host()
        self._transport: paramiko.Transport = connections.open(self.host).transport

    def serve(self, listener: socket.socket) -> None:
        threading.Thread(target=serve_each, args=(listener, self._join), daemon=True).start()
        stay_connected(self._connect, self._transport, self._say)

    def _connect(self) -> paramiko.Transport:
        with suppress(TpustackError):  # state may be out of reach while the machine is not
            self.host = self._find_host()
        try:
            self._transport = self._connections.open(self.host).transport
        except UnreachableForGood as error:
            # A new machine at the old address looks like this until `up` has recorded it.
            raise TpustackError(str(error)) from error
        return self._transport

    def _join(self, client: socket.socket) -> None:
        transport = self._transport
        try:
            channel = open_forward(transport, "localhost", self._port, CONNECT_SECONDS)
        except CHANNEL_ERRORS:
            client.close()
            if transport.is_active():
                self._say(f"Nothing answers on port {self._port} of {self.host.name}.")
            return
        splice(client, channel)


class RemoteForward:
    """Joins each client of the relay's `port` to `service`, which this machine can reach."""

    def __init__(
        self,
        connections: Connections,
        relay: Host,
        port: int,
        service: tuple[str, int],
        say: Notify,
    ) -> None:
        self._connections, self._relay, self._port = connections, relay, port
        self._service, self._say = service, say
        self._transport = self._connect()

    def serve(self) -> None:
        stay_connected(self._connect, self._transport, self._say)

    def _connect(self) -> paramiko.Transport:
        transport: paramiko.Transport = self._connections.open(self._relay).transport
        try:
            transport.request_port_forward("0.0.0.0", self._port, self._accept)
        except CHANNEL_ERRORS as error:
            self._connections.drop(self._relay)
            raise TpustackError(
                f"{self._relay.address} does not let this key listen on port {self._port}. Either "
                "its `relays` give the key another port, or another tunnel still holds this one."
            ) from error
        return transport

    def _accept(self, channel: paramiko.Channel, *_: object) -> None:
        """Called by the thread that reads the connection, which must not wait."""
        threading.Thread(target=self._join, args=(channel,), daemon=True).start()

    def _join(self, channel: paramiko.Channel) -> None:
        try:
            server = socket.create_connection(self._service, CONNECT_SECONDS)
        except (OSError, UnicodeError) as error:
            close_channel(channel)
            self._say(f"A client came, but {endpoint(*self._service)} does not answer: {error}")
            return
        server.settimeout(None)
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        splice(server, channel)
