"""The options and the display that `push` and `pull` share."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from tpustack.base.errors import BadInput, Cancelled
from tpustack.cli.common import YesOption, note, print_json

if TYPE_CHECKING:
    from tpustack.ops.transfer.plan import Transfer


_WORTH_A_BAR = 1 << 20


@dataclass
class TransferOptions:
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            help="A pattern as in .gitignore: neither copied nor deleted. May be repeated."
        ),
    ] = None
    delete: Annotated[
        bool, typer.Option("--delete", help="Remove what the source lacks, after listing it.")
    ] = False
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would happen.")] = False
    yes: YesOption = False


def split_remote(argument: str, hosts: str | None) -> tuple[str | None, str]:
    if hosts is not None:
        return None, argument.removeprefix(":")
    target, colon, path = argument.partition(":")
    if not colon or not target:
        raise BadInput(f"'{argument}' names no workers. Write TARGET:PATH, as in train:~/code.")
    return target, path


def carry_out(transfer: Transfer, options: TransferOptions, json: bool) -> None:
    dry_run, yes = options.dry_run, options.yes
    transfer.plan()
    must_ask = _list_deletions(transfer) and not (dry_run or yes) and sys.stdin.isatty()
    if must_ask and not typer.confirm("Delete these?", err=True):
        raise Cancelled("Nothing was changed.")
    if not dry_run:
        with _progress(transfer):
            transfer.apply()
    _summarise(transfer, dry_run)
    if json:
        print_json(transfer.report())
    raise typer.Exit(transfer.exit_code)


def _printable(text: str) -> str:
    """File names come from workers, and could hold a terminal's control codes."""
    return text if text.isprintable() else ascii(text)[1:-1]


def _list_deletions(transfer: Transfer) -> bool:
    groups = defaultdict(list)
    for name, plan in sorted(transfer.plans.items()):
        if plan.doomed:
            groups[tuple(plan.doomed)].append(name)
    for paths, names in groups.items():
        note("\n  ".join([f"To delete, for {', '.join(names)}:", *map(_printable, paths)]))
    return bool(groups)


@contextmanager
def _progress(transfer: Transfer) -> Iterator[None]:
    total = sum(plan.size_of(plan.files) for plan in transfer.plans.values())
    if total < _WORTH_A_BAR:
        yield
    elif not sys.stderr.isatty():
        note(f"Copying {total / 1e6:.1f} MB in all.")
        yield
    else:
        from rich import progress
        from rich.console import Console

        columns = (progress.BarColumn, progress.DownloadColumn, progress.TransferSpeedColumn)
        with progress.Progress(
            *(column() for column in (*columns, progress.TimeRemainingColumn)),
            console=Console(stderr=True),
            transient=True,
        ) as bar:
            task = bar.add_task("", total=total)
            transfer.on_bytes = lambda count: bar.advance(task, count)
            yield


def _summarise(transfer: Transfer, dry_run: bool) -> None:
    for line in (*transfer.errors.values(), *transfer.notes):
        note(line)
    groups = defaultdict(list)
    for host in transfer.hosts:
        if (plan := transfer.plans.get(host.name)) and host.name not in transfer.errors:
            copied = f"{len(plan.files)} file(s) ({plan.size_of(plan.files) / 1e6:.1f} MB)"
            counts = f"{copied} {'to copy' if dry_run else 'copied'}"
            if plan.doomed:
                counts += f", {len(plan.doomed)} {'to delete' if dry_run else 'deleted'}"
            if plan.problems and not dry_run:
                counts = "not everything was copied"
            groups["\n  ".join([counts, *map(_printable, plan.problems)])].append(host.name)
    for text, names in groups.items():
        note(f"{', '.join(names)}: {text}")
