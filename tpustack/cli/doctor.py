"""`tpustack doctor`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Annotated

import typer

from tpustack.base.errors import BadInput
from tpustack.cli import common
from tpustack.cli.options import TargetOptions, grouped
from tpustack.ops.doctor.finding import Finding, exit_code


@grouped
def doctor(
    target: Annotated[
        str | None, typer.Argument(help="train, train/2 or train/0-3. With none: this machine.")
    ] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Remove libtpu's lock file, if nobody holds it.")
    ] = False,
    kill: Annotated[
        bool, typer.Option("--kill", help="As --fix, but first stop what holds the chips.")
    ] = False,
    *,
    where: TargetOptions,
    as_json: common.JsonOption = False,
) -> None:
    """Check this machine's setup, or a TPU's workers, and say how to fix what is wrong."""
    stack, hosts = where.stack, where.hosts
    if target is not None or hosts is not None:
        from tpustack.ops.doctor.workers import examine_workers

        machines = where.resolve(target)
        with common.open_connections() as connections:
            findings = examine_workers(machines, connections, fix=fix or kill, kill=kill)
    elif fix or kill or not where.is_in_stack:
        raise BadInput("--fix, --kill, --user and --key work on workers. Name a target, or use -H.")
    else:
        from tpustack.ops.doctor.local import examine_machine
        from tpustack.ops.doctor.state import examine_state

        findings = [*examine_machine(stack), *examine_state()]
    if as_json:
        common.print_json({"findings": [asdict(finding) for finding in findings]})
    else:
        _show(findings)
    raise typer.Exit(exit_code(findings))


def _show(findings: Sequence[Finding]) -> None:
    """What several workers have in common is said once."""
    hosts: dict[Finding, list[str]] = {}
    for finding in findings:
        hosts.setdefault(replace(finding, host=None), []).extend(filter(None, [finding.host]))
    for finding, names in hosts.items():
        place = f"{', '.join(names)}: " if names else ""
        print(f"{finding.level:<8} {place}{finding.message}")
        for line in (finding.fix or "").splitlines():
            print(f"{'':<8} {line}")
