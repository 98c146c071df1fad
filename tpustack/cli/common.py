"""Options and output that several commands share."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpustack.base.errors import BadInput
from tpustack.base.notices import to_stderr

if TYPE_CHECKING:
    from tpustack.ssh.connections import Connections

JSON_VERSION = 1
note = to_stderr


def _stack_names() -> list[str]:
    from tpustack.engine.project import find_project

    try:
        return find_project().stack_names()
    except BadInput:
        return []


StackOption = Annotated[
    str | None,
    typer.Option(
        "--stack",
        "-s",
        help="The stack. Default: TPUSTACK_STACK, then the only one.",
        autocompletion=_stack_names,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON on stdout.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", help="Show every step, in Pulumi's own output.")
]


def print_json(report: Mapping[str, Any], *, one_line: bool = False) -> None:
    whole = {"version": JSON_VERSION, **report}
    print(json.dumps(whole, indent=None if one_line else 2), flush=True)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def open_connections() -> Connections:
    from tpustack.ssh.connections import Connections
    from tpustack.ssh.inventory import published_host_keys

    return Connections(published_host_keys)
