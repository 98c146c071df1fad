"""Preview, up and destroy. With `verbose`, Pulumi's own display takes the place of ours."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from tpustack.base.errors import BadInput, ExitCode, TpustackError
from tpustack.base.notices import Notify, to_stderr
from tpustack.engine.deployments import left_behind
from tpustack.engine.handle import Stack, open_deployed_stack, open_stack
from tpustack.engine.invoke import (
    change_flags,
    parallel_flag,
    run_creating,
    run_on,
    with_one_preview,
)
from tpustack.engine.live import Display, EngineRun
from tpustack.engine.losses import review
from tpustack.engine.outcome import Outcome, outcome_of
from tpustack.engine.plan import Plan, plan_of
from tpustack.engine.project import find_project
from tpustack.engine.recovery import settle_pending_operations
from tpustack.engine.state import SLICE, State
from tpustack.google.login import find_login
from tpustack.ops import validated
from tpustack.ops.protection import refuse_to_destroy
from tpustack.ops.ssh_config import keep_current

if TYPE_CHECKING:
    from tpustack.ops.display.view import View
    from tpustack.spec import LoadedEnvironment

T = TypeVar("T")


def preview(
    stack: str | None = None,
    *,
    verbose: bool = False,
    start: Path | None = None,
    display: IO[Any] | None = None,
    notify: Notify = to_stderr,
) -> Outcome:
    opened, environment = _open_valid_stack(stack, start, notify, validated.load)
    view = None if verbose else _view(opened, stack, display)
    outcome = _preview(opened, environment, view, display)[0]
    if view:
        view.end_preview(outcome)
    return outcome


def plan(
    stack: str | None = None,
    *,
    start: Path | None = None,
    display: IO[Any] | None = None,
    notify: Notify = to_stderr,
) -> Plan:
    """A preview, with each of its changes. Pulumi's own display has what a comment cuts short."""
    opened, environment = _open_valid_stack(stack, start, notify, validated.load)
    outcome, run = _preview(opened, environment, None, display)
    return plan_of(outcome, run, opened.read_state(), environment.spec)


def _preview(
    stack: Stack, environment: LoadedEnvironment, view: View | None, display: IO[Any] | None
) -> tuple[Outcome, EngineRun]:
    from tpustack.spec.cost import estimate

    outcome, run = _run_preview(stack, len(environment.spec.every_tpu), view, display)
    return replace(outcome, cost=estimate(environment.spec).to_json()), run


def _run_preview(
    stack: Stack, tpus: int, view: View | None, display: IO[Any] | None
) -> tuple[Outcome, EngineRun]:
    with _shown(view, display, previews=True) as shown:
        run = run_creating(stack, ["preview", parallel_flag(tpus)], shown)
    return outcome_of(stack.name, run, planned=True), run


def up(
    stack: str | None = None,
    *,
    yes: bool = False,
    skip_preview: bool = False,
    verbose: bool = False,
    start: Path | None = None,
    display: IO[Any] | None = None,
    notify: Notify = to_stderr,
) -> Outcome:
    refusal = _why_nobody_can_confirm("up", yes, skip_preview, display)
    opened, tpus = _open_valid_stack(stack, start, notify, validated.count_tpus, refusal)
    view = None if verbose else _view(opened, stack, display)
    if view and not yes:
        # Pulumi asks only beneath its own display, so the preview is a run of its own.
        opened, state = with_one_preview(opened), opened.read_state()
        previewed = _run_preview(opened, tpus, view, display)[0]
        if previewed.exit_code:
            view.end_preview(previewed)
            failed = Outcome(opened.name, previewed.exit_code, errors=previewed.errors)
            return _blaming_the_file(opened, failed)
        is_idle = previewed.counts and not previewed.changed
        if not is_idle and not _is_confirmed("Go ahead?", opened, state, display):
            return _declined(opened)
        yes = skip_preview = True
    arguments = ["up", parallel_flag(tpus), *change_flags(yes, skip_preview)]
    with _shown(view, display, previews=not skip_preview) as shown:
        run = run_creating(opened, arguments, shown, remember=True)
    keep_current(opened)
    if run.succeeded and run.mentions("pending operations"):
        settle_pending_operations(opened, opened.read_state())
    outcome = outcome_of(opened.name, run, planned=False)
    if view:
        view.end_up(outcome)
    if outcome.pending:
        notify(
            f"Still waiting for capacity: {', '.join(outcome.pending)}. `tpustack heal` carries on."
        )
    return _blaming_the_file(opened, outcome)


