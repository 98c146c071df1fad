"""`tpustack ssh-config`."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpustack.cli.common import JsonOption, StackOption, aligned, note, print_json

if TYPE_CHECKING:
    from tpustack.ssh.openssh import HostEntry


class Format(str, Enum):
    OPENSSH = "openssh"
    TABLE = "table"


def ssh_config(
    format: Annotated[
        Format, typer.Option(help="`table` lists what PuTTY or Xshell ask for.")
    ] = Format.OPENSSH,
    stack: StackOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print an entry for each machine, for OpenSSH, VS Code and rsync.

    The same goes into a file to include from ~/.ssh/config, which `up` then keeps current.
    """
    from tpustack.engine.handle import open_deployed_stack
    from tpustack.ops.ssh_config import write_ssh_config

    opened = open_deployed_stack(stack)
    config = write_ssh_config(opened)
    rows = {entry.alias: _row(entry, config.file.parent) for entry in config.entries}
    if not rows:
        note(f"Stack '{opened.name}' has no machine that is up.")
    if as_json:
        print_json({"file": str(config.file), "hosts": rows})
    elif format is Format.TABLE:
        _print_table(rows)
    else:
        print(config.file.read_text("utf-8"), end="")
        note(f'# To use it, start ~/.ssh/config with:\n#   Include "{config.file.as_posix()}"')


def _row(entry: HostEntry, folder: Path) -> dict[str, Any]:
    from tpustack.ssh.iap import tunnel_command, vm_name
    from tpustack.ssh.keys import fingerprint, preferred
    from tpustack.ssh.openssh import key_file

    host, through = entry.host, entry.jump
    if tunnel := host.tunnel:
        place = tunnel.project, tunnel.zone, vm_name(host, tunnel), host.port
        through = " ".join(tunnel_command("gcloud", *place))
    host_key = preferred(entry.host_keys)
    return {
        "address": host.address,
        "port": host.port,
        "user": host.user,
        "key_file": str(key_file(host, folder)) if host.private_key else None,
        "fingerprint": host_key and fingerprint(host_key),
        "through": through,
    }


def _print_table(rows: dict[str, dict[str, Any]]) -> None:
    lines = [["HOST", "ADDRESS", "PORT", "USER", "KEY FILE", "HOST KEY", "THROUGH"]]
    lines += [[alias, *(str(cell or "-") for cell in row.values())] for alias, row in rows.items()]
    print(*aligned(lines), sep="\n")
