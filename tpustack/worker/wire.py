"""The protocol, shared by both ends: one JSON object a line, after a marker.

Whatever lacks the marker, such as a banner or a noisy shell profile, is not ours. A piece of a
file follows its line as raw bytes.
"""

from __future__ import annotations

import json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from queue import SimpleQueue
    from typing import Any, Protocol

    class Link(Protocol):
        """A task's way back to the controller."""

        pieces: SimpleQueue[tuple[list[Any], bytes]]

        def send(self, message: dict[str, Any]) -> None: ...


MARKER = b"\x1etpustack\x1e"
HEARTBEAT_SECONDS = 2.0
PIECE_BYTES = 1 << 19
_to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


def encode(message: dict[str, Any]) -> bytes:
    return b"%s%s\n" % (MARKER, _to_json(message).encode())


def send(message: dict[str, Any], data: bytes = b"") -> None:
    """From a worker to the controller."""
    sys.stdout.buffer.write(encode(message) + data)
    sys.stdout.buffer.flush()


def decode(line: bytes) -> dict[str, Any] | None:
    _, marker, text = line.partition(MARKER)
    message: dict[str, Any] | None = json.loads(text.decode()) if marker else None
    return message


def encode_piece(checksum: str, offset: int, data: bytes) -> bytes:
    return encode({"piece": [checksum, offset], "size": len(data)}) + data
