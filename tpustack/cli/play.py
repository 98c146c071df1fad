"""`tpustack play`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tpustack.cli.common import JsonOption, note, open_connections, print_json
from tpustack.cli.options import TargetOptions, grouped
from tpustack.playbook.run.display import Progress, error_lines
from tpustack.playbook.run.report import PlayReport

if TYPE_CHECKING:
    from tpustack.playbook.plays import Playbook, Prompt
    from tpustack.ssh.host import Host


@grouped
def play(
    playbook: Annotated[str, typer.Argument(help="A built-in playbook's name, or a file.")],
    target: Annotated[str | None, typer.Argument(help="train, train/2 or train/0-3.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Change nothing; say what would.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show the changes.")] = False,
    tags: Annotated[
        list[str] | None, typer.Option("--tags", help="Only tasks with one of these tags: A,B.")
    ] = None,
    skip_tags: Annotated[
        list[str] | None, typer.Option("--skip-tags", help="Not the tasks with one of these tags.")
    ] = None,
    extra_vars: Annotated[
        list[str] | None,
        typer.Option("--extra-vars", "-e", help="KEY=VALUE, a JSON mapping, or @FILE."),
    ] = None,
    inventory: Annotated[
        list[str] | None,
        typer.Option(
            "--inventory", "-i", help="Hosts, groups and variables, in Ansible's INI or YAML."
        ),
    ] = None,
    limit: Annotated[
        str | None, typer.Option("--limit", "-l", help="Only the hosts that match this pattern.")
    ] = None,
    syntax_check: Annotated[
        bool, typer.Option("--syntax-check", help="Only load the playbook, and list its problems.")
    ] = False,
    vault_password_file: Annotated[
        Path | None, typer.Option(help="The file with the password of the playbook's vaults.")
    ] = None,
    verbose: Annotated[
        int, typer.Option("--verbose", "-v", count=True, help="Show each task's whole result.")
    ] = 0,
    *,
    where: TargetOptions,
    as_json: JsonOption = False,
) -> None:
    """Run a playbook on a TPU's workers, or on any SSH hosts."""
    from tpustack.playbook.load.loader import load_playbook
    from tpustack.playbook.load.variables import parse_extra_variables
    from tpustack.playbook.run.runner import run_playbooks

    if vault_password_file:
        os.environ["ANSIBLE_VAULT_PASSWORD_FILE"] = str(vault_password_file.expanduser().absolute())
    variables = parse_extra_variables(extra_vars or ())
    load = partial(load_playbook, playbook, base=Path.cwd(), inventory=inventory or ())
    loaded = load(variables)
    for warning in loaded.warnings:
        if syntax_check or warning.level == "warning":
            note(str(replace(warning, level="warning")))
    if syntax_check:
        if as_json:
            print_json({"hosts": {}})
        else:
            print(f"{playbook} has no errors.")
        return
    if loaded.prompts and sys.stdin.isatty():
        loaded = load(variables | {name: _ask(each) for name, each in loaded.prompts.items()})
    chosen_tags = loaded.checked_tags(_split(tags))
    skipped_tags = loaded.checked_tags(_split(skip_tags))
    machines = _machines(loaded, where, target, bool(inventory))
    progress = Progress((host.name for host in machines), check, note)
    with open_connections() as connections:
        report = run_playbooks(
            [loaded],
            machines,
            connections,
            check=check,
            diff=diff,
            tags=chosen_tags,
            skip_tags=skipped_tags,
            limit=limit,
            verbosity=verbose,
            on_localhost="run",
            on_event=progress.add,
        )
    progress.finish()
    _show_outcome(report, check, as_json)
    raise typer.Exit(report.exit_code)


def _split(options: list[str] | None) -> list[str]:
    return [tag for option in options or () for tag in option.split(",")]


def _ask(prompt: Prompt) -> str:
    from tpustack.playbook.secrets import Secret, Text

    default = None if prompt.default is None else str(prompt.default)
    is_private = prompt.is_private
    answer = typer.prompt(
        prompt.text, default, is_private, prompt.confirms, show_default=not is_private, err=True
    )
    answer = prompt.encrypt(answer) if prompt.encrypt else answer
    return answer if answer == default else Secret(answer) if is_private else Text(answer)


def _machines(
    loaded: Playbook, where: TargetOptions, target: str | None, has_inventory: bool
) -> list[Host]:
    """With a TARGET or -H, an inventory only adds groups and variables."""
    from tpustack.playbook.inventory import LOCAL_NAMES
    from tpustack.playbook.run.logins import inventory_hosts

    is_local = all(each.hosts in LOCAL_NAMES for each in loaded.plays)
    if target is None and where.hosts is None and (has_inventory or is_local):
        return inventory_hosts(loaded, where.user, where.key)
    return where.resolve(target)


def _show_outcome(report: PlayReport, check: bool, as_json: bool) -> None:
    for lines in error_lines(report):
        note(f"\n{lines}")
    for text in report.notes:
        print(text, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json({"hosts": {name: host.counts() for name, host in report.hosts.items()}})
        return
    width = max(map(len, report.hosts), default=0)
    for name, host in sorted(report.hosts.items(), key=lambda pair: not pair[1].error):
        counts = "  ".join(f"{word}={count}" for word, count in host.counts().items())
        print(f"{name:<{width}}  {counts}")
    if check:
        print("This was a check: nothing was changed.")
