"""A stack's OpenSSH configuration, in a file that stays current once it has been asked for."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tpustack.base.errors import TpustackError
from tpustack.base.folders import data_folder
from tpustack.engine.handle import Stack
from tpustack.ops.targets import every_host
from tpustack.ssh.inventory import current_host_keys
from tpustack.ssh.openssh import HostEntry, entries_for, write_config


@dataclass(frozen=True)
class SshConfig:
    file: Path
    entries: Sequence[HostEntry]


def write_ssh_config(stack: Stack) -> SshConfig:
    hosts = every_host(stack.read_state(secrets=True))
    entries = entries_for(hosts, stack.name, current_host_keys(hosts))
    try:
        return SshConfig(write_config(entries, _folder(stack), share_jumps=True), entries)
    except OSError as error:
        raise TpustackError(f"Cannot write the SSH configuration: {error}") from error


def keep_current(stack: Stack) -> None:
    """For the end of whatever may change a stack's machines. A failure is only reported."""
    try:
        if _folder(stack).is_dir():
            write_ssh_config(stack)
    except (TpustackError, OSError) as error:
        stack.notify(f"warning: Run `tpustack ssh-config` again; its file is out of date: {error}")


def _folder(stack: Stack) -> Path:
    identity = f"{stack.project.root}\n{stack.name}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
    return data_folder().absolute() / "ssh" / f"{stack.name.replace('/', '-')}-{digest}"
