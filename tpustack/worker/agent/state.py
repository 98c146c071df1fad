"""What the agent keeps on a host, under ~/.tpustack."""

from __future__ import annotations

import json
import os

from .declare import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = 1
_SHARED_BY_ALL_USERS = "/run/lock"


def state_path(*parts: str) -> str:
    return os.path.join(os.path.expanduser("~"), ".tpustack", *parts)


def read_record(path: str) -> dict[str, Any]:
    """A record that `write_record` wrote, or nothing if it is missing or damaged."""
    try:
        with open(path, "rb") as file:
            record = json.load(file)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    if not isinstance(record, dict):
        return {}
    if record.get("format", FORMAT) != FORMAT:
        raise Failure(f"{path} was written by a newer tpustack. Upgrade tpustack.")
    return record


def write_record(path: str, record: dict[str, Any]) -> None:
    from ..atomic import write_whole

    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_whole(path, json.dumps({**record, "format": FORMAT}, indent=1), durable=True)


def owed_handlers() -> list[str]:
    """Handlers that were notified, in this play or an earlier one, and have not yet succeeded."""
    return list(read_record(state_path("handlers.json")).get("owed", []))


def update_owed_handlers(add: list[str], remove: list[str]) -> None:
    before = set(owed_handlers())
    after = before.union(add).difference(remove)
    if before and not after:
        os.unlink(state_path("handlers.json"))
    elif after != before:
        write_record(state_path("handlers.json"), {"owed": sorted(after)})


class Turn:
    """The right to change this host. The kernel takes it back when the agent ends."""

    def __init__(self) -> None:
        self._folder: int | None = None

    def take(self, wait: bool) -> bool:
        import fcntl

        if self._folder is None:
            os.makedirs(state_path(), exist_ok=True)
            is_shared = os.access(_SHARED_BY_ALL_USERS, os.R_OK)
            self._folder = os.open(_SHARED_BY_ALL_USERS if is_shared else state_path(), os.O_RDONLY)
        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def give_up(self) -> None:
        if self._folder is not None:
            os.close(self._folder)
            self._folder = None
