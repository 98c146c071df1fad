"""Gives Fabric a login that was made without it."""

from __future__ import annotations

from typing import Any

import paramiko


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
