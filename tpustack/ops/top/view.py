"""A snapshot on a terminal, in the most detail that fits: by chip, by worker, or as a grid."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from tpustack.ops.top.board import Frame, WorkerRow
from tpustack.ops.top.report import error_text, holders_text
from tpustack.worker.probe.readings import (
    UNKNOWN,
    amount_text,
    mean,
    memory_of,
    percent_text,
    share,
)

_SOURCES = {"ssh": "over SSH", "cloud": "Cloud Monitoring, up to 5 min old"}
DUTY, MEMORY, HOST, FAINT, ALARM = "green", "yellow", "blue", "bright_black", "bold red"
_GAP = "  "
_FIGURE_WIDTH = 5
_HOLDER_WIDTH = 28
_NARROWEST_BAR, _WIDEST_BAR = 9, 25
_MOST_NAMED = 6


def render(snapshot: Frame, width: int, height: int) -> Text:
    workers, summary, remarks = snapshot.workers, _summary(snapshot), list(_remarks(snapshot))
    room = height - len(remarks) - 2
    if len(workers) <= room:
        with_chips = sum(1 + len(worker.reading.chips) for worker in workers) <= room
        body = list(_table(workers, width, with_chips))
    else:
        remarks.insert(0, _holders(workers))
        body = list(_grid(workers, width, max(room - 1, 1)))
    lines = [summary, *body, *remarks]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Text("\n", no_wrap=True).join(lines)


def _summary(snapshot: Frame) -> Text:
    readings = [worker.reading for worker in snapshot.workers]
    busy = percent_text(mean(reading.busy_percent for reading in readings))
    memory = percent_text(share(*memory_of(chip for each in readings for chip in each.chips)))
    cpu = percent_text(mean(reading.cpu_percent for reading in readings))
    ram = percent_text(mean(share(each.ram_used, each.ram_total) for each in readings))
    count = f"{len(readings)} worker{'s' * (len(readings) > 1)}"
    figures = f"  duty {busy}  HBM {memory}  CPU {cpu}  RAM {ram}  "
    return Text.assemble((count, "bold"), figures, (_SOURCES[snapshot.source], FAINT))


def _remarks(snapshot: Frame) -> Iterator[Text]:
    if slow := [worker for worker in snapshot.workers if worker.is_straggler]:
        yield Text(f"! straggler: {_names(slow)}", ALARM)
    if lost := [worker for worker in snapshot.workers if worker.error]:
        yield Text(f"✗ no answer: {_names(lost)}", ALARM)
        yield Text(f"  {error_text(lost[0])}")
    silent = [w for w in snapshot.workers if w.holders == () and w.reading.duty_percent is None]
    if any(worker.reading.chips for worker in silent):
        yield Text("libtpu reports only while a program holds the chips.", FAINT)
    yield from (Text(note, FAINT) for note in snapshot.notes)


def _names(workers: Sequence[WorkerRow]) -> str:
    more = len(workers) - _MOST_NAMED
    names = ", ".join(worker.name for worker in workers[:_MOST_NAMED])
    return f"{names} and {more} more" if more > 0 else names


def _holders(workers: Sequence[WorkerRow]) -> Text:
    def who(worker: WorkerRow) -> str:
        programs = {f"{each.program} ({each.user})" for each in worker.holders or ()}
        return " + ".join(sorted(programs)) or holders_text(worker)

    counts = Counter(map(who, workers)).most_common()
    return Text("held by " + ", ".join(f"{holder} on {count}" for holder, count in counts))


def _label(worker: WorkerRow, name: str, width: int) -> Text:
    mark = "✗" if worker.error else "!" if worker.is_straggler else " "
    return Text.assemble((f"{name:<{width}}{mark}", "" if mark == " " else ALARM))


def _table(workers: Sequence[WorkerRow], width: int, with_chips: bool) -> Iterator[Text]:
    names = max(len("  chip 0"), *(len(worker.name) for worker in workers))
    size = (width - names - _HOLDER_WIDTH - 1) // 4 - len(_GAP)
    size = min(max(size, _NARROWEST_BAR), _WIDEST_BAR)
    titles = [f"{title:<{size}}" for title in ("DUTY", "HBM", "CPU", "RAM")]
    yield Text(_GAP.join([f"{'WORKER':<{names + 1}}", *titles, "HELD BY"]), "bold")
    for worker in workers:
        reading = worker.reading
        ram = reading.ram_used, reading.ram_total
        cells = [
            _label(worker, worker.name, names),
            bar(reading.busy_percent, ALARM if worker.is_straggler else DUTY, size),
            bar(share(*reading.memory), MEMORY, size, amount_text(*reading.memory)),
            bar(reading.cpu_percent, HOST, size),
            bar(share(*ram), HOST, size, amount_text(*ram)),
            Text(holders_text(worker), "" if worker.holders else FAINT),
        ]
        yield Text(_GAP).join(cells)
        for index, chip in enumerate(reading.chips if with_chips else ()):
            memory = chip.memory_used, chip.memory_total
            cells = [
                Text(f"  chip {index}".ljust(names + 1), FAINT),
                bar(chip.duty_percent, DUTY, size),
                bar(share(*memory), MEMORY, size),
                Text("" if chip.memory_used is None else amount_text(*memory), FAINT),
            ]
            yield Text(_GAP).join(cells)


def _grid(workers: Sequence[WorkerRow], width: int, rows: int) -> Iterator[Text]:
    """Duty as a bar and memory as a figure. If some must be left out, trouble comes first."""
    stems = {worker.name.rstrip(string.digits) for worker in workers}
    shared = stems.pop() if len(stems) == 1 else ""
    names = {worker.name: worker.name.removeprefix(shared) for worker in workers}
    name_width = max(map(len, names.values()))
    around_bar = name_width + len("! 100%") + len(_GAP)
    most_columns = max((width + len(_GAP)) // (around_bar + _NARROWEST_BAR), 1)
    title = f"{shared}N: duty, then HBM" if shared else "duty, then HBM"
    if len(workers) > rows * most_columns:
        title += f"; {rows * most_columns} of {len(workers)} workers fit, trouble first"
        workers = sorted(workers, key=_urgency)[: rows * most_columns]
    columns = -(-len(workers) // rows)
    rows = -(-len(workers) // columns)
    size = min(max((width + len(_GAP)) // columns - around_bar, _NARROWEST_BAR), _WIDEST_BAR)

    def cell(worker: WorkerRow) -> Text:
        memory = share(*worker.reading.memory)
        return Text.assemble(
            _label(worker, names[worker.name].rjust(name_width), name_width),
            bar(worker.reading.busy_percent, ALARM if worker.is_straggler else DUTY, size),
            (f"{'?' if memory is None else percent_text(memory):>5}", MEMORY),
        )

    yield Text(title, "bold")
    for row in range(rows):
        yield Text(_GAP).join(map(cell, workers[row::rows]))


def _urgency(worker: WorkerRow) -> tuple[bool, bool, bool]:
    return not worker.error, not worker.is_straggler, worker.reading.busy_percent is not None


def bar(percent: float | None, colour: str, width: int, otherwise: str = UNKNOWN) -> Text:
    """An unknown value has no bar at all, so that it cannot be taken for 0."""
    if percent is None:
        return Text.assemble(
            (f"{otherwise:<{width}.{width}}", FAINT if otherwise == UNKNOWN else "")
        )
    length = width - _FIGURE_WIDTH
    full = round(length * min(max(percent, 0), 100) / 100)
    figure = f"{percent_text(percent):>{_FIGURE_WIDTH}}"
    return Text.assemble(("■" * full, colour), ("·" * (length - full), FAINT), figure)