def _blaming_the_file(stack: Stack, outcome: Outcome) -> Outcome:
    """The program has said what is wrong with it, but can give the engine no exit code."""
    is_refused = outcome.exit_code == ExitCode.FAILED and not outcome.changed
    if is_refused and validated.has_turned_invalid(stack.project.stack_file(stack.name)):
        return replace(outcome, exit_code=ExitCode.BAD_INPUT)
    return outcome


def destroy(
    stack: str | None = None,
    *,
    yes: bool = False,
    skip_preview: bool = False,
    verbose: bool = False,
    start: Path | None = None,
    display: IO[Any] | None = None,
    notify: Notify = to_stderr,
) -> Outcome:
    if refusal := _why_nobody_can_confirm("destroy", yes, skip_preview, display):
        raise BadInput(refusal)
    opened = open_deployed_stack(stack, start, notify)
    state = opened.read_state()
    if not state.resources and not state.pending_operations:
        notify(f"Stack '{opened.name}' has nothing to destroy in {opened.backend}.")
        opened.location.forget()
        return Outcome(opened.name)
    refuse_to_destroy(opened, state)
    view = None if verbose else _view(opened, stack, display)
    warnings = [f"warning: {warning}" for warning in review(state, []).warnings]
    if view:
        view.plan_destroy(state, warnings)
    elif warnings:
        notify("\n".join(warnings))
    if not state.is_empty:
        find_login()
    if view:
        if not yes and not _is_confirmed(f"Destroy stack {opened.name}?", opened, state, display):
            return _declined(opened)
        yes = skip_preview = True  # all of the state goes, so that was the preview
    tpus = len(state.outputs_of(SLICE))
    arguments = ["destroy", parallel_flag(tpus), *change_flags(yes, skip_preview)]
    with _shown(view, display, previews=False) as shown:
        run = run_on(opened, arguments, shown)
    keep_current(opened)
    if run.succeeded:
        if state.pending_operations:
            settle_pending_operations(opened, opened.read_state())
        opened.location.forget()
    outcome = outcome_of(opened.name, run, planned=False)
    if view:
        view.end_destroy(outcome, state)
    return outcome


def _view(stack: Stack, named: str | None, display: IO[Any] | None) -> View:
    from tpustack.ops.display.screen import screen_on
    from tpustack.ops.display.view import View

    return View(screen_on(display), stack.name, f" -s {stack.name}" if named else "")


def _shown(
    view: View | None, display: IO[Any] | None, *, previews: bool
) -> AbstractContextManager[Display]:
    return view.following(previews=previews) if view else nullcontext(display)


def _is_confirmed(question: str, stack: Stack, planned_on: State, display: IO[Any] | None) -> bool:
    """No lock is held while a person thinks, so the plan may be out of date by the answer."""
    print(f"\n{question} [y/N] ", end="", file=display or sys.stdout, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        return False
    if stack.read_state().resources != planned_on.resources:
        raise TpustackError(
            f"Nothing was changed, since another run has changed stack '{stack.name}' after this "
            "plan was made. Run the command again."
        )
    return True


def _declined(stack: Stack) -> Outcome:
    stack.notify(declined := "Nothing was changed.")
    return Outcome(stack.name, ExitCode.FAILED, errors=[declined])


def _open_valid_stack(
    name: str | None,
    start: Path | None,
    notify: Notify,
    load: Callable[[Path], T],
    refusal: str | None = None,
) -> tuple[Stack, T]:
    """Problems in the file come before `refusal`, and both before anything is created."""
    project = find_project(start)
    name = project.choose_stack(name)
    file = project.stack_file(name)
    loaded = load(file if start else Path(os.path.relpath(file)))
    if refusal:
        raise BadInput(refusal)
    find_login()
    for warning in left_behind(project):
        notify(warning)
    return open_stack(project, name, notify), loaded


def _why_nobody_can_confirm(
    command: str, yes: bool, skip_preview: bool, display: IO[Any] | None
) -> str | None:
    if yes:
        return None
    if skip_preview:
        return "With --skip-preview there is nothing to confirm, so it needs --yes as well."
    if not all(stream and stream.isatty() for stream in (sys.stdin, display or sys.stdout)):
        return f"`{command}` asks before it acts, and there is no terminal to ask on. Pass --yes."
    return None
