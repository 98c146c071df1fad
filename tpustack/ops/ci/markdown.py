"""A plan as a pull request's comment. Every word that is not ours is set as code."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence

from tpustack.engine.losses import LOST
from tpustack.engine.plan import JobChange, Plan, ResourceChange
from tpustack.engine.state import Json
from tpustack.playbook.run.display import by_text, listed

# In bytes. Together with the lines of fixed size, they stay under GitHub's 65,536.
_ROOM = {
    "Loss": 16_000,
    "Errors": 8_000,
    "Warnings": 5_000,
    "Cloud": 12_000,
    "Software": 12_000,
    "Jobs": 4_000,
}
_JOB_VERBS = {"create": "Add", "delete": "Remove"}
_LONGEST_LINE, _LONGEST_BLOCK = 1_500, 4_000
_VERBS = {"forget": "Leave in the cloud, untracked:", "import": "Take back"}
_FAILED = "**The preview failed, so `up` would too. It may have missed changes and losses.**"


def render(plan: Plan) -> str:
    losses = [f"- **{_subject(c)}**: {code(c.loss)}" for c in plan.changes if c.loss]
    losses += [f"- {code(text)}" for text in plan.warnings if LOST in text]
    warnings = [f"- {code(text)}" for text in plan.warnings if LOST not in text]
    parts = [_title(plan.outcome.stack)]
    if losses:
        parts += ["> [!CAUTION]\n> Merging this loses a TPU or data.", *_section("Loss", losses)]
    if plan.outcome.exit_code:
        parts += [_FAILED, *_section("Errors", [block(text) for text in plan.outcome.errors])]
    elif not losses:
        parts.append("No TPU or data is lost." if plan.outcome.changed else "Nothing changes.")
    parts += _section("Cloud", [_cloud_line(change) for change in plan.changes])
    parts += _section("Software", list(_software_lines(plan)))
    parts += _section("Jobs", [_job_line(job) for job in plan.jobs])
    parts += ["### Cost", _cost(plan.applied_cost, plan.outcome.cost or {})]
    parts += _section("Warnings", warnings)
    return "\n\n".join(parts) + "\n"


def render_refusal(stack: str | None, error: str) -> str:
    """For a preview that could not start."""
    return "\n\n".join([_title(stack), _FAILED, block(error)]) + "\n"


def code(text: str) -> str:
    """GitHub makes no link, mention, emoji or markup of what is in a code span."""
    line = _cut(_visible(" ".join(text.split())), _LONGEST_LINE) or " "
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def block(text: str) -> str:
    lines = _cut("\n".join(map(_visible, text.expandtabs().splitlines())), _LONGEST_BLOCK)
    fence = _fence(lines, 3)
    return f"{fence}text\n{lines}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _visible(line: str) -> str:
    """Without control characters, or those that reorder what a reviewer reads."""
    line = "".join("?" if unicodedata.category(each)[0] == "C" else each for each in line)
    return re.sub("`{9,}", "````````…", line)  # GitHub ignores a very long fence


def _cut(text: str, size: int) -> str:
    data = text.encode()
    return text if len(data) <= size else data[:size].decode(errors="ignore") + "…"


def _title(stack: str | None) -> str:
    return f"## Preview of {code(stack)}" if stack else "## Preview"


def _section(title: str, entries: Sequence[str]) -> list[str]:
    """Whole entries only, so that no cut leaves a span or a block open."""
    if not entries:
        return []
    shown, room = [], _ROOM[title]
    for entry in entries:
        room -= len(entry.encode()) + 1
        if room < 0:
            break
        shown.append(entry)
    hidden = len(entries) - len(shown)
    more = [f"**And {hidden} more**, which the run's log shows."] if hidden else []
    return [f"### {title}", "\n".join(shown), *more]


def _subject(change: ResourceChange) -> str:
    verb = _VERBS.get(change.operation, change.operation.capitalize())
    kind = change.kind if change.kind.isalnum() else code(change.kind)
    return f"{verb} {kind} {code(change.name)}"


def _cloud_line(change: ResourceChange) -> str:
    cause = f", for {code(', '.join(change.properties))}" if change.properties else ""
    return f"- {_subject(change)}{cause}"


def _job_line(job: JobChange) -> str:
    verb = _JOB_VERBS.get(job.operation, "Update")
    notes = f": {code(' '.join(dict.fromkeys(job.notes)))}" if job.notes else ""
    return f"- {verb} {code(job.name)} on {code(job.tpu)}{notes}"


def _software_lines(plan: Plan) -> Iterator[str]:
    by_host = {host: "; ".join(tasks) for host, tasks in plan.tasks.items()}
    for tasks, hosts in by_text(by_host).items():
        yield f"- {code(listed(hosts))}: {code(tasks)}"
    for key, tasks in plan.new_hosts.items():
        yield f"- Every host of {code(key)} runs all tasks: {code(tasks)}"


def _cost(applied: Json | None, planned: Json) -> str:
    after = planned.get("per_hour", 0)
    if applied is None:
        line = f"About ${after:,.2f} an hour. The last `up` recorded no estimate to compare with."
    else:
        before = applied.get("per_hour", 0)
        change = round(after, 2) - round(before, 2)
        difference = f"{'+' if change > 0 else '-'}${abs(change):,.2f} an hour"
        # Two dollar signs in one line would make a formula of what lies between them.
        line = (
            f"**{code(difference) if change else 'No change'}**: an estimated "
            f"{code(f'${before:,.2f}')} before, and {code(f'${after:,.2f}')} after."
        )
    unknown = dict.fromkeys([*planned.get("unknown", ()), *(applied or {}).get("unknown", ())])
    if unknown:
        line += f" That leaves out what has no known price: {code(', '.join(unknown))}."
    return line
