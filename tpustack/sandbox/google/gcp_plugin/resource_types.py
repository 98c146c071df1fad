"""The types of pulumi-gcp that the sandbox knows. An input that it does not model is left out."""

from __future__ import annotations

from ipaddress import IPv4Network

from . import backends, group_types, login_types, storage_types, vm_types
from .fields import KEY, POLICY, Field, ResourceType


def _leaves_the_old_range(old: str, new: str) -> bool:
    try:
        return not IPv4Network(old).subnet_of(IPv4Network(new))
    except ValueError:
        return True


_PARENT = Field(required=True, replaces=True, refers=True)
_GLOBAL = {"project": KEY, "name": KEY, "deletionPolicy": POLICY}
_REGIONAL = _GLOBAL | {"region": KEY}
_NAME = ("name", 63)

TYPES = {
    **group_types.TYPES,
    **login_types.TYPES,
    **storage_types.TYPES,
    **vm_types.TYPES,
    "gcp:projects/service:Service": ResourceType(
        "{project}/{service}",
        backends.Service(),
        {
            "project": KEY,
            "service": KEY,
            "deletionPolicy": POLICY,
            "disableOnDestroy": Field(bool, local=True),
            "disableDependentServices": Field(bool, local=True),
        },
    ),
    "gcp:projects/serviceIdentity:ServiceIdentity": ResourceType(
        "projects/{project}/services/{service}",
        backends.ServiceIdentity(),
        {"project": KEY, "service": KEY},
        outputs=("email", "member"),
    ),
    "gcp:projects/iAMMember:IAMMember": ResourceType(
        "{project}/{role}/{member}",
        backends.ProjectMember(),
        {"project": KEY, "role": KEY, "member": KEY},
        outputs=("etag",),
    ),
    "gcp:serviceaccount/account:Account": ResourceType(
        "projects/{project}/serviceAccounts/{email}",
        backends.ServiceAccount(),
        {
            "project": KEY,
            "accountId": KEY,
            "displayName": Field(),
            "description": Field(),
            "deletionPolicy": POLICY,
            "createIgnoreAlreadyExists": Field(bool, local=True),
        },
        outputs=("email", "member", "name", "uniqueId"),
        auto_name=("accountId", 30),
    ),
    "gcp:compute/network:Network": ResourceType(
        "projects/{project}/global/networks/{name}",
        backends.Compute("global/networks", {"networkId": str, "numericId": str}),
        _GLOBAL
        | {
            "autoCreateSubnetworks": Field(bool, replaces=True, default=True),
            "description": Field(replaces=True),
            "mtu": Field(int, computed=True),
            "routingMode": Field(computed=True),
        },
        outputs=("networkId", "numericId", "selfLink"),
        auto_name=_NAME,
    ),
    "gcp:compute/subnetwork:Subnetwork": ResourceType(
        "projects/{project}/regions/{region}/subnetworks/{name}",
        backends.Compute("regions/{region}/subnetworks", {"subnetworkId": int}),
        _REGIONAL
        | {
            "network": _PARENT,
            "description": Field(replaces=True),
            "ipCidrRange": Field(replaces=_leaves_the_old_range, computed=True),
            "privateIpGoogleAccess": Field(bool, computed=True),
            "purpose": Field(computed=True),
            "stackType": Field(computed=True),
        },
        outputs=("creationTimestamp", "gatewayAddress", "selfLink", "subnetworkId"),
        auto_name=_NAME,
    ),
    "gcp:compute/firewall:Firewall": ResourceType(
        "projects/{project}/global/firewalls/{name}",
        backends.Compute("global/firewalls"),
        _GLOBAL
        | {
            # The provider asks for a change in place, which Google does not allow.
            "network": Field(required=True, refers=True),
            "allows": Field([{"protocol": str, "ports": [str]}]),
            "description": Field(),
            "direction": Field(replaces=True, computed=True),
            "disabled": Field(bool),
            "priority": Field(int, default=1000),
            "sourceRanges": Field([str], implied=["0.0.0.0/0"]),
            "sourceTags": Field([str]),
            "targetTags": Field([str]),
        },
        one_of=("sourceRanges", "sourceTags"),
        outputs=("creationTimestamp", "selfLink"),
        auto_name=_NAME,
    ),
    "gcp:compute/router:Router": ResourceType(
        "projects/{project}/regions/{region}/routers/{name}",
        backends.Compute("regions/{region}/routers"),
        _REGIONAL | {"network": _PARENT, "description": Field()},
        outputs=("creationTimestamp", "selfLink"),
        auto_name=_NAME,
    ),
    "gcp:compute/routerNat:RouterNat": ResourceType(
        "{project}/{region}/{router}/{name}",
        backends.Nat(),
        _REGIONAL
        | {
            "router": _PARENT,
            "sourceSubnetworkIpRangesToNat": Field(required=True),
            "natIpAllocateOption": Field(),
            "subnetworks": Field([{"name": str, "sourceIpRangesToNats": [str]}], refers=True),
            "enableDynamicPortAllocation": Field(bool, computed=True),
            "enableEndpointIndependentMapping": Field(bool, computed=True),
            "minPortsPerVm": Field(int, computed=True),
            "maxPortsPerVm": Field(int),
            "logConfig": Field({"enable": bool, "filter": str}),
        },
        auto_name=_NAME,
    ),
}
