"""From a TARGET, such as train, train/2, train/0-3 or a proxy's key, to the hosts that it names."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tpustack.base.errors import BadInput, TpustackError, Unreachable, suggest
from tpustack.base.notices import to_stderr
from tpustack.base.parallel import parallel_map
from tpustack.base.waiting import Waiter
from tpustack.engine.backend import choose_backend
from tpustack.engine.deployments import deployed_stacks
from tpustack.engine.handle import open_stack, stamp_of
from tpustack.engine.project import find_project
from tpustack.engine.state import PROXY_VM, SLICE, SSH_KEY, Json, State
from tpustack.ssh import inventory_cache
from tpustack.ssh.host import Host
from tpustack.ssh.inventory import machine_host, sharing_a_tunnel, worker_hosts

_TARGET = re.compile(r"([^/\s]+)(?:/([0-9]{1,6})(?:-([0-9]{1,6}))?)?")


@dataclass(frozen=True)
class Target:
    key: str
    workers: range | None = None


def parse_target(text: str) -> Target:
    match = _TARGET.fullmatch(text)
    if match is None:
        raise BadInput(f"'{text}' is not a target. Write it like train, train/2 or train/0-3.")
    key, first, last = match.groups()
    if first is None:
        return Target(key)
    workers = range(int(first), int(last or first) + 1)
    if not workers:
        raise BadInput(f"'{text}' counts backwards. Did you mean '{key}/{last}-{first}'?")
    return Target(key, workers)


def hosts_for(
    target: str, stack_name: str | None = None, *, start: Path | None = None
) -> list[Host]:
    """Starts Pulumi only if the cached inventory is stale, or has no such target."""
    parsed = parse_target(target)
    project = find_project(start)
    name = project.name_stack(stack_name, deployed_stacks(project))
    backend = choose_backend(project, to_stderr).url
    key, stamp = f"{backend} {project.root} {project.name} {name}", stamp_of(backend, project, name)
    if cached := inventory_cache.recall(key, stamp):
        with suppress(TpustackError):
            return hosts_in(State(cached), parsed, name)
    state = with_live_workers(open_stack(project, name, to_stderr).read_state(secrets=True))
    inventory_cache.remember(key, stamp, state.document)
    return hosts_in(state, parsed, name)


def with_live_workers(state: State) -> State:
    """Its machines and keys, and none of the user's secrets. State may lag behind a heal, so each
    TPU is looked up by its Claim. Where the cloud cannot be asked, state has the last word."""
    from tpustack.tpu.observe import claim_of, describe, observe

    def now(tpu: Json) -> Json:
        with suppress(TpustackError):
            if tpu.get("ownerId"):
                return {**tpu, **describe(observe(claim_of(tpu), Waiter().impatient()).main, tpu)}
        return tpu

    others = {kind: state.outputs_of(kind) for kind in (SSH_KEY, PROXY_VM)}
    return State.of_outputs({SLICE: parallel_map(now, state.outputs_of(SLICE)), **others})


def hosts_in(state: State, target: Target, stack_name: str) -> list[Host]:
    for machine in _machines(state):
        if machine["key"] == target.key:
            if target.workers is not None:
                raise BadInput(f"'{target.key}' is a proxy, which has no workers to number.")
            return [machine_host(machine, state.private_key(machine))]
    tpu = _find_tpu(state, target.key, stack_name)
    if not tpu.get("workers"):
        raise Unreachable(
            f"TPU '{target.key}' has no workers: it was last seen {tpu.get('phase', 'unfinished')}."
            f" Run `tpustack up -s {stack_name}`."
        )
    hosts = worker_hosts(tpu, state.private_key(tpu))
    if target.workers is None:
        return hosts
    if target.workers[-1] >= len(hosts):
        have = "only worker 0" if len(hosts) == 1 else f"workers 0-{len(hosts) - 1}"
        raise BadInput(f"TPU '{target.key}' has no worker {target.workers[-1]}: it has {have}.")
    return sharing_a_tunnel([hosts[index] for index in target.workers])


def every_host(state: State) -> list[Host]:
    """The proxies, then the workers of each TPU that has any."""
    state = with_live_workers(state)
    hosts = [machine_host(machine, state.private_key(machine)) for machine in _machines(state)]
    for tpu in state.outputs_of(SLICE):
        if tpu.get("workers") and tpu.get("access"):
            hosts += worker_hosts(tpu, state.private_key(tpu))
    return hosts


def proxies_in(state: State) -> list[Json]:
    """The outputs of each proxy VM that has been made."""
    return [
        each for each in state.outputs_of(PROXY_VM) if (each.get("machine") or {}).get("instance")
    ]


def _machines(state: State) -> list[Json]:
    return [proxy["machine"] for proxy in proxies_in(state)]


def _find_tpu(state: State, key: str, stack_name: str) -> Json:
    tpus = state.outputs_of(SLICE)
    if not tpus and not _machines(state):
        raise TpustackError(f"Stack '{stack_name}' has no TPU. Run `tpustack up -s {stack_name}`.")
    matches = [tpu for tpu in tpus if tpu.get("key") == key]
    if not matches:
        keys = [each["key"] for each in (*tpus, *_machines(state)) if each.get("key")]
        raise BadInput(f"Stack '{stack_name}' has no TPU '{key}'.{suggest(key, keys)}")
    if len(matches) > 1:
        raise TpustackError(f"Stack '{stack_name}' has {len(matches)} TPUs called '{key}'.")
    return matches[0]
