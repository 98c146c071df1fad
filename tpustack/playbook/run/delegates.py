"""`delegate_to`: a second agent on a host, shared by all that send tasks there."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from tpustack.base.errors import BadInput, Cancelled, TpustackError, Unreachable, suggest
from tpustack.playbook.run.agent_channel import AgentChannel
from tpustack.playbook.run.recorder import Result
from tpustack.playbook.run.roster import Roster
from tpustack.ssh.host import Host
from tpustack.worker.agent.declare import Failure


class LostDelegate(Failure):
    pass


class Delegates:
    """One task at a time per host, since sshd allows a connection only ten sessions."""

    def __init__(
        self,
        roster: Roster,
        start_agent: Callable[[Host], AgentChannel],
        withheld: Callable[[], Result | None],
    ) -> None:
        self.roster = roster
        self.withheld = withheld
        """The result of a task that may not run on the controller, or None if it may."""
        self._start_agent = start_agent
        self._turns: dict[str, threading.Lock] = {}
        self._agents: dict[str, AgentChannel] = {}

    def find(self, wanted: str, sender: Host) -> Host:
        for index, host in enumerate(self.roster.hosts.values()):
            names = [host.name, host.address]
            if host.tpu.get("name") == sender.tpu.get("name"):
                index = host.tpu.get("worker_index", index)
                names += [str(index), *host.tpu.get("peers", ())[index : index + 1]]
            if wanted in names:
                return host
        if local := self.roster.named(wanted):
            return local
        advice = suggest(wanted, self.roster.hosts)
        raise Failure(f"Cannot delegate to '{wanted}': it is no host of this run.{advice}")

    def ask(self, host: Host, request: dict[str, Any]) -> Any:
        with self._turns.setdefault(host.name, threading.Lock()):
            try:
                if host.name not in self._agents:
                    self._agents[host.name] = self._start_agent(host)
                self._agents[host.name].send({**request, "epoch": 0})
                return self._agents[host.name].receive(lambda reason: None)
            except TpustackError as error:
                if agent := self._agents.pop(host.name, None):
                    agent.close()
                if isinstance(error, BadInput | Cancelled):
                    raise
                kind = LostDelegate if isinstance(error, Unreachable) else Failure
                raise kind(f"Cannot delegate to {host.name}. {error}") from None

    def close(self) -> None:
        for agent in list(self._agents.values()):
            agent.close()
