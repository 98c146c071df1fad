"""Follows the engine's events through one command."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tpustack.base.errors import ExitCode
from tpustack.engine.diagnostics import Diagnostic, Errors
from tpustack.engine.losses import LOST
from tpustack.engine.outcome import Outcome
from tpustack.engine.plan import ALL_TASKS
from tpustack.engine.state import CONVERGENCE, ENVIRONMENT, JOB, PLAYBOOK, SLICE, Json, State
from tpustack.ops.display import ending
from tpustack.ops.display.plan import estimate_lines, has_a_row, plan_lines
from tpustack.ops.display.screen import Screen, duration
from tpustack.ops.display.steps import NOUNS, Step, Steps, type_in

_CLOUD = "cloud"
_DOING = {"create": "creating", "update": "updating", "replace": "replacing", "delete": "deleting"}
_DETAILS = "`--verbose` shows Pulumi's own output."


class View:
    """A preview is shown whole when it ends, and an update as it goes."""

    def __init__(self, screen: Screen, stack: str, flag: str = "") -> None:
        self.screen, self._stack, self._flag = screen, stack, flag
        self._is_preview = self._has_plan = self._is_destroy = self._has_applied = False
        self._said_before: Counter[str] = Counter()
        self._here = f"({os.getcwd()}{os.sep}"  # as a task's file is named
        self._planned: list[Step] = []
        self._began = time.monotonic()
        self._begin()

    def _begin(self) -> None:
        self._steps, self._errors = Steps(), Errors()
        self._held: list[Diagnostic] = []
        self._said: Counter[str] = Counter()
        self._under_way: dict[str, Step] = {}
        self._failed: set[str] = set()
        self._has_summary = False

    @contextmanager
    def following(self, *, previews: bool) -> Iterator[View]:
        """For one run of the engine, which starts with a preview or does not."""
        self._is_preview, self._began = previews, time.monotonic()
        with self.screen.running():
            self.screen.show_when_idle(self._stack, "previewing" if previews else "working")
            try:
                yield self
            finally:
                if self._is_preview:  # the engine did not get to its end
                    self._end_preview()

    def on_line(self, line: str) -> None:
        self.screen.say(line)

    def on_event(self, event: Json) -> None:
        if payload := event.get("diagnosticEvent"):
            self._on_diagnostic(Diagnostic.of(payload))
        elif payload := event.get("resourcePreEvent"):
            self._on_step(Step.of(payload["metadata"]), is_over=False)
        elif payload := event.get("resOutputsEvent"):
            self._on_step(Step.of(payload["metadata"]), is_over=True)
        elif payload := event.get("resOpFailedEvent"):
            self._failed.add(payload["metadata"]["urn"])
            self._on_step(Step.of(payload["metadata"]), is_over=True)
        elif payload := event.get("stdoutEvent") or event.get("policyEvent"):
            self.screen.say(payload["message"].strip())
        elif payload := event.get("progressEvent"):
            self.screen.show(self._stack, payload["message"])
        elif "preludeEvent" in event and not self._is_preview:
            self.screen.say("")
            self.screen.show_when_idle(self._stack, "working")
        elif "summaryEvent" in event:
            self._has_summary = True
        elif "cancelEvent" in event and self._is_preview:  # ends every preview and update
            self._end_preview()

    def plan_destroy(self, state: State, warnings: list[str]) -> None:
        self._is_destroy, steps = True, Steps()
        for resource in state.resources:
            steps.add(Step("delete", resource.urn, resource.type, resource.saved, {}, []))
        self._say_plan(steps, {})
        self.screen.say(*(each for each in warnings if LOST in each))  # what is kept has a row

    def end_up(self, outcome: Outcome) -> None:
        if not self._has_applied:
            self.end_preview(outcome)
            return
        lines = list(ending.tpu_lines(self._steps, self._failed))
        if outcome.exit_code in (ExitCode.DONE, ExitCode.PENDING):
            lines += ending.output_lines(self._steps)
            lines += [] if self._has_plan else estimate_lines(self._steps)
        self.screen.say("", *lines, *self._verdict(outcome, "up"))
        if outcome.exit_code == ExitCode.DONE and outcome.changed:
            self.screen.say("", *ending.next_lines(self._steps, self._flag))

    def end_preview(self, outcome: Outcome) -> None:
        if outcome.exit_code == ExitCode.INTERRUPTED:
            self.screen.say("Interrupted. Nothing was changed.")
        elif outcome.exit_code:
            self.screen.say(f"Failed, and nothing was changed. {_DETAILS}")

    def end_destroy(self, outcome: Outcome, state: State) -> None:
        kept = [] if outcome.exit_code else ending.kept_lines(state)
        lines = [*ending.tpu_lines(self._steps, self._failed), *self._verdict(outcome, "destroy")]
        self.screen.say("", *lines, *(["", *kept] if kept else []))

    def _verdict(self, outcome: Outcome, command: str) -> Iterator[str]:
        troubled = {step.key for step in self._steps if step.urn in self._failed}
        tried = {step.urn for step in self._steps if step.change}
        # The engine says nothing of what it skips.
        skips = {s.urn for s in self._planned if self._failed} - {s.urn for s in self._steps}
        urns = skips | {s.urn for s in self._planned if s.key in troubled and s.urn not in tried}
        if skipped := sorted(set(map(self._what_was_skipped, urns)) - {""}):
            yield f"Not reached: {', '.join(skipped)}."
        took, again = duration(time.monotonic() - self._began), f"`tpustack {command}{self._flag}`"
        if outcome.exit_code == ExitCode.INTERRUPTED:
            yield f"Interrupted after {took}. {again} carries on."
        elif outcome.exit_code == ExitCode.FAILED:
            yield f"Failed after {took}. Mend the error above, and {again} carries on."
        elif outcome.exit_code == ExitCode.PENDING:
            yield f"The rest was done in {took}."
        else:
            yield f"Done in {took}{'' if outcome.changed else ', with nothing to change'}."

    def _what_was_skipped(self, urn: str) -> str:
        if type_in(urn) == JOB:
            return f"job {urn.rpartition('/')[2]} on {self._steps.subject(urn)}"
        noun = {SLICE: "TPU", CONVERGENCE: "software on"}.get(type_in(urn))
        return f"{noun} {self._steps.subject(urn)}" if noun else ""

    def _on_step(self, step: Step, *, is_over: bool) -> None:
        self._steps.add(step)
        if self._is_preview:
            return
        self._has_applied = True
        if not step.change:
            return
        self.screen.clear(self._stack)
        if is_over:
            self._under_way.pop(step.urn, None)
        else:
            self._under_way[step.urn] = step
        others = [each for each in self._under_way.values() if each.key == step.key]
        if not others:
            self.screen.clear(step.key or _CLOUD)
        elif not step.key or others == [step]:
            self.screen.show(step.key or _CLOUD, _doing(others[0]))

    def _on_diagnostic(self, said: Diagnostic) -> None:
        kind = type_in(said.urn)
        if said.severity == "error" and not self._errors.is_news(said):
            return
        if said.is_status:
            subject = self._steps.subject(said.urn) or self._stack
            # The last lines say where each TPU is.
            matters = kind == SLICE and not said.text.startswith(("ready in", "deleting"))
            self.screen.show(subject, said.text, matters=matters or said.text.endswith("over SSH"))
        elif said.severity == "error" and said.text in ("Interrupted.", "update canceled"):
            return  # the last line says so
        elif kind == ENVIRONMENT and said.text.startswith("Estimate: "):
            return  # its outputs have that, and the price before
        elif kind == JOB and said.severity == "info" and self._is_destroy:
            return  # that the job stays if its TPU does
        elif self._is_preview and (said.severity != "info" or kind.startswith("tpustack:")):
            self._held.append(said)
        else:
            self._say(said)

    def _say(self, said: Diagnostic, *, is_in_plan: bool = False) -> None:
        """An update runs the program again, and need not repeat what the preview said."""
        line, subject = said.text.replace(self._here, "("), self._steps.subject(said.urn)
        if subject and not re.search(rf"\b{re.escape(subject)}\b", line.partition("\n")[0]):
            line = f"{subject}: {line}"
        if said.severity != "info":
            line = f"{said.severity}: " + line.replace(f": {said.severity}: ", ": ", 1)
            line = line.replace("\n", "\n  ")
        self._said[line] += 1
        is_new = said.severity == "error" or self._said[line] > self._said_before[line]
        if is_new and not is_in_plan:
            self.screen.say(line)

    def _end_preview(self) -> None:
        is_whole = self._has_summary and not self._errors.causes
        rows = {step.urn for step in self._steps if is_whole and has_a_row(step)}
        notes: dict[str, list[str]] = {}
        others = []
        for said in self._held:
            # A Playbook speaks for its Convergence.
            urn = said.urn.replace(f"{PLAYBOOK}::", f"{PLAYBOOK}${CONVERGENCE}::")
            if said.severity == "info" and urn in rows:
                notes.setdefault(urn, []).append(said.text)
                self._say(said, is_in_plan=True)
            elif is_whole or not said.text.startswith(ALL_TASKS):
                others.append(said)
        if is_whole:
            self._say_plan(self._steps, notes)
        for said in sorted(others, key=lambda s: ("info", "warning", "error").index(s.severity)):
            self._say(said)
        self._said_before, self._is_preview = self._said, False
        self._begin()
        self.screen.clear(self._stack)

    def _say_plan(self, steps: Steps, notes: dict[str, list[str]]) -> None:
        lines = plan_lines(steps, notes)
        self._has_plan, self._planned = True, list(filter(has_a_row, steps))
        title = f"Plan for stack {self._stack}:{'' if lines else ' nothing changes.'}"
        self.screen.say("", title, *lines, *estimate_lines(steps))


def _doing(step: Step) -> str:
    verb = _DOING.get(str(step.change), "reusing")
    if step.type == SLICE:
        return verb
    if step.key:
        return "software" if step.type == CONVERGENCE else f"job {step.inputs.get('name')}"
    return f"{verb} {step.support or f'{NOUNS.get(step.type, step.type)} {step.name}'}"
