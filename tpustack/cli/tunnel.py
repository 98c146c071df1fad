"""`tpustack tunnel`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from tpustack.base.errors import BadInput
from tpustack.cli.common import note, open_connections
from tpustack.cli.options import TargetOptions, grouped

if TYPE_CHECKING:
    from tpustack.ssh.host import Host

_XRT_PORT = 8470
# XRT's client must call the server by the name that it was started with.
_XRT_JOB_ON_PORT = {51011: "localservice"}


@grouped
def tunnel(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET PORT",
            help="Where (train/2, train for its worker 0, or a proxy; none with -H), then the "
            "port there.",
        ),
    ] = None,
    local_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port here; 0 for any free one. Default: PORT."),
    ] = None,
    xrt: Annotated[
        bool,
        typer.Option("--xrt", help="Print the XRT_TPU_CONFIG for a client. PORT defaults to 8470."),
    ] = False,
    *,
    where: TargetOptions,
) -> None:
    """Bring a machine's port to 127.0.0.1, until Ctrl-C. It follows a TPU that is recovered."""
    from tpustack.ssh.forwarding import LocalForward, listen_on_loopback
    from tpustack.ssh.inventory import only_host

    target, words = where.split(words)
    port = _XRT_PORT if xrt and not words else _port(words)

    def find_host() -> Host:
        return only_host(where.resolve(target), target)

    with (
        listen_on_loopback(port if local_port is None else local_port) as listener,
        open_connections() as connections,
    ):
        forward = LocalForward(connections, find_host, port, note)
        here = f"127.0.0.1:{listener.getsockname()[1]}"
        config = f"{_XRT_JOB_ON_PORT.get(port, 'tpu_worker')};0;{here}"
        print(f"export XRT_TPU_CONFIG={shlex.quote(config)}" if xrt else here, flush=True)
        if xrt:
            note("A container needs --network host or, with Docker Desktop, host.docker.internal.")
        note(f"{here} leads to port {port} of {forward.host.name}. Ctrl-C ends it.")
        forward.serve(listener)


def _port(words: list[str]) -> int:
    if len(words) != 1 or not words[0].isdecimal() or not 0 < int(words[0]) < 65536:
        raise BadInput("Give one port from 1 to 65535, as in: tpustack tunnel train 6006")
    return int(words[0])
