"""Looks up buckets and disks. Only Google's word that there is none counts as absence."""

from __future__ import annotations

from typing import Any

from tpustack.google.errors import Cause, CloudError, ignoring
from tpustack.google.transport import COMPUTE_API, call_google, pages, reading

_ABSENT = (Cause.NOT_FOUND, Cause.API_OFF)  # a brand-new project has its APIs off


def find_bucket(name: str) -> dict[str, Any] | None:
    with ignoring(*_ABSENT), reading(action := f"look up the bucket {name}"):
        bucket = call_google("GET", f"https://storage.googleapis.com/storage/v1/b/{name}", action)
        # A dual-region of one's own choice has its continent as its location.
        regions = bucket.get("customPlacementConfig", {}).get("dataLocations")
        is_dual = regions and bucket.get("locationType") == "dual-region"
        return {
            "id": name,
            "name": name,
            "location": ("+".join(regions) if is_dual else bucket["location"]).lower(),
            "labels": bucket.get("labels", {}),
        }
    return None


def find_disk(project: str, name: str, zone: str | None) -> dict[str, Any] | None:
    """With no zone, in any zone."""
    url = f"{COMPUTE_API}/projects/{project}/aggregated/disks"
    with ignoring(*_ABSENT), reading(action := f"look up the disk {name}"):
        for page in pages(url, action, {"filter": f'name = "{name}"'}):
            if zone in (each.rpartition("/")[2] for each in page.get("unreachables", ())):
                raise CloudError(Cause.UNAVAILABLE, action, f"{zone} did not answer.")
            for scope, listed in page.get("items", {}).items():
                kind, _, place = scope.partition("/")
                for disk in listed.get("disks", ()):
                    if kind == "zones" and disk["name"] == name and zone in (None, place):
                        return _described(disk, project, place)
    return None


def _described(disk: dict[str, Any], project: str, zone: str) -> dict[str, Any]:
    return {
        "id": f"projects/{project}/zones/{zone}/disks/{disk['name']}",
        "name": disk["name"],
        "zone": zone,
        "type": disk["type"].rpartition("/")[2],
        "sizeGb": int(disk["sizeGb"]),
        "throughput": int(disk.get("provisionedThroughput", 0)),
        "isReadOnly": disk.get("accessMode") == "READ_ONLY_MANY",
        "labels": disk.get("labels", {}),
    }
