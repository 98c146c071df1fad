"""The rules of VPC networks, subnets, firewall rules and routers.

Each `complete_*` checks a resource that is about to be stored and returns it with its defaults.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from ipaddress import IPv4Network, ip_network

from .errors import ApiError, Json, not_modelled
from .routing import Api
from .world import World

COMPUTE = Api("compute.googleapis.com", "Compute Engine API")
LINK = "https://www.googleapis.com/compute/v1/"
RFC_1035 = re.compile(r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?")
_PROTOCOLS_WITH_PORTS = ("tcp", "udp", "sctp")
_PROTOCOLS = (*_PROTOCOLS_WITH_PORTS, "icmp", "esp", "ah", "ipip", "all")


def relative(link: str) -> str:
    return re.sub(r"^https?://[^/]+/compute/\w+/|\?uniqueId=\d+$", "", link)


def path_of(reference: str, project: str, collection: str) -> str:
    """The path that a name, a partial path or a URL stands for."""
    path = relative(reference)
    if "/" not in path:
        path = f"{collection}/{path}"
    return path if path.startswith("projects/") else f"projects/{project}/{path}"


def plural(kind: str) -> str:
    return re.sub(r"y$", "ie", kind) + ("es" if kind.endswith("s") else "s")


def of_kind(world: World, kind: str) -> list[Json]:
    return [item for item in world.compute.values() if item["kind"] == f"compute#{kind}"]


def invalid(field: str, value: object, why: str) -> ApiError:
    message = f"Invalid value for field 'resource.{field}': '{value}'. {why}"
    return ApiError("INVALID_ARGUMENT", message, reason="invalid")


def missing(path: str) -> ApiError:
    return ApiError("NOT_FOUND", f"The resource '{path}' was not found", reason="notFound")


def check_name(field: str, name: str) -> None:
    if not RFC_1035.fullmatch(name):
        raise invalid(field, name, f"Must be a match of regex '{RFC_1035.pattern}'")


def link_to(world: World, owner: Json, field: str, reference: str, kind: str) -> str:
    """Compute Engine takes a URL or a partial path here, but no bare name."""
    path = path_of(reference, relative(owner["selfLink"]).split("/")[1], "")
    if "/" not in reference or path.split("/")[-2] != plural(kind):
        raise invalid(field, reference, "The URL is malformed.")
    if path not in world.compute:
        raise missing(path)
    return LINK + path


def _in_network(world: World, body: Json) -> Json:
    link = link_to(world, body, "network", body.get("network", ""), "network")
    if relative(link).split("/")[1] != relative(body["selfLink"]).split("/")[1]:
        why = "Cross-project references for this resource are not allowed."
        raise invalid("network", link, why)
    return body | {"network": link}


def complete_network(world: World, body: Json) -> Json:
    if "autoCreateSubnetworks" not in body:
        raise invalid("autoCreateSubnetworks", "", "Legacy networks can no longer be created.")
    if not 1300 <= body.get("mtu", 1460) <= 8896:
        raise invalid("mtu", body["mtu"], "Must be between 1300 and 8896.")
    routing = {"routingMode": "REGIONAL", "bgpBestPathSelectionMode": "LEGACY"}
    return body | {
        "routingConfig": routing | body.get("routingConfig", {}),
        "selfLinkWithId": f"{body['selfLink'].rpartition('/')[0]}/{body['id']}",
    }


def complete_subnet(world: World, body: Json) -> Json:
    body = _in_network(world, body)
    text = body.get("ipCidrRange", "")
    try:
        block = IPv4Network(text)
    except ValueError:
        raise invalid("ipCidrRange", text, "Must be a valid IPv4 CIDR address range.") from None
    if not 4 <= block.prefixlen <= 29:
        raise invalid("ipCidrRange", text, "The prefix length must be between 4 and 29.")
    for other in of_kind(world, "subnetwork"):
        theirs = IPv4Network(other["ipCidrRange"])
        if other["selfLink"] == body["selfLink"]:
            if not theirs.subnet_of(block):
                raise invalid("ipCidrRange", text, "The new range must contain the old one.")
        elif other["network"] == body["network"] and block.overlaps(theirs):
            region = other["region"].rpartition("/")[2]
            raise ApiError(
                "INVALID_ARGUMENT",
                f"Invalid IPCidrRange: {text} conflicts with existing subnetwork "
                f"'{other['name']}' in region '{region}'.",
                reason="invalid",
            )
    return body | {"gatewayAddress": str(block[1])}


def complete_firewall(world: World, body: Json) -> Json:
    body = _in_network(world, body)
    if body["direction"] != "INGRESS":
        raise not_modelled("egress firewall rules")
    if not 0 <= body["priority"] <= 65535:
        raise invalid("priority", body["priority"], "Must be between 0 and 65535.")
    if not body.get("allowed"):
        raise invalid("allowed", "", "Exactly one of allowed and denied must be specified.")
    for entry in body["allowed"]:
        _check_allowed(entry.get("IPProtocol", ""), entry.get("ports", []))
    for text in body.get("sourceRanges", []):
        try:
            ip_network(text, strict=False)
        except ValueError:
            raise invalid("sourceRanges", text, "Must be a CIDR address range.") from None
    for field in ("sourceTags", "targetTags"):
        for tag in body.get(field, []):
            check_name(field, tag)
    if not body.get("sourceRanges") and not body.get("sourceTags"):
        body["sourceRanges"] = ["0.0.0.0/0"]
    return body


def _check_allowed(protocol: str, ports: list[str]) -> None:
    if protocol not in _PROTOCOLS and not (protocol.isdecimal() and int(protocol) < 256):
        raise invalid("allowed.IPProtocol", protocol, f"Must be one of {_PROTOCOLS} or a number.")
    for text in ports:
        if protocol not in _PROTOCOLS_WITH_PORTS:
            raise invalid("allowed.ports", text, "Ports may only be given for TCP, UDP or SCTP.")
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= 65535:
            raise invalid("allowed.ports", text, "Must be a port or a range of ports.")


def complete_router(world: World, body: Json) -> Json:
    body = _in_network(world, body)
    body["nats"] = [_complete_nat(world, body, nat) for nat in body.get("nats", [])]
    names = [nat["name"] for nat in body["nats"]]
    if len(set(names)) < len(names):
        raise invalid("nats", names, "NAT names must be unique.")
    served = {subnet for covered in nat_coverage(world, body["selfLink"]) for subnet in covered}
    for nat in body["nats"]:
        covered = _covered(world, body, nat)
        if twice := served & covered:
            raise invalid("nats", nat["name"], f"{min(twice)} is already served by another NAT.")
        served |= covered
    return body


def _complete_nat(world: World, router: Json, nat: Json) -> Json:
    check_name("nats.name", nat.get("name", ""))
    if nat.get("natIpAllocateOption") != "AUTO_ONLY":
        raise invalid("nats.natIpAllocateOption", "", "Must be AUTO_ONLY without NAT addresses.")
    mode = nat.get("sourceSubnetworkIpRangesToNat")
    if not mode or (mode == "LIST_OF_SUBNETWORKS") != bool(nat.get("subnetworks")):
        raise invalid("nats.subnetworks", mode, "Give them if and only if the mode is a list.")
    for entry in nat.get("subnetworks", []):
        field = "nats.subnetworks.name"
        entry["name"] = link_to(world, router, field, entry.get("name", ""), "subnetwork")
        if relative(entry["name"]) not in _subnets_beside(world, router):
            raise invalid(field, entry["name"], "Must be in the router's network and region.")
    defaults = {
        "type": "PUBLIC",
        "endpointTypes": ["ENDPOINT_TYPE_VM"],
        "autoNetworkTier": "PREMIUM",
    }
    given = {key: value for key, value in nat.items() if value != []}
    return (
        defaults | given | {"effectiveTcpTimeWaitTimeoutSec": nat.get("tcpTimeWaitTimeoutSec", 120)}
    )


def _subnets_beside(world: World, router: Json) -> set[str]:
    return {
        relative(subnet["selfLink"])
        for subnet in of_kind(world, "subnetwork")
        if (subnet["network"], subnet["region"]) == (router["network"], router["region"])
    }


def _covered(world: World, router: Json, nat: Json) -> set[str]:
    listed = {relative(entry["name"]) for entry in nat.get("subnetworks", [])}
    return listed or _subnets_beside(world, router)


def nat_coverage(world: World, but_for_router: str = "") -> Iterator[set[str]]:
    """For each NAT, the paths of the subnets that it serves."""
    for router in of_kind(world, "router"):
        if router["selfLink"] != but_for_router:
            yield from (_covered(world, router, nat) for nat in router.get("nats", []))


def external_ip(instance: Json) -> str | None:
    configs = instance["networkInterfaces"][0].get("accessConfigs", [])
    return next((config["natIP"] for config in configs), None)


def users_of(world: World, path: str) -> Iterator[str]:
    address = world.compute[path].get("address")
    for instance in of_kind(world, "instance"):
        is_inside = LINK + path in instance["networkInterfaces"][0].values()
        if is_inside or (address and address == external_ip(instance)):
            yield relative(instance["selfLink"])
    for node in world.nodes.values():
        if path in (node.network, node.subnet):
            yield node.instance_path(node.workers[0])
    for other_path, other in world.compute.items():
        listed = [
            each["name"] for nat in other.get("nats", []) for each in nat.get("subnetworks", [])
        ]
        listed += [other.get("instanceTemplate"), *other.get("resourcePolicies", {}).values()]
        if LINK + path in (other.get("network"), *listed):
            yield other_path
