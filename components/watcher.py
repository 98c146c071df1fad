"""A small VM that heals and releases an Environment's TPUs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pulumi
import pulumi_gcp as gcp

from tpustack.catalog import region_of
from tpustack.reconcile.watcher_software import extras_for
from tpustack.remote.program import Program
from tpustack.spec.base import is_output
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.network import proxy_subnet_range
from tpustack.spec.playbooks import PlaybookUse
from tpustack.spec.tpu import TpuSpec
from tpustack.spec.unattended import WATCHER_SUBNET, watcher_name

from .arguments import Refused, refusing
from .naming import cloud_name
from .network import Network
from .proxy_vm import ProxyVm
from .resources import WatcherSoftware
from .service_account import own_identity
from .ssh_access import SshAccess
from .storage import bucket_name
from .tpu_vm import TpuVm

_IMAGE = "projects/debian-cloud/global/images/family/debian-12"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_ROLES = {
    "tpu": ["roles/tpu.admin", "roles/compute.viewer"],
    # A TPU that is known only by name is looked for on both APIs.
    "compute": ["roles/compute.instanceAdmin.v1", "roles/tpu.viewer"],
}
_NO_OS_LOGIN = (
    "watcher: The project enforces OS Login, where the watcher would have a home folder of its "
    "own, and could not see your jobs. Remove `watcher`, and keep `tpustack heal --watch` running."
)


class Watcher(pulumi.ComponentResource):
    """Its bucket comes before the machines, which name it, and `watch` comes after them."""

    def __init__(
        self,
        environment: str,
        spec: EnvironmentSpec,
        network: Network,
        ssh_access: SshAccess,
        parent: pulumi.Resource,
    ) -> None:
        self._prefix = watcher_name(environment)
        options = pulumi.ResourceOptions(parent=parent)
        super().__init__("tpustack:index:Watcher", self._prefix, None, options)
        self._spec, self._network, self._ssh_access = spec, network, ssh_access
        assert spec.watcher_zone
        self._zone, self._region = spec.watcher_zone, region_of(spec.watcher_zone)
        self._tag = cloud_name(self._prefix)
        self._bucket = gcp.storage.Bucket(
            self._prefix,
            project=network.project,
            name=bucket_name(self._prefix, network.project),
            location=self._region.upper(),
            uniform_bucket_level_access=True,
            public_access_prevention="enforced",
            force_destroy=True,
            labels=spec.labels,
            opts=self._after(
                *map(network.services.api, ("storage", "compute")), ignore_changes=["location"]
            ),
        )
        known = pulumi.Output.all(self._bucket.name, ssh_access.os_login)
        self.bucket: pulumi.Output[str] = known.apply(lambda both: _unless_os_login(*both))
        ssh_access.recorded["watcherBucket"] = self.bucket

    def watch(
        self,
        tpus: Sequence[TpuVm],
        proxies: Sequence[ProxyVm],
        buckets: Mapping[str, pulumi.Output[str]],
        base: Path,
    ) -> None:
        apis = {api for tpu in tpus for api in _apis_of(tpu.spec)}
        roles = [role for api in sorted(apis) for role in _ROLES[api]]
        identity = own_identity(self._prefix, roles, self._network, self)
        member = pulumi.Output.format("serviceAccount:{}", identity.email)
        grants = [*identity.grants, *self._grants(member, tpus, buckets)]
        with refusing():
            extras = extras_for(use.load(base) for use in _distinct_playbooks(tpus))
        inputs = {"bucket": self._bucket.name, "extras": extras}
        software = WatcherSoftware(self._prefix, inputs, self._after()).output("object")
        template = self._template(identity.email, software)
        targets = [self._ssh_access.tag, *(proxy.tag for proxy in proxies)]
        needs = [*grants, *self._way_in(targets), *self._way_out()]
        gcp.compute.InstanceGroupManager(
            self._prefix,
            project=self._network.project,
            zone=self._zone,
            name=self._tag,
            base_instance_name=cloud_name(self._prefix, 58),
            target_size=1,
            versions=[{"instance_template": template.self_link}],
            update_policy={
                "type": "PROACTIVE",
                "minimal_action": "REPLACE",
                "replacement_method": "RECREATE",
                "max_surge_fixed": 0,
                "max_unavailable_fixed": 1,
            },
            # A destroy goes against these dependencies, so the watcher is gone before any TPU.
            opts=self._after(*needs, *(tpu.recovery for tpu in tpus), delete_before_replace=True),
        )
        self.register_outputs({"bucket": self._bucket.name})

    def _grants(
        self,
        member: pulumi.Output[str],
        tpus: Sequence[TpuVm],
        buckets: Mapping[str, pulumi.Output[str]],
    ) -> list[pulumi.Resource]:
        """Each on one thing: the accounts that it attaches, its jobs' buckets and its own."""
        accounts = {
            given if isinstance(given := tpu.spec.service_account, str) else tpu.prefix: tpu
            for tpu in tpus
        }
        used = {f"jobs-{j.bucket}": buckets[j.bucket] for t in tpus for j in t.spec.jobs.values()}
        return [
            *(
                gcp.serviceaccount.IAMMember(
                    f"{self._prefix}-as-{name}",
                    service_account_id=pulumi.Output.concat(
                        "projects/-/serviceAccounts/", tpu.service_account
                    ),
                    role="roles/iam.serviceAccountUser",
                    member=member,
                    opts=self._after(),
                )
                for name, tpu in accounts.items()
            ),
            *(
                gcp.storage.BucketIAMMember(
                    f"{self._prefix}-{name}",
                    bucket=bucket,
                    role="roles/storage.objectUser",
                    member=member,
                    opts=self._after(),
                )
                for name, bucket in {**used, "own": self._bucket.name}.items()
            ),
            # Google gives this role on a new bucket to every viewer of the project.
            gcp.storage.BucketIAMBinding(
                f"{self._prefix}-no-viewers",
                bucket=self._bucket.name,
                role="roles/storage.legacyObjectReader",
                members=[member],
                opts=self._after(),
            ),
        ]

    def _template(
        self, email: pulumi.Input[str], software: pulumi.Output[str]
    ) -> gcp.compute.InstanceTemplate:
        assert self._spec.watcher
        region = pulumi.Output.from_input(self._region)
        interface: gcp.compute.InstanceTemplateNetworkInterfaceArgsDict = {
            "subnetwork": self._network.proxy_subnet(WATCHER_SUBNET, region),
            "subnetwork_project": self._network.host_project,
        }
        if self._ssh_access.needs_external_ips:
            interface["access_configs"] = [{}]
        script = pulumi.Output.all(self._bucket.name, software).apply(lambda both: _script(*both))
        return gcp.compute.InstanceTemplate(
            self._prefix,
            project=self._network.project,
            region=self._region,
            machine_type=self._spec.watcher.machine_type,
            disks=[{"source_image": _IMAGE, "disk_size_gb": 10, "disk_type": "pd-standard"}],
            network_interfaces=[interface],
            tags=[self._tag],
            labels=self._spec.labels,
            metadata={"block-project-ssh-keys": "TRUE", "startup-script": script},
            service_account={"email": email, "scopes": [_SCOPE]},
            opts=self._after(self._network.services.api("compute")),
        )

    def _way_in(self, targets: list[str]) -> list[pulumi.Resource]:
        own_range = [proxy_subnet_range(self._region, WATCHER_SUBNET)]
        return self._network.allow(
            f"{self._prefix}-ssh",
            self,
            ports=["22"],
            source_tags=[self._tag],
            source_ranges=own_range if self._network.is_ours else None,
            target_tags=targets,
        )

    def _way_out(self) -> list[pulumi.Resource]:
        nat = not self._ssh_access.needs_external_ips
        return self._network.prepare("watcher", [self._zone], nat=nat) if nat else []

    def _after(self, *needs: pulumi.Resource, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, depends_on=list(needs), **options)


def _apis_of(tpu: TpuSpec) -> Iterable[str]:
    """A type that is not known yet may need either."""
    if is_output(tpu.type) and tpu.api is None:
        return _ROLES
    return (each.resolved_api for each in tpu.choices)


def _distinct_playbooks(tpus: Sequence[TpuVm]) -> Iterable[PlaybookUse]:
    return {use.source: use for tpu in tpus for use in tpu.spec.playbooks}.values()


def _unless_os_login(bucket: str, is_enforced: bool) -> str:
    if is_enforced:
        raise Refused(_NO_OS_LOGIN)
    return bucket


def _script(bucket: str, software: str) -> str:
    program = Program("watcher_setup", f"set_up({bucket!r}, {software!r})")
    return f"#!/usr/bin/python3\n{program.as_script()}"
