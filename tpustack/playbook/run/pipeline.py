"""Requests that were sent ahead to one host, and what to do with each reply."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from tpustack.playbook.model import Task
from tpustack.playbook.run.agent_channel import AgentChannel
from tpustack.playbook.run.recorder import Result
from tpustack.playbook.run.report import Status
from tpustack.playbook.template.values import EVERY_VARIABLE, Interruption


class TaskFailed(Interruption):
    def __init__(self, task: Task, result: Result) -> None:
        self.task = task
        self.result = result


class Halted(Interruption):
    """Other hosts' failures end the run for this one."""


class _Pending(NamedTuple):
    task: Task | None
    was_sent: bool
    settle: Callable[[Any], object]


class Pipeline:
    def __init__(self, agent: AgentChannel, emit: Callable[[str, Status, str], None]) -> None:
        self._agent = agent
        self._emit = emit
        self._pending: deque[_Pending] = deque()
        self._epoch = 0
        self._opening: Callable[[], None] | None = None
        self.current_task = ""

    def post(
        self,
        request: dict[str, Any] | None,
        settle: Callable[[Any], object] = lambda reply: None,
        task: Task | None = None,
    ) -> None:
        """With no request, `settle` just waits its turn, and never runs if a task fails first."""
        if request:
            if opening := self._opening:
                self._opening = None
                opening()
            self._agent.send({**request, "epoch": self._epoch})
        self._pending.append(_Pending(task, bool(request), settle))

    def ask(self, request: dict[str, Any]) -> Any:
        replies: list[Any] = []
        self.post(request, replies.append)
        self.drain()
        return replies[0]

    def restart(self, opening: Callable[[], None]) -> None:
        """Forgets what has had no reply. The next request starts a new agent, after `opening`."""
        self._pending.clear()
        self._agent.close()
        self._opening = opening

    def announce(self, task: Task, status: Status, message: str = "") -> None:
        self.current_task = task.name
        self._emit(task.name, status, message)

    def drain(self, through: _Pending | None = None) -> None:
        """Wait for everything sent so far. Raises TaskFailed for the first task that failed."""
        pending = None
        try:
            while self._pending and (through is None or pending is not through):
                pending = self._pending.popleft()
                if pending.task and pending.was_sent and not pending.task.is_implicit:
                    self.announce(pending.task, "started")
                pending.settle(self._reply_to(pending))
        except TaskFailed:
            while self._pending:  # the agent has dropped these tasks
                self._reply_to(self._pending.popleft())
            self._epoch += 1
            raise

    def await_variable(self, name: str) -> None:
        for pending in reversed(self._pending):
            if pending.task and (name == EVERY_VARIABLE or pending.task.may_set(name)):
                return self.drain(through=pending)
        return None

    def _reply_to(self, pending: _Pending) -> Any:
        if not pending.was_sent:
            return None
        return self._agent.receive(lambda reason: self._emit("", "waiting", reason))
