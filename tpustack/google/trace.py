"""Writes each exchange with Google to the file in TPUSTACK_TRACE, for a bug report.

The form is that of Google's own recordings, so a test can replay a user's trace. No header is
written, and no body but the JSON of an API.
"""

from __future__ import annotations

import json
import os
import re
import threading
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from tpustack.base.errors import BadInput

VARIABLE = "TPUSTACK_TRACE"
HINT = "For a bug report, run the command again with `--trace FILE`. The file holds no secret."

_REMOVED = "(removed)"
_SECRET_FIELD = re.compile(r"(?<!page)token|secret|password|private_?key|assertion", re.IGNORECASE)
# Other metadata is anybody's, and start-up scripts often hold secrets.
_PLAIN_METADATA = re.compile(r"tpustack-.*|enable-.*|ssh-keys")
_PLAIN_ATTRIBUTE = re.compile(r"hostname$|ssh-|ecdsa-")
_writing = threading.Lock()


def start(file: str) -> None:
    """From now on, also in the processes that this one starts, wherever they run."""
    path = Path(file).expanduser().absolute()
    try:
        _append(str(path), "")
    except OSError as error:
        raise BadInput(f"Cannot write the trace to {path}: {error.strerror}.") from error
    os.environ[VARIABLE] = str(path)


def record(verb: str, url: str, sent: object, status: int, received: bytes | str) -> None:
    """`status` is 0 where no reply came. Text stands for a body that is not written."""
    if not (file := os.environ.get(VARIABLE)):
        return
    from http.client import responses

    if isinstance(received, bytes) and received:
        try:
            received = _as_text(json.loads(received))
        except ValueError:
            received = f"({len(received)} bytes that are not JSON)"
    reason = re.sub("[^A-Za-z]", " ", responses.get(status, "No reply" if not status else "Other"))
    now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    request = f"{verb} {url}\nDate: {now}\n\n{'' if sent is None else _as_text(sent)}".rstrip()
    with suppress(OSError):  # a full disk must not lose the reply to a write
        _append(file, f"{request}\n\n{status:03} {reason}\n\n{received or ''!s}\n\n---\n\n")


def _append(file: str, text: str) -> None:
    """In one write, since the command and the provider share the file."""
    with _writing, open(file, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600)) as f:
        f.write(text.encode())


def _as_text(body: object) -> str:
    return json.dumps(_without_secrets(body), indent=2)


def _without_secrets(value: object, within: str = "") -> object:
    if isinstance(value, list):
        return [_without_secrets(item, within) for item in value]
    if not isinstance(value, dict):
        return value
    if "ErrorInfo" in str(value.get("@type")):
        return value  # its metadata names a service or a quota
    if within.lower().endswith("metadata") and "@type" not in value:  # an operation's has a type
        if isinstance(value.get("items"), list):  # Compute Engine's form
            items = [
                each | {"value": _plain(each.get("key"), each.get("value"))}
                for each in value["items"]
            ]
            return value | {"items": items}
        return {key: _plain(key, item) for key, item in value.items()}
    if "namespace" in value and not _PLAIN_ATTRIBUTE.match(str(value.get("key"))):
        return value | {"value": _REMOVED}  # a guest attribute that some program has published
    return {
        key: _REMOVED if _SECRET_FIELD.search(key) else _without_secrets(item, key)
        for key, item in value.items()
    }


def _plain(key: object, value: object) -> object:
    return value if _PLAIN_METADATA.fullmatch(str(key)) else _REMOVED
