"""Runs single tasks on one host: sends them ahead where it can, and settles their results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

from tpustack.playbook.model import Task
from tpustack.playbook.run import calls
from tpustack.playbook.run.host_variables import HostVariables
from tpustack.playbook.run.pipeline import TaskFailed
from tpustack.playbook.run.recorder import Recorder, Result, parts_of
from tpustack.playbook.run.roster import NO_PORT
from tpustack.playbook.run.stepwise import Stepper
from tpustack.playbook.template.scope import Scope
from tpustack.worker.agent.declare import Failure

OnResult = Callable[[Result], object]


class TaskRunner:
    """For one host and one playbook."""

    def __init__(
        self,
        playbook: str,
        stepper: Stepper,
        variables: HostVariables,
        owed: set[str],
        recorder: Recorder,
        add_host: Callable[[Mapping[str, Any]], bool],
    ) -> None:
        self.variables = variables
        self.data = variables.learned[stepper.host.name].results
        self.mode = stepper.mode
        self.pipeline = stepper.pipeline
        self.recorder = recorder
        self.reconnect = stepper.reconnect
        self.started = 0
        """Counts the tasks that were not skipped by their condition."""
        self._add_host = add_host
        self._host = stepper.host.name
        self._playbook = playbook
        self._stepper = stepper
        self._owed = owed
        self._keeps_record = stepper.host.port != NO_PORT  # none is left on the user's machine

    def start(self, task: Task, scope: Scope, on_result: OnResult = lambda result: None) -> None:
        """Returns at once unless what follows depends on the controller seeing the result."""
        scope, ignored = scope.for_task(task), False
        try:
            ignored = calls.setting(task, scope, "ignore_errors", "bool")
            if task.is_stepwise:
                self._run_stepwise(task, scope, ignored, on_result)
            else:
                self._send_ahead(task, scope, ignored, on_result)
        except Failure as error:
            self.fail(task, error, ignored, on_result)

    def gather_facts(self, task: Task, scope: Scope) -> None:
        """Ahead of the facts, an environment that is built from them cannot be known."""
        self.start(replace(task, settings=replace(task.settings, environment=())), scope)

    def read_play_vars(self, task: Task, scope: Scope) -> None:
        """Of `vars_files` whose names differ between hosts."""
        own = scope.for_task(task)
        try:
            for item in calls.item_scopes(task, own):
                result = calls.plan(task, item, self.mode).result or {}
                if result.get("failed"):
                    raise Failure(result["msg"])
                cast(dict[str, Any], scope.play_vars).update(result["ansible_facts"])
        except Failure as error:
            self.fail(task, f"vars_files: {error}")

    def _run_stepwise(self, task: Task, scope: Scope, ignored: bool, on_result: OnResult) -> None:
        self.pipeline.drain()
        if recorded := not task.settings.ignore_unreachable:
            self._store(add=self._keys(task.notify))  # in case the play is killed half-way
            self.pipeline.drain()
        try:
            result = self._stepper.run(task, scope, lambda part: self._remember_part(task, part))
            for part in parts_of(task, result) if task.type_name == "add_host" else ():
                if "add_host" in part:
                    part["changed"] = self._add_host(part["add_host"])
                    result["changed"] |= part["changed"]
        except Failure as error:
            result = calls.failure(error)
        self.started += not result.get("skipped")
        if task.type_name == "group_by":
            result["changed"] = self.variables.regroup(self._stepper.host, parts_of(task, result))
        self._settle_notifications(task, result, recorded)
        on_result(result)
        self._conclude(task, result, ignored)

    def _send_ahead(self, task: Task, scope: Scope, ignored: bool, on_result: OnResult) -> None:
        attempts = [calls.plan(task, item, self.mode) for item in calls.item_scopes(task, scope)]

        def settle(replies: list[Result] | None) -> None:
            result = calls.combine(task, attempts, replies or [])
            recorded = any(reply["changed"] for reply in replies or ())
            self._settle_notifications(task, result, recorded)
            on_result(result)
            self._conclude(task, result, ignored)

        request = {
            "op": "task",
            "calls": [attempt.call for attempt in attempts if attempt.call],
            "notify": self._keys(task.notify) if self._keeps_record else [],
            "halts": not ignored and not task.failed_when,
        }
        self.started += bool(request["calls"])
        self.pipeline.post(request if request["calls"] else None, settle, task)
        if _must_wait(task, attempts, ignored):
            self.pipeline.drain()

    def fail(
        self,
        task: Task,
        reason: object,
        ignored: bool = False,
        on_result: OnResult = lambda result: None,
    ) -> None:
        self.pipeline.drain()
        result = calls.failure(reason)
        on_result(result)
        self._conclude(task, result, ignored)

    def remember(self, task: Task, result: Result) -> None:
        for part in parts_of(task, result):
            self._remember_part(task, part)
        if task.register:
            self.data[task.register] = result

    def _remember_part(self, task: Task, part: Result) -> None:
        if facts := part.get("ansible_facts"):
            holder = part.get("facts_for") if task.settings.delegate_facts else None
            self.variables.learned[holder or self._host].take(task, facts)
        if task.register:
            self.data[task.register] = part

    def owes(self, handler: Task) -> bool:
        return self._keys([handler.name])[0] in self._owed

    def owe(self, handler: Task) -> None:
        self._owed.update(self._keys([handler.name]))
        self._store(add=self._keys([handler.name]))

    def discharge(self, handler: Task) -> None:
        self._owed.difference_update(self._keys([handler.name]))
        self._store(remove=self._keys([handler.name]))

    def _conclude(self, task: Task, result: Result, ignored: bool) -> None:
        self.remember(task, result)
        if not task.is_implicit:
            self.recorder.record(self._host, task, result, ignored=ignored)
        if result.get("failed") and not ignored:
            raise TaskFailed(task, result)

    def _settle_notifications(self, task: Task, result: Result, recorded: bool) -> None:
        """The agent records them as soon as it changes anything; the final result may differ."""
        keys = self._keys(task.notify)
        if result["changed"] and not result.get("failed"):
            self._owed.update(keys)
            if not recorded:
                self._store(add=keys)
        elif recorded:
            self._store(remove=[key for key in keys if key not in self._owed])

    def _store(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        if (add or remove) and self._keeps_record and not self.mode.check:
            self.pipeline.post({"op": "owe", "add": list(add), "remove": list(remove)})

    def _keys(self, handlers: Iterable[str]) -> list[str]:
        return [f"{self._playbook}: {name}" for name in handlers]


def _must_wait(task: Task, attempts: list[calls.Attempt], ignored: bool) -> bool:
    """Whether this task can fail, or set something, without the agent knowing."""
    return bool(
        task.failed_when
        or any(isinstance(condition, str) for condition in task.changed_when)
        or (task.notify and (task.changed_when or ignored))
        or any(attempt.result and attempt.result.get("failed") for attempt in attempts)
    )
