"""Readings over SSH: one probe on each worker, sent over stdin and never installed."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.ops.top.board import Board, HolderSummary
from tpustack.remote.output import printable
from tpustack.remote.process import WorkerProcess
from tpustack.remote.program import Program
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host
from tpustack.worker.probe.readings import Chip, Reading

_RETRY_SECONDS = 5
_GRACE_SECONDS = 15


@contextmanager
def watch_over_ssh(
    hosts: Sequence[Host], connections: Connections, interval: float
) -> Iterator[Board]:
    """The probes end when `connections` is closed."""
    tpus = {host.name: host.tpu.get("key", "") for host in hosts}
    board, stop = Board("ssh", tpus, 2 * interval + _GRACE_SECONDS), threading.Event()

    probe = Program("probe.main", f"main({interval!r})")

    def follow(host: Host) -> None:
        while not stop.is_set():
            try:
                for message in _messages(probe, host, connections, interval, stop):
                    board.post(host.name, *_parse(message))
            except TpustackError as error:
                board.post(host.name, error=error)
            except Exception as error:  # a dead thread would leave --once waiting for ever
                board.post(host.name, error=TpustackError(f"Cannot read {host.name}: {error!r}"))
            stop.wait(_RETRY_SECONDS)

    for host in hosts:
        threading.Thread(target=follow, args=[host], name=host.name, daemon=True).start()
    try:
        yield board
    finally:
        stop.set()


def _messages(
    probe: Program, host: Host, connections: Connections, interval: float, stop: threading.Event
) -> Iterator[dict[str, Any]]:
    """Ends only by raising why there are no more."""

    def on_end(said: str) -> TpustackError:
        return TpustackError(f"The probe on {host.name} ended: {said or 'it was stopped'}.")

    connection, silence = connections.open(host, cancel=stop), 2 * (interval + _GRACE_SECONDS)
    process = WorkerProcess(probe, host, connection, on_end, silence_seconds=silence)
    with closing(process):
        while True:
            yield process.receive()


def _parse(message: dict[str, Any]) -> tuple[Reading, tuple[HolderSummary, ...] | None]:
    fields, held = message["reading"], message["holders"]
    chips = [Chip(**_numbers(chip)) for chip in dict(fields)["chips"]]
    reading = Reading(**_numbers({**fields, "chips": None}))
    reading.chips = chips
    if held is None:
        return reading, None
    return reading, tuple(
        HolderSummary(int(each["pid"]), printable(each["user"]), printable(each["program"]))
        for each in held
    )


def _numbers(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: None if value is None else float(value) for name, value in dict(fields).items()}
