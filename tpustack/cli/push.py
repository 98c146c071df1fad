"""`tpustack push`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tpustack.cli.common import JsonOption, open_connections
from tpustack.cli.options import TargetOptions, grouped
from tpustack.cli.transferring import TransferOptions, carry_out, split_remote


@grouped
def push(
    source: Annotated[Path, typer.Argument(metavar="SRC", help="A file, or a folder.")],
    destination: Annotated[str, typer.Argument(metavar="TARGET:DEST", help="With -H, only DEST.")],
    *,
    options: TransferOptions,
    where: TargetOptions,
    json: JsonOption = False,
) -> None:
    """Copy what changed to workers. A folder's contents go into DEST. Honours .gitignore."""
    from tpustack.ops.transfer.push import Push

    target, path = split_remote(destination, where.hosts)
    workers = where.resolve(target)
    exclude, delete = options.exclude or (), options.delete
    with open_connections() as connections:
        transfer = Push(source, path, workers, connections, exclude=exclude, delete=delete)
        carry_out(transfer, options, json)
