"""From this machine to workers. A pod gets one upload, and spreads it inside the VPC."""

from __future__ import annotations

import functools
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from tpustack.base.errors import BadInput, TpustackError
from tpustack.base.exclusions import Exclusions, GitExclusions
from tpustack.ops.transfer.plan import Transfer, TransferPlan
from tpustack.ops.transfer.session import TransferSession
from tpustack.remote.local_tree import list_source
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host
from tpustack.worker.transfer.files import send_file
from tpustack.worker.transfer.line import pack

# Below this, in all, the extra round trips of spreading cost more than they save.
_WORTH_SPREADING = 1 << 18


class Push(Transfer):
    def __init__(
        self,
        source: Path,
        destination: str,
        hosts: Sequence[Host],
        connections: Connections,
        *,
        exclude: Sequence[str] = (),
        delete: bool = False,
    ) -> None:
        super().__init__(hosts, connections)
        is_folder = source.is_dir()
        if delete and source.is_file():
            raise BadInput("--delete goes with a folder.")
        self._root = source if is_folder else source.parent
        self._exclusions = GitExclusions(exclude, source) if is_folder else Exclusions(exclude)
        self._entries = list_source(source, self._exclusions)
        self._request = pack(["compare", [destination, self._entries, is_folder, delete]])

    def plan(self) -> None:
        self._on_each(self.hosts, self._plan_for)

    def apply(self) -> None:
        hosts = self._planned_hosts()
        total = sum(plan.size_of(plan.files) for plan in self.plans.values())
        deliver: Callable[[TransferPlan], None] = self._upload
        if len(hosts) > 1 and hosts[0].tpu and total > _WORTH_SPREADING:
            seed = min(hosts, key=lambda host: len(self.plans[host.name].stale))
            hosts.remove(seed)
            self._on_each([seed], functools.partial(self._apply_to, self._upload))
            deliver = self._spreader(seed) or deliver
        self._on_each(hosts, functools.partial(self._apply_to, deliver))

    def _plan_for(self, host: Host) -> None:
        session = TransferSession(host, self._connections)
        reply = session.ask_packed(self._request)
        if "refusal" in reply:
            raise BadInput(f"{host.name}: {reply['refusal']}")
        with self._lock:
            doomed = self._exclusions.deletable(reply["extras"])
        plan = TransferPlan(session, self._entries, reply["stale"], reply["other_mode"], doomed)
        plan.leave_blocked(reply["blocked"])
        self.plans[host.name] = plan

    def _apply_to(self, deliver: Callable[[TransferPlan], None], host: Host) -> None:
        plan = self.plans[host.name]
        if plan.entries and not (plan.stale or plan.other_mode or plan.doomed):
            return
        # Only the last reply says anything, so the requests are sent without waiting.
        line = plan.session.line
        with plan.session.talking():
            line.send(["prepare", [plan.doomed, plan.stale]])
            deliver(plan)
            line.send(["finish", [plan.stale, plan.other_mode]])
            while (reply := line.receive()) is None:
                pass
        plan.problems += reply

    def _upload(self, plan: TransferPlan) -> None:
        plan.session.line.send(["receive_files", [plan.files]])
        for position in plan.files:
            send_file(plan.session.line, str(self._root / plan.entries[position][0]), self._count)

    def _spreader(self, seed: Host) -> Callable[[TransferPlan], None] | None:
        """None unless the seed holds everything, and can serve it."""
        if seed.name in self.errors or self.plans[seed.name].problems:
            return None
        address, token = seed.tpu["peers"][seed.tpu["worker_index"]], secrets.token_hex(32)
        try:
            port = self.plans[seed.name].session.ask("share", address, token)
        except TpustackError:
            return None

        def fetch(plan: TransferPlan) -> None:
            line = plan.session.line
            line.send(["fetch", [address, port, token, plan.files]])
            while (fetched := line.receive()) is None:
                pass
            if fetched:
                self.on_bytes(plan.size_of(plan.files))
            else:
                self.notes.append(f"{plan.session.host.name} could not fetch from {seed.name}.")
                self._upload(plan)

        return fetch if port else None
