"""Turns results into counts and events. All output of a run passes here, and is masked here."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from typing import Any

from tpustack.playbook.model import Task
from tpustack.playbook.run.report import Event, HostReport, PlayReport, Status
from tpustack.playbook.secrets import Masker

Result = dict[str, Any]

_SHOWN_LINES = 20
_SHOWN_CHARACTERS = 4000
_NOT_SHOWN = (
    *("changed", "failed", "failed_when_result", "diff"),
    *("stdout_lines", "stderr_lines", "include_args"),
)


class Recorder:
    def __init__(
        self,
        report: PlayReport,
        mask: Masker,
        on_event: Callable[[Event], object] | None,
        is_verbose: bool = False,
    ) -> None:
        self._is_verbose = is_verbose
        self.mask = mask
        self._report = report
        self._on_event = on_event
        self._lock = threading.Lock()

    def emit(self, host: str, task: str, status: Status, message: str = "", diff: str = "") -> None:
        if self._on_event:
            event = Event(host, task, status, self._safe(message), self._safe(diff))
            with self._lock:
                self._on_event(event)

    def add_host(self, host: str) -> None:
        self._report.hosts[host] = HostReport()

    def note(self, text: str) -> None:
        with self._lock:
            if (safe := self._safe(text)) not in self._report.notes:
                self._report.notes.append(safe)

    def record(self, host: str, task: Task, result: Result, *, ignored: bool = False) -> None:
        """A failure is shown but not counted here, since a block may yet rescue it."""
        counts = self._report.hosts[host]
        if result.get("failed") and not ignored:
            self.emit(host, task.name, "failed", self.explain(task, result))
            return
        if result.get("skipped"):
            counts.skipped += 1
            self.emit(host, task.name, "skipped")
            return
        counts.ok += 1
        if result["changed"]:
            counts.changed += 1
            counts.changed_tasks.append(task.name)
        status: Status = "changed" if result["changed"] else "ok"
        if _went_wrong(result):
            self.emit(host, task.name, "ignored", self.explain(task, result))
        elif task.settings.no_log:
            self.emit(host, task.name, status)
        else:
            parts = parts_of(task, result)
            shown = "\n".join(_as_text(part["shown"]) for part in parts if "shown" in part)
            if self._is_verbose and not shown:
                shown = "\n".join(self._in_full(part) for part in parts)
            diffs = "".join(_unified(diff) for part in parts for diff in part.get("diff", ()))
            self.emit(host, task.name, status, shown, diffs)
            for note in (part["note"] for part in parts if "note" in part):
                self.note(note)

    def explain(self, task: Task, result: Result) -> str:
        if task.settings.no_log:
            return "The details are hidden by no_log."
        lines = []
        for part in filter(_went_wrong, parts_of(task, result)):
            item = f"For item {_as_text(part['label'])}: " if "label" in part else ""
            lines.append(f"{item}{_as_text(part.get('msg', ''))}")
            streams = {name: part[name] for name in ("stdout", "stderr") if part.get(name)}
            for name, text in streams.items():
                # Masked before it is cut, or half a secret could be left.
                whole = self._safe(_as_text(text))
                tail = whole[-_SHOWN_CHARACTERS:].splitlines()[-_SHOWN_LINES:]
                is_cut = not self._is_verbose and tail != whole.splitlines()
                if is_cut or len(streams) > 1:
                    lines.append(
                        f"{name} (its end; `play -v` shows more):" if is_cut else f"{name}:"
                    )
                lines += tail if is_cut else whole.splitlines()
        return "\n".join(lines)

    def _in_full(self, result: Result) -> str:
        shown = {name: value for name, value in result.items() if name not in _NOT_SHOWN}
        return _as_text(shown) if shown else ""

    def failed(self, host: str, task: Task, result: Result) -> None:
        where = f"'{task.name}' ({task.file}:{task.line})"
        self.stopped(host, f"{where} failed: {self.explain(task, result)}")

    def stopped(self, host: str, reason: str, *, unreachable: bool = False) -> None:
        report = self._report.hosts[host]
        report.error = self._safe(reason)
        report.unreachable, report.failed = (1, 0) if unreachable else (0, 1)

    def _safe(self, text: str) -> str:
        return self.mask(text).encode(errors="backslashreplace").decode()


def parts_of(task: Task, result: Result) -> list[Result]:
    """One result per item of a loop, or just the one."""
    parts: list[Result] = result.get("results", [result]) if task.loop is not None else [result]
    return parts


def _went_wrong(result: Result) -> bool:
    return bool(result.get("failed") or result.get("unreachable"))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _unified(diff: Mapping[str, str]) -> str:
    import difflib

    before, after = diff["before"].splitlines(), diff["after"].splitlines()
    lines = difflib.unified_diff(before, after, diff["subject"], diff["subject"], lineterm="")
    shown = "".join(f"{line}\n" for line in lines)
    return shown or f"{diff['subject']}: only its line ends differ\n"
