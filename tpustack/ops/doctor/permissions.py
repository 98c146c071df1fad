"""What `up` needs to be allowed: for each role, the permissions that stand for it."""

from __future__ import annotations

from collections.abc import Sequence

from tpustack.spec.environment import EnvironmentSpec

_FOR_SLICES = (
    "compute.instanceGroupManagers.create",
    "compute.instanceTemplates.create",
    "compute.resourcePolicies.create",
    "compute.instances.getGuestAttributes",
    "compute.zoneOperations.list",
)


def roles_for(specs: Sequence[EnvironmentSpec]) -> dict[str, list[str]]:
    tpus = [tpu for spec in specs for tpu in spec.tpus.values()]
    apis = {choice.resolved_api for tpu in tpus for choice in tpu.choices}
    has_proxies = any(spec.proxies for spec in specs)
    has_watcher = any(spec.watcher for spec in specs)
    has_groups = has_watcher or "compute" in apis
    roles = {"serviceusage.serviceUsageAdmin": ["serviceusage.services.enable"]}
    if "tpu" in apis:
        roles["tpu.admin"] = [f"tpu.nodes.{verb}" for verb in ("create", "delete", "get", "update")]
    elif apis:
        roles["tpu.viewer"] = ["tpu.nodes.get"]
    if not all(spec.network.host_for(spec.project) for spec in specs):
        roles["compute.securityAdmin"] = ["compute.firewalls.create"]
    if has_proxies or any(spec.network.existing is None for spec in specs):
        made = ("networks", "subnetworks", "routers")
        roles["compute.networkAdmin"] = [f"compute.{each}.create" for each in made]
    if has_watcher or any(tpu.service_account is None for tpu in tpus):
        roles["iam.serviceAccountAdmin"] = ["iam.serviceAccounts.create"]
        roles["resourcemanager.projectIamAdmin"] = ["resourcemanager.projects.setIamPolicy"]
    if tpus:
        roles["iam.serviceAccountUser"] = ["iam.serviceAccounts.actAs"]
    if any(spec.access.via == "iap" for spec in specs):
        roles["iap.tunnelResourceAccessor"] = ["iap.tunnelInstances.accessViaIAP"]
    if has_proxies or has_groups:
        for_groups = _FOR_SLICES if has_groups else ()
        roles["compute.instanceAdmin.v1"] = ["compute.instances.create", *for_groups]
    if any(disk.existing is None for spec in specs for disk in spec.disks.values()):
        roles["compute.storageAdmin"] = ["compute.disks.create", "compute.disks.list"]
    if has_watcher or any(b.existing is None for spec in specs for b in spec.buckets.values()):
        roles["storage.admin"] = ["storage.buckets.create"]
    return {f"roles/{role}": permissions for role, permissions in roles.items()}
