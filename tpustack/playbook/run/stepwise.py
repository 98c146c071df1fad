"""Tasks that go one call at a time: `until`, `delegate_to`, and those run on the controller."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tpustack.base.errors import Unreachable
from tpustack.playbook.arguments import convert_to
from tpustack.playbook.model import Task
from tpustack.playbook.run import calls
from tpustack.playbook.run.conversation import Conversation
from tpustack.playbook.run.delegates import Delegates, LostDelegate
from tpustack.playbook.run.pipeline import Pipeline
from tpustack.playbook.run.recorder import Result
from tpustack.playbook.template.scope import Scope
from tpustack.ssh.host import Host
from tpustack.ssh.waiting import raise_if_cancelled
from tpustack.worker.agent.declare import Failure


@dataclass(frozen=True)
class Stepper:
    host: Host
    mode: calls.Mode
    pipeline: Pipeline
    delegates: Delegates
    cancel: threading.Event
    reconnect: Callable[[], None]

    def run(self, task: Task, scope: Scope, remember: Callable[[Result], None]) -> Result:
        """Each item of a loop sees the facts, and the result, of the one before."""
        scopes = calls.item_scopes(task, scope)
        results: list[Result] = []
        for item in scopes:
            try:
                if results and task.loop:
                    self._pause(item, "pause", task.loop.pause)
                results.append(self._until_done(task, item))
            except Failure as error:
                results.append(calls.failure(error))
            remember(results[-1])
            if task.loop and task.loop.break_when and item.holds(task.loop.break_when):
                break
        return calls.summarize(task, scopes[: len(results)], results)

    def _until_done(self, task: Task, scope: Scope) -> Result:
        result = self._once(task, scope)
        if task.retry is None or result.get("skipped") or result.get("unreachable"):
            return result
        retries = convert_to("int", "retries", scope.render(task.retry.retries))
        attempt = 1
        while True:
            result["attempts"] = attempt
            seen = scope.with_data({task.register: result}) if task.register else scope
            if seen.holds(task.retry.until or [not result.get("failed")]):
                return result
            if attempt > retries:
                message = f"It gave up after {attempt} tries. {result.get('msg', '')}".strip()
                return {**result, "failed": True, "msg": message, "attempts": max(retries, 0)}
            self.pipeline.announce(task, "waiting", f"try {attempt} of {retries + 1} did not do it")
            self._pause(scope, "delay", task.retry.delay)
            result, attempt = self._once(task, scope), attempt + 1

    def _once(self, task: Task, scope: Scope) -> Result:
        if task.settings.delegate_to is None or not scope.holds(task.settings.when):
            return self._on(self.host, task, scope, self.mode)
        gives_facts = calls.setting(task, scope, "delegate_facts", "bool")
        wanted = calls.setting(task, scope, "delegate_to", "str")
        if not wanted or (task.type.run_here and not gives_facts):
            return self._on(self.host, task, scope, self.mode)
        target, mode = self.delegates.find(wanted, self.host), self.mode
        if target.name in self.delegates.roster.local and not task.type.run_here:
            if result := self.delegates.withheld():
                return result
            mode = mode._replace(environment={}, keeps_login=True)
        result = self._on(target, task, scope, mode)
        return {**result, "facts_for": target.name} if gives_facts else result

    def _on(self, target: Host, task: Task, scope: Scope, mode: calls.Mode) -> Result:
        attempt = calls.plan(task, scope, mode)
        if attempt.result:
            return attempt.result
        self.pipeline.announce(task, "started")

        def send(call: dict[str, Any]) -> Any:
            request = {"op": "task", "calls": [call], "notify": [], "halts": False}
            if target is self.host:
                return self.pipeline.ask(request)[0]
            return self.delegates.ask(target, request)[0]

        assert attempt.call
        conversation = Conversation(
            attempt.call,
            scope,
            mode.offers,
            send,
            self.reconnect if target is self.host else lambda: None,  # a delegate does so itself
            target.name in self.delegates.roster.local,
            self.delegates.withheld,
            self.cancel,
        )
        try:
            result = conversation.hold(task)
        except (Unreachable, LostDelegate) as error:
            if not calls.setting(task, scope, "ignore_unreachable", "bool"):
                raise
            conversation.reconnect()
            return {"changed": False, "unreachable": True, "msg": str(error)}
        if task.real and mode.mask.finds_any(result.get("diff")):
            del result["diff"]  # its old side may hold an earlier secret
        return calls.judge(task, scope, result)

    def _pause(self, scope: Scope, name: str, seconds: Any) -> None:
        self.cancel.wait(max(convert_to("float", name, scope.render(seconds)), 0))
        raise_if_cancelled(self.cancel)
