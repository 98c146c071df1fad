"""`tpustack drift`."""

from __future__ import annotations

import typer

from tpustack.base.errors import ExitCode
from tpustack.cli.common import JsonOption, StackOption, note, print_json
from tpustack.playbook.run.display import by_text, error_lines, listed
from tpustack.playbook.run.report import PlayReport


def drift(stack: StackOption = None, as_json: JsonOption = False) -> None:
    """Name each worker and task that differs from the playbooks, and exit 5 if any does."""
    from tpustack.engine.handle import open_deployed_stack
    from tpustack.ops.drift import find_drift

    hosts = find_drift(open_deployed_stack(stack))
    report = PlayReport(hosts)
    for line in error_lines(report):
        note(line)
    drifted = {name: host.changed_tasks for name, host in hosts.items() if host.changed_tasks}
    if as_json:
        found = {name: {"tasks": h.changed_tasks, "error": h.error} for name, h in hosts.items()}
        print_json({"hosts": found})
    else:
        details = {name: "".join(f"\n    {t}" for t in tasks) for name, tasks in drifted.items()}
        for tasks, names in by_text(details).items():
            print(f"{listed(names)}:{tasks}")
        checked = sum(not host.error for host in hosts.values())
        print(f"{len(drifted)} host(s) differ; {checked} of {len(hosts)} were checked in full.")
    raise typer.Exit(ExitCode.DRIFTED if drifted else report.exit_code)
