"""`tpustack run`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from tpustack.base.errors import Cancelled
from tpustack.cli.common import note, open_connections
from tpustack.cli.options import CommandOptions, KeepGoingOption, TargetOptions, grouped
from tpustack.remote.script import Script


@grouped
def run(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET -- CMD...",
            help="Where (train, train/2 or train/0-3; none with -H), then what to run.",
        ),
    ] = None,
    *,
    options: CommandOptions,
    script: Annotated[
        Path | None, typer.Option(help="A local file to upload and run. CMD is then its arguments.")
    ] = None,
    keep_going: KeepGoingOption = False,
    where: TargetOptions,
) -> None:
    """Run a command on all workers at once, in their default venv and with the TPU's env.

    A CMD of one word is a line for the shell. Several words are a program and its exact arguments.

    It sees TPUSTACK_WORKER_INDEX, TPUSTACK_WORKER_COUNT and TPUSTACK_COORDINATOR_ADDRESS.

    The first worker to fail stops the others and gives the exit code. Ctrl-C stops them all.
    """
    from tpustack.remote.output import LabelledOutput
    from tpustack.remote.run import CommandRun

    target, words = where.split(words)
    command = options.command(words, Script.read(script) if script else None)
    workers = where.resolve(target)
    output = LabelledOutput(sys.stdout.buffer, sys.stderr.buffer)
    with open_connections() as connections:
        work = CommandRun(command, workers, connections, output, keep_going=keep_going)
        try:
            report = work.execute()
        except KeyboardInterrupt:
            raise Cancelled(f"Interrupted.\n{work.report.summary()}".strip()) from None
    if report.failures:
        note(report.summary())
    raise typer.Exit(report.exit_code)
