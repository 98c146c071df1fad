"""What a stack's TPUs and proxies are doing now."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from tpustack.base.errors import TpustackError
from tpustack.base.notices import Notify, to_stderr
from tpustack.base.parallel import parallel_map
from tpustack.engine.deployments import left_behind
from tpustack.engine.handle import open_deployed_stack
from tpustack.engine.state import CONVERGENCE, PLAYBOOK, SLICE, Json, State
from tpustack.ops.bill import stack_per_hour, tpu_per_hour
from tpustack.ops.jobs.status import JobStatus, jobs_on
from tpustack.ops.targets import proxies_in
from tpustack.reconcile.heartbeat import WatcherStatus, watcher_status
from tpustack.reconcile.release import why_released
from tpustack.reconcile.sightings import caught_up
from tpustack.reconcile.stores import Store, watcher_bucket
from tpustack.reconcile.story import waiting_for_capacity
from tpustack.ssh.inventory import current_host_keys, machine_host
from tpustack.ssh.keys import preferred
from tpustack.ssh.relay import plain_command


@dataclass(frozen=True)
class WorkerStatus:
    index: int
    internal_ip: str | None
    external_ip: str | None


@dataclass(frozen=True)
class TpuStatus:
    phase: str
    name: str | None
    type: str | None
    zone: str | None
    workers: list[WorkerStatus]
    live: bool
    """False if the cloud could not be asked, and this is what state last recorded."""
    health: str | None = None
    """What Google finds wrong with it."""
    expires: str | None = None
    reason: str | None = None
    """Why it is released or pending."""
    per_hour: float | None = None
    """In US dollars, as it runs now. None if its price is unknown."""
    software: str | None = None
    """As the last `up` left its playbooks: converged, waiting, skipped, failed or unfinished."""
    jobs: dict[str, JobStatus] = field(default_factory=dict)


@dataclass(frozen=True)
class RelayStatus:
    listen: int
    user: str
    ssh: str | None
    """The plain command that does what `expose` does. None while the host key is unknown."""


@dataclass(frozen=True)
class ProxyStatus:
    address: str
    name: str
    zone: str
    host_key: str | None
    relays: list[RelayStatus]
    software: str | None = None


@dataclass(frozen=True)
class StackStatus:
    stack: str
    tpus: dict[str, TpuStatus]
    proxies: dict[str, ProxyStatus] = field(default_factory=dict)
    watcher: WatcherStatus | None = None
    per_hour: float = 0
    """Of all whose price is known."""


def status(stack: str | None = None) -> StackStatus:
    opened = open_deployed_stack(stack)
    state = opened.read_state()
    for warning in left_behind(opened.project):
        to_stderr(warning)
    proxies = {proxy["machine"]["key"]: _proxy_status(proxy, state) for proxy in proxies_in(state)}
    bucket = next(filter(None, map(watcher_bucket, state.outputs_of(SLICE))), None)
    watcher = watcher_status(bucket, time.time()) if bucket else None
    if watcher and watcher.problem:
        to_stderr(f"warning: The watcher: {watcher.problem}")
    tpus = tpus_in(state, to_stderr, opened.store)
    per_hour = stack_per_hour((tpu.per_hour for tpu in tpus.values()), state)
    return StackStatus(opened.name, tpus, dict(sorted(proxies.items())), watcher, per_hour)


def _proxy_status(proxy: Json, state: State) -> ProxyStatus:
    machine = proxy["machine"]
    address = machine["address"]
    # Nobody logs in here, so OS Login need not be asked who we are.
    host = machine_host({**machine, "access": {**machine["access"], "osLogin": False}}, None)
    key = preferred(current_host_keys([host])[host.name])
    ports = [(int(relay["listen"]), relay["user"]) for relay in proxy.get("relays") or ()]
    relays = [
        RelayStatus(port, user, key and plain_command(user, address, port, key))
        for port, user in ports
    ]
    software = _software(machine, state)
    return ProxyStatus(address, machine["name"], machine["zone"], key, relays, software)


def tpus_in(state: State, notify: Notify, store: Store | None = None) -> dict[str, TpuStatus]:
    # A TPU that is being made, or whose run was killed, is billed though it has no outputs yet.
    begun = [each.inputs for each in state.unfinished_creations() if each.type == SLICE]
    records = [caught_up(store, tpu) if store else tpu for tpu in state.outputs_of(SLICE)] + begun
    statuses = parallel_map(lambda record: _status_of(record, state, notify, store), records)
    tpus: dict[str, TpuStatus] = {}
    for record, found in zip(records, statuses, strict=True):
        key = record.get("key") or record["name"]
        tpus[f"{key} ({found.name})" if key in tpus else key] = found
    return dict(sorted(tpus.items()))


def _status_of(record: Json, state: State, notify: Notify, store: Store | None) -> TpuStatus:
    from tpustack.tpu.observe import live_outputs

    try:
        seen, live = dict(live_outputs(record)), True
    except TpustackError as error:
        notify(f"warning: Showing {record.get('name')} as last recorded, not as it is now: {error}")
        seen, live = record, False
    workers = [
        WorkerStatus(index, worker.get("internalIp") or None, worker.get("externalIp") or None)
        for index, worker in enumerate(seen.get("workers") or ())
    ]
    phase = seen.get("phase") or "unknown"
    return TpuStatus(
        phase,
        record.get("name"),
        seen.get("resolvedType") or record.get("type"),
        seen.get("zone"),
        workers,
        live,
        seen.get("health"),
        expires=min(filter(None, [record.get("expires"), seen.get("runEnds")]), default=None),
        reason=_reason(record, phase, store) or seen.get("reason"),
        per_hour=tpu_per_hour(record | seen, state),
        software=_software(record, state),
        jobs=jobs_on(record, state, has_workers=bool(workers)),
    )


def _software(machine: Json, state: State) -> str | None:
    """The worst of its playbooks' phases. A Playbook is recorded before its Convergence is."""
    name = machine["name"]
    phases = {
        each.outputs.get("phase")
        for each in state.of(CONVERGENCE)
        if (each.inputs.get("tpu") or each.inputs.get("machine") or {}).get("name") == name
    }
    parents = {each.parent for each in state.of(SLICE) if each.outputs["name"] == name}
    if not phases and any(each.parent in parents for each in state.of(PLAYBOOK)):
        return "unfinished"
    return next((p for p in ("failed", "skipped", "waiting", "converged") if p in phases), None)


def _reason(record: Json, phase: str, store: Store | None) -> str | None:
    if phase == "pending":
        return waiting_for_capacity(record)
    return why_released(record, store) if phase == "released" and store else None
