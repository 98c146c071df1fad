"""`tpustack lock`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tpustack.cli.common import StackOption, note
from tpustack.engine.project import find_project
from tpustack.spec import load_environment
from tpustack.spec.lock import update_lock
from tpustack.spec.lock_file import lock_path


def lock(
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Move to the newest versions that the stack allows.")
    ] = False,
    stack: StackOption = None,
) -> None:
    """Write the exact version of every package to stacks/NAME.lock. Changes no worker."""
    project = find_project()
    file: Path | None
    if not project.stack_names():
        from tpustack.engine.handle import open_deployed_stack
        from tpustack.ops.program_lock import lock_program

        file = lock_program(open_deployed_stack(stack), upgrade)
    else:
        environment = load_environment(project.stack_file(project.choose_stack(stack)))
        entries = update_lock(environment, write=True, upgrade=upgrade, say=note)
        file = lock_path(environment.path) if entries else None
    if file:
        print(f"{file} is up to date.")
    else:
        print("This stack declares no venv, so there is nothing to lock.")
