"""`tpustack pull`."""

from __future__ import annotations

from typing import Annotated

import typer

from tpustack.cli.common import JsonOption, open_connections
from tpustack.cli.options import TargetOptions, grouped
from tpustack.cli.transferring import TransferOptions, carry_out, split_remote


@grouped
def pull(
    source: Annotated[str, typer.Argument(metavar="TARGET:SRC", help="With -H, only SRC.")],
    destination: Annotated[str, typer.Argument(metavar="DEST", help="A folder, or a file.")],
    *,
    options: TransferOptions,
    where: TargetOptions,
    json: JsonOption = False,
) -> None:
    """Copy what changed from workers. From several, each gets a folder in DEST."""
    from tpustack.ops.transfer.pull import Pull

    target, path = split_remote(source, where.hosts)
    workers = where.resolve(target)
    exclude, delete = options.exclude or (), options.delete
    with open_connections() as connections:
        transfer = Pull(path, destination, workers, connections, exclude=exclude, delete=delete)
        carry_out(transfer, options, json)
