"""Hosts as OpenSSH's configuration: an entry each, with its route, its key and its pinned keys."""

from __future__ import annotations

import getpass
import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tpustack.base.errors import TpustackError
from tpustack.base.files import write_whole
from tpustack.google.gcloud import find_gcloud
from tpustack.google.outbound import proxy_for
from tpustack.ssh.host import Host
from tpustack.ssh.iap import vm_name

_LONGEST_SOCKET_PATH = 86  # macOS allows 104 bytes, and ssh adds 17 while it sets one up
_WORD = re.compile(r"[\w.:@%+][\w.:@%+-]*")
_HOST_KEY = re.compile(r"[\w@.-]+ [A-Za-z0-9+/]+=*")


@dataclass(frozen=True)
class HostEntry:
    alias: str
    host: Host
    host_keys: Sequence[str]
    """With none, OpenSSH pins the first that it sees."""
    jump: str | None = None
    """The alias of its jump host."""


def entries_for(
    hosts: Sequence[Host], prefix: str, keys: Mapping[str, Sequence[str]]
) -> list[HostEntry]:
    """`train/0` becomes PREFIX-train-0. `keys` replaces the recorded host keys, by host name."""
    entries: dict[str, HostEntry] = {}

    def add(host: Host) -> str:
        alias = f"{prefix}-{host.name.replace('/', '-')}"
        # OpenSSH cannot fail over, so each host has a tunnel of its own.
        jump = add(host.jumps[0]) if host.jumps and not host.tunnel else None
        if alias in entries and entries[alias].host.instance != host.instance:
            other = entries[alias].host.name
            raise TpustackError(f"{other} and {host.name} would both be {alias}. Rename one.")
        entries[alias] = HostEntry(alias, host, keys.get(host.name) or host.host_keys, jump)
        return alias

    for host in hosts:
        add(host)
    return list(entries.values())


def key_file(host: Host, folder: Path) -> Path:
    return folder / f"key-{_digest(host.private_key or '')}"


def write_config(entries: Sequence[HostEntry], folder: Path, *, share_jumps: bool) -> Path:
    """Makes `folder` hold the configuration, the files it names, and no key that it does not."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    keys = {key_file(e.host, folder): e.host.private_key for e in entries if e.host.private_key}
    for file, key in keys.items():
        write_whole(file, key)
    pins = [
        f"{_pin_name(entry)} {key}\n"
        for entry in entries
        for key in entry.host_keys
        if _HOST_KEY.fullmatch(key)  # they come from the machine, and must not add lines
    ]
    write_whole(folder / "known_hosts", "".join(pins))
    shared = {entry.jump for entry in entries if share_jumps}
    blocks = [_block(entry, folder, entry.alias in shared) for entry in entries]
    header = "# Written by tpustack, which overwrites it.\n"
    write_whole(folder / "config", "\n".join([header, *blocks]))
    if sys.platform == "win32":
        _keep_to_this_user([*keys, folder / "config"])
    for stale in set(folder.glob("key-*")) - set(keys):
        stale.unlink(missing_ok=True)
    return folder / "config"


def _keep_to_this_user(files: Sequence[Path]) -> None:
    """Python's private folders pass on an entry for OWNER RIGHTS, which OpenSSH refuses."""
    for file in files:
        command = ["icacls", str(file), "/inheritance:r", "/grant:r", f"{getpass.getuser()}:F"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise TpustackError(f"Cannot make {file} private: {done.stderr.strip()}")


def quoted_path(path: Path) -> str:
    return '"' + path.as_posix().replace("%", "%%").replace('"', '\\"') + '"'


def _block(entry: HostEntry, folder: Path, is_shared: bool) -> str:
    host = entry.host
    pinned = folder / ("known_hosts" if entry.host_keys else "first_seen_hosts")
    options = {
        "HostName": _word(host.address),
        "Port": str(host.port),
        "User": _word(host.user or "%u"),
        **_identity(host, folder),
        "HostKeyAlias": _pin_name(entry),
        "UserKnownHostsFile": quoted_path(pinned),
        "StrictHostKeyChecking": "yes" if entry.host_keys else "accept-new",
        "CheckHostIP": "no",
        "UpdateHostKeys": "no",
        "ServerAliveInterval": "15",
        **_route(entry),
        # Two stacks can use one internal address, so the user's ControlPath could mix them up.
        "ControlPath": "none",
        **(_sharing(entry, folder) if is_shared else {}),
    }
    lines = [f"    {name} {value}\n" for name, value in options.items()]
    return f"Host {_word(entry.alias)}\n{''.join(lines)}"


def _identity(host: Host, folder: Path) -> dict[str, str]:
    if not host.private_key:
        return {}
    return {"IdentityFile": quoted_path(key_file(host, folder)), "IdentitiesOnly": "yes"}


def _route(entry: HostEntry) -> dict[str, str]:
    host = entry.host
    if entry.jump:
        return {"ProxyJump": entry.jump}
    if tunnel := host.tunnel:
        place = [tunnel.project, tunnel.zone, vm_name(host, tunnel), str(host.port)]
        return {"ProxyCommand": pipe_command("iap", *place, *filter(None, [find_gcloud()]))}
    if proxy_for(host.address, host.port):
        return {"ProxyCommand": pipe_command("tcp", host.address, str(host.port))}
    return {}


def pipe_command(*arguments: str) -> str:
    # -m would put the working folder on sys.path, where a user's own queue.py would win.
    start = (
        "import sys; sys.path[:] = filter(None, sys.path); "
        "from tpustack.ssh.pipe import main; sys.exit(main(sys.argv[1:]))"
    )
    words = [sys.executable, "-c", start, *arguments]
    line = subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
    return line.replace("%", "%%")


def _sharing(entry: HostEntry, folder: Path) -> dict[str, str]:
    """Many logins at once then make one handshake with the jump host, not one each."""
    path = folder.parent / _digest(f"{folder} {replace(entry.host, is_jump=False)}")
    if sys.platform == "win32" or len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
        return {}
    return {"ControlPath": quoted_path(path), "ControlMaster": "auto", "ControlPersist": "60"}


def _pin_name(entry: HostEntry) -> str:
    return f"tpustack-{_digest(entry.host.instance or entry.alias)}"


def _word(text: str) -> str:
    if not _WORD.fullmatch(text):
        raise TpustackError(f"{text!r} cannot be written in an OpenSSH configuration.")
    return text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
