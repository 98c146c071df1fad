"""Which playbooks have ever finished on a worker's disk.

A mark is on the boot disk, so it is gone exactly when all that the playbooks did is gone.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tpustack.base.errors import TpustackError
from tpustack.reconcile.record import Software
from tpustack.ssh.parallel import on_each

if TYPE_CHECKING:
    from tpustack.ssh.connections import Connections
    from tpustack.ssh.host import Host

_ANY_PLAYBOOKS = "converged"  # the first release left one mark for all


def leave_mark(name: str, hosts: Sequence[Host], connections: Connections) -> None:
    """A host that misses its mark is only converged once more, so a failure here is none."""
    command = f"mkdir -p ~/.tpustack && cd ~/.tpustack && touch {_mark(name)} {_ANY_PLAYBOOKS}"
    on_each(hosts, lambda host: _output(host, connections, command))


def find_marks(hosts: Sequence[Host], connections: Connections) -> list[list[str] | TpustackError]:
    """For each host, its marks, or why it could not be asked."""
    command = "cd ~/.tpustack && ls -d converged*"
    return on_each(hosts, lambda host: _output(host, connections, command), stop=connections.close)


def has_run(software: Software, host: Host, marks: Sequence[str]) -> bool:
    ran_in_up = _ANY_PLAYBOOKS in marks and host.instance in software.instances
    return ran_in_up or _mark(software.name) in marks


def _mark(name: str) -> str:
    return f"converged-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _output(host: Host, connections: Connections, command: str) -> list[str]:
    from tpustack.ssh import channels

    connection = connections.open(host)
    channel = channels.start_command(host, connection, f"({command}) 2>/dev/null")
    printed = b""
    with suppress(*channels.CHANNEL_ERRORS):
        for _, data in channels.read_output(channel):
            printed += data
    status = channel.recv_exit_status()
    channels.close_channel(channel)
    if status == -1:
        raise channels.lost(host, connection.transport)
    return printed.decode(errors="replace").split()
