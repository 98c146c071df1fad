"""Checks a Shared VPC as far as the caller may read it, and writes out what its owners must run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tpustack.base.waiting import Waiter
from tpustack.catalog import region_of
from tpustack.google.errors import CloudError
from tpustack.google.transport import COMPUTE_API, pages
from tpustack.ops.doctor.finding import Finding
from tpustack.ops.doctor.google import ask
from tpustack.spec.cost import proxy_regions
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.naming import ENVIRONMENT_NAME, Naming
from tpustack.spec.shared_vpc import rules_for_host
from tpustack.spec.unattended import watcher_name

_NETWORK_USER = "roles/compute.networkUser"


@dataclass(frozen=True)
class _Grant:
    account: str
    role: str
    purpose: str


def examine_shared_vpc(spec: EnvironmentSpec, naming: Naming) -> Iterator[Finding]:
    if (host := spec.network.host_for(spec.project)) is None:
        return
    yield _attachment(spec.project, host)
    if regions := _regions_of_vms(spec):
        yield from _own_use(spec, host, regions)
    yield from _grants(spec, host, naming)
    yield from _firewall(spec, host, naming)


def _apis(spec: EnvironmentSpec) -> set[str]:
    return {each.resolved_api for tpu in spec.tpus.values() for each in tpu.choices}


def _regions_of_vms(spec: EnvironmentSpec) -> set[str]:
    """Where the caller asks Compute Engine itself for machines."""
    choices = (choice for tpu in spec.tpus.values() for choice in tpu.choices)
    zones = [zone for each in choices if each.resolved_api == "compute" for zone in each.zones]
    zones += filter(None, [spec.watcher_zone])
    return {*proxy_regions(spec).values(), *map(region_of, zones)}


def _attachment(project: str, host: str) -> Finding:
    fix = (
        "Have a Shared VPC Admin run: gcloud compute shared-vpc associated-projects add "
        f"{project} --host-project {host}"
    )
    try:
        url = f"{COMPUTE_API}/projects/{project}/getXpnHost"
        found = ask("GET", url, f"ask whether {project} is attached to {host}").get("name")
    except CloudError as error:
        return Finding("warning", "shared-vpc", _first_line(error), fix)
    if found == host:
        return Finding("ok", "shared-vpc", f"{project} is attached to the host project {host}.")
    instead = f", but to {found}" if found else ""
    return Finding("error", "shared-vpc", f"{project} is not attached to {host}{instead}.", fix)


def _own_use(spec: EnvironmentSpec, host: str, regions: set[str]) -> Iterator[Finding]:
    url = f"{COMPUTE_API}/projects/{host}/aggregated/subnetworks/listUsable"
    try:
        listed = _items(url, f"list the subnets of {host}", {"serviceProject": spec.project})
    except CloudError as error:
        yield Finding("warning", "host-grant", _first_line(error), _give(host, "user:YOUR_EMAIL"))
        return
    usable = [each["subnetwork"] for each in listed]
    for region in sorted(regions):
        subnet = spec.network.subnet_in(region, spec.project)
        if not any(link.endswith(f"/{subnet}") for link in usable):
            message = f"You may not put a VM in {subnet}, or it does not exist."
            yield Finding("error", "host-grant", message, _give(host, "user:YOUR_EMAIL"))


def _grants(spec: EnvironmentSpec, host: str, naming: Naming) -> Iterator[Finding]:
    """Only warns: a role may be inherited from a folder, or granted on the subnet alone."""
    bindings = None
    with suppress(CloudError):
        url = f"https://cloudresourcemanager.googleapis.com/v1/projects/{host}:getIamPolicy"
        bindings = ask("POST", url, f"read the roles in {host}", {}).get("bindings", [])
    for grant in _needed_grants(spec, naming):
        member = f"serviceAccount:{grant.account}"
        if any(b["role"] == grant.role and member in b["members"] for b in bindings or ()):
            yield Finding("ok", "host-grant", f"{grant.account} has {grant.role} in {host}.")
            continue
        seen = f"You may not read the roles in {host}." if bindings is None else "It is not listed."
        message = f"{grant.account} needs {grant.role} in {host}, {grant.purpose}. {seen}"
        yield Finding("warning", "host-grant", message, _give(host, member, grant.role))


def _needed_grants(spec: EnvironmentSpec, naming: Naming) -> Iterator[_Grant]:
    number = _number_of(spec.project)
    if "tpu" in _apis(spec):
        purpose = "to attach TPUs; that role may also change firewall rules there"
        agent = f"service-{number}@gcp-sa-tpu.iam.gserviceaccount.com"
        yield _Grant(agent, "roles/tpu.xpnAgent", purpose)
    if "compute" in _apis(spec) or spec.watcher:
        agent = f"{number}@cloudservices.gserviceaccount.com"
        yield _Grant(agent, _NETWORK_USER, "to make the VMs of a managed group")
    if "compute" in _apis(spec) and spec.watcher:
        account = naming.account(watcher_name(ENVIRONMENT_NAME), spec.project)
        yield _Grant(account, _NETWORK_USER, "to heal TPUs, once `up` has made that account")


def _number_of(project: str) -> str:
    """From Service Usage, which is on even in a new project."""
    url = f"https://serviceusage.googleapis.com/v1/projects/{project}/services/tpu.googleapis.com"
    with suppress(CloudError):
        return str(ask("GET", url, f"look up {project}")["parent"].rpartition("/")[2])
    return "PROJECT_NUMBER"


def _firewall(spec: EnvironmentSpec, host: str, naming: Naming) -> Iterator[Finding]:
    """Only warns: a firewall policy may let the same traffic in."""
    network = spec.network.path_in(spec.project)
    wanted = list(rules_for_host(spec, naming))
    try:
        rules = _items(
            f"{COMPUTE_API}/projects/{host}/global/firewalls", f"read the rules of {host}"
        )
    except CloudError as error:
        message = f"{_first_line(error)} The stack {naming.stack} needs these firewall rules."
    else:
        rules = [rule for rule in rules if rule["network"].endswith(f"/{network}")]
        ranges = _ranges_in_use(spec)
        wanted = [each for each in wanted if not each.is_allowed_by(rules, ranges)]
        message = f"{host} lacks firewall rules that the stack {naming.stack} needs."
    if wanted:
        commands = [each.command(host, network) for each in wanted]
        fix = "\n".join([f"Have an owner of {host} run:", *commands])
        yield Finding("warning", "host-firewall", message, fix)
    else:
        message = f"{host} lets in the traffic that the stack {naming.stack} needs."
        yield Finding("ok", "host-firewall", message)


def _ranges_in_use(spec: EnvironmentSpec) -> list[str]:
    regions = {*map(region_of, spec.zones), *_regions_of_vms(spec)}
    subnets = [spec.network.subnet_in(region, spec.project) for region in regions]
    with suppress(CloudError):
        return [
            ask("GET", f"{COMPUTE_API}/{each}", f"read {each}")["ipCidrRange"] for each in subnets
        ]
    return []


def _items(url: str, action: str, params: dict[str, str] | None = None) -> list[dict[str, Any]]:
    listed = pages(url, action, params, Waiter().impatient())
    return [item for page in listed for item in page.get("items", ())]


def _give(host: str, member: str, role: str = _NETWORK_USER) -> str:
    return (
        f"Have an owner of {host} run: gcloud projects add-iam-policy-binding {host} "
        f"--member {member} --role {role}"
    )


def _first_line(error: CloudError) -> str:
    return str(error).partition("\n")[0]
