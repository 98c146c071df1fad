"""Sends files, and receives each whole or not at all."""

from __future__ import annotations

import os
import stat
from contextlib import contextmanager, suppress

from ..atomic import Draft, sync
from .line import BrokenLine
from .tree import FILE, FOLDER, LINK, MODE_BITS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Callable, Iterable, Iterator

    from .line import Line
    from .tree import Entry

_CHUNK = 1 << 18
_WORTH_SYNCING = 1 << 20


def send_file(line: Line, path: str, on_bytes: Callable[[int], object]) -> None:
    """Its size and time, that many bytes, then None or why they must not be used."""
    try:
        file = open(path, "rb")  # noqa: SIM115  # an error of the line must not be caught here
    except OSError as error:
        line.send([0, 0])
        line.send(f"Cannot read {path}: {error.strerror}.")
        return
    with file:
        before = os.fstat(file.fileno())
        line.send([before.st_size, before.st_mtime_ns])
        left, is_whole = before.st_size, True
        while left:
            chunk = file.read(min(left, _CHUNK))
            if not chunk:
                chunk, is_whole = bytes(min(left, _CHUNK)), False
            line.writer.write(chunk)
            on_bytes(len(chunk))
            left -= len(chunk)
        after = os.fstat(file.fileno())
    # A log that only grew is still worth having.
    is_sound = is_whole and (
        after.st_mtime_ns == before.st_mtime_ns or after.st_size > before.st_size
    )
    line.send(None if is_sound else f"{path} was rewritten while it was read. Try again.")


class Receiver:
    """Changes the tree under `root`, and never anything behind a link."""

    def __init__(self, root: str, entries: list[Entry]) -> None:
        self.root = root
        self.entries = entries
        self.problems: list[str] = []
        self._real_folders = {""}

    def delete(self, paths: Iterable[str]) -> None:
        """A folder goes only if that leaves it empty."""
        for path in sorted(paths, reverse=True):
            with self._reporting("delete", path), suppress(FileNotFoundError):
                place = self._place(path)
                (os.rmdir if stat.S_ISDIR(os.lstat(place).st_mode) else os.unlink)(place)
        self._real_folders = {""}

    def make_folders(self, positions: Iterable[int]) -> None:
        with self._reporting("make", ""):
            os.makedirs(self.root, exist_ok=True)
        for path, *_ in self.of_kind(FOLDER, positions):
            with self._reporting("make", path), suppress(FileExistsError):
                os.mkdir(self._place(path), 0o700)

    def receive_file(self, line: Line, entry: Entry, on_bytes: Callable[[int], object]) -> None:
        header = line.receive()
        if not isinstance(header, list) or list(map(type, header)) != [int, int] or header[0] < 0:
            raise BrokenLine("a file's header is garbled")
        chunks = _chunks(line, header[0], on_bytes)
        flaws = []
        with self._reporting("write", entry[0]), Draft(self._place(entry[0])) as draft:
            with draft.create() as file:
                _write(file, chunks)
            flaws.append(line.receive())
            if not flaws[0]:
                os.chmod(draft.path, entry[2] & MODE_BITS)
                os.utime(draft.path, ns=(header[1], header[1]))
                draft.replace_target()
        if not flaws:  # the rest of it is still on the line
            for _ in chunks:
                pass
            flaws.append(line.receive())
        if flaws[0]:
            self.problems.append(str(flaws[0]))

    def finish(self, stale: list[int], other_mode: list[int]) -> None:
        """Links come last, so that no file can have been written through one."""
        for path, _, target in self.of_kind(LINK, stale):
            with self._reporting("link", path), Draft(self._place(path)) as draft:
                os.symlink(target, draft.path)
                draft.replace_target()
        changed = (
            self.of_kind(FILE, other_mode) + self.of_kind(FOLDER, sorted(stale + other_mode))[::-1]
        )
        for path, _, mode, *_ in changed:
            with self._reporting("set the mode of", path):
                if not os.path.islink(self._place(path)):
                    os.chmod(self._place(path), mode & MODE_BITS)

    def of_kind(self, kind: str, positions: Iterable[int]) -> list[Entry]:
        return [self.entries[each] for each in positions if self.entries[each][1] == kind]

    def _place(self, path: str) -> str:
        # Names that differ here may be one name to the file system, so the disk is asked.
        folder = path.rpartition("/")[0]
        if folder not in self._real_folders:
            if not stat.S_ISDIR(os.lstat(self._place(folder)).st_mode):
                raise NotADirectoryError(0, f"{folder} is no folder")
            self._real_folders.add(folder)
        return os.path.join(self.root, path)

    @contextmanager
    def _reporting(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            self.problems.append(f"Cannot {verb} {os.path.join(self.root, path)}: {cause}.")


def _chunks(line: Line, size: int, on_bytes: Callable[[int], object]) -> Iterator[bytes]:
    while size:
        chunk = line.read(min(size, _CHUNK))
        size -= len(chunk)
        on_bytes(len(chunk))
        yield chunk


def _write(file: IO[bytes], chunks: Iterable[bytes]) -> None:
    for chunk in chunks:
        file.write(chunk)
    if file.tell() >= _WORTH_SYNCING:
        sync(file)
