"""Controls over what a project holds besides TPUs: logins, buckets and metrics."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta

from tpustack.base.errors import BadInput, suggest

from .. import buckets, nodes, objects, os_login, tokens
from ..errors import Json
from ..routing import Call
from ..world import MetricPoint
from .arguments import check_amount
from .base import BaseControls

IAP = "iap.googleapis.com"


class Projects(BaseControls):
    def set_project_metadata(self, project: str, metadata: Mapping[str, str]) -> None:
        """Replaces the metadata that all of its VMs share, such as `enable-oslogin`."""
        with self._changing() as world:
            world.project(project).metadata = dict(metadata)

    def attach_project(self, project: str, host: str) -> None:
        """Makes it a service project of a Shared VPC. That grants no role."""
        with self._changing() as world:
            world.project(project).host = host

    def require_os_login(self, project: str, by: str = "policy", two_factor: bool = False) -> None:
        """Turn OS Login on, by `policy`, `managed-policy` or `metadata`."""
        if by not in ("policy", "managed-policy", "metadata"):
            raise BadInput(f"Turn it on by 'policy', 'managed-policy' or 'metadata', not '{by}'.")
        with self._changing() as world:
            state = world.project(project)
            if by == "policy":
                state.constraints.add(os_login.POLICY)
            elif by == "managed-policy":
                state.constraints.add(os_login.MANAGED_POLICY)
            else:
                state.metadata["enable-oslogin"] = "TRUE"
            if two_factor:
                state.metadata["enable-oslogin-2fa"] = "TRUE"

    def tunnel_target(self, project: str, zone: str, instance: str) -> str:
        """The internal address that an IAP tunnel to this VM leads to."""
        path = f"projects/{project}/zones/{zone}/instances/{instance}"
        with self._changing() as world:
            is_allowed = not world.faults.denies("iap.tunnelInstances.accessViaIAP")
            if not (is_allowed and IAP in world.project(project).services):
                raise BadInput("4033: 'not authorized'")
            if path in world.compute:
                return str(world.compute[path]["networkInterfaces"][0]["networkIP"])
            for node in filter(nodes.is_powered, world.nodes.values()):
                for worker in node.workers:
                    if node.instance_path(worker) == path:
                        return worker.internal_ip
        raise BadInput("4047: 'Failed to lookup instance'")

    def issue_token(self, email: str) -> str:
        """An access token of a service account. Cloud Storage holds it to its roles."""
        with self._changing() as world:
            return tokens.issue(world, email)

    def add_bucket(self, project: str, name: str, location: str = "US") -> None:
        with self._changing() as world:
            call = Call({}, {"project": project}, {"name": name, "location": location})
            buckets.insert(world, call)

    def put_object(self, bucket: str, name: str, text: str = "") -> None:
        with self._changing() as world:
            if bucket not in world.buckets:
                hint = suggest(bucket, world.buckets)
                raise BadInput(f"The sandbox has no bucket named '{bucket}'.{hint}")
            objects.store(world, world.buckets[bucket], {"name": name}, text.encode())

    def add_reading(
        self,
        project: str,
        metric: str,
        value: float,
        resource_type: str,
        resource_labels: Mapping[str, str],
        metric_labels: Mapping[str, str] | None = None,
        age: float = 60,
    ) -> None:
        """One point of a gauge in Cloud Monitoring, `age` seconds old. An int makes it INT64."""
        check_amount(age)
        series: Json = {
            "metric": {"type": metric, "labels": dict(sorted((metric_labels or {}).items()))},
            "resource": {"type": resource_type, "labels": dict(sorted(resource_labels.items()))},
        }
        with self._changing() as world:
            reading = MetricPoint(series, world.now() - timedelta(seconds=age), value)
            world.project(project).readings.append(reading)
