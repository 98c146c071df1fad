from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from tpustack.base.errors import BadInput
from tpustack.base.times import format_time
from tpustack.cli.common import JsonOption, StackOption, VerboseOption, print_json

if TYPE_CHECKING:
    from tpustack.ops.heal.findings import HealReport

_INTERVAL = 60


def heal(
    stack: StackOption = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep at it until Ctrl-C.")] = False,
    interval: Annotated[
        int | None,
        typer.Option(
            min=1, max=86400, help=f"With --watch: seconds between looks. Default: {_INTERVAL}."
        ),
    ] = None,
    from_git: Annotated[
        bool,
        typer.Option("--from-git", help="Look in git for files that the first release applied."),
    ] = False,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Recover preempted TPUs and converge granted ones. Never applies an edit: safe in cron."""
    if interval and not watch:
        raise BadInput("--interval goes with --watch.")
    from tpustack.ops.heal import once
    from tpustack.ops.heal import watch as watching

    heal_once = partial(
        once.heal,
        stack,
        from_git=from_git,
        verbose=verbose,
        display=sys.stderr if as_json else None,
    )
    if watch:
        watching.watch(heal_once, partial(_log, as_json=as_json), interval or _INTERVAL)
    report = heal_once()
    if as_json:
        print_json(report.to_json())
    else:
        print("\n".join(report.lines()))
    raise typer.Exit(report.exit_code)


def _log(report: HealReport, as_json: bool) -> None:
    if as_json:
        print_json({"time": format_time(), **report.to_json()}, one_line=True)
    else:
        print("\n".join(f"{format_time()} {line}" for line in report.lines()), flush=True)
