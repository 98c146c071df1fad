"""The Convergence resource, and the live check that tells it whether there is work to do."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tpustack.base.errors import TpustackError
from tpustack.provider.resource import (
    FORMAT_VERSION,
    Context,
    Created,
    Diff,
    PartialFailure,
    Property,
    Resource,
    changed_keys,
)
from tpustack.provider.wire import UNKNOWN, Properties, has_unknown, reveal
from tpustack.reconcile.examine import connect_to_hosts
from tpustack.reconcile.lease import taken_over
from tpustack.reconcile.operation import playbooks_are_skipped
from tpustack.reconcile.software import Work, grouped, hosts_of, load_as_staged
from tpustack.reconcile.values import Secret

if TYPE_CHECKING:
    from tpustack.ssh.connections import Connections

_APPLIED = ("playbooks", "env", "routes")
_FAILED = "The playbooks did not finish on every host."
_NOT_APPLIED = "Software was validated but not applied, since TPUSTACK_SKIP_PLAYBOOKS is set."


class Convergence(Resource):
    """Playbooks on a set of hosts. Reading or deleting it uses no SSH and no local file."""

    inputs: ClassVar = {
        "playbooks": Property(
            "any", "Each a source, and its variables as JSON.", required=True, part="variables"
        ),
        "base": Property("string", "Where paths start. Moving it changes nothing.", required=True),
        "files": Property("string", "The digest of the files that the program staged."),
        "routes": Property("any", "For a proxy: the TPU, worker and port of each upstream."),
        "tpu": Property(
            "any", "The outputs of the Slice whose workers are the hosts.", part="name"
        ),
        "machine": Property("any", "In place of `tpu`: the record of a proxy VM.", part="instance"),
        "env": Property("string", "The environment of every task, as JSON."),
        "hosts": Property("strings", "In place of `tpu`: addresses, as [USER@]HOST[:PORT]."),
        "user": Property("string", "Who logs in to `hosts`."),
        "privateKey": Property("string", "The key to log in with.", secret=True),
        "pending": Property("any", "The tasks that would change, by host, from checkHosts."),
    }
    outputs: ClassVar = {
        "phase": Property("string", "converged, waiting (for hosts), skipped or failed."),
        "digest": Property("string", "Of the playbooks and the files they use."),
        "instances": Property("strings", "The machines that it last ran on."),
        "applied": Property("string", "What last worked, with its files, as JSON.", secret=True),
    }

    def diff(self, id: str, state: Properties, inputs: Properties, context: Context) -> Diff:
        if unknown := [key for key, value in inputs.items() if has_unknown(value)]:
            return Diff(changed=unknown)
        wanted = _Declared(reveal(inputs), context).state(inputs)
        changed = changed_keys(state, wanted, ("playbooks", "env", "digest", "instances", "phase"))
        if "applied" not in state:
            changed.append("applied")
        return Diff(changed=[*changed, *(["pending"] if inputs.get("pending") else [])])

    def create(self, inputs: Properties, context: Context) -> Created:
        return Created(context.name, self.update(context.name, {}, inputs, context))

    def update(
        self, id: str, state: Properties, inputs: Properties, context: Context
    ) -> Properties:
        if has_unknown(inputs):
            return dict.fromkeys(self.outputs, UNKNOWN)
        declared, before = _Declared(reveal(inputs), context), reveal(state)
        if declared.phase == "skipped":
            context.warn(_NOT_APPLIED)
        if context.preview:
            return {**declared.state(inputs), "applied": UNKNOWN}
        applied = declared.packed()
        if declared.phase == "converged":
            try:
                declared.apply(before.get("instances", ()), context)
            except TpustackError as error:
                # The engine keeps a failure's reason in state, in clear. This has tasks' output.
                context.log("error", str(error))
                failed = {"phase": "failed", "applied": _sealed(_last_success(before) or applied)}
                raise PartialFailure(_FAILED, id, declared.state(inputs) | failed) from None
        return {**declared.state(inputs), "applied": _sealed({**applied, "succeeded": True})}


def check_hosts(arguments: Properties, context: Context) -> dict[str, Any]:
    """Asks every host, all at once, which tasks would change it. Changes nothing."""
    declared = _Declared(reveal(arguments), context)
    if declared.phase != "converged":
        return {"pending": {}}
    hosts = declared.work.check(declared.hosts, _connections(), context.cancel).hosts
    changes = {name: host.changed_tasks for name, host in hosts.items() if host.changed_tasks}
    errors = {name: host.error for name, host in hosts.items() if host.error}
    wording = {name: f"would change: {'; '.join(tasks)}" for name, tasks in changes.items()}
    return {
        "pending": {**{name: ["(could not be checked)"] for name in errors}, **changes},
        "lines": grouped(wording),
        "warnings": grouped({name: f"could not be checked: {e}" for name, e in errors.items()}),
    }


class _Declared:
    def __init__(self, inputs: Properties, context: Context) -> None:
        self._inputs, self._name = inputs, context.urn.split("::", 2)[-1]
        self.hosts = hosts_of(inputs)
        self.instances = [host.instance or f"{host.address}:{host.port}" for host in self.hosts]
        runs = "skipped" if playbooks_are_skipped() else "converged"
        self.phase = runs if self.hosts else "waiting"
        self._load()

    def _load(self) -> None:
        uses, base = self._inputs["playbooks"], Path(self._inputs["base"])
        playbooks, self._bundle = load_as_staged(uses, base, self._inputs.get("files"))
        self.work = Work(self._name, playbooks, self._inputs.get("env") or "{}")

    def apply(self, known: Sequence[str], context: Context) -> None:
        are_new, started_with = not set(self.instances) <= set(known), self.work
        machine = self._inputs.get("tpu") or self._inputs.get("machine")
        with taken_over(context.store, machine, context) if machine else nullcontext():
            self.work.apply(self.hosts, _connections(), context, are_new)
            self._load()
            if _files(self.work) != _files(started_with):  # edited while the tasks ran
                self.work.apply(self.hosts, _connections(), context, are_new)

    def packed(self) -> Properties:
        kept = {key: self._inputs[key] for key in _APPLIED if key in self._inputs}
        return {**kept, "files": asdict(self._bundle.packed())}

    def state(self, inputs: Properties) -> Properties:
        """`inputs` has its secrets still wrapped."""
        return {
            "formatVersion": FORMAT_VERSION,
            **{key: inputs[key] for key in ("playbooks", "env") if key in inputs},
            "digest": self.work.digest,
            "instances": self.instances,
            "phase": self.phase,
        }


def _files(work: Work) -> list[frozenset[Path]]:
    return [playbook.documents for playbook in work.playbooks]


def _last_success(before: Properties) -> Properties | None:
    if "applied" in before:
        applied: Properties = json.loads(before["applied"])
        return applied if applied.get("succeeded") else None
    if before.get("phase", "failed") == "failed":
        return None
    # As the first release saved it, with no files.
    return {key: before[key] for key in (*_APPLIED, "digest") if key in before} | {
        "succeeded": True
    }


def _sealed(applied: Properties) -> Secret:
    return Secret(json.dumps(applied))


@functools.cache
def _connections() -> Connections:
    """Kept for the life of the provider, so that applying reuses the logins of the check."""
    return connect_to_hosts()
