"""The control flow of one play on one host: blocks, roles, includes, `run_once` and handlers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, cast

from tpustack.playbook.model import Block, Role, Steps, Task, role_key
from tpustack.playbook.plays import Play
from tpustack.playbook.run import calls
from tpustack.playbook.run.barriers import Place
from tpustack.playbook.run.handler_run import is_due_together, start_notifying
from tpustack.playbook.run.pipeline import Halted, Pipeline, TaskFailed
from tpustack.playbook.run.recorder import Result, parts_of
from tpustack.playbook.run.roster import Batch
from tpustack.playbook.run.task_run import OnResult, TaskRunner
from tpustack.playbook.template.scope import Later, Scope
from tpustack.ssh.host import Host
from tpustack.worker.agent.declare import Failure

ENDINGS_FOR_ALL = ("end_play", "end_batch")
_AFTER = 1 << 30  # a place after all that lie within a task


class _EndOfPlay(Exception):
    pass


class _EndOfRole(Exception):
    pass


@dataclass(frozen=True)
class PlayRun:
    play: Play
    host: Host
    batch: Batch
    is_selected: Callable[[Task], bool]
    scope: Scope
    tasks: TaskRunner
    pipeline: Pipeline
    barrier: Callable[[Place, Any], dict[str, Any]]
    reads_hostvars: bool
    """If so, hosts take each task together."""
    roles_run: set[str] = field(default_factory=set)

    def run(self) -> None:
        if self.play.gathering:
            self.tasks.gather_facts(self.play.gathering, self.scope)
        for task in self.play.late_vars_files:
            self.tasks.read_play_vars(task, self.scope)
        with suppress(_EndOfPlay):
            try:
                self._run_steps(self.play.steps)
                if self.play.force_handlers:
                    self.pipeline.drain()
            except TaskFailed:
                if self.play.force_handlers:
                    self._within(self.play.end)._run_handlers()
                raise
            self._within(self.play.end)._run_handlers()
            if self.play.has_handlers_that_notify:  # one may have notified an earlier one
                self._within(self.play.end, _AFTER)._run_handlers(again=True)

    def _within(self, *place: int) -> PlayRun:
        """For tasks that can run more than once: places must keep rising."""
        return replace(self, barrier=lambda inner, value: self.barrier((*place, *inner), value))

    def _run_handlers(self, again: bool = False) -> None:
        every_task = replace(self, is_selected=lambda task: True)
        for handler in self.play.handlers:
            self.pipeline.drain()
            scope = self._scope_at(handler)
            if handler.together:
                meet = partial(self.barrier, (handler.position, -1, 0))
                team = self._team()
                is_due = not again and is_due_together(
                    self.tasks, handler, scope, self.host, team, meet
                )
            else:
                is_due = self.tasks.owes(handler)
            if is_due:
                every_task._run_task(handler, scope)
                self.pipeline.drain()
                self.tasks.discharge(handler)

    def _team(self) -> Sequence[Host]:
        """The hosts of this batch that belong to the same TPU, this one included."""
        tpu = self.host.tpu.get("name")
        return [host for host in self.batch.hosts if host.tpu.get("name") == tpu]

    def _run_steps(self, steps: Iterable[Task | Block]) -> None:
        for step in steps:
            if isinstance(step, Block):
                self._run_block(step)
            elif self.is_selected(step):
                self._run_task(step, self._scope_at(step))

    def _run_task(self, task: Task, scope: Scope) -> None:
        if task.is_include:
            self._include(task, scope)
        elif task.type_name == "meta":
            self._steer(task, scope)
        elif task.settings.run_once:
            self._run_once(task, scope)
        elif task.settings.any_errors_fatal:
            self._run_fatal(task, scope)
        else:
            self._start(task, scope)

    def _start(self, task: Task, scope: Scope, on_result: OnResult = lambda result: None) -> None:
        if task.settings.throttle > 0:
            self.pipeline.drain()
            with self.batch.throttle(task):
                self._start(
                    replace(task, settings=replace(task.settings, throttle=0)), scope, on_result
                )
                self.pipeline.drain()
        elif task.notify and not self.play.handler_names.issuperset(task.notify):
            start_notifying(self.tasks, self.play, task, scope, on_result)
        else:
            self.tasks.start(task, scope, on_result)

    def _scope_at(self, task: Task) -> Scope:
        if not (self.reads_hostvars or self.play.can_halt):
            return self.scope
        self.pipeline.drain()
        self.barrier((task.position, -1), None)
        if self.play.can_halt and (reason := self.batch.reason_to_stop()):
            raise Halted(reason)
        hostvars = cache(partial(self.tasks.variables.hostvars, self.play))
        return self.scope.with_data({"hostvars": Later(hostvars)})

    def _steer(self, task: Task, scope: Scope) -> None:
        result = calls.plan(task, scope.for_task(task), self.tasks.mode).result or {}
        action = result.get("action")
        if task.args.get("action") in ENDINGS_FOR_ALL and not result.get("failed"):
            self.pipeline.drain()
            action = next(iter(self.barrier((task.position, 0), action).values()))
        if result.get("failed"):
            self.tasks.fail(task, result["msg"])
        elif action == "flush_handlers":
            self._within(task.position, 0)._run_handlers()
        elif action == "end_role" and task.settings.role:
            raise _EndOfRole
        elif action in ("end_host", "end_batch", "end_play"):
            if action == "end_play":
                self.batch.end_play()
            raise _EndOfPlay
        elif action == "clear_facts":
            self.pipeline.drain()
            self.tasks.variables.learned[self.host.name].forget_facts()
        elif action == "reset_connection":
            self.pipeline.drain()
            self.tasks.reconnect()

    def _run_role(self, role: Role, steps: Steps) -> None:
        if role.is_public:
            cast(dict[str, Any], self.scope.defaults).update(role.defaults)
            cast(dict[str, Any], self.scope.play_vars).update(role.vars)
        if role.may_repeat or role.identity not in self.roles_run:
            before = self.tasks.started
            with suppress(_EndOfRole):
                self._run_steps(steps)
            if self.tasks.started > before:  # as in Ansible, one that was skipped has not run
                self.roles_run.add(role.identity)

    def _include(self, task: Task, scope: Scope) -> None:
        results: list[Result] = []
        self.tasks.start(task, scope, results.append)
        try:
            items = calls.item_scopes(task, scope.for_task(task))
            chosen = [
                (turn, item, _branch(task, item, part))
                for turn, (item, part) in enumerate(
                    zip(items, parts_of(task, results[0]), strict=False)
                )
                if "include" in part
            ]
        except Failure as error:
            return self.tasks.fail(task, error)
        for turn, item, steps in chosen:
            inner = self.scope.with_data(item.local_data)
            replace(self._within(task.position, turn), scope=inner)._run_steps(steps)
        return None

    def _run_block(self, block: Block) -> None:
        if block.role:
            self._run_role(block.role, block.steps)
            return
        if not block.rescue and not block.always:
            self._run_steps(block.steps)
            return
        self.pipeline.drain()  # an earlier failure is not this block's to rescue
        failure = self._attempt(partial(self._run_steps, block.steps))
        if failure and block.rescue:
            about = {"name": failure.task.name, "action": failure.task.type_name}
            self.tasks.data.update(ansible_failed_task=about, ansible_failed_result=failure.result)
            failure = self._attempt(partial(self._run_steps, block.rescue))
        self._run_steps(block.always)
        if failure:
            self.pipeline.drain()
            raise failure

    def _attempt(self, work: Callable[[], None]) -> TaskFailed | None:
        try:
            work()
            self.pipeline.drain()
        except TaskFailed as failure:
            return failure
        return None

    def _run_fatal(self, task: Task, scope: Scope) -> None:
        """If it fails on one host, every host goes on as if it had failed there."""
        failure = self._attempt(partial(self._start, task, scope))
        votes = self.barrier((task.position, _AFTER), failure is not None)
        if failure:
            raise failure
        if failed := [name for name in votes if votes[name]]:
            reason = f"{', '.join(failed)} failed, and any_errors_fatal is set"
            raise TaskFailed(task, {**calls.failure(reason), "failed_elsewhere": True})

    def _run_once(self, task: Task, scope: Scope) -> None:
        """The first host runs it once all have come this far, and all get its result."""
        self.pipeline.drain()
        first = next(iter(self.barrier((task.position, 0), None)))
        if first != self.host.name:
            shared = self.barrier((task.position, 1), None).get(first)
            result, stops = shared or (calls.failure(f"{first} was lost while running it."), True)
            self.tasks.remember(task, result)
            self.tasks.started += not result.get("skipped")
            if stops:
                raise TaskFailed(task, result)
            return
        results: list[Result] = []
        failure = self._attempt(partial(self._start, task, scope, results.append))
        self.barrier((task.position, 1), (failure.result if failure else results[0], bool(failure)))
        if failure:
            raise failure


def _branch(task: Task, scope: Scope, part: Result) -> Steps:
    is_role = task.type_name == "include_role"
    key = role_key(part["include_args"]) if is_role else scope.find(part["include"], "")
    advice = "Check that it exists, and write out more of its name in the include."
    steps = task.branches.get(key, f"'{part['include']}' could not be foreseen at load. {advice}")
    if isinstance(steps, str):
        raise Failure(steps)
    return steps
