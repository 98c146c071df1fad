"""A TPU, with its identity, its way in and its software."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pulumi
import pulumi_gcp as gcp
from typing_extensions import Unpack

from tpustack.spec.access import AccessSpec
from tpustack.spec.checks import check_tpu
from tpustack.spec.tpu import TpuSpec, default_name

from .applied import program_digests
from .arguments import Refused, checking, given_input, parse
from .choices import choice_inputs, claimed_apis
from .guard import guarded
from .inputs import AccessArgs, TpuArgs
from .job import declare_jobs
from .naming import cloud_name
from .network import Network
from .playbook import Playbook, Workers
from .project import project_for
from .resources import Claim, Recovery, Slice
from .service_account import Identity, own_identity
from .software import checked_and_locked
from .spending import admit
from .ssh_access import SshAccess
from .storage import Attachment, Storage, attach
from .unattended import expiry_of, release_of

_PASSED_ON = (
    *("type", "capacity", "reservation", "slices", "runtime", "labels"),
    *("race", "wait", "enabled", "protect"),
)
_DESCRIBES_WORKERS = ("project", "name", "key", "type", "zone", "access", "workers")


def stable_name(key: str, spec: TpuSpec) -> str:
    """Its cloud name, so that a renamed key that keeps its `name` keeps its TPU."""
    if isinstance(spec.name, pulumi.Output):
        return key
    return spec.name or default_name(pulumi.get_stack(), key)


def network_tag(key: str, spec: TpuSpec) -> str:
    return cloud_name(stable_name(key, spec))


class TpuVm(pulumi.ComponentResource, Workers):
    """A TPU and its workers.

    `network` is a `Network`, or the name of one in `project`; with none, it gets its own. The keys
    of `TpuSpec` may be given as `args`, as keyword arguments, or both. Paths start at `base`, by
    default the program's folder.
    """

    name: pulumi.Output[str]
    """Its name in the cloud."""
    phase: pulumi.Output[str]
    """As the last `up` or refresh saw it, such as `ready`, `pending` or `released`."""
    zone: pulumi.Output[str | None]
    """Where it runs; None while it is pending."""
    internal_ips: pulumi.Output[list[str]]
    """In the order of the workers; empty while the TPU is pending."""
    external_ips: pulumi.Output[list[str]]
    """In the same order; empty unless `access.via` is `external`."""
    service_account: pulumi.Output[str]
    """The email address of the account that its workers act as."""
    network: Network
    """The one that it was given, or its own."""
    tag: str
    """The network tag of its workers, for firewall rules."""
    if TYPE_CHECKING:  # Pulumi evaluates annotations, which would import more of pulumi-gcp
        account: gcp.serviceaccount.Account | None
        """That account, unless it is one of yours."""

    @guarded
    def __init__(
        self,
        resource_name: str,
        args: TpuArgs | TpuSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        access: AccessArgs | AccessSpec | SshAccess | None = None,
        network: Network | pulumi.Input[str] | None = None,
        project: pulumi.Input[str] | None = None,
        storage: Storage | None = None,
        base: Path | str = ".",
        **keys: Unpack[TpuArgs],
    ) -> None:
        key, base = resource_name, Path(base).absolute()
        spec = parse(TpuSpec, key, args, keys)
        if not isinstance(access, SshAccess):
            access = parse(AccessSpec, f"{key}.access", access, {})
            with checking() as findings:  # an Environment has done this, with line numbers
                check_tpu(key, spec, pulumi.get_stack(), findings, (key,))
            spec = checked_and_locked(key, spec, base)
        if spec.count is not None:
            raise Refused(f"{key}: A TpuVm is one TPU. For `count`, use an Environment or a loop.")
        if not isinstance(network, Network):
            project = project_for(key, project, opts)
        elif project is not None:
            project = network.own_project(key, project)
        self._grant_end = admit(key, spec)
        super().__init__("tpustack:index:TpuVm", key, None, opts)
        self.prefix = stable_name(key, spec)
        self.tag = network_tag(key, spec)
        self.spec = spec
        if not isinstance(network, Network):
            network = self._own_network(spec, network, project)
        if not isinstance(access, SshAccess):
            access = SshAccess(self.prefix, access, network, base, self)
        if spec.service_account is None:
            identity = own_identity(self.prefix, spec.roles, network, self)
        else:
            identity = Identity(given_input(spec, "service_account", key))
        self.service_account = pulumi.Output.from_input(identity.email)
        self.account, self.network = identity.account, network
        mounted = attach(storage, key, self.prefix, spec, identity.email)
        project = project or network.project
        ending = {
            "expires": expiry_of(self.prefix, key, spec, self),
            "release": release_of(self.prefix, key, spec, project, storage, base),
        }
        tpu = self._declare(key, network, access, identity, mounted, project, ending)
        recovered = {"ownerId": tpu.output("ownerId"), "jobs": list(spec.jobs)}
        recovered["program"] = program_digests()
        self.recovery = Recovery(self.prefix, recovered, pulumi.ResourceOptions(parent=self))
        self.name, self.phase, self.zone = map(tpu.output, ("name", "phase", "zone"))
        self.internal_ips = _addresses(tpu, "internalIp")
        self.external_ips = _addresses(tpu, "externalIp")
        self.described = {"tpu": {name: tpu.output(name) for name in _DESCRIBES_WORKERS}}
        if spec.copy_of:
            self.described["tpu"]["copyOf"] = tpu.output("copyOf")
        if spec.fallbacks:
            self.described["tpu"]["type"] = tpu.output("resolvedType")
        if playbooks := [*spec.implied_playbooks, *mounted.playbooks, *spec.playbooks]:
            options = pulumi.ResourceOptions(parent=self)
            playbook = Playbook(
                self.prefix, playbooks, options, hosts=self, env=spec.env, base=base
            )
            self.converged = playbook.phase
        if storage:
            workers = {**self.described, "software": self.converged}
            declare_jobs(self.prefix, spec, storage.buckets, base, workers, self)
        self.register_outputs({"name": self.name, "phase": self.phase, "zone": self.zone})

    def _own_network(self, spec: TpuSpec, existing: Any, project: Any) -> Network:
        zones = spec.all_zones if existing is None else ()
        options = pulumi.ResourceOptions(parent=self)
        return Network(self.prefix, None, options, project=project, zones=zones, existing=existing)

    def _declare(
        self,
        key: str,
        network: Network,
        ssh_access: SshAccess,
        identity: Identity,
        mounted: Attachment,
        project: Any,
        ending: Mapping[str, Any],
    ) -> Slice:
        spec = self.spec
        tags = [self.tag, ssh_access.tag]  # reading the tag declares the rule that `needs` lists
        claimed: dict[str, Any] = {"apis": claimed_apis(spec, key)}
        needs = [
            *network.services.for_tpus,
            *([] if claimed["apis"] is None else [network.services.api("compute")]),
            *network.prepare(key, spec.all_zones, nat=not ssh_access.needs_external_ips),
            *([] if network.is_ours else self._between_workers(network)),
            *ssh_access.rules,
            *identity.grants,
            *mounted.needs,
        ]
        place = {
            "project": project,
            "name": given_input(spec, "name", key) or self.prefix,
            "zones": given_input(spec, "zones", key),
        }
        # The Claim needs all that the TPU does, so that its sweep runs before those are deleted.
        options = pulumi.ResourceOptions(
            parent=self, depends_on=needs, protect=spec.protect or None
        )
        claimed |= {"zones": spec.all_zones} if spec.fallbacks else {}
        claim = Claim(self.prefix, place | claimed, options)
        inputs = {
            **place,
            **{name: given_input(spec, name, key) for name in _PASSED_ON},
            **choice_inputs(spec),
            **ending,
            "key": key,
            **({"copyOf": spec.copy_of.key} if spec.copy_of else {}),
            "ownerId": claim.output("ownerId"),
            "claimedZones": claim.output("claimedZones"),
            "claimedApis": claim.output("claimedApis"),
            "network": network.name,
            "subnets": network.subnets,
            "externalIps": ssh_access.needs_external_ips,
            "serviceAccount": identity.email,
            "dataDisks": mounted.data_disks,
            "tags": tags,
            "osLogin": ssh_access.os_login,
            "sshKeys": ssh_access.metadata_keys,
            "access": ssh_access.recorded,
            "hasRecovery": True,
            "grantEnd": self._grant_end,
        }
        delete_first = pulumi.ResourceOptions(delete_before_replace=True)
        return Slice(self.prefix, inputs, options.merge(delete_first))

    def _between_workers(self, network: Network) -> list[pulumi.Resource]:
        """Someone else's network may not let the workers talk, and its ranges are unknown."""
        tags = [self.tag]
        return network.allow(f"{self.prefix}-workers", self, source_tags=tags, target_tags=tags)


def _addresses(tpu: Slice, kind: str) -> pulumi.Output[list[str]]:
    return tpu.output("workers").apply(
        lambda workers: [worker[kind] for worker in workers or () if worker.get(kind)]
    )
