"""What a preview, an update or a destroy did."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tpustack.base.errors import ExitCode
from tpustack.engine.diagnostics import Diagnostic, Errors
from tpustack.engine.live import EngineRun
from tpustack.engine.state import SLICE, Json

_ALWAYS_COUNTED = ("create", "update", "replace", "delete", "same")
_NO_CHANGE = ("same", "read", "refresh")


@dataclass(frozen=True)
class Outcome:
    stack: str
    exit_code: int = ExitCode.DONE
    counts: dict[str, int] = field(default_factory=dict)
    """Resources by Pulumi's name for what happened to them, or in a preview what would."""
    errors: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    """The keys of the TPUs that still wait for capacity."""
    cost: Json | None = None
    """In a preview: the estimate for what the file declares."""

    @property
    def changes(self) -> dict[str, int]:
        return {**dict.fromkeys(_ALWAYS_COUNTED, 0), **self.counts}

    @property
    def changed(self) -> bool:
        return any(count for kind, count in self.counts.items() if kind not in _NO_CHANGE)

    def to_json(self) -> dict[str, Any]:
        return {
            "stack": self.stack,
            "changed": self.changed,
            "changes": self.changes,
            "pending": self.pending,
            "errors": self.errors,
            **({} if self.cost is None else {"cost": self.cost}),
        }


def outcome_of(stack: str, run: EngineRun, *, planned: bool) -> Outcome:
    counts = _planned_counts(run) if planned else _applied_counts(run)
    if run.succeeded:
        pending = _pending_tpus(run)
        return Outcome(stack, ExitCode.PENDING if pending else ExitCode.DONE, counts, [], pending)
    errors = [each.text for each in filter(Errors().is_news, _diagnostics(run, "error"))]
    exit_code = ExitCode.INTERRUPTED if run.interrupted else ExitCode.FAILED
    return Outcome(stack, exit_code, counts, errors or run.stderr.strip().splitlines())


def _planned_counts(run: EngineRun) -> dict[str, int]:
    summaries = run.payloads("summaryEvent")
    return dict(summaries[-1].get("resourceChanges") or {}) if summaries else {}


def _applied_counts(run: EngineRun) -> dict[str, int]:
    """A run that ends in its preview has a summary too, though it changed nothing."""
    if any(step.get("planning") for step in run.payloads("resourcePreEvent")[-1:]):
        return {}
    if run.payloads("summaryEvent"):
        return _planned_counts(run)
    finished = (step for step in run.payloads("resOutputsEvent") if not step.get("planning"))
    return dict(Counter(step["metadata"]["op"] for step in finished))


def slices_after(run: EngineRun) -> dict[str, Json]:
    """The outputs of the TPUs that the run got through, by URN."""
    steps = [
        step["metadata"] for step in run.payloads("resOutputsEvent") if not step.get("planning")
    ]
    made = [step["new"] for step in steps if step["type"] == SLICE and step.get("new")]
    return {resource["urn"]: resource.get("outputs") or {} for resource in made}


def messages_by_urn(run: EngineRun, severity: str) -> dict[str, list[str]]:
    messages: dict[str, list[str]] = {}
    for each in _diagnostics(run, severity):
        messages.setdefault(each.urn, []).append(each.text)
    return messages


def _diagnostics(run: EngineRun, severity: str) -> list[Diagnostic]:
    payloads = run.payloads("diagnosticEvent")
    return [Diagnostic.of(each) for each in payloads if each.get("severity") == severity]


def _pending_tpus(run: EngineRun) -> list[str]:
    tpus = slices_after(run).items()
    return sorted(tpu.get("key", urn) for urn, tpu in tpus if tpu.get("phase") == "pending")
