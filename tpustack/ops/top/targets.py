"""The workers to watch, when no TARGET names them."""

from __future__ import annotations

import re
from pathlib import Path

from tpustack.base.errors import BadInput, Unreachable
from tpustack.ssh.host import CloudOrigin, Host

_NAME = re.compile(r"[A-Za-z0-9][\w.:-]*")
_GCLOUD_KEY = "~/.ssh/google_compute_engine"


def workers_of_stack(name: str | None) -> list[Host]:
    from tpustack.engine.handle import open_deployed_stack
    from tpustack.ops.targets import every_host

    stack = open_deployed_stack(name)
    if hosts := [host for host in every_host(stack.read_state(secrets=True)) if host.tpu]:
        return hosts
    raise Unreachable(f"Stack '{stack.name}' has no workers. Run `tpustack up -s {stack.name}`.")


def workers_of_tpu(
    project: str, zone: str, name: str, user: str | None, key: Path | None
) -> list[Host]:
    """Of a TPU that is in no stack. Nothing is written to it, not even a key."""
    from tpustack.tpu.observe import find_node

    for flag, value in {"--project": project, "--zone": zone, "--tpu": name}.items():
        if not _NAME.fullmatch(value):
            raise BadInput(f"{flag} takes a plain name, not '{value}'.")
    node = find_node(project, zone, name)
    if node is None:
        raise BadInput(f"Project {project} has no TPU {name} in {zone}.")
    if not (node.is_ready or node.ailment) or not node.endpoints:
        raise Unreachable(f"TPU {node} is {node.state}, so it has no workers to watch.")
    if key is None and Path(_GCLOUD_KEY).expanduser().exists():
        key = Path(_GCLOUD_KEY)
    return [
        Host(
            name=f"{name}/{index}",
            address=endpoint.external_ip or endpoint.internal_ip,
            user=user,
            key_file=str(key) if key else None,
            instance=f"{node.uid}-{index}",
            origin=CloudOrigin(project, zone, name, index),
            tpu={"key": name},
        )
        for index, endpoint in enumerate(node.endpoints)
    ]
