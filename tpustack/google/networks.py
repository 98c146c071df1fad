"""Whether workers with no external address can work in a network that we did not make."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tpustack.base.errors import Problem
from tpustack.base.waiting import Waiter
from tpustack.google.transport import COMPUTE_API, call_google, pages, reading


def subnet_problems(
    project: str, region: str, subnet: str, waiter: Waiter | None = None
) -> list[Problem]:
    """`subnet` is a name, an id or a self link. A message is a sentence, then its remedy."""
    name = subnet.rpartition("/")[2]
    if "projects/" in subnet:
        project = subnet.partition("projects/")[2].partition("/")[0]
    url = f"{COMPUTE_API}/projects/{project}/regions/{region}/subnetworks/{name}"
    action = f"look up the subnet {name} in {region}"
    found = call_google("GET", url, action, waiter=waiter)
    with reading(action):
        has_nat = any(
            _serves(nat, name) for nat in _nats(project, region, found["network"], waiter)
        )
    problems = []
    if not found.get("privateIpGoogleAccess"):
        message = (
            f"The subnet {name} in {region} lacks Private Google Access, which a TPU with no "
            "external address needs, even for SSH.\n"
            f"Run: gcloud compute networks subnets update {name} --region {region} "
            f"--project {project} --enable-private-ip-google-access"
        )
        # Cloud NAT may turn it on by itself.
        problems.append(
            Problem("private-google-access", message, level="warning" if has_nat else "error")
        )
    if not has_nat:
        message = (
            f"No Cloud NAT serves the subnet {name} in {region}, so apt and pip may not get out.\n"
            "Add one, unless the network has a proxy, a mirror or another way out."
        )
        problems.append(Problem("nat", message, level="warning"))
    return problems


def _nats(
    project: str, region: str, network: str, waiter: Waiter | None
) -> Iterator[dict[str, Any]]:
    url = f"{COMPUTE_API}/projects/{project}/aggregated/routers"
    for page in pages(url, f"list the routers in {project}", waiter=waiter):
        for router in page.get("items", {}).get(f"regions/{region}", {}).get("routers", ()):
            if router.get("network") == network:
                yield from (nat for nat in router.get("nats", ()) if nat.get("type") != "PRIVATE")


def _serves(nat: dict[str, Any], subnet: str) -> bool:
    return nat.get("sourceSubnetworkIpRangesToNat") != "LIST_OF_SUBNETWORKS" or any(
        each["name"].rpartition("/")[2] == subnet for each in nat.get("subnetworks", ())
    )
