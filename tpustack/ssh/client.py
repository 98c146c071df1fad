"""Gives Fabric a login that was made without it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import fabric
import paramiko


class PinnedConnection(fabric.Connection):  # type: ignore[misc]
    """Fabric reopens a dead connection by itself, trusting any host key. This one asks us."""

    _reconnect: Callable[[], object] | None = None

    def __init__(
        self,
        address: str,
        user: str,
        port: int,
        config: fabric.Config,
        reconnect: Callable[[], object],
    ) -> None:
        super().__init__(address, user, port, config)
        self._reconnect = reconnect

    def open(self) -> None:
        if not self.is_connected and self._reconnect:
            self._reconnect()

    def attach(self, transport: paramiko.Transport) -> None:
        self.close()
        self.transport, self.client = transport, LoggedInClient(transport)


def fabric_config() -> fabric.Config:
    # No file is read: Fabric honours only part of ssh_config, and that part can redirect a host.
    # A reader on our own stdin would race with those of the other hosts.
    overrides = {"run": {"in_stream": False}}
    return fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig(), overrides=overrides)


class LoggedInClient(paramiko.SSHClient):  # type: ignore[misc,unused-ignore]
    """Paramiko's own client works only over a transport that it has connected itself."""

    def __init__(self, transport: paramiko.Transport, *, is_lent: bool = False) -> None:
        super().__init__()
        self._login, self._is_lent = transport, is_lent

    def get_transport(self) -> paramiko.Transport:
        return self._login

    def open_sftp(self) -> Any:
        return self._login.open_sftp_client()

    def exec_command(self, command: str, bufsize: int = -1, timeout: float | None = None) -> Any:  # type: ignore[override,unused-ignore]
        channel = self._login.open_session(timeout=timeout)
        channel.settimeout(timeout)
        channel.exec_command(command)
        stdin, stdout = channel.makefile_stdin("wb", bufsize), channel.makefile("r", bufsize)
        return stdin, stdout, channel.makefile_stderr("r", bufsize)

    def close(self) -> None:
        if not self._is_lent:
            self._login.close()
