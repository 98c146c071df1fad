"""The keys for a stack that nobody is watching: `watcher`, `alerts` and a TPU's `release`."""

from __future__ import annotations

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator

from tpustack.spec.base import Model, refuse
from tpustack.spec.secrets import SecretReference
from tpustack.spec.times import Duration
from tpustack.spec.values import Distinct, MachineType, Zone, not_empty, slug

EventKind = Literal[
    "preempted",
    "recovered",
    "pending",
    "released",
    "expiring",
    "heal-failed",
    "job-finished",
    "job-failed",
]
WATCHER_SUBNET = "_watcher"
"""In the place of a proxy's key, which cannot be this."""


def watcher_name(environment: str) -> str:
    """Also a name that Google takes, since Pulumi names its template after it."""
    return f"watcher-{slug(environment)}"[:40].rstrip("-")


class ReleaseSpec(Model):
    """When the watcher or `heal` gives a TPU back. Never while it is in use."""

    when_done: bool = False
    """Once every declared job has ended. Only a job with work to do brings it back."""
    when_idle: Duration | None = None
    """After this long with no job, chip holder, login or playbook. `up` brings it back."""

    @field_validator("when_idle")
    @classmethod
    def _is_not_zero(cls, seconds: int | None) -> int | None:
        if seconds == 0:
            raise refuse("bad-duration", "Give a time such as 30m, or remove the key.")
        return seconds


class WatcherSpec(Model):
    """A small VM that heals and releases the stack's TPUs."""

    zone: Zone | None = None
    """Where it runs. Default: the first TPU's first zone."""
    machine_type: MachineType = "e2-small"
    """Its Compute Engine machine type."""


class AlertsSpec(Model):
    """Where the watcher and `heal` send events."""

    late_keys = frozenset({"webhook"})

    webhook: SecretReference
    """The secret that holds a URL, which gets each event as a POST of JSON."""
    events: Annotated[
        Distinct[EventKind], not_empty("bad-value", "List at least one event, or remove `alerts`.")
    ] = Field(default_factory=lambda: list(get_args(EventKind)))
    """Which events to send. Default: all."""


def _on_or_off(value: Any) -> Any:
    if isinstance(value, str | int | list) and not isinstance(value, bool):
        raise refuse("bad-type", "Expected true, false, or `zone` and `machine_type`.")
    return {} if value is True else None if value is False else value


Watcher = Annotated[
    WatcherSpec | None,
    BeforeValidator(_on_or_off, json_schema_input_type=WatcherSpec | bool | None),
]
