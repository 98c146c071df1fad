"""Everything that an environment file declares."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import pulumi

from tpustack.base.startup import collect_less
from tpustack.spec import LoadedEnvironment, load_environment
from tpustack.spec.checks import check_environment, check_jobs
from tpustack.spec.cost import estimate
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.network import NetworkSpec
from tpustack.spec.proxy import ProxySpec
from tpustack.spec.storage_checks import disk_readers, read_only_disks
from tpustack.spec.tpu import TpuSpec

from .applied import from_file
from .arguments import checking, given_input, parse, refusing
from .compute_sdk import expect_plugin
from .guard import guarded, recorded_machines
from .inputs import EnvironmentArgs
from .network import Network
from .plugin import start_plugin
from .project import project_for
from .proxy_vm import ProxyVm
from .shared_keys import machine_names
from .software import checked_and_locked, locked_file
from .ssh_access import SshAccess
from .storage import Storage
from .tpu_vm import TpuVm, network_tag
from .unattended import telling_recoveries
from .watcher import Watcher

_Labelled = TypeVar("_Labelled", TpuSpec, ProxySpec)


class Environment(pulumi.ComponentResource):
    """Builds the components from an environment file, or from its model."""

    network: Network
    """The VPC that its machines share."""
    storage: Storage
    """Its buckets and disks."""
    tpus: dict[str, TpuVm]
    """By their keys in the file; copies as KEY-0, KEY-1 and so on."""
    proxies: dict[str, ProxyVm]
    """By their keys in the file."""

    @guarded
    def __init__(
        self,
        resource_name: str,
        args: Path | str | EnvironmentArgs | EnvironmentSpec,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        name = resource_name
        collect_less()
        if isinstance(args, Path | str):
            loaded, spec = _load(Path(args))
            base, opts = loaded.path.parent.absolute(), from_file(loaded, opts)
        else:
            is_placed = isinstance(args, EnvironmentSpec) or args.get("project") is not None
            place = {} if is_placed else {"project": project_for(name, None, opts)}
            spec, base = _checked(parse(EnvironmentSpec, name, args, place)), Path.cwd()
        super().__init__("tpustack:index:Environment", name, None, _within_grant(spec, opts))
        names = machine_names(name, [*spec.every_tpu, *spec.proxies], opts, recorded_machines())
        child = pulumi.ResourceOptions(parent=self)
        expect_plugin()
        self.network = Network(
            name,
            _with_tags(spec, names),
            child,
            project=given_input(spec, "project", name),
            zones=[*spec.zones, *filter(None, [spec.watcher.zone if spec.watcher else None])],
        )
        start_plugin(self)
        self.storage = Storage(
            name,
            {"buckets": spec.buckets, "disks": spec.disks},
            child,
            project=given_input(spec, "project", name),
            labels=spec.labels,
            read_only=read_only_disks(spec.tpus),
            readers=disk_readers(spec.tpus),
        )
        ssh_access = SshAccess(name, spec.access, self.network, base, self)
        watcher = Watcher(name, spec, self.network, ssh_access, self) if spec.watcher else None
        self.proxies = {
            key: ProxyVm(
                names[key],
                _with_labels(proxy, spec.labels),
                child,
                network=self.network,
                access=ssh_access,
                base=base,
                default_zone=next(iter(spec.zones), None),
            )
            for key, proxy in spec.proxies.items()
        }
        if jump := self.proxies.get(spec.access.proxy or ""):
            ssh_access.jump_through(jump.machine, jump.tag)
        telling = telling_recoveries(spec.alerts, watcher.bucket if watcher else None, self)
        self.tpus = {
            key: TpuVm(
                names[key],
                _with_labels(tpu, spec.labels),
                telling,
                network=self.network,
                access=ssh_access,
                storage=self.storage,
                base=base,
            )
            for key, tpu in spec.every_tpu.items()
        }
        for proxy in self.proxies.values():
            proxy.route_to(self.tpus)
        if watcher:
            machines = list(self.tpus.values()), list(self.proxies.values())
            watcher.watch(*machines, self.storage.buckets, base)
        cost = estimate(spec.model_copy(update={"disks": self.storage.disk_specs}))
        if pulumi.runtime.is_dry_run():
            pulumi.log.info("\n".join(cost.lines()), self)
        self.register_outputs({"cost": cost.to_json(), "prices": spec.prices})

    def export(self, prefix: str = "") -> None:
        """Makes its names and addresses outputs of the stack: `tpus` and others, after `prefix`."""
        shown = ("name", "phase", "zone", "internal_ips", "external_ips")
        tpus = {key: {name: getattr(tpu, name) for name in shown} for key, tpu in self.tpus.items()}
        proxies = {key: {"address": proxy.address} for key, proxy in self.proxies.items()}
        others = {"proxies": proxies, "buckets": self.storage.buckets, "disks": self.storage.disks}
        pulumi.export(f"{prefix}tpus", tpus)
        for name, entries in others.items():
            if entries:
                pulumi.export(prefix + name, entries)


def _load(file: Path) -> tuple[LoadedEnvironment, EnvironmentSpec]:
    with refusing():
        loaded = load_environment(file, pulumi.get_stack())
        spec = locked_file(loaded)
    for warning in loaded.problems:
        pulumi.log.warn(str(warning))
    return loaded, spec


def _checked(spec: EnvironmentSpec) -> EnvironmentSpec:
    with checking() as findings:
        check_environment(spec, pulumi.get_stack(), Path.cwd(), findings)
        for key, tpu in spec.tpus.items():
            check_jobs(tpu, spec.buckets, Path.cwd(), findings, ("tpus", key))
    tpus = {
        key: checked_and_locked(key, tpu, Path.cwd(), is_watched=bool(spec.watcher))
        for key, tpu in spec.tpus.items()
    }
    return spec.model_copy(update={"tpus": tpus})


def _within_grant(
    spec: EnvironmentSpec, opts: pulumi.ResourceOptions | None
) -> pulumi.ResourceOptions | None:
    """Tells each TPU when the grant ends, since `heal` and Google's queue act without the file."""
    if spec.grant is None:
        return opts
    end = spec.grant.end.isoformat()

    def add_end(args: Any) -> pulumi.ResourceTransformationResult | None:
        if args.type_ != "tpustack:index:Slice":
            return None
        first = min(end, args.props.get("grantEnd") or end)
        return pulumi.ResourceTransformationResult({**args.props, "grantEnd": first}, args.opts)

    return pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(transformations=[add_end]))


def _with_tags(spec: EnvironmentSpec, names: Mapping[str, str]) -> NetworkSpec:
    """The file's rules name TPUs by key; the firewall knows them by tag."""

    def tags(keys: list[str]) -> list[str]:
        tpus = spec.every_tpu
        return [network_tag(names[own], tpus[own]) for key in keys for own in spec.keys_of(key)]

    rules = {
        name: rule.model_copy(update={"to": pulumi.Output.from_input(rule.to).apply(tags)})
        if rule.to is not None
        else rule
        for name, rule in spec.network.rules.items()
    }
    return spec.network.model_copy(update={"rules": rules})


def _with_labels(spec: _Labelled, shared: Mapping[str, str]) -> _Labelled:
    labels = pulumi.Output.from_input(spec.labels).apply(lambda own: {**shared, **own})
    return spec.model_copy(update={"labels": labels})
