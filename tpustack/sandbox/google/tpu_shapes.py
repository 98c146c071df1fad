"""The messages of the Cloud TPU API v2."""

from __future__ import annotations

from typing import Any

from .shapes import IGNORED, STRING_MAP, ByType, Enum, one_of

STATE = Enum(
    STATE_UNSPECIFIED=0,
    CREATING=1,
    READY=2,
    RESTARTING=3,
    REIMAGING=4,
    DELETING=5,
    REPAIRING=6,
    STOPPED=8,
    STOPPING=9,
    STARTING=10,
    PREEMPTED=11,
    TERMINATED=12,
    HIDING=13,
    HIDDEN=14,
    UNHIDING=15,
    UNKNOWN=16,
)
ACCELERATOR_CONFIG = {
    "type": Enum(TYPE_UNSPECIFIED=0, V2=2, V3=4, V4=7, V5LITE_POD=9, V5P=10, V6E=11),
    "topology": str,
}
_NETWORK_CONFIG = {
    "network": str,
    "subnetwork": str,
    "enableExternalIps": bool,
    "canIpForward": bool,
    "queueCount": int,
}
_OUTPUT_ONLY = (
    "apiVersion",
    "createTime",
    "health",
    "healthDescription",
    "id",
    "multisliceNode",
    "name",
    "networkEndpoints",
    "protectionTier",
    "queuedResource",
    "state",
    "symptoms",
    "upcomingMaintenance",
)
NODE_REQUEST: dict[str, Any] = {
    "acceleratorConfig": ACCELERATOR_CONFIG,
    "acceleratorType": str,
    "bootDiskConfig": {"customerEncryptionKey": {"kmsKeyName": str}},
    "cidrBlock": str,
    "dataDisks": [
        {"sourceDisk": str, "mode": Enum(DISK_MODE_UNSPECIFIED=0, READ_WRITE=1, READ_ONLY=2)}
    ],
    "description": str,
    "labels": STRING_MAP,
    "metadata": STRING_MAP,
    "networkConfig": _NETWORK_CONFIG,
    "networkConfigs": [_NETWORK_CONFIG],
    "runtimeVersion": str,
    "schedulingConfig": {"preemptible": bool, "reserved": bool, "spot": bool},
    "serviceAccount": {"email": str, "scope": [str]},
    "shieldedInstanceConfig": {"enableSecureBoot": bool},
    "tags": [str],
    **dict.fromkeys(_OUTPUT_ONLY, IGNORED),
}
HEALTH = Enum(
    HEALTH_UNSPECIFIED=0, HEALTHY=1, TIMEOUT=3, UNHEALTHY_TENSORFLOW=4, UNHEALTHY_MAINTENANCE=5
)
NODE = NODE_REQUEST | {"state": STATE, "apiVersion": Enum(V2=4), "health": HEALTH}

_REQUEST_STATES = (
    "STATE_UNSPECIFIED",
    "CREATING",
    "ACCEPTED",
    "PROVISIONING",
    "FAILED",
    "DELETING",
    "ACTIVE",
    "SUSPENDING",
    "SUSPENDED",
    "WAITING_FOR_RESOURCES",
)
STATES_WITH_DATA = _REQUEST_STATES[1:-1]
_NODE_SPEC = {
    "parent": str,
    "nodeId": str,
    "multisliceParams": {"nodeCount": int, "nodeIdPrefix": str},
    "node": NODE_REQUEST,
}
QUEUED_RESOURCE_REQUEST: dict[str, Any] = {
    "tpu": {"nodeSpec": [_NODE_SPEC]},
    "spot": {},
    "guaranteed": {"minDuration": str},
    "reservationName": str,
    "queueingPolicy": {
        "validAfterDuration": str,
        "validAfterTime": str,
        "validUntilDuration": str,
        "validUntilTime": str,
        "validInterval": {"startTime": str, "endTime": str},
    },
    **dict.fromkeys(("name", "createTime", "state"), IGNORED),
}
QUEUED_RESOURCE = QUEUED_RESOURCE_REQUEST | {
    "state": {
        "state": one_of(*_REQUEST_STATES),
        "stateInitiator": Enum(USER=1, SERVICE=2),
        **{f"{state.lower()}Data": {} for state in STATES_WITH_DATA},
    }
}
# An operation's response is a node or a queued resource, whose states differ in shape.
OPERATION = {"response": ByType(Node=NODE, QueuedResource=QUEUED_RESOURCE)}
ACCELERATOR_TYPE = {"acceleratorConfigs": [ACCELERATOR_CONFIG]}
