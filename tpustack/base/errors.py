"""Expected failures: each is printed as a few lines, with no traceback, and has an exit code."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    PENDING = 3
    UNREACHABLE = 4
    DRIFTED = 5
    INTERRUPTED = 130


@dataclass(frozen=True)
class Problem:
    """One thing wrong with the user's input. `code` is stable, for scripts; `message` is not."""

    code: str
    message: str
    file: str | None = None
    line: int | None = None
    level: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.file, self.line) if part)
        return f"{place} {self.level}: {self.message}".lstrip()


class TpustackError(Exception):
    """Something went wrong that is no bug. The message says what, where and what to do."""

    exit_code: int = ExitCode.FAILED


class BadInput(TpustackError):
    """Every problem found in a file or in arguments. Nothing was changed."""

    exit_code = ExitCode.BAD_INPUT

    def __init__(self, problems: str | Iterable[Problem]) -> None:
        if isinstance(problems, str):
            self.problems = [Problem("bad-argument", problems)]
            super().__init__(problems)
        else:
            self.problems = list(problems)
            super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def of(cls, code: str, message: str, file: object = None, line: int | None = None) -> BadInput:
        return cls([Problem(code, message, None if file is None else str(file), line)])


class Unreachable(TpustackError):
    """A host could not be reached, or was lost."""

    exit_code = ExitCode.UNREACHABLE


class Cancelled(TpustackError):
    """The user asked to stop."""

    exit_code = ExitCode.INTERRUPTED


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence to append to an error: the nearest choice, else all of them if they are few."""
    options = sorted(choices)
    if nearest := difflib.get_close_matches(str(word), options, n=1):
        return f" Did you mean '{nearest[0]}'?"
    return f" Choose from: {', '.join(options)}." if 0 < len(options) <= 24 else ""
