"""What a Compute Engine instance publishes about itself."""

from __future__ import annotations

import re

from tpustack.base.waiting import Waiter
from tpustack.google.errors import Cause, ignoring
from tpustack.google.transport import COMPUTE_API, call_google, reading

_PLAIN_KEY = re.compile(r"[\w@.-]+ [A-Za-z0-9+/]+=*(?=\s|$)")


def host_keys(project: str, zone: str, name: str, waiter: Waiter | None = None) -> list[str]:
    """Its SSH host keys, each as "TYPE BASE64". None until it has booted."""
    instance = f"projects/{project}/zones/{zone}/instances/{name}"
    url = f"{COMPUTE_API}/{instance}/getGuestAttributes"
    action = f"read the host keys of {name}"
    lines = []
    with ignoring(Cause.NOT_FOUND), reading(action):
        reply = call_google("GET", url, action, params={"queryPath": "hostkeys/"}, waiter=waiter)
        items = reply.get("queryValue", {}).get("items", ())
        lines = [f"{item['key']} {item.get('value', '')}" for item in items]
    # Any process on the VM may write these, and a second line would pin a key for another host.
    return [key[0] for line in lines if (key := _PLAIN_KEY.match(line))]
