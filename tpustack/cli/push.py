"""`tpustack push`."""

from __future__ import annotations

from pathlib import Path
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
def push(
    source: Annotated[Path, typer.Argument(metavar="SRC", help="A file, or a folder.")],
    destination: Annotated[str, typer.Argument(metavar="TARGET:DEST", help="With -H, only DEST.")],
    exclude: ExcludeOption = None,
    delete: DeleteOption = False,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    *,
    where: TargetOptions,
    json: JsonOption = False,
) -> None:
    """Copy what changed to workers. A folder's contents go into DEST. Honours .gitignore."""
    from tpustack.ops.transfer.push import Push

    target, path = split_remote(destination, where.hosts)
    workers = where.resolve(target)
    with open_connections() as connections:
        transfer = Push(source, path, workers, connections, exclude=exclude or (), delete=delete)
        carry_out(transfer, dry_run=dry_run, yes=yes, json=json)
