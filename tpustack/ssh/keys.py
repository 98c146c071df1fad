"""SSH keys as text. Importing this does not import Paramiko."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class KeyPair:
    private: str = field(repr=False)
    """In OpenSSH's format, without a passphrase."""
    public: str
    """`TYPE BASE64`."""


def generate_key_pair() -> KeyPair:
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
    )
    public = key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    return KeyPair(private.decode(), public.decode())


def is_public_key(text: str) -> bool:
    try:
        kind, encoded = text.split()[:2]
        # The encoded key repeats its type, after four bytes of length.
        return base64.b64decode(encoded, validate=True)[4:].startswith(kind.encode())
    except ValueError:
        return False


def without_comment(public_key: str) -> str:
    return " ".join(public_key.split()[:2])


def preferred(public_keys: Sequence[str]) -> str | None:
    """The one of a host's keys that a client would ask for."""
    return min(public_keys, key=lambda key: not key.startswith("ssh-ed25519 "), default=None)


def fingerprint(public_key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    try:
        blob = base64.b64decode(public_key.split()[1], validate=True)
    except (IndexError, ValueError):
        return "a malformed key"
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
