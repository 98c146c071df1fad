"""Controls that furnish the world: projects, timing, and things that others made."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from datetime import timedelta

from tpustack.base.errors import BadInput
from tpustack.catalog import region_of

from .. import compute_api, gateway, hardware, nodes, project_apis, queued
from ..compute_kinds import DISKS, NETWORKS, SUBNETS
from ..errors import Json
from ..routing import Call
from ..world import Node, QueuedResource, timestamp
from .arguments import check_amount, check_type, check_zone
from .base import BaseControls
from .projects import IAP


class Setup(BaseControls):
    def prepare_project(
        self, project: str, regions: Sequence[str] | None = None, network: str = "default"
    ) -> Json:
        """Makes it ready for TPUs. The subnets are named like the network, and it has no rules."""
        with self._changing() as world:
            state = world.project(project)
            state.services.update(route.api.service for route in gateway.ROUTES)
            state.services.add(IAP)
            project_apis.generate_identity(state, "tpu.googleapis.com")
            path = f"projects/{project}/global/networks/{network}"
            body: Json = {"name": network, "autoCreateSubnetworks": False}
            compute_api.insert(NETWORKS, world, Call({"project": project}, {}, body))
            subnets = {}
            for index, region in enumerate(hardware.regions() if regions is None else regions):
                body = {"name": network, "network": path, "privateIpGoogleAccess": True}
                body["ipCidrRange"] = f"10.{128 + index}.0.0/20"
                call = Call({"project": project, "region": region}, {}, body)
                compute_api.insert(SUBNETS, world, call)
                subnets[region] = SUBNETS.path(call, network)
            return {"network": path, "subnets": subnets, "serviceAccount": state.default_account}

    def set_timing(
        self,
        creation_seconds: float | None = None,
        deletion_seconds: float | None = None,
        account_delay: int | None = None,
    ) -> None:
        """`account_delay` is how many node creations will not find a new service account."""
        with self._changing() as world:
            for verb, seconds in (("create", creation_seconds), ("delete", deletion_seconds)):
                if seconds is not None:
                    world.seconds[verb] = seconds
            if account_delay is not None:
                world.account_delay = account_delay

    def set_page_size(self, items: int) -> None:
        """The most that one page of a list holds, whatever the client asks for."""
        if items < 1:
            raise BadInput("A page holds at least one item.")
        with self._changing() as world:
            world.page_size = items

    def add_runtime(self, version: str, listed: bool = True) -> None:
        with self._changing() as world:
            world.extra_runtimes[version] = listed

    def pass_time(self, seconds: float) -> None:
        """Move the cloud's time of day on, so that queued resources and tokens expire."""
        check_amount(seconds)
        with self._changing() as world:
            world.epoch += timedelta(seconds=seconds)

    def add_disk(
        self,
        project: str,
        zone: str,
        name: str,
        type: str = "hyperdisk-balanced",
        size: int = 10,
        read_only: bool = False,
    ) -> str:
        """A blank disk. Returns its id. `read_only` is the access mode of a shared hyperdisk-ml."""
        body = {"name": name, "type": type, "sizeGb": str(size)}
        body |= {"accessMode": "READ_ONLY_MANY"} if read_only else {}
        call = Call({"project": project, "zone": zone}, {}, body)
        with self._changing() as world:
            compute_api.insert(DISKS, world, call)
        return DISKS.path(call, name)

    def add_foreign_node(
        self,
        project: str,
        zone: str,
        name: str,
        labels: Mapping[str, str] | None = None,
        type: str = "v6e-8",
    ) -> None:
        """Somebody else's READY node. It has a network of its own, and no machines are booted."""
        node = _foreign_node(project, zone, name, labels, type)
        node.state = "READY"
        with self._changing() as world:
            if node.name in world.nodes:
                raise BadInput(f"The sandbox already has a TPU named '{name}' in {zone}.")
            nodes.add(world, node)

    def add_foreign_request(
        self,
        project: str,
        zone: str,
        name: str,
        labels: Mapping[str, str] | None = None,
        type: str = "v6e-8",
    ) -> None:
        """Somebody else's queued resource, for a node of the same name."""
        node = _foreign_node(project, zone, name, labels, type)
        parent = f"projects/{project}/locations/{zone}"
        spec = {"parent": parent, "nodeId": name, "node": copy.deepcopy(node.body)}
        body = {"tpu": {"nodeSpec": [spec]}, "createTime": timestamp()}
        request = QueuedResource(project, zone, name, body, [node])
        node.body["queuedResource"] = request.name
        with self._changing() as world:
            if request.name in world.queued:
                raise BadInput(f"The sandbox already has a request named '{name}' in {zone}.")
            queued.create(world, request)


def _foreign_node(
    project: str, zone: str, name: str, labels: Mapping[str, str] | None, type: str
) -> Node:
    body = {
        "acceleratorType": check_type(type),
        "runtimeVersion": hardware.accelerators()[type].runtime,
        "labels": dict(labels or {}),
        "cidrBlock": "172.31.0.0/16",
        "networkConfig": {
            "network": f"projects/{project}/global/networks/foreign",
            "subnetwork": f"projects/{project}/regions/{region_of(zone)}/subnetworks/foreign",
        },
    }
    return Node(project, check_zone(zone), name, body, has_machines=False)
