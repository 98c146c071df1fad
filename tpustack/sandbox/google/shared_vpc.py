"""Shared VPC: who may put a machine in another project's subnet."""

from __future__ import annotations

from . import policies, tokens
from .errors import ApiError, Json
from .networks import COMPUTE, LINK, invalid, of_kind, relative
from .routing import Call, Route, page
from .world import Project, World

_NETWORK_USER = "roles/compute.networkUser"


def check_node(world: World, project: Project, subnet: str) -> None:
    """The TPU API acts as its own agent, whoever calls it."""
    _check(world, project, subnet, project.tpu_network_agent, "roles/tpu.xpnAgent")


def check_instance(world: World, call: Call) -> None:
    """A group has no caller: Google's agent makes its VMs."""
    project = world.project(call.parts["project"])
    for interface in call.body.get("networkInterfaces", ()):
        reference = relative(interface.get("subnetwork") or interface.get("network") or "")
        if reference.startswith("projects/"):
            _check(world, project, reference, call.caller or project.apis_agent, _NETWORK_USER)


def _check(world: World, project: Project, subnet: str, email: str, role: str) -> None:
    host = world.project(subnet.split("/")[1])
    if host is project:
        return
    if project.host != host.id:
        why = "Cross-project references for this resource are not allowed."
        raise invalid("networkInterfaces[0].subnetwork", subnet, why)
    if not _has_role(host, email, role):
        message = f"Required 'compute.subnetworks.use' permission for '{subnet}'"
        raise ApiError("PERMISSION_DENIED", message, reason="forbidden")


def _has_role(project: Project, email: str, role: str) -> bool:
    kind = "user" if email == tokens.USER else "serviceAccount"
    return role in policies.roles_of(project.policy, f"{kind}:{email}")


def _get_host(world: World, call: Call) -> Json:
    host = world.project(call.parts["project"]).host
    found = {"kind": "compute#project", "name": host, "xpnProjectStatus": "HOST"}
    return found if host else {}


def _list_usable(world: World, call: Call) -> Json:
    host = world.project(call.parts["project"])
    user = world.project(call.query.get("serviceProject", host.id))
    may_use = user is host or (user.host == host.id and _has_role(host, call.caller, _NETWORK_USER))
    found = [
        {"subnetwork": each["selfLink"], **{key: each[key] for key in ("network", "ipCidrRange")}}
        for each in of_kind(world, "subnetwork")
        if may_use and each["selfLink"].startswith(f"{LINK}projects/{host.id}/")
    ]
    reply = page(call, "items", found, world.page_size, "maxResults", by="subnetwork")
    return reply | {"kind": "compute#usableSubnetworksAggregatedList"}


_PROJECT = "GET /compute/v1/projects/{project}"
ROUTES = [
    Route(
        COMPUTE,
        "projects.getXpnHost",
        f"{_PROJECT}/getXpnHost",
        _get_host,
        permission="compute.projects.get",
    ),
    Route(
        COMPUTE,
        "subnetworks.listUsable",
        f"{_PROJECT}/aggregated/subnetworks/listUsable",
        _list_usable,
        ["serviceProject", "maxResults", "pageToken"],
        permission="compute.subnetworks.list",
    ),
]
