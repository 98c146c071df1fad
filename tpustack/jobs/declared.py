"""Brings a declared job to where its records and its declaration say it should be."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tpustack.base.errors import TpustackError
from tpustack.jobs.decide import Decision, WantedJob
from tpustack.jobs.launch import GRACE_SECONDS, Launch
from tpustack.jobs.plan import JobPlan, plan_busy, plan_idle
from tpustack.jobs.progress import blocker_of
from tpustack.jobs.record import JobStore, Run, RunRecord
from tpustack.jobs.remote import ask, on_all, raise_any
from tpustack.jobs.saving import save_logs
from tpustack.jobs.survey import JobListing, KeeperStatus, stop_job, survey
from tpustack.remote.command import Command
from tpustack.ssh.host import CloudOrigin, Host
from tpustack.tpu.observe import find_node
from tpustack.worker.job.rules import COMMAND_MARK, ENDED, code_folder

if TYPE_CHECKING:
    from tpustack.ssh.connections import Connections

_MOST_ROUNDS = 10
_ALIVE_FOR_SECONDS = 15
_seen_alive: dict[tuple[str, str, str], float] = {}


def wanted_of(saved: Mapping[str, Any], *, healing: bool) -> WantedJob:
    is_applied, is_shared = saved["phase"] != "failed", bool(saved.get("otherCopies"))
    return WantedJob(saved["command"], saved.get("snapshot"), healing, is_applied, is_shared)


@dataclass(frozen=True)
class DeclaredJob:
    saved: Mapping[str, Any]
    """The outputs of its resource."""
    wanted: WantedJob
    hosts: Sequence[Host]
    connections: Connections

    @classmethod
    def of(
        cls,
        saved: Mapping[str, Any],
        hosts: Sequence[Host],
        connections: Connections,
        *,
        healing: bool,
    ) -> DeclaredJob:
        return cls(saved, wanted_of(saved, healing=healing), hosts, connections)

    @property
    def name(self) -> str:
        return str(self.saved["name"])

    @cached_property
    def store(self) -> JobStore:
        return JobStore.of(self.saved)

    def plan(self) -> JobPlan:
        """Changes nothing. Raises unless every worker answers: a silent one may be running it."""
        # The records come first: what a keeper does after that makes our writes fail.
        runs: list[Run] | TpustackError
        try:
            runs = self.store.read()
            if self._is_deleted(runs[0]):
                raise TpustackError(
                    f"{self.store.url(runs[0].place)} is gone. `up` begins a new run."
                )
        except TpustackError as error:
            runs = error
        found = survey(self.hosts, self.connections)
        raise_any(found.errors)
        workers = [found.jobs.get(self.name, {}).get(host, {}) for host in self.hosts]
        if not isinstance(runs, TpustackError):
            return self._plan(runs, workers, found)
        if any(status.get("alive") for status in workers):
            return JobPlan(Decision("leave", f"it is running, but its record is unread: {runs}"))
        message = f"Job '{self.name}' is not started, since its record cannot be read. {runs}"
        raise TpustackError(message)

    def _plan(self, runs: list[Run], workers: list[KeeperStatus], found: JobListing) -> JobPlan:
        stores = {status.get("store") for status in workers if status.get("alive")}
        if stores == {self.store.url(self.store.folder)}:
            digest = self._orders(runs)["digest"]
            return plan_busy(self.wanted, runs, workers, self._is_orphaned, digest)
        plan = plan_idle(self.wanted, runs, workers, self._is_elsewhere)
        if plan.decision.action not in ("begin", "resume"):
            return plan
        self._refuse_twin(found)
        if not self.store.each:
            refuse_if_elsewhere(self.name, runs[0].record, self._origin)
        if not plan.writes and (blocker := blocker_of(self.saved)):
            why = f"it comes after '{blocker}', which failed or was stopped"
            return replace(plan, decision=Decision("leave", why))
        return plan

    def apply(self, say: Callable[[str], None], *, has_news: bool = False) -> JobPlan:
        """Returns the plan that tells best what was done. Keepers move, so it looks again.

        `has_news` is for a caller who has made runs due, which a keeper might leave without seeing.
        """
        told: JobPlan | None = None
        for _ in range(_MOST_ROUNDS):
            plan = self.plan()
            decision = plan.decision
            if told is None or told.decision.action == "settle":
                told = plan
            if decision.action == "leave" and not (has_news and plan.has_keeper):
                return told
            has_news = False
            if decision.stops_first:
                say(f"stopping {self.name}, which has {GRACE_SECONDS} s to save its work")
                stop_job(self.name, self.hosts, self.connections, GRACE_SECONDS, "interrupted")
                told = replace(told, decision=replace(told.decision, stops_first=True))
            elif decision.action == "settle" or plan.has_keeper:
                if self.store.write_all(plan.writes) and plan.has_keeper:
                    self._launch(plan).give_orders()
            elif self._start(plan, say):
                return told if told.due else plan
        raise TpustackError(f"Someone else keeps changing the job '{self.name}'. Try again.")

    def _start(self, plan: JobPlan, say: Callable[[str], None]) -> bool:
        """False if someone else was quicker. What can fail is tried before a record changes."""
        say(f"starting {self.name}")
        with suppress(TpustackError):  # such as those of an attempt that a restart cut short
            save_logs(self.name, self.hosts, self.connections)
        written, first = {run.place: record for run, record in plan.writes}, plan.due[0]
        self._fetch_code(written.get(first.place, first.record))
        launch = self._launch(plan)
        try:
            launch.check()
            if is_written := self.store.write_all(plan.writes):
                launch.start()
        except TpustackError:
            if self.plan().decision.action != "leave":
                raise
            return False
        return is_written

    def _fetch_code(self, record: RunRecord | None) -> None:
        """The keeper would, but this way a fault reaches the user, and costs no attempt."""
        if not (digest := record.snapshot if record else self.wanted.snapshot):
            return
        place = code_folder(record.run_id if record else "", digest, is_sweep=bool(self.store.each))
        source = {"bucket": self.store.bucket, "store": self.store.folder, "digest": digest}

        def fetch(host: Host) -> None:
            ask(host, self.connections, "fetch_code", name=self.name, place=place, **source)

        on_all(self.hosts, fetch, self.connections)

    def _launch(self, plan: JobPlan) -> Launch:
        runs = [run for run, _ in plan.steps]
        command = Command([COMMAND_MARK], venv=self.saved.get("venv"))
        return Launch(self.name, command, self.hosts, self.connections, orders=self._orders(runs))

    def _orders(self, runs: Sequence[Run]) -> dict[str, Any]:
        """As worker/job/keeper.py and claims.py read them."""
        saved, wanted = self.saved, self.wanted
        records = (run.record for run in runs if run.record)
        code = next(records, wanted) if wanted.is_healing and not wanted.is_applied else wanted
        orders = {
            **_places(self.store),
            "command": code.command,
            "snapshot": code.snapshot,
            "env": json.loads(saved.get("env") or "{}"),
            "venv": saved.get("venv"),
            "retries": int(saved.get("retries") or 0),
            "after": [_places(JobStore.of(each)) for each in saved.get("after") or ()],
            "claimant": {
                "zone": self._origin.zone,
                "node": self._origin.node,
                "copy": saved.get("copy"),
            },
        }
        return {**orders, "digest": hashlib.sha256(json.dumps(orders).encode()).hexdigest()}

    @property
    def _origin(self) -> CloudOrigin:
        assert self.hosts[0].origin
        return self.hosts[0].origin

    def _is_deleted(self, run: Run) -> bool:
        has_run = self.saved["hasRun"] and not self.store.each
        return bool(has_run) and self.wanted.is_healing and run.record is None

    def _is_elsewhere(self, run: Run) -> bool:
        is_taken = bool(run.variables) and run.state == "running"
        return is_taken and _lives_elsewhere(run.record, self._origin, _ALIVE_FOR_SECONDS)

    def _is_orphaned(self, run: Run) -> bool:
        here = self._origin.zone, self._origin.node
        is_foreign = run.record is not None and (run.record.zone, run.record.node) != here
        return is_foreign and bool(run.variables) and not self._is_elsewhere(run)

    def _refuse_twin(self, found: JobListing) -> None:
        """As after a job is renamed, or was first tried by hand."""
        for name, workers in found.jobs.items():
            running = [each["command"] for each in workers.values() if each["alive"]]
            is_sibling = name in (self.saved.get("siblings") or ())
            if name != self.name and not is_sibling and self.wanted.command in running:
                raise TpustackError(
                    f"Job '{self.name}' is not started: the job '{name}' is running the same "
                    f"command. Stop that first: tpustack job stop {name}"
                )


def _places(store: JobStore) -> dict[str, Any]:
    return {"bucket": store.bucket, "folder": store.folder, "grid": store.grid}


def refuse_if_elsewhere(name: str, record: RunRecord | None, here: CloudOrigin) -> None:
    """Two copies of a stack, each with its own state, may share a bucket."""
    if record and record.state not in ENDED and _lives_elsewhere(record, here):
        raise TpustackError(
            f"Job '{name}' is not started: it may still be running on the TPU {record.node} in "
            f"{record.zone}. Stop it there, or delete that TPU."
        )


def _lives_elsewhere(record: RunRecord | None, here: CloudOrigin, trusted_for: float = 0) -> bool:
    """Whether another TPU claimed it, and is still there. Only a yes is ever remembered."""
    if not (record and record.zone and record.node):
        return False
    if (record.zone, record.node) == (here.zone, here.node):
        return False
    place = here.project, record.zone, record.node
    if place in _seen_alive and time.monotonic() - _seen_alive[place] < trusted_for:
        return True
    other = find_node(*place)
    if is_alive := other is not None and not (other.is_dead or other.is_leaving):
        _seen_alive[place] = time.monotonic()
    return is_alive
