"""Lines that stay, and beneath them a row for each thing that is under way."""

from __future__ import annotations

import re
import sys
import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import RenderableType

_WORTH_A_LINE_AFTER = 2.0
_COLOURS = {
    r"^(error:|Failed|  (delete|replace|release)\b)|will be lost": "red",
    r"^(warning:|Interrupted)": "yellow",
    r"^(Done|  (create|add|set up)\b)|(?<=: )ready(?= in )": "green",
    r"(?<=  )# .*": "dim",
    r"^(Plan for|Next:|Kept).*|^Estimate: \S+ an hour": "bold",
}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def screen_on(stream: IO[Any] | None) -> Screen:
    stream = stream or sys.stdout
    if stream.isatty() and (terminal := _Terminal(stream)).can_redraw:
        return terminal
    return Screen(stream)


class Screen:
    """For a log. A row becomes a line once it has stood for a moment, and never twice."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream = stream
        self._turn = threading.RLock()
        self._rows: dict[str, tuple[str, float]] = {}
        self._said: set[str] = set()
        self._ends_blank = True
        self._idle = ("", "", 0.0)

    def say(self, *lines: str) -> None:
        """An empty line only parts what comes before it from what comes after."""
        for line in lines:
            if line or not self._ends_blank:
                with suppress(OSError, ValueError):  # a closed pipe must not stop an update
                    self._write(line)
            self._ends_blank = not line

    def show_when_idle(self, subject: str, text: str) -> None:
        """A terminal's sign of life while it has no other row."""
        self._idle = (subject, text, time.monotonic())

    def say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self.say(line)

    def show(self, subject: str, text: str, *, matters: bool = False) -> None:
        """What `matters` gets into a log however soon it is over."""
        with self._turn:
            if self._rows.get(subject, ("",))[0] != text:
                self._rows[subject] = (text, time.monotonic())
            if matters:
                self._log(subject, text)

    def clear(self, subject: str) -> None:
        with self._turn:
            self._rows.pop(subject, None)

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()

        def log_lasting_rows() -> None:
            while not ended.wait(_WORTH_A_LINE_AFTER / 4):
                with self._turn:
                    for subject, (text, since) in self._rows.items():
                        if time.monotonic() - since > _WORTH_A_LINE_AFTER:
                            self._log(subject, text)

        threading.Thread(target=log_lasting_rows, daemon=True).start()
        try:
            yield
        finally:
            with self._turn:
                ended.set()
                self._rows.clear()

    def _write(self, lines: str) -> None:
        with self._turn:
            print(lines, file=self._stream, flush=True)

    def _log(self, subject: str, text: str) -> None:
        self.say_once(f"{subject}: {text}")


class _Terminal(Screen):
    def __init__(self, stream: IO[Any]) -> None:
        from rich.console import Console

        super().__init__(stream)
        self._console = Console(file=stream, markup=False, highlight=False, emoji=False)
        self.can_redraw = self._console.is_interactive

    def _write(self, lines: str) -> None:
        from rich.text import Text

        for line in lines.split("\n"):
            text = Text.from_ansi(self._folded(line))
            for pattern, style in _COLOURS.items():
                text.highlight_regex(pattern, style)
            self._console.print(text, soft_wrap=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        from rich.live import Live

        live = Live(
            console=self._console,
            get_renderable=self._board,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=sys.stderr.isatty(),
        )
        try:
            with live:
                yield
        finally:
            self._rows.clear()

    def _log(self, subject: str, text: str) -> None:
        """The row has shown it."""

    def _folded(self, line: str) -> str:
        """Between words, and under the start of the text that it continues."""
        if len(line) <= self._console.width:
            return line
        start = re.match(r"  \S+( \S+)? {2,}| *", line)
        return textwrap.fill(
            line,
            self._console.width,
            subsequent_indent=" " * max(2, start.end() if start else 0),
            break_long_words=False,
            break_on_hyphens=False,
        )

    def _board(self) -> RenderableType:
        from rich.text import Text

        with self._turn:
            rows = sorted(self._rows.items())
        if not rows and self._idle[0]:
            rows = [(self._idle[0], self._idle[1:])]
        lines, width = [], max((len(subject) for subject, _ in rows), default=0)
        for subject, (text, since) in rows:
            line = Text.assemble((f"{subject:{width}}", "bold"), "  ", " ".join(text.split()))
            lasted = f"  {duration(time.monotonic() - since)}"
            line.truncate(max(self._console.width - len(lasted) - 1, 1), overflow="ellipsis")
            lines.append(line.append(lasted, "dim"))
        return Text("\n").join(lines)
