"""One open, pinned Fabric connection per host."""

from __future__ import annotations

import random
import sys
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import fabric
import paramiko

from tpustack.base.errors import Cancelled, Unreachable
from tpustack.base.notices import to_stderr
from tpustack.ssh import routes
from tpustack.ssh.client import LoggedInClient
from tpustack.ssh.credentials import Credentials
from tpustack.ssh.failures import HostKeyChanged, NotAuthorized, UnreachableForGood
from tpustack.ssh.handshake import host_key, log_in, login_name
from tpustack.ssh.host import Host
from tpustack.ssh.jumps import Gateway
from tpustack.ssh.known_hosts import KnownHosts
from tpustack.ssh.trust import HostTrust, PublishedKeys
from tpustack.ssh.waiting import holding, raise_if_cancelled

__all__ = ["Connections", "HostKeyChanged"]

# sshd starts to drop connections once ten of them are waiting to log in.
LOGINS_PER_SERVER = 8
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4.0
GRANT_SECONDS = 120.0  # what Google usually takes to honour a new role
_OPEN_FILES = 10240  # the most that macOS gives. Its default, 256, is too few for a large pod.


class _PinnedConnection(fabric.Connection):  # type: ignore[misc]
    """Fabric reopens a dead connection by itself, trusting any host key. This one asks us."""

    _reconnect: Callable[[], object] | None = None

    def open(self) -> None:
        if not self.is_connected and self._reconnect:
            self._reconnect()

    def attach(self, transport: paramiko.Transport) -> None:
        self.close()
        self.transport, self.client = transport, LoggedInClient(transport)


def _allow_many_files() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@dataclass
class _Slot:
    connection: _PinnedConnection
    turn: threading.Semaphore = field(default_factory=threading.Semaphore)
    seen_key: str | None = None


class Connections:
    """Safe to share between threads. `published_keys` asks the cloud for a host's present keys."""

    def __init__(self, published_keys: PublishedKeys | None = None) -> None:
        self._published_keys = published_keys
        self._credentials = Credentials()
        self._known_hosts = KnownHosts()
        self._lock = threading.Lock()
        self._slots: dict[Host, _Slot] = {}
        self._gates: dict[Hashable, threading.Semaphore] = {}
        self._gateways: dict[tuple[Host, ...], Gateway] = {}
        self._closed = False
        self._first_refusal = threading.Lock()
        _allow_many_files()
        # No file is read: Fabric honours only part of ssh_config, and that part can redirect a
        # host. A reader on our own stdin would race with those of the other hosts.
        self._config = fabric.Config(
            lazy=True, ssh_config=paramiko.SSHConfig(), overrides={"run": {"in_stream": False}}
        )

    def __enter__(self) -> Connections:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(
        self, host: Host, *, patience: float = 0, cancel: threading.Event | None = None
    ) -> fabric.Connection:
        """The host's connection, made again if it died. Raises Unreachable or Cancelled.

        `patience` is how many seconds to keep trying a host that is booting or lacks our key.
        """
        deadline = time.monotonic() + patience
        slot = self._slot(host)
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                with holding(slot.turn, cancel):
                    if not slot.connection.is_connected:
                        self._connect(host, slot, cancel)
                return slot.connection
            except Unreachable as error:
                if isinstance(error, NotAuthorized) and patience:
                    deadline = min(deadline, time.monotonic() + GRANT_SECONDS)
                    if self._first_refusal.acquire(blocking=False):
                        to_stderr(
                            f"{error}\nTrying for up to two minutes, in case the role is new."
                        )
                left = deadline - time.monotonic()
                if left <= 0 or isinstance(error, UnreachableForGood):
                    raise
            (cancel or threading.Event()).wait(min(left, random.uniform(pause / 2, pause)))
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    def seen_key(self, host: Host) -> str:
        """The host key, as `TYPE BASE64`, of the last login. Logs in if there has been none."""
        return self._slot(host).seen_key or host_key(self.open(host).transport)

    def drop(self, host: Host) -> None:
        """Hang up, which wakes whoever reads from the host. The next `open` logs in afresh."""
        with self._lock:
            slot = self._slots.get(host)
        if slot and slot.connection.transport:
            slot.connection.transport.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            hosts = sorted(self._slots, key=lambda host: not host.jumps)  # jump hosts last
        for host in hosts:
            self.drop(host)

    def _slot(self, host: Host) -> _Slot:
        with self._lock:
            if host not in self._slots:
                connection = _PinnedConnection(
                    host.address, login_name(host), host.port, self._config
                )
                connection._reconnect = lambda: self.open(host)
                self._slots[host] = _Slot(connection)
            return self._slots[host]

    def _connect(self, host: Host, slot: _Slot, cancel: threading.Event | None) -> None:
        with self._lock:
            self._raise_if_closed()
            gate = self._gates.setdefault(
                routes.server_of(host), threading.Semaphore(LOGINS_PER_SERVER)
            )
        self._credentials.given_key(host)  # a bad key is bad input, whether or not the host is up
        trust = HostTrust(host, self._known_hosts, self._published_keys)
        with holding(gate, cancel):
            stream = self._open_stream(host, cancel)
            transport = log_in(host, stream, trust, self._credentials, cancel)
        try:
            raise_if_cancelled(cancel)
            with self._lock:
                self._raise_if_closed()
                slot.seen_key = trust.seen
                slot.connection.attach(transport)
        except Cancelled:
            transport.close()
            raise

    def _open_stream(self, host: Host, cancel: threading.Event | None) -> routes.Stream:
        if not host.jumps:
            return routes.open_stream(host, cancel)
        with self._lock:
            gateway = self._gateways.setdefault(host.jumps, Gateway(host.jumps, self._transport))
        return gateway.open_stream(host, cancel)

    def _transport(self, host: Host, cancel: threading.Event | None) -> paramiko.Transport:
        transport: paramiko.Transport = self.open(host, cancel=cancel).transport
        return transport

    def _raise_if_closed(self) -> None:
        if self._closed:
            raise Cancelled("The SSH connections have been closed.")
