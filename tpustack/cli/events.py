from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpustack.base.times import format_time
from tpustack.cli.common import JsonOption, StackOption, print_json

if TYPE_CHECKING:
    from tpustack.reconcile.events import Event


def events(
    stack: StackOption = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what the watcher and heal have seen: preemptions, releases and the ends of jobs."""
    from tpustack.ops.events import StackEvents

    found = StackEvents(stack)
    if follow:
        for event in found.follow():
            if as_json:
                print_json({"stack": found.stack, **_to_json(event)}, one_line=True)
            else:
                print(_line(event), flush=True)
    elif as_json:
        print_json({"stack": found.stack, "events": list(map(_to_json, found.so_far()))})
    else:
        lines = map(_line, found.so_far())
        print("\n".join(lines) or f"No watcher or `heal` has seen an event in '{found.stack}'.")


def _to_json(event: Event) -> dict[str, Any]:

    return {
        "time": format_time(event.time),
        "event": event.event,
        "tpu": event.tpu,
        "job": event.job,
        "text": event.text,
        "unsent": event.unsent,
    }


def _line(event: Event) -> str:
    unsent = " (The webhook has yet to take this.)" if event.unsent else ""
    return "{time}  {event:12}  {tpu}: {text}".format(**_to_json(event)) + unsent
