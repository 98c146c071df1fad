"""An entry of a TPU's `jobs`."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from tpustack.base.errors import suggest
from tpustack.base.yamlfile import YamlList
from tpustack.spec.base import Model, refuse
from tpustack.spec.secrets import Variables
from tpustack.spec.values import AsTyped, Distinct, Key, VariableName, matching
from tpustack.worker.venv.contents import NAME_PATTERN

MOST_RUNS = 1000


def _values_as_typed(values: Any) -> list[str]:
    """The command gets 1e-3 and 0.10 as they were written."""
    texts = values.texts if isinstance(values, YamlList) else {}
    values = values if isinstance(values, list | tuple) else [values]
    if not values:
        raise refuse("bad-value", "List at least one value.")
    if not all(isinstance(each, str | int | float) and "\0" not in str(each) for each in values):
        raise refuse("bad-type", "Expected a list of texts or numbers. A secret goes in `env`.")
    return list(dict.fromkeys(texts.get(index, str(each)) for index, each in enumerate(values)))


_Values = Annotated[
    list[str],
    BeforeValidator(
        _values_as_typed, json_schema_input_type=list[str | float | bool] | str | float | bool
    ),
]


class JobSpec(Model):
    """A command that `up` starts on every worker, and `heal` starts again after a preemption."""

    command: Annotated[
        str, matching(r"\s*[^\s\x00][^\x00]*", "bad-command", "a line for the shell")
    ]
    """A line for the shell. Changing it begins a new run."""
    code: Annotated[str, matching(r"[^\x00]+", "bad-path", "a folder")] | None = None
    """A folder, as `push` would send it. The command runs in a snapshot of it; else at home."""
    bucket: Key
    """A key of `buckets`. It keeps the snapshot, the logs, the attempt and the outcome."""
    env: Variables = Field(default_factory=dict)
    """Variables besides the TPU's. `{secret: NAME}` reads one from Pulumi's config."""
    venv: Annotated[str, matching(NAME_PATTERN, "bad-name", "a venv's name")] | None = None
    """The venv to run in. Default: the first one made."""
    retries: Annotated[int, Field(ge=0, le=100, strict=True)] = 0
    """How often a run is tried again after a failure. A preemption is never counted."""
    after: Distinct[Key] = Field(default_factory=list)
    """Jobs of the same TPU that must have finished first."""
    each: Annotated[dict[VariableName, _Values], AsTyped] = Field(default_factory=dict)
    """Variables with lists of values. Every combination is a run of its own."""

    @field_validator("env", "each")
    @classmethod
    def _names_are_free(cls, variables: Mapping[str, Any], info: ValidationInfo) -> Any:
        for name in variables:
            if name.startswith("TPUSTACK_"):
                raise refuse("bad-name", f"Names like {name} are tpustack's own.")
            if name in info.data.get("env", ()):
                raise refuse("conflict", f"{name} is in `env` too. Keep one of them.")
        return variables

    @field_validator("each")
    @classmethod
    def _is_small_enough(cls, each: Mapping[str, list[str]]) -> Any:
        if (runs := math.prod(map(len, each.values()))) > MOST_RUNS:
            raise refuse("too-large", f"That makes {runs} runs, and a job may have {MOST_RUNS}.")
        return each


def in_order(jobs: Mapping[str, JobSpec]) -> dict[str, list[str]]:
    """Each job, after all that it waits for and with their names, however far back they lie."""
    earlier: dict[str, list[str]] = {}
    for name in graphlib.TopologicalSorter(
        {n: job.after for n, job in jobs.items()}
    ).static_order():
        found = (each for direct in jobs[name].after for each in (direct, *earlier[direct]))
        earlier[name] = sorted(set(found))
    return earlier


def _can_be_ordered(jobs: dict[str, JobSpec]) -> dict[str, JobSpec]:
    for name, job in jobs.items():
        for other in (other for other in job.after if other not in jobs):
            message = f"'{name}' is after '{other}', but this TPU has no such job."
            raise refuse("unknown-job", message + suggest(other, set(jobs) - {name}))
    try:
        in_order(jobs)
    except graphlib.CycleError as error:
        circle = " after ".join(reversed(error.args[1]))
        raise refuse("conflict", f"None of these could ever start: {circle}.") from None
    return jobs


Jobs = Annotated[dict[Key, JobSpec], AfterValidator(_can_be_ordered)]
