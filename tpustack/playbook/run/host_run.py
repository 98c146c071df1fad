"""One host's way through a run: its agent, its turn, and each play that it is in."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tpustack.base.errors import BadInput, Cancelled, TpustackError, Unreachable
from tpustack.playbook.model import Task
from tpustack.playbook.plays import Playbook
from tpustack.playbook.run.agent_channel import AgentChannel
from tpustack.playbook.run.barriers import Barriers, Place
from tpustack.playbook.run.calls import Mode
from tpustack.playbook.run.delegates import Delegates
from tpustack.playbook.run.host_variables import HostVariables
from tpustack.playbook.run.logins import host_of
from tpustack.playbook.run.pipeline import Halted, Pipeline, TaskFailed
from tpustack.playbook.run.play_run import ENDINGS_FOR_ALL, PlayRun
from tpustack.playbook.run.recorder import Recorder
from tpustack.playbook.run.roster import Batch, Roster
from tpustack.playbook.run.stepwise import Stepper
from tpustack.playbook.run.task_run import TaskRunner
from tpustack.playbook.secrets import as_text
from tpustack.playbook.template.scope import Scope
from tpustack.ssh.host import Host
from tpustack.worker.agent.declare import Failure


@dataclass(frozen=True)
class Run:
    """What all hosts share."""

    playbooks: Sequence[Playbook]
    variables: Sequence[HostVariables]
    """For each playbook."""
    hosts: Sequence[Host]
    roster: Roster
    is_selected: Callable[[Task], bool]
    mode: Mode
    recorder: Recorder
    barriers: Barriers
    hosts_meet: bool
    start_agent: Callable[[Host], AgentChannel]
    disconnect: Callable[[Host], None]
    delegates: Delegates
    cancel: threading.Event
    added: list[Future[None]] = field(default_factory=list)
    """The runs of the hosts that `add_host` has brought in."""


def hosts_meet(playbooks: Sequence[Playbook]) -> bool:
    plays = [play for playbook in playbooks for play in playbook.plays]
    return (
        len(plays) > 1
        or any(playbook.reads_hostvars for playbook in playbooks)
        or any(play.serial or play.can_halt for play in plays)
        or any(
            task.together or task.settings.run_once or task.args.get("action") in ENDINGS_FOR_ALL
            for play in plays
            for task in play.tasks()
        )
    )


def run_host(run: Run, host: Host) -> None:
    _HostRun(run, host).run()


class _HostRun:
    def __init__(self, run: Run, host: Host, added_in: Place = ()) -> None:
        self._run, self._host, self._added_in = run, host, added_in
        self._is_local = host.name in run.roster.local
        self._owed: set[str] = set()
        self._number, self._play = 0, run.playbooks[0].plays[0]

    def run(self) -> None:
        run, name, pipeline = self._run, self._host.name, None
        try:
            with run.mode.mask.watching(), closing(run.start_agent(self._host)) as agent:
                pipeline = Pipeline(agent, partial(run.recorder.emit, name))
                self._run_playbooks(pipeline)
        except Halted as halted:
            run.recorder.note(f"The run was stopped: {halted}.")
        except TaskFailed as failure:
            if failure.result.get("failed_elsewhere"):
                run.recorder.note(f"The run was stopped: {failure.result['msg']}.")
            else:
                run.recorder.failed(name, failure.task, failure.result)
                run.roster.fail(self._host, self._key, failure.task.settings.any_errors_fatal)
        except (BadInput, Cancelled):
            raise
        except TpustackError as error:
            task = pipeline.current_task if pipeline else ""
            lost = isinstance(error, Unreachable)
            reason = f"{error} Its last task was '{task}'." if task else str(error)
            run.recorder.stopped(name, reason, unreachable=lost)
            run.recorder.emit(name, task, "unreachable" if lost else "failed", str(error))
            run.roster.fail(self._host, self._key, self._play.settings.any_errors_fatal)
        finally:
            run.barriers.leave(name)

    @property
    def _key(self) -> Place:
        return self._number, self._play.position

    def _meet(self, place: Place, value: Any = None) -> dict[str, Any]:
        return self._run.barriers.wait(self._host.name, place, value)

    def _run_playbooks(self, pipeline: Pipeline) -> None:
        run, host = self._run, self._host
        if not self._added_in:
            self._take_turn(pipeline)
        for number, playbook in enumerate(run.playbooks):
            variables, mode = run.variables[number], run.mode
            if self._is_local:
                mode = mode._replace(environment={}, keeps_login=True)
            elif host.name in playbook.inventory.hosts:
                written = variables.written_for(host, playbook.plays[0])
                mode = mode._replace(keeps_login="ansible_user" in written)
            reconnect = partial(self._reconnect, pipeline)
            stepper = Stepper(host, mode, pipeline, run.delegates, run.cancel, reconnect)
            tasks = TaskRunner(
                playbook.name, stepper, variables, self._owed, run.recorder, self._add_host
            )
            with playbook.ansible.in_use():
                for play in playbook.plays:
                    if (number, play.position) <= self._added_in:
                        continue
                    if number or play is not playbook.plays[0]:
                        pipeline.drain()  # a play starts once the one before has ended everywhere
                        self._number, self._play = number, play
                        self._meet(self._key)
                    self._run_play(playbook, tasks)
        pipeline.drain()

    def _run_play(self, playbook: Playbook, tasks: TaskRunner) -> None:
        run, host, play, key = self._run, self._host, self._play, self._key
        try:
            batches = run.roster.batches(key, play, *tasks.variables.pattern_of(play))
        except Failure as error:
            raise BadInput(f"Playbook {playbook.name}, 'hosts' or 'serial': {error}") from None
        number = next((i for i, hosts in enumerate(batches) if any(host is h for h in hosts)), -1)
        if number > 0:
            self._meet((*key, number))
        if reason := run.roster.reason_to_stop(key, max(number, 0) - 1):
            raise Halted(reason)
        if number < 0 or run.roster.ended.get(key, number) < number:
            return
        if self._added_in:  # it is reached only once a play is for it
            self._added_in = ()
            self._take_turn(tasks.pipeline, is_alone=True)
        names = [[each.name for each in hosts] for hosts in batches]
        everyone = [name for batch in names for name in batch]
        scope = tasks.variables.of_host(host, play, names[number], everyone)
        PlayRun(
            play,
            host,
            Batch(run.roster, key, number, batches[number]),
            run.is_selected,
            scope._replace(await_variable=tasks.pipeline.await_variable),
            tasks,
            tasks.pipeline,
            lambda place, value: self._meet((*key, number, *place), value),
            playbook.reads_hostvars,
        ).run()

    def _reconnect(self, pipeline: Pipeline) -> None:
        """A new login has the groups and limits that tasks have given its user."""
        if not self._is_local:
            pipeline.restart(partial(self._begin, pipeline, True))
            self._run.disconnect(self._host)

    def _add_host(self, added: Mapping[str, Any]) -> bool:
        """Whether the host, a group or a variable is new."""
        run, name, variables = self._run, added["host_name"], as_text(added["host_vars"])
        known = run.roster.inventory.hosts.get(name, {})
        is_new = name not in run.roster.hosts or known | variables != known
        scope = Scope({}, {}, {}, {}, (), inventory_vars=variables)
        host = run.roster.add(run.roster.named(name) or host_of(name, scope, None, None), variables)
        for group in added["groups"]:
            is_new |= run.roster.join(host, group, ())
        if not host.port and run.delegates.withheld():
            return is_new
        if run.roster.admit(host) and run.barriers.enter(host.name, self._key):
            run.recorder.add_host(host.name)
            threads = ThreadPoolExecutor()
            run.added.append(threads.submit(_HostRun(run, host, self._key).run))
            threads.shutdown(wait=False)
        return is_new

    def _take_turn(self, pipeline: Pipeline, is_alone: bool = False) -> None:
        """If a task may ignore a host that is down, it is the tasks that find that out."""
        try:
            self._begin(pipeline, is_alone)
        except Unreachable:
            plays = (play for playbook in self._run.playbooks for play in playbook.plays)
            if not any(task.settings.ignore_unreachable for play in plays for task in play.tasks()):
                raise
            self._reconnect(pipeline)

    def _begin(self, pipeline: Pipeline, is_alone: bool) -> None:
        """Two runs whose hosts wait for each other must not hold half of the hosts each."""
        run = self._run

        def on_begun(reply: Any) -> None:
            self._owed.update(() if self._is_local else reply["owed"])

        needs_none = run.mode.check or self._is_local
        if needs_none or is_alone or not run.hosts_meet or len(run.hosts) == 1:
            pipeline.post({"op": "begin", "turn": "none" if needs_none else "wait"}, on_begun)
            return
        begun = pipeline.ask({"op": "begin", "turn": "try"})
        if not all(self._meet((-2,), begun["turn"]).values()):
            pipeline.ask({"op": "give_way"})
            in_line = sorted(run.hosts, key=lambda other: (other.address, other.port))
            for place, other in enumerate(in_line):
                self._meet((-1, place))
                if other is self._host:
                    begun = pipeline.ask({"op": "begin", "turn": "wait"})
            self._meet((-1, len(in_line)))
        on_begun(begun)
