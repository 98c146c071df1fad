"""Messages and file contents over a pair of byte streams."""

from __future__ import annotations

import json
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol

    class Stream(Protocol):
        def read(self, count: int, /) -> bytes: ...

        def write(self, data: bytes, /) -> object: ...

        def flush(self) -> None: ...


LARGEST_MESSAGE = 1 << 28
_LENGTH_BYTES = 4


class BrokenLine(Exception):
    """The other end is gone, or sent something that makes no sense."""


def pack(message: Any) -> bytes:
    text = json.dumps(message, separators=(",", ":")).encode()
    body = b"z" + zlib.compress(text, 1) if len(text) > 512 else b"j" + text
    return len(body).to_bytes(_LENGTH_BYTES, "big") + body


class Line:
    def __init__(self, reader: Stream, writer: Stream) -> None:
        self.reader = reader
        self.writer = writer

    def send(self, message: Any) -> None:
        self.writer.write(pack(message))

    def receive(self) -> Any:
        self.writer.flush()
        length = int.from_bytes(self.read(_LENGTH_BYTES), "big")
        if length > LARGEST_MESSAGE:
            raise BrokenLine("a message is too large")
        body = self.read(length)
        try:
            if body[:1] == b"z":
                return json.loads(zlib.decompressobj().decompress(body[1:], LARGEST_MESSAGE))
            return json.loads(body[1:])
        except (ValueError, RecursionError, zlib.error):
            raise BrokenLine("a message is garbled") from None

    def read(self, count: int) -> bytes:
        try:
            data = self.reader.read(count)
        except OSError as error:  # or it would pass for an error of the disk
            raise BrokenLine(str(error)) from None
        if len(data) < count:
            raise BrokenLine("the other end stopped")
        return data
