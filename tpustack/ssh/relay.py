"""What `expose` is told about a relay, and the plain ssh command that does the same."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from pathlib import Path

from tpustack.base.errors import BadInput
from tpustack.ssh.addresses import parse_hosts
from tpustack.ssh.host import Host
from tpustack.ssh.keys import is_public_key, without_comment

_SERVICE = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|(\w[\w.-]*)):([0-9]{1,5})")


def parse_service(text: str) -> tuple[str, int]:
    match = _SERVICE.fullmatch(text)
    if not match or not 0 < int(match[3]) < 65536:
        raise BadInput(f"'{text}' is not HOST:PORT. Write it like localhost:8888.")
    return match[1] or match[2], int(match[3])


def parse_relay(text: str, key_file: Path, host_key: str) -> Host:
    if "@" not in text or "," in text:
        raise BadInput("--relay is USER@PROXY, as `tpustack status` shows it.")
    try:
        (relay,) = parse_hosts(text, None, key_file)
    except BadInput as error:
        raise BadInput(
            replace(problem, message=problem.message.replace("-H:", "--relay:").split(" Write")[0])
            for problem in error.problems
        ) from None
    if not is_public_key(host_key):
        raise BadInput(
            "--host-key is the proxy's public key in quotes, 'ssh-ed25519 AAAA...', as "
            "`tpustack status` shows it."
        )
    return replace(relay, host_keys=(without_comment(host_key),))


def plain_command(user: str, address: str, port: int, host_key: str) -> str:
    """KEY_FILE and HOST:PORT are left for the reader to fill in."""
    options = [
        "UserKnownHostsFile=relay_known_hosts",
        "StrictHostKeyChecking=yes",
        "ExitOnForwardFailure=yes",
        "ServerAliveInterval=15",
    ]
    return (
        f"echo {shlex.quote(f'{address} {host_key}')} > relay_known_hosts && ssh -N -i KEY_FILE "
        f"-o {' -o '.join(options)} -R 0.0.0.0:{port}:HOST:PORT {user}@{address}"
    )
