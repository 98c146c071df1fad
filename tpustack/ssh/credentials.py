"""The private keys to offer a host, each parsed once."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

import paramiko

from tpustack.base.errors import BadInput
from tpustack.ssh.host import Host

_DEFAULT_FILES = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")


class Credentials:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parsed: dict[str, paramiko.PKey | None] = {}

    def given_key(self, host: Host) -> paramiko.PKey | None:
        """The key that the host names. None if there is none, or if it has a passphrase."""
        if host.private_key:
            return self._parse(host.private_key, f"The SSH key for {host.name}")
        return self._load(host.key_file) if host.key_file else None

    def usual_keys(self, host: Host) -> Generator[paramiko.PKey, None, None]:
        """The agent's keys, then the default files. Close it, to hang up on the agent."""
        offered = set()
        # An agent's socket serves one request at a time, so each login opens its own.
        with suppress(paramiko.SSHException, OSError), closing(paramiko.Agent()) as agent:
            wanted = _public_half(host.key_file)
            for key in agent.get_keys():
                if wanted in (None, key.get_base64()):
                    offered.add(key.asbytes())
                    yield key
        for path in () if host.key_file else _DEFAULT_FILES:
            with suppress(BadInput):
                if (default := self._load(path)) and default.asbytes() not in offered:
                    yield default

    def _load(self, path: str) -> paramiko.PKey | None:
        try:
            text = Path(os.path.expanduser(path)).read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            raise BadInput(f"Cannot read the SSH key {path}: {error.strerror}.") from error
        return self._parse(text, path)

    def _parse(self, text: str, source: str) -> paramiko.PKey | None:
        with self._lock:
            if text not in self._parsed:
                self._parsed[text] = _parse_key(text, source)
            return self._parsed[text]


def _parse_key(text: str, source: str) -> paramiko.PKey | None:
    # RSAKey comes last, as it misreads the other kinds instead of refusing them.
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        try:
            return kind.from_private_key(io.StringIO(text))
        except paramiko.PasswordRequiredException:
            return None
        except Exception:  # what Paramiko raises depends on where the text stops making sense
            continue
    advice = " Give the file without '.pub'." if source.endswith(".pub") else ""
    raise BadInput(f"{source} is not an Ed25519, ECDSA or RSA private key that SSH reads.{advice}")


def _public_half(key_file: str | None) -> str | None:
    with suppress(OSError, ValueError, IndexError):
        if key_file:
            return Path(os.path.expanduser(key_file + ".pub")).read_text("utf-8").split()[1]
    return None
