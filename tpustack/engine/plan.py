"""What a preview found, as a reviewer needs it. Of resources it keeps names, and never values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tpustack.engine.live import EngineRun
from tpustack.engine.losses import LOST, loss_of
from tpustack.engine.outcome import Outcome, messages_by_urn
from tpustack.engine.state import (
    CONVERGENCE,
    ENVIRONMENT,
    JOB,
    SLICE,
    Json,
    Resource,
    State,
    name_in,
)

if TYPE_CHECKING:
    from tpustack.spec.environment import EnvironmentSpec

_OPERATIONS = ("delete", "replace", "create", "import", "update")
ALL_TASKS = "Every host would run all tasks: "


@dataclass(frozen=True)
class ResourceChange:
    operation: str
    """One of `_OPERATIONS`, or `forget` for what leaves the stack and stays in the cloud."""
    kind: str
    name: str
    properties: list[str]
    loss: str | None


@dataclass(frozen=True)
class JobChange:
    operation: str
    name: str
    tpu: str
    notes: list[str]
    """What would happen to its run, in the provider's words."""


@dataclass(frozen=True)
class Plan:
    outcome: Outcome
    changes: list[ResourceChange]
    tasks: dict[str, list[str]]
    """Those that would change each host that exists."""
    new_hosts: dict[str, str]
    """By TPU or proxy whose hosts do not exist yet: the tasks that all would run."""
    warnings: list[str]
    applied_cost: Json | None
    """None if something is up whose cost was not recorded."""
    jobs: list[JobChange] = field(default_factory=list)


def plan_of(outcome: Outcome, run: EngineRun, state: State, spec: EnvironmentSpec) -> Plan:
    steps = [event["metadata"] for event in run.payloads("resourcePreEvent")]
    recorded = {(resource.urn, resource.id): resource for resource in state.resources}
    warnings = messages_by_urn(run, "warning")
    changes = []
    for step in filter(_is_in_the_cloud, steps):
        old = recorded.get((step["urn"], (step.get("old") or {}).get("id")))
        # An earlier run replaced it, and did not get to delete it.
        is_left_over = step["op"] == "delete-replaced" and old and old.is_superseded
        operation = "delete" if is_left_over else step["op"]
        if operation in _OPERATIONS:
            changes.append(_change(operation, step, old, warnings))
    changes.sort(key=lambda c: (c.operation == "update", c.kind != "TPU", c.kind, c.name))
    named = {change.loss for change in changes}
    others = [text for texts in warnings.values() for text in texts if text not in named]
    return Plan(
        outcome,
        changes,
        _tasks(steps),
        dict(_new_hosts(run, outcome.stack, spec)),
        list(dict.fromkeys(others)),
        _applied_cost(state),
        list(_jobs(steps, messages_by_urn(run, "info"), _keys_by_name(outcome.stack, spec))),
    )


def _jobs(
    steps: list[Json], notes: dict[str, list[str]], keys: dict[str, str]
) -> Iterator[JobChange]:
    for step in sorted(steps, key=lambda step: name_in(step["urn"])):
        if step["type"] == JOB and step["op"] in _OPERATIONS:
            tpu, _, name = name_in(step["urn"]).rpartition("/")
            yield JobChange(step["op"], name, keys.get(tpu, tpu), notes.get(step["urn"], []))


def _is_in_the_cloud(step: Json) -> bool:
    is_custom = (step.get("new") or step.get("old") or {}).get("custom")
    is_ours = step["type"].startswith(("tpustack:", "pulumi:"))
    return bool(step["type"] == SLICE or (is_custom and not is_ours))


def _change(
    operation: str, step: Json, old: Resource | None, warnings: dict[str, list[str]]
) -> ResourceChange:
    is_kept = old and (old.is_retained or old.is_external)
    # The provider alone knows that an update gives up a live TPU.
    losses = [text for text in warnings.get(step["urn"], ()) if LOST in text]
    if operation in ("delete", "replace") and old and not is_kept and (loss := loss_of(old)):
        losses += [text for texts in warnings.values() for text in texts if loss in text] + [loss]
    return ResourceChange(
        "forget" if operation == "delete" and is_kept else operation,
        "TPU" if step["type"] == SLICE else step["type"].rpartition(":")[2],
        name_in(step["urn"]),
        sorted(step.get("keys") or step.get("diffs") or ()),
        next(iter(losses), None),
    )


def _tasks(steps: list[Json]) -> dict[str, list[str]]:
    tasks: dict[str, list[str]] = {}
    for step in steps:
        if step["type"] == CONVERGENCE and step["op"] in ("create", "update"):
            pending = (step["new"].get("inputs") or {}).get("pending")
            for host, names in pending.items() if isinstance(pending, dict) else ():
                tasks.setdefault(host, []).extend(names)
    # By length first, so that worker 10 follows worker 9.
    order = sorted(tasks, key=lambda host: (host.rpartition("/")[0], len(host), host))
    return {host: tasks[host] for host in order}


def _keys_by_name(stack: str, spec: EnvironmentSpec) -> dict[str, str]:
    from tpustack.spec.tpu import default_name

    return {tpu.name or default_name(stack, key): key for key, tpu in spec.every_tpu.items()}


def _new_hosts(run: EngineRun, stack: str, spec: EnvironmentSpec) -> Iterator[tuple[str, str]]:
    keys = _keys_by_name(stack, spec)
    for urn, texts in sorted(messages_by_urn(run, "info").items()):
        for text in texts:
            if text.startswith(ALL_TASKS):
                yield keys.get(name_in(urn), name_in(urn)), text.removeprefix(ALL_TASKS)


def _applied_cost(state: State) -> Json | None:
    if state.is_empty:
        return {}
    costs = (outputs.get("cost") for outputs in state.outputs_of(ENVIRONMENT))
    return next(filter(None, costs), None)
