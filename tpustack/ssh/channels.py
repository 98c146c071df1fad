"""Commands on raw channels, with blocking reads.

Fabric's `run` polls, starts three threads a command, and keeps all output at quadratic cost.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import fabric
import paramiko

from tpustack.base.errors import Unreachable
from tpustack.ssh.failures import cannot_reach, describe
from tpustack.ssh.host import Host

Output = Literal["stdout", "stderr"]

CHANNEL_ERRORS = (paramiko.SSHException, OSError, EOFError)
"""What Paramiko raises when a channel or its connection has gone."""

_READ_BYTES = 1 << 16


def start_command(
    host: Host, connection: fabric.Connection, command: str, *, window: int | None = None
) -> paramiko.Channel:
    """Start `command` in the user's shell. `window` caps the unread output that we hold."""
    try:
        channel: paramiko.Channel = connection.transport.open_session(window_size=window)
        channel.exec_command(command)
    except CHANNEL_ERRORS as error:
        if not connection.is_connected:
            raise lost(host, connection.transport) from error
        raise cannot_reach(host, f"it let us log in, but starts no command: {error}") from error
    return channel


def open_forward(
    transport: paramiko.Transport, address: str, port: int, seconds: float
) -> paramiko.Channel:
    """A TCP connection that the host makes for us. Raises one of CHANNEL_ERRORS."""
    return transport.open_channel(
        "direct-tcpip", (address, port), ("127.0.0.1", 0), timeout=seconds
    )


def read_output(channel: paramiko.Channel) -> Iterator[tuple[Output, bytes]]:
    """Both streams as they arrive, until they end or the channel closes.

    They share one window, so a reader of only one can wait for ever.
    """
    arrived = threading.Event()
    channel.in_buffer.set_event(arrived)
    channel.in_stderr_buffer.set_event(arrived)
    while True:
        arrived.clear()
        ended = channel.eof_received or channel.closed
        has_stdout, has_stderr = channel.recv_ready(), channel.recv_stderr_ready()
        try:
            if has_stdout:
                yield "stdout", channel.recv(_READ_BYTES)
            if has_stderr:
                yield "stderr", channel.recv_stderr(_READ_BYTES)
        except CHANNEL_ERRORS:  # a read also writes, to widen the window
            return
        if not has_stdout and not has_stderr:
            if ended:
                return
            arrived.wait()


def end_input(channel: paramiko.Channel) -> None:
    """Close the command's stdin, if the channel is still there."""
    with suppress(*CHANNEL_ERRORS):
        if not channel.closed:
            channel.shutdown_write()


def close_channel(channel: paramiko.Channel) -> None:
    with suppress(*CHANNEL_ERRORS):
        channel.close()


def lost(host: Host, transport: paramiko.Transport) -> Unreachable:
    """The error for a connection that ended under a command."""
    silent = getattr(transport.sock, "went_silent", False)
    cause = "it stopped answering" if silent else "the connection was closed"
    advice = " It may have been preempted: see `tpustack status`." if host.tpu else ""
    return Unreachable(f"Lost {describe(host)}: {cause}.{advice}")
