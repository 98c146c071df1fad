"""`tpustack pull`."""

from __future__ import annotations

from typing import Annotated

import typer

from tpustack.cli.common import JsonOption, YesOption, open_connections
from tpustack.cli.options import TargetOptions, grouped
from tpustack.cli.transferring import (
    DeleteOption,
    DryRunOption,
    ExcludeOption,
    carry_out,
    split_remote,
)


@grouped
def pull(
    source: Annotated[str, typer.Argument(metavar="TARGET:SRC", help="With -H, only SRC.")],
    destination: Annotated[str, typer.Argument(metavar="DEST", help="A folder, or a file.")],
    exclude: ExcludeOption = None,
    delete: DeleteOption = False,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    *,
    where: TargetOptions,
    json: JsonOption = False,
) -> None:
    """Copy what changed from workers. From several, each gets a folder in DEST."""
    from tpustack.ops.transfer.pull import Pull

    target, path = split_remote(source, where.hosts)
    workers = where.resolve(target)
    with open_connections() as connections:
        transfer = Pull(
            path, destination, workers, connections, exclude=exclude or (), delete=delete
        )
        carry_out(transfer, dry_run=dry_run, yes=yes, json=json)
