"""The last lines of `up` and `destroy`: what there is now, and what to type next."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import Any

from tpustack.catalog.prices import dollars
from tpustack.engine.losses import BUCKET, DISK
from tpustack.engine.state import CONVERGENCE, JOB, SLICE, State
from tpustack.ops.display.plan import counted
from tpustack.ops.display.steps import Steps, is_secret


def tpu_lines(steps: Steps, failed: Collection[str]) -> Iterator[str]:
    """`failed` has URNs."""
    unfinished = {step.key for step in steps.of(CONVERGENCE) if step.urn in failed}
    for tpu in sorted(steps.of(SLICE), key=lambda step: (len(step.name), step.name)):
        phase, workers = tpu.outputs.get("phase"), len(tpu.outputs.get("workers") or ())
        if tpu.urn in failed:
            yield f"{tpu.name}: failed"
        elif not tpu.new:
            yield f"{tpu.name}: deleted"
        elif phase == "ready":
            but = ", but its set-up did not finish" * (tpu.key in unfinished)
            yield f"{tpu.name}: ready in {tpu.outputs['zone']}, {counted(workers, 'worker')}{but}"
        elif phase:
            yield f"{tpu.name}: {phase}"


def output_lines(steps: Steps) -> Iterator[str]:
    """The stack's outputs, less those of an Environment's TPUs, which have their own lines."""
    for stack in steps.of("pulumi:pulumi:Stack"):
        for name, value in stack.outputs.items():
            if not (name == "tpus" and steps.of(SLICE)):
                yield from _flattened(name, value)


def _flattened(path: str, value: Any) -> Iterator[str]:
    if not isinstance(value, dict):
        yield f"{path}: {value if isinstance(value, str) else json.dumps(value)}"
    elif is_secret(value):
        yield f"{path}: [secret]"
    else:
        for key, each in value.items():
            yield from _flattened(f"{path}.{key}", each)


def next_lines(steps: Steps, flag: str) -> list[str]:
    """`flag` is what chooses the stack, if one is needed."""
    ready = [tpu.name for tpu in steps.of(SLICE) if tpu.outputs.get("phase") == "ready"]
    jobs = [job for job in steps.of(JOB) if job.new and job.key in ready]
    commands = {f"job logs{flag} {job.inputs['name']} {job.key}": "its output" for job in jobs[:1]}
    if ready:
        commands[f"ssh{flag} {min(ready)}"] = "a shell on its first worker"
        commands[f"run{flag} {min(ready)} -- COMMAND"] = "a command on all its workers"
    commands[f"status{flag}"] = "whether all is well, and what it costs"
    commands[f"destroy{flag}"] = "when you are done"
    width = max(map(len, commands))
    return ["Next:", *(f"  tpustack {each:{width}}  # {why}" for each, why in commands.items())]


def kept_lines(state: State) -> list[str]:
    """What destroying a stack of this state leaves in the cloud to be paid for."""
    from tpustack.spec.cost import bucket_price, monthly_disk_cost  # an `up` needs no models

    lines = []
    for kept in state.resources:
        if not kept.is_retained or kept.is_external:
            continue
        name = kept.outputs.get("name")
        if kept.type == BUCKET:
            lines.append(f"  bucket {name}: about {dollars(bucket_price())} a month for each GB")
        elif kept.type == DISK:
            zone, kind = (str(kept.outputs[key]).rpartition("/")[2] for key in ("zone", "type"))
            size, throughput = kept.outputs["size"], kept.outputs.get("provisionedThroughput")
            cost = monthly_disk_cost(kind, size, zone, throughput)
            price = "price unknown" if cost is None else f"about {dollars(cost)} a month"
            lines.append(f"  disk {name} in {zone}, {size} GB: {price}")
    if not lines:
        return []
    remedy = "The next `up` takes them back. To delete one, apply `keep: false`, then destroy."
    return ["Kept, and still billed:", *sorted(lines), remedy]
