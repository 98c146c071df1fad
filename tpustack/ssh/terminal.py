"""A login with the user's own OpenSSH client, which gives a real terminal on every system."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tpustack.base.errors import BadInput, ExitCode, TpustackError
from tpustack.base.waiting import signals_calling
from tpustack.google.outbound import proxy_for
from tpustack.ssh.host import Host
from tpustack.ssh.openssh import entries_for, pipe_command, write_config

SSH_FAILED = 255
_ACTIVATE = 'if [ -r "$HOME/.tpustack/activate" ]; then . "$HOME/.tpustack/activate"; fi'
_CHECK_VENV = """\
if [ ! -d "$HOME/.tpustack/venvs/$TPUSTACK_VENV/bin" ]; then
    echo "There is no venv '$TPUSTACK_VENV' here. There are:" $(ls "$HOME/.tpustack/venvs" 2>&-) >&2
    exit 2
fi
"""


def remote_command(words: Sequence[str], venv: str | None) -> str | None:
    """One word is a line for the shell. None for a plain login, whose profile does the rest."""
    if not words and venv is None:
        return None
    choice = f"export TPUSTACK_VENV={shlex.quote(venv)}\n{_CHECK_VENV}" if venv is not None else ""
    if not words:
        return f'{choice}exec "$SHELL" -l'
    return f"{choice}{_ACTIVATE}\n{words[0] if len(words) == 1 else shlex.join(words)}"


def log_in_with_openssh(
    host: Host, host_keys: Mapping[str, Sequence[str]], command: str | None, *, terminal: bool
) -> int:
    """Returns the exit code of ssh."""
    if (ssh := shutil.which("ssh")) is None:
        raise TpustackError("There is no `ssh` on PATH. Install OpenSSH's client.")
    start = [ssh, *(["-t"] if terminal else [])]
    tail = [command] if command else []
    if host.origin is None:
        return _call([*start, *_plain_options(host), *tail])
    with tempfile.TemporaryDirectory(prefix="tpustack-ssh-") as folder:
        entries = entries_for([host], "tpustack", host_keys)
        config = write_config(entries, Path(folder), share_jumps=False)
        options = ["-F", str(config), "-oLogLevel=ERROR", "-oConnectTimeout=60"]
        return _call([*start, *options, "--", entries[-1].alias, *tail])


def _plain_options(host: Host) -> list[str]:
    """A host from -H is the user's own, and their known_hosts decides."""
    if (host.user or "").startswith("-"):
        raise BadInput(f"'{host.user}' is not a user name.")
    options = ["-p", str(host.port)]
    options += ["-l", host.user] if host.user else []
    options += ["-i", host.key_file] if host.key_file else []
    if proxy_for(host.address, host.port):
        options.append(f"-oProxyCommand={pipe_command('tcp', host.address, str(host.port))}")
    return [*options, "--", host.address]


def _call(command: list[str]) -> int:
    """Outlives ssh whatever the signal, so that the copy of the key is removed."""
    with (
        subprocess.Popen(command) as process,
        signals_calling(lambda _: process.terminate(), "SIGINT", "SIGTERM", "SIGHUP"),
    ):
        code = process.wait()
    return code if code >= 0 else ExitCode.INTERRUPTED
