"""The worker's end. Each request is [name, arguments], and gets one reply."""

from __future__ import annotations

import os
import signal
import sys

from .files import Receiver, send_file
from .line import BrokenLine, Line
from .tree import FILE, differences, entry_for, extras, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .tree import Entry

_PEER_SECONDS = 30
_CONNECT_SECONDS = 3


def _uncounted(count: int) -> None:
    pass


class WorkerEnd:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._receiver = Receiver("", [])

    def list_source(self, path: str) -> Any:
        """Its entries; a single file is one entry, in its own folder."""
        path = os.path.expanduser(path)
        problems: list[str] = []
        if not os.path.exists(path):
            return None
        is_folder = os.path.isdir(path)
        if is_folder:
            root, entries = path, list(walk(path, problems))
        else:
            root, name = os.path.split(path)
            entry = entry_for(name, path, os.stat(path))
            entries = [entry] if entry else []
        self._receiver = Receiver(root, entries)
        return {"is_folder": is_folder, "entries": entries, "problems": problems}

    def send_files(self, positions: list[int], line: Line | None = None) -> None:
        for entry in self._receiver.of_kind(FILE, positions):
            send_file(line or self._line, os.path.join(self._receiver.root, entry[0]), _uncounted)

    def compare(self, path: str, entries: list[Entry], is_folder: bool, list_extras: bool) -> Any:
        root = os.path.expanduser(path)
        if not is_folder and not (path.endswith("/") or os.path.isdir(root or ".")):
            root, entries[0][0] = os.path.split(root)
        root = os.path.abspath(root)
        home = os.path.join(os.path.realpath(os.path.expanduser("~")), "")
        if list_extras and home.startswith(os.path.join(os.path.realpath(root), "")):
            return {"refusal": f"--delete in {root} would empty the home folder. Name a subfolder."}
        self._receiver = Receiver(root, entries)
        stale, other_mode, blocked = differences(root, entries)
        found = extras(root, entries) if list_extras else []
        return {"stale": stale, "other_mode": other_mode, "blocked": blocked, "extras": found}

    def prepare(self, doomed: list[str], stale: list[int]) -> None:
        self._receiver.delete(doomed)
        self._receiver.make_folders(stale)

    def receive_files(self, positions: list[int], line: Line | None = None) -> None:
        for entry in self._receiver.of_kind(FILE, positions):
            self._receiver.receive_file(line or self._line, entry, _uncounted)

    def finish(self, stale: list[int], other_mode: list[int]) -> list[str]:
        self._receiver.finish(stale, other_mode)
        return self._receiver.problems

    def share(self, address: str, token: str) -> int:
        """Serves the pushed files, for as long as this push lasts, to those with the token."""
        import hmac
        import socket
        import threading
        from contextlib import suppress

        def serve(peer: socket.socket) -> None:
            with peer, suppress(BrokenLine, OSError):
                peer.settimeout(_PEER_SECONDS)
                line = Line(peer.makefile("rb"), peer.makefile("wb"))
                if hmac.compare_digest(line.read(len(token)), token.encode()):
                    self.send_files(line.receive(), line)
                    line.writer.flush()

        def accept() -> None:
            while True:
                threading.Thread(target=serve, args=(server.accept()[0],), daemon=True).start()

        try:
            server = socket.create_server((address, 0), backlog=socket.SOMAXCONN)
        except OSError:
            return 0
        threading.Thread(target=accept, daemon=True).start()
        return int(server.getsockname()[1])

    def fetch(self, address: str, port: int, token: str, positions: list[int]) -> bool:
        """Whether all of them came from the peer. If not, the controller sends them itself."""
        import socket

        known = len(self._receiver.problems)
        try:
            with socket.create_connection((address, port), _CONNECT_SECONDS) as peer:
                peer.settimeout(_PEER_SECONDS)
                line = Line(peer.makefile("rb"), peer.makefile("wb"))
                line.writer.write(token.encode())
                line.send(positions)
                self.receive_files(positions, line)
        except (BrokenLine, OSError) as error:
            self._receiver.problems.append(str(error))
        succeeded = len(self._receiver.problems) == known
        del self._receiver.problems[known:]
        return succeeded


def main() -> None:
    for number in (signal.SIGHUP, signal.SIGTERM):  # leaving by exception removes the draft
        signal.signal(number, lambda *_: sys.exit(1))
    line = Line(sys.stdin.buffer, sys.stdout.buffer)
    worker = WorkerEnd(line)
    try:
        while True:
            name, arguments = line.receive()
            line.send(getattr(worker, name)(*arguments))
    except (BrokenLine, BrokenPipeError):
        os._exit(0)
