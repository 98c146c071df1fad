"""Starts a `Program` on a worker, and talks to it over its stdin and stdout."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from tpustack.base.errors import TpustackError, Unreachable
from tpustack.remote.output import printable
from tpustack.remote.program import Program
from tpustack.ssh.channels import CHANNEL_ERRORS, close_channel, lost, start_command
from tpustack.ssh.host import Host
from tpustack.ssh.waiting import CANCEL_CHECK_SECONDS, raise_if_cancelled
from tpustack.worker import boot, wire

if TYPE_CHECKING:
    import fabric

T = TypeVar("T")

_COMMAND = f"exec python3 {' '.join(boot.PYTHON_FLAGS)} -c '{boot.STUB}'"
_IDLE_SECONDS = 5.0
_BATCH_BYTES = 1 << 16
_READ_BYTES = 1 << 18
_LONGEST_LINE = 1 << 28


class WorkerProcess:
    """What is written gathers until a reply is needed, so that many requests share a packet.

    Every method raises TpustackError once the other end is gone. If the program itself ended,
    that is `on_end(the last line of its stderr)`. `window` caps the unread output that we hold.
    """

    def __init__(
        self,
        program: Program,
        host: Host,
        connection: fabric.Connection,
        on_end: Callable[[str], TpustackError],
        *,
        window: int | None = None,
        silence_seconds: float = math.inf,
        cancel: threading.Event | None = None,
    ) -> None:
        self._host = host
        self._on_end = on_end
        self._silence_seconds = silence_seconds
        self._cancel = cancel
        self._transport = connection.transport
        self._channel = start_command(host, connection, _COMMAND, window=window)
        self._channel.settimeout(CANCEL_CHECK_SECONDS if cancel else _IDLE_SECONDS)
        self._unsent = bytearray(program.opening)
        self._unread = bytearray()
        self._stderr = b""
        self._has_started = False

    def send(self, message: dict[str, Any]) -> None:
        self.write(wire.encode(message))

    def receive(self) -> dict[str, Any]:
        while (message := wire.decode(self._line())) is None:
            pass
        return message

    def write(self, data: bytes) -> None:
        self._unsent += data
        if len(self._unsent) > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        while self._unsent:
            sent = self._patiently(lambda: self._channel.send(bytes(self._unsent[:_BATCH_BYTES])))
            del self._unsent[:sent]

    def read(self, count: int) -> bytes:
        """Exactly that many bytes."""
        while not self._has_started:
            self._line()
        while len(self._unread) < count:
            self._read_more()
        return self._take(count)

    def close(self) -> None:
        """The program sees the end of its stdin."""
        close_channel(self._channel)

    def _line(self) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            if (searched := len(self._unread)) > _LONGEST_LINE:
                raise self._on_end("its reply is too long")
            self._read_more()
        line = self._take(end + 1)
        self._has_started |= line.endswith(boot.GREETING)  # a shell profile may print first
        return line

    def _take(self, count: int) -> bytes:
        data = bytes(self._unread[:count])
        del self._unread[:count]
        return data

    def _read_more(self) -> None:
        self.flush()
        self._unread += self._patiently(lambda: self._channel.recv(_READ_BYTES))

    def _patiently(self, transfer: Callable[[], T]) -> T:
        deadline = time.monotonic() + self._silence_seconds
        while time.monotonic() < deadline:
            raise_if_cancelled(self._cancel)
            try:
                if moved := transfer():
                    return moved
            except TimeoutError:
                self._read_stderr()  # it shares the window, and could fill it
                continue
            except CHANNEL_ERRORS:
                pass
            raise self._ended()
        seconds = f"{self._silence_seconds:.0f} s"
        raise Unreachable(f"Lost {self._host.name}: it was silent for {seconds}.")

    def _read_stderr(self) -> None:
        with suppress(*CHANNEL_ERRORS):
            while self._channel.recv_stderr_ready():
                self._stderr = (self._stderr + self._channel.recv_stderr(_READ_BYTES))[-1000:]

    def _ended(self) -> TpustackError:
        self._channel.status_event.wait(1)
        if not (self._channel.eof_received and self._transport.is_active()):
            return lost(self._host, self._transport)
        self._read_stderr()
        said = printable(self._stderr.decode(errors="replace").strip().rpartition("\n")[2])
        if self._has_started or (self._channel.recv_ready() and self._greeting_waits()):
            return self._on_end(said)
        reason = "it needs python3, 3.8 or newer, on the login user's PATH"
        return TpustackError(f"Cannot start on {self._host.name}: {reason}. {said}".strip())

    def _greeting_waits(self) -> bool:
        """A program can end while we are still writing, and have read nothing."""
        with suppress(*CHANNEL_ERRORS):
            self._unread += self._channel.recv(_READ_BYTES)
        return boot.GREETING in self._unread
