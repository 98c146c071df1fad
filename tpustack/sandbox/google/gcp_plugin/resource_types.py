"""The types of pulumi-gcp that the sandbox knows. An input that it does not model is left out."""

from __future__ import annotations

from ipaddress import IPv4Network

from . import backends, group_types, login_types, storage_types, vm_types
from .backends import Compute, compute_type
from .fields import AUTO_NAME, KEY, PARENT, POLICY, Field, ResourceType


def _leaves_the_old_range(old: str, new: str) -> bool:
    try:
        return not IPv4Network(old).subnet_of(IPv4Network(new))
    except ValueError:
        return True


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
    "gcp:compute/network:Network": compute_type(
        Compute("global/networks", {"networkId": str, "numericId": str}),
        {
            "deletionPolicy": POLICY,
            "autoCreateSubnetworks": Field(bool, replaces=True, default=True),
            "description": Field(replaces=True),
            "mtu": Field(int, computed=True),
            "routingMode": Field(computed=True),
        },
        outputs=("networkId", "numericId"),
    ),
    "gcp:compute/subnetwork:Subnetwork": compute_type(
        Compute("regions/{region}/subnetworks", {"subnetworkId": int}),
        {
            "deletionPolicy": POLICY,
            "network": PARENT,
            "description": Field(replaces=True),
            "ipCidrRange": Field(replaces=_leaves_the_old_range, computed=True),
            "privateIpGoogleAccess": Field(bool, computed=True),
            "purpose": Field(computed=True),
            "stackType": Field(computed=True),
        },
        outputs=("creationTimestamp", "gatewayAddress", "subnetworkId"),
    ),
    "gcp:compute/firewall:Firewall": compute_type(
        Compute("global/firewalls"),
        {
            "deletionPolicy": POLICY,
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
        outputs=("creationTimestamp",),
    ),
    "gcp:compute/router:Router": compute_type(
        Compute("regions/{region}/routers"),
        {"network": PARENT, "description": Field(), "deletionPolicy": POLICY},
        outputs=("creationTimestamp",),
    ),
    "gcp:compute/routerNat:RouterNat": ResourceType(
        "{project}/{region}/{router}/{name}",
        backends.Nat(),
        {
            **dict.fromkeys(("project", "region", "name"), KEY),
            "deletionPolicy": POLICY,
            "router": PARENT,
            "sourceSubnetworkIpRangesToNat": Field(required=True),
            "natIpAllocateOption": Field(),
            "subnetworks": Field([{"name": str, "sourceIpRangesToNats": [str]}], refers=True),
            "enableDynamicPortAllocation": Field(bool, computed=True),
            "enableEndpointIndependentMapping": Field(bool, computed=True),
            "minPortsPerVm": Field(int, computed=True),
            "maxPortsPerVm": Field(int),
            "logConfig": Field({"enable": bool, "filter": str}),
        },
        auto_name=AUTO_NAME,
    ),
}
