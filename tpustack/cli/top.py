"""`tpustack top`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tpustack.base.errors import BadInput
from tpustack.cli import common
from tpustack.cli.options import TargetOptions, grouped

if TYPE_CHECKING:
    from tpustack.ops.top.board import Frame


class ReadingSource(str, Enum):
    ssh = "ssh"
    cloud = "cloud"


@dataclass
class _TopTargetOptions(TargetOptions):
    user: Annotated[
        str | None, typer.Option("--user", "-u", help="With -H or --tpu: who logs in.")
    ] = None
    key: Annotated[Path | None, typer.Option(help="With -H or --tpu: the private key.")] = None


@grouped
def top(
    target: Annotated[
        str | None,
        typer.Argument(help="train, train/2 or train/0-3. Default: all the stack's TPUs."),
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Show one reading and end.")] = False,
    duration: Annotated[
        str | None, typer.Option(help="End after so long: seconds, or such as 90s or 1h30m.")
    ] = None,
    interval: Annotated[
        float, typer.Option(min=0.1, max=3600, help="Seconds between readings.")
    ] = 2,
    source: Annotated[
        ReadingSource | None,
        typer.Option(help="Default: ssh, but cloud for --tpu with no --user or --key."),
    ] = None,
    tpu: Annotated[str | None, typer.Option(help="The name of a TPU that is in no stack.")] = None,
    zone: Annotated[str | None, typer.Option(help="With --tpu: its zone.")] = None,
    project: Annotated[str | None, typer.Option(help="With --tpu: its project.")] = None,
    *,
    where: _TopTargetOptions,
    as_json: common.JsonOption = False,
) -> None:
    """Watch duty cycle, memory, CPU, RAM and who holds the chips, on every worker."""
    from tpustack.ops.top import targets

    if once and duration is not None:
        raise BadInput("Give either --once or --duration, not both.")
    seconds = None if duration is None else _seconds(duration)
    if tpu or zone or project:
        if not (tpu and zone and project):
            raise BadInput("--tpu, --zone and --project go together: give all three.")
        if target or where.stack or where.hosts:
            raise BadInput("--tpu names a TPU in no stack, so it takes no target, --stack or -H.")
        machines = targets.workers_of_tpu(project, zone, tpu, where.user, where.key)
        source = source or (ReadingSource.ssh if where.user or where.key else ReadingSource.cloud)
    elif target is None and where.is_in_stack:
        machines = targets.workers_of_stack(where.stack)
    else:
        machines = where.resolve(target)
    with ExitStack() as cleanup:
        if source is ReadingSource.cloud:
            from tpustack.ops.top.cloud_feed import watch_in_cloud

            board = cleanup.enter_context(watch_in_cloud(machines))
        else:
            from tpustack.ops.top.ssh_feed import watch_over_ssh

            connections = cleanup.enter_context(common.open_connections())
            board = cleanup.enter_context(watch_over_ssh(machines, connections, interval))
        if once:
            last = board.when_all_have_answered()
            _show_once(last, as_json)
        elif sys.stdout.isatty() and not as_json:
            last = _show_live(board.every(interval, seconds))
        else:
            last = _show_lines(board.every(interval, seconds), as_json)
    raise typer.Exit(last.exit_code)


def _seconds(duration: str) -> float:
    if duration.replace(".", "", 1).isdecimal():
        return float(duration)
    from pydantic import TypeAdapter, ValidationError

    from tpustack.spec.times import Duration

    try:
        return float(TypeAdapter(Duration).validate_python(duration))
    except ValidationError:
        raise BadInput(f"--duration is such as 30, 90s or 1h30m, not '{duration}'.") from None


def _show_once(snapshot: Frame, as_json: bool) -> None:
    from tpustack.ops.top import report

    if as_json:
        common.print_json(report.as_json(snapshot))
    elif sys.stdout.isatty():
        from rich.console import Console

        from tpustack.ops.top.view import render

        console = Console()
        console.print(render(snapshot, console.width, console.height - 1))
    else:
        _show_lines([snapshot], as_json=False)


def _show_live(snapshots: Iterable[Frame]) -> Frame:
    from rich.live import Live

    from tpustack.ops.top.view import render

    with Live("Waiting for the first readings...", auto_refresh=False, screen=True) as live:
        live.refresh()
        for snapshot in snapshots:
            live.update(render(snapshot, *live.console.size), refresh=True)
    _show_once(snapshot, as_json=False)  # the live screen has just been wiped
    return snapshot


def _show_lines(snapshots: Iterable[Frame], as_json: bool) -> Frame:
    from tpustack.ops.top import report

    said: set[str] = set()
    for snapshot in snapshots:
        if as_json:
            common.print_json(report.as_json(snapshot), one_line=True)
            continue
        print("\n".join(report.as_lines(snapshot)), flush=True)
        for note in sorted(set(snapshot.notes) - said):
            said.add(note)
            common.note(note)
    return snapshot
