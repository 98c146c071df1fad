"""A preview as what a person decides on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tpustack.catalog.prices import dollars
from tpustack.engine.plan import ALL_TASKS
from tpustack.engine.state import CONVERGENCE, ENVIRONMENT, JOB, SLICE, Json, name_in
from tpustack.ops.display.steps import NOUNS, RECORDS, Step, Steps, known

_IMPLIED_PLAYBOOKS = ("environment", "mounts")
_OBSERVED = ("phase", "workers", "requests")
_ORDER = ("TPU", "VM", "bucket", "disk", "software", "job")
_INDENT = " " * 11


class _Row(NamedTuple):
    verb: str
    noun: str
    detail: str
    notes: tuple[str, ...]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def plan_lines(steps: Steps, notes: Mapping[str, Sequence[str]]) -> list[str]:
    """`notes` has what was said of each resource that changes, by its name. Like rows share one."""
    rows: dict[_Row, list[str]] = {}
    for step in steps:
        if step.change and not _is_support(step):
            rows.setdefault(_row(step, notes.get(step.urn, ())), []).append(step.name)
    lines = []
    for row in sorted(rows, key=lambda row: (_rank(row.noun), row.noun, min(rows[row]))):
        names = ", ".join(sorted(rows[row], key=lambda name: (len(name), name)))
        lines.append(f"  {row.verb:9}{row.noun} {names}{f': {row.detail}' if row.detail else ''}")
        lines += [f"{_INDENT}  {line}" for note in row.notes for line in note.splitlines()]
    return lines + _support_line([step for step in steps if step.change and _is_support(step)])


def has_a_row(step: Step) -> bool:
    return bool(step.change) and not _is_support(step)


def estimate_lines(steps: Steps) -> Iterator[str]:
    for environment in steps.of(ENVIRONMENT):
        if not (cost := environment.outputs.get("cost")):
            continue
        now, before = cost["per_hour"], (environment.old_outputs.get("cost") or cost)["per_hour"]
        change = f", {'up' if now > before else 'down'} from {dollars(before)}"
        yield (
            f"Estimate: {dollars(now)} an hour{change * (dollars(now) != dollars(before))}. "
            "Traffic and buckets are billed by use."
        )
        for item in cost["items"]:
            if item.get("per_hour") is None:
                yield f"  That leaves out {item['name']}. Set {item['price']} under `prices`."


def _rank(noun: str) -> int:
    return next((at for at, each in enumerate(_ORDER) if noun.startswith(each)), len(_ORDER))


def _is_support(step: Step) -> bool:
    """Deleting a Convergence or a Job changes nothing on the workers."""
    return bool(step.support) or (step.type in (CONVERGENCE, JOB) and step.change == "delete")


def _row(step: Step, notes: Sequence[str]) -> _Row:
    verb, noun = str(step.change), NOUNS.get(step.type, step.type)
    detail = _differences(step) if verb != "create" else _placed(step.inputs) * (step.type in NOUNS)
    if step.type == SLICE:
        verb, detail = _of_tpu(step)
    elif step.type == CONVERGENCE:
        verb, noun, detail = "set up", "software on", _playbooks(step, notes)
        notes = [note for note in notes if not note.startswith(ALL_TASKS)]
    elif step.type == JOB:
        verb = "add" if verb == "create" else verb
        noun, detail = f"job {step.inputs.get('name')} on", ""
    elif verb == "delete" and step.old.get("retainOnDelete"):
        verb, detail = "keep", "it is still billed"
    elif verb == "import":
        verb, detail = "reuse", ""
    return _Row(verb, noun, detail, tuple(notes))


def _of_tpu(step: Step) -> tuple[str, str]:
    was = step.old_outputs.get("phase")
    if step.change == "delete":
        return "delete", _described(step.inputs, step.old_outputs.get("zone"))
    if step.outputs.get("phase") == "released" and was != "released":
        return ("release", "") if step.old else ("add", "released, so nothing is made")
    if step.change == "create":
        return "adopt" if step.inputs.get("adopt") else "create", _described(step.inputs)
    if step.change == "replace":
        return "replace", _differences(step)
    if "phase" in step.differences and step.outputs.get("phase") != "ready":
        return "recover" if was == "ready" else "request", _described(step.inputs)
    return "update", _differences(step) or "only what the state records of it"


def _described(tpu: Json, zone: str | None = None) -> str:
    slices = known(tpu.get("slices")) or 1
    size = f"{slices} x " * (slices > 1) + (known(tpu.get("type")) or "a type not known yet")
    zones = zone or " or ".join(filter(None, map(known, known(tpu.get("zones")) or ())))
    return ", ".join(filter(None, (size, known(tpu.get("capacity")), zones and f"in {zones}")))


def _placed(inputs: Json) -> str:
    size, place = known(inputs.get("size")), known(inputs.get("zone") or inputs.get("location"))
    return ", ".join(filter(None, (size and f"{size} GB", place and f"in {place}".lower())))


def _differences(step: Step) -> str:
    """Values are shown only of a TPU, whose inputs are known to be short and public."""
    parts = []
    for key in (each for each in step.differences if step.type != SLICE or each not in _OBSERVED):
        old, new = (known((each.get("inputs") or {}).get(key)) for each in (step.old, step.new))
        is_plain = step.type == SLICE and all(isinstance(each, str | int) for each in (old, new))
        parts.append(f"{key} from {old} to {new}" if is_plain and old != new else key)
    return ", ".join(parts)


def _playbooks(step: Step, notes: Sequence[str]) -> str:
    uses = known(step.inputs.get("playbooks")) or ()
    sources = [str(use.get("source")) for use in uses]
    if "hosts" not in step.inputs:
        sources = [each for each in sources if each not in _IMPLIED_PLAYBOOKS] or sources
    every = next((note for note in notes if note.startswith(ALL_TASKS)), None)
    tasks = f" ({counted(every.count('; ') + 1, 'task')})" if every else ""
    if not notes and {"digest", "playbooks", "env"} & {*step.differences}:
        tasks = " (changed since the last `up`)"
    return f"{', '.join(dict.fromkeys(sources)) or name_in(step.urn)}{tasks}"


def _support_line(steps: Sequence[Step]) -> list[str]:
    if not steps:
        return []
    (verb, number), *others = Counter(str(step.change) for step in steps).most_common()
    also = "".join(f", {other} {count}" for other, count in others)
    sorts = sorted({step.support or RECORDS for step in steps} - {RECORDS}, key=str.lower)
    return [
        f"  {verb:9}{counted(number, 'supporting resource')}{also}: {', '.join(sorts) or RECORDS}"
    ]
