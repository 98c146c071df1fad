"""A snapshot for programs and logs: JSON, or plain lines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tpustack.base.times import format_time
from tpustack.ops.top.board import Frame, WorkerRow
from tpustack.worker.probe.readings import UNKNOWN, amount_text, percent_text


def as_json(snapshot: Frame) -> dict[str, Any]:
    workers = [_worker(worker) for worker in snapshot.workers]
    return {
        "time": format_time(),
        "source": snapshot.source,
        "workers": workers,
        "notes": snapshot.notes,
    }


def _worker(worker: WorkerRow) -> dict[str, Any]:
    reading = worker.reading
    return {
        "name": worker.name,
        "duty_percent": reading.duty_percent,
        "mxu_percent": reading.mxu_percent,
        "chips": [
            {
                "duty_percent": chip.duty_percent,
                **_bytes("memory", chip.memory_used, chip.memory_total),
            }
            for chip in reading.chips
        ],
        "cpu_percent": reading.cpu_percent,
        **_bytes("ram", reading.ram_used, reading.ram_total),
        "holders": None if worker.holders is None else [vars(each) for each in worker.holders],
        "straggler": worker.is_straggler,
        "error": str(worker.error) if worker.error else None,
    }


def _bytes(name: str, used: float | None, whole: float | None) -> dict[str, int | None]:
    amounts = {f"{name}_used": used, f"{name}_total": whole}
    return {key: None if amount is None else int(amount) for key, amount in amounts.items()}


def as_lines(snapshot: Frame) -> Iterator[str]:
    now, width = format_time(), max(len(worker.name) for worker in snapshot.workers)
    for worker in snapshot.workers:
        reading = worker.reading
        chips = " ".join(percent_text(chip.duty_percent) for chip in reading.chips)
        parts = [
            f"{now} {worker.name:<{width}}",
            f"duty {percent_text(reading.duty_percent)}",
            "" if reading.duty_percent is None else f"chips {chips}",
            "" if reading.mxu_percent is None else f"mxu {percent_text(reading.mxu_percent)}",
            f"hbm {amount_text(*reading.memory)}",
            f"cpu {percent_text(reading.cpu_percent)}",
            f"ram {amount_text(reading.ram_used, reading.ram_total)}",
            f"held by {holders_text(worker)}",
            "STRAGGLER" if worker.is_straggler else "",
            f"error: {error_text(worker)}" if worker.error else "",
        ]
        yield "  ".join(filter(None, parts))


def holders_text(worker: WorkerRow) -> str:
    return UNKNOWN if worker.holders is None else ", ".join(map(str, worker.holders)) or "nobody"


def error_text(worker: WorkerRow) -> str:
    return " ".join(str(worker.error).split())
