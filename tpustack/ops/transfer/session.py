"""The controller's end of a transfer with one worker."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.remote.process import WorkerProcess
from tpustack.remote.program import Program
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host
from tpustack.worker.transfer.line import BrokenLine, Line, pack

_WINDOW_BYTES = 1 << 23


@functools.cache
def _program() -> Program:
    return Program("transfer.worker", "main()")


class TransferSession:
    def __init__(self, host: Host, connections: Connections) -> None:
        self.host = host
        connection = connections.open(host)
        process = WorkerProcess(_program(), host, connection, self._broke, window=_WINDOW_BYTES)
        self.line = Line(process, process)

    def ask(self, name: str, *arguments: Any) -> Any:
        return self.ask_packed(pack([name, arguments]))

    def ask_packed(self, request: bytes) -> Any:
        with self.talking():
            self.line.writer.write(request)
            return self.line.receive()

    @contextmanager
    def talking(self) -> Iterator[None]:
        """Turns a garbled line into an error that says where."""
        try:
            yield
        except BrokenLine as error:
            raise self._broke(str(error)) from None

    def _broke(self, cause: str) -> TpustackError:
        cause = cause or "the other end stopped"
        return TpustackError(f"{self.host.name}: the transfer broke off: {cause}")
