"""When a board is looked at."""

from __future__ import annotations

import time
from collections.abc import Iterator

from tpustack.ops.top.board import Board, Frame

_FIRST_WAIT_SECONDS = 3


def when_all_have_answered(board: Board) -> Frame:
    while not board.has_heard_all.wait(1):  # Windows delivers no Ctrl-C to an endless wait
        pass
    return board.snapshot()


def every(board: Board, interval: float, duration: float | None) -> Iterator[Frame]:
    """A slow worker holds the first one up only briefly, and is unknown until it answers."""
    board.has_heard_all.wait(_FIRST_WAIT_SECONDS)
    end = time.monotonic() + (float("inf") if duration is None else duration)
    yield board.snapshot()
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(interval, left))
        yield board.snapshot()
