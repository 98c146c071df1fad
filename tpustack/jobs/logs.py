"""Shows a job's logs: from its workers, and for a declared job also from its bucket."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tpustack.base.parallel import parallel_map
from tpustack.google import objects
from tpustack.jobs.progress import label_of
from tpustack.jobs.record import JobStore, RunRecord
from tpustack.jobs.remote import ask, on_all
from tpustack.jobs.survey import KeeperStatus
from tpustack.remote.output import LabelledOutput, LineSplitter, printable
from tpustack.ssh.host import Host

if TYPE_CHECKING:
    from tpustack.ssh.connections import Connections

_PIECES_AT_ONCE = 8


@dataclass(frozen=True)
class StoredLog:
    """Of one worker in one attempt."""

    bucket: str
    record: RunRecord
    attempt: int
    worker: str
    pieces: list[tuple[int, str]] = field(default_factory=list)
    """Where each begins, and its object."""

    def content(self, first: int = 0) -> Iterator[bytes]:
        """From the piece `first` on. After a crash of the worker, pieces may overlap."""
        end = 0
        for at in range(first, len(self.pieces), _PIECES_AT_ONCE):
            batch = self.pieces[at : at + _PIECES_AT_ONCE]
            found = parallel_map(lambda piece: objects.content_of(self.bucket, piece[1]), batch)
            for (start, _), data in zip(batch, found, strict=True):
                yield data[max(end - start, 0) :]
                end = max(end, start + len(data))

    def last(self, lines: int) -> bytes:
        count = 1
        while lines:
            found = b"".join(self.content(max(len(self.pieces) - count, 0))).splitlines(True)
            if len(found) > lines or count >= len(self.pieces):
                return b"".join(found[-lines:])
            count *= 4
        return b""


def stored_logs(store: JobStore, records: Sequence[RunRecord]) -> list[StoredLog]:
    """In the order of `records`, then of attempts, then of workers."""
    by_run = {record.run_id: record for record in records}
    prefix = f"{store.folder}/logs/"
    logs: dict[tuple[int, int, int, str], StoredLog] = {}
    only = f"{records[0].run_id}/" if len(records) == 1 else ""
    for name in sorted(objects.list_objects(store.bucket, prefix + only)) if records else ():
        match name.removeprefix(prefix).split("/"):
            case [run, attempt, key, index, start] if (attempt + index + start).isdecimal():
                if run in by_run and attempt and index and start:
                    log = StoredLog(store.bucket, by_run[run], int(attempt), f"{key}/{index}")
                    order = list(by_run).index(run), int(attempt), int(index), key
                    logs.setdefault(order, log).pieces.append((int(start), name))
    return [logs[order] for order in sorted(logs)]


class LogPrinter:
    def __init__(self, output: LabelledOutput, lines: int | None, attempt: int | None) -> None:
        self._output, self._lines, self._attempt = output, lines, attempt
        self._shown: dict[str, list[str]] = {}
        self._headed: set[tuple[str, int]] = set()
        self._turn = threading.Lock()

    def show_stored(self, log: StoredLog) -> None:
        run = {"runId": log.record.run_id, "attempt": log.attempt}
        stream = self._open(log.worker, {**run, "variables": log.record.variables})
        for data in log.content() if self._lines is None else [log.last(self._lines)]:
            stream.write(data)
        stream.close()
        self._shown.setdefault(log.worker, []).append(f"{log.record.run_id}/{log.attempt}")

    def show_live(
        self,
        name: str,
        workers: Mapping[Host, KeeperStatus],
        connections: Connections,
        follow: bool,
    ) -> None:
        """One worker after another; with `follow`, all at once until the job ends."""

        def show(host: Host) -> None:
            status = workers[host]
            is_single = not status.get("store")  # else the worker says where each attempt begins
            if is_single and self._attempt not in (None, status["attempt"]):
                return
            stream = self._open(host.name, status if is_single else {})

            def receive(message: dict[str, Any], data: bytes) -> None:
                nonlocal stream
                if "begins" in message:
                    stream.close()
                    stream = self._open(host.name, message["begins"])
                stream.write(data)

            how = {"follow": follow, "lines": self._lines, "attempt": self._attempt}
            skip = self._shown.get(host.name, [])
            ask(host, connections, "logs", receive, name=name, skip=skip, **how)
            stream.close()

        for group in [list(workers)] if follow else [[host] for host in workers]:
            on_all(group, show, connections)

    def _open(self, worker: str, run: Mapping[str, Any]) -> _Stream:
        if variables := run.get("variables"):
            again = f", attempt {run['attempt']}" if run["attempt"] > 1 else ""
            return _Stream(self._output, f"{worker} {label_of(variables)}{again}")
        with self._turn:
            if run.get("runId") and (run["runId"], run["attempt"]) not in self._headed:
                self._headed.add((run["runId"], run["attempt"]))
                self._output.note(printable(f"Attempt {run['attempt']} of run {run['runId']}:"))
        return _Stream(self._output, worker)


class _Stream:
    def __init__(self, output: LabelledOutput, label: str) -> None:
        self._output, self._splitter = output, LineSplitter()
        self._source = Host(printable(label), address="")

    def write(self, data: bytes) -> None:
        self._output.write(self._source, "stdout", self._splitter.feed(data))
        if self._output.error:
            raise self._output.error

    def close(self) -> None:
        self._output.write(self._source, "stdout", self._splitter.finish())
