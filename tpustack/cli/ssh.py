"""`tpustack ssh`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from tpustack.base.errors import ExitCode
from tpustack.cli.common import note
from tpustack.cli.options import TargetOptions, grouped
from tpustack.ssh.host import Host


@grouped
def ssh(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET [-- CMD...]",
            help="Where (train/2, train for its worker 0, or a proxy; none with -H), then what "
            "to run in place of a shell.",
        ),
    ] = None,
    venv: Annotated[
        str | None, typer.Option(help="The venv to activate. Default: the first one made.")
    ] = None,
    *,
    where: TargetOptions,
) -> None:
    """Log in to one machine, with its venv active and its `env` set.

    The exit code is that of the shell or CMD, or 4 if ssh itself failed.
    """
    from tpustack.ssh.inventory import only_host
    from tpustack.ssh.terminal import remote_command

    target, words = where.split(words)
    host = only_host(where.resolve(target), target)
    terminal = sys.stdin.isatty() and (not words or sys.stdout.isatty())
    raise typer.Exit(log_in(host, remote_command(words, venv), terminal=terminal))


def log_in(host: Host, command: str | None, *, terminal: bool) -> int:
    """Returns the exit code. A host key that has changed is taken if Google confirms it."""
    from tpustack.ssh.inventory import current_host_keys, recorded_host_keys
    from tpustack.ssh.terminal import SSH_FAILED, log_in_with_openssh

    route = [each for each in (*host.jumps, host) if each.origin]
    keys = {each.name: recorded_host_keys(each) for each in route}
    keys |= current_host_keys([each for each in route if not keys[each.name]])
    code = log_in_with_openssh(host, keys, command, terminal=terminal)
    if code == SSH_FAILED:
        now = current_host_keys(route)
        if any(known and set(known).isdisjoint(now[name]) for name, known in keys.items()):
            note("Google confirms the new host key. Trying again with it.")
            code = log_in_with_openssh(host, now, command, terminal=terminal)
    if code == SSH_FAILED and host.origin:
        note(f"ssh to {host.name} failed. `tpustack status` shows whether it is still there.")
    return ExitCode.UNREACHABLE if code == SSH_FAILED else code
