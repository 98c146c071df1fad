"""Playbooks on a set of hosts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pulumi

from tpustack.reconcile import variables
from tpustack.reconcile.bundle import Bundle
from tpustack.spec.loading import load_playbooks
from tpustack.spec.playbooks import PlaybookList, PlaybookUse
from tpustack.spec.secrets import replace_leaves, secret_name

from .applied import as_previewed
from .arguments import checking, invoking, parse, refusing, secret
from .plugin import require_plugin
from .resources import Convergence, stack_key

_CHECK_HOSTS = "tpustack:index:checkHosts"


class Workers:
    """A component whose machines playbooks can run on."""

    described: Mapping[str, Any]
    """The Convergence input that says where they are: `tpu` or `machine`."""
    converged: pulumi.Output[str] | None = None


class Playbook(pulumi.ComponentResource):
    """Keeps hosts as the playbooks describe them. Deleting it changes nothing on them.

    `playbooks` is written as in the environment file, and variables may be Outputs. `hosts` is a
    `TpuVm` or `ProxyVm`, or addresses as `[USER@]HOST[:PORT]`, to be reached with `private_key` or
    else the user's own keys. Every task has `env` in its environment. Paths start at `base`, by
    default the program's folder.
    """

    phase: pulumi.Output[str]
    """`converged`, `waiting` (for hosts), `skipped` or `failed`."""

    def __init__(
        self,
        resource_name: str,
        playbooks: Sequence[str | Path | Mapping[str, Any] | PlaybookUse] | str,
        opts: pulumi.ResourceOptions | None = None,
        *,
        hosts: Workers | pulumi.Input[Sequence[pulumi.Input[str]]],
        user: pulumi.Input[str] | None = None,
        private_key: pulumi.Input[str] | None = None,
        env: pulumi.Input[Mapping[str, Any]] | None = None,
        base: Path | str = ".",
        _routes: Mapping[str, Any] | None = None,
    ) -> None:
        require_plugin()
        name, base = resource_name, Path(base).absolute()
        uses = parse(PlaybookList, name, {"playbooks": playbooks}, {}).playbooks
        with checking() as findings:
            loaded = load_playbooks(uses, base, findings, (name,))
        declared = [{"source": use.source, "variables": _encoded(use.variables)} for use in uses]
        super().__init__("tpustack:index:Playbook", name, None, opts)
        inputs: dict[str, Any] = {"playbooks": declared, "base": str(base), "routes": _routes}
        sources = [use.source for use in uses]
        with refusing():
            inputs["files"] = as_previewed(
                f"playbooks {name} {base} {sources}",
                lambda: Bundle.of(loaded, sources, base).stage(),
            )
        if isinstance(env, pulumi.Output) or env:
            inputs["env"] = _encoded(env)
        earlier = None
        if isinstance(hosts, Workers):
            inputs |= {**hosts.described, "privateKey": stack_key(self).output("privateKey")}
            earlier = hosts.converged
        else:
            secret_key = None if private_key is None else pulumi.Output.secret(private_key)
            inputs |= {"hosts": hosts, "user": user, "privateKey": secret_key}
        # The engine runs Diffs one by one, so the hosts are checked here, all at once.
        ready = pulumi.Output.all(inputs, earlier)
        checked: pulumi.Output[Any] = ready.apply(lambda known: self._check(known[0]))
        pending = pulumi.Output.unsecret(checked)
        if pulumi.runtime.is_dry_run():
            tasks = [task for playbook in loaded for task in playbook.task_names()]
            is_known: pulumi.Output[bool] = pulumi.Output.from_input(ready.is_known())
            is_known.apply(lambda known: None if known else self._announce(tasks))
        options = pulumi.ResourceOptions(parent=self)
        self.phase = Convergence(name, {**inputs, "pending": pending}, options).output("phase")
        self.register_outputs({"phase": self.phase})

    async def _check(self, inputs: dict[str, Any]) -> dict[str, list[str]]:
        options = pulumi.InvokeOptions(parent=self)
        with invoking():
            reply = await pulumi.runtime.invoke_async(_CHECK_HOSTS, inputs, options) or {}
        pending: dict[str, list[str]] = reply.get("pending", {})
        if pulumi.runtime.is_dry_run():
            for line in reply.get("lines", ()):
                pulumi.log.info(line, self)
            for line in reply.get("warnings", ()):
                pulumi.log.warn(line, self)
        return pending

    def _announce(self, tasks: list[str]) -> None:
        pulumi.log.info(f"Every host would run all tasks: {'; '.join(tasks)}", self)


def _encoded(values: Any) -> pulumi.Output[str]:
    marked = replace_leaves(values, _marked)
    return pulumi.Output.from_input(marked).apply(variables.encode)


def _marked(leaf: Any) -> Any:
    """The engine hides secrets in what it prints, so it has to be told which values they are."""
    if secret_name(leaf):
        leaf = secret(leaf)
    if not isinstance(leaf, pulumi.Output):
        return leaf
    return pulumi.Output.all(leaf, leaf.is_secret()).apply(
        lambda known: replace_leaves(known[0], variables.mark_secret) if known[1] else known[0]
    )
