"""Takes back a bucket or disk that a destroy kept, and refuses edits that would replace one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from tpustack.spec.cost import monthly_throughput_cost
from tpustack.spec.storage import BucketSpec, DiskSpec, least_throughput

from .arguments import Refused, invoking
from .plugin import require_plugin

Live = Mapping[str, Any]

OWNER_LABEL = "tpustack-data"
_FIND_DATA = "tpustack:index:findData"
_START_ANEW = "Declare a new one under another key, and copy the data."


def look_up(question: Mapping[str, Any], parent: pulumi.Resource | None) -> Mapping[str, Any]:
    """Blocks, since whether to import must be known before the resource is declared."""
    require_plugin()
    with invoking():
        reply = pulumi.runtime.invoke(_FIND_DATA, question, pulumi.InvokeOptions(parent=parent))
    return reply.value or {}


def options(
    parent: pulumi.Resource,
    needs: Sequence[pulumi.Resource],
    keep: bool,
    labels: Mapping[str, str],
    live: Live | None,
    fixed: Sequence[str],
) -> pulumi.ResourceOptions:
    """Importing what is in the state already does nothing, so whatever exists is imported."""
    ignored = ["name", *fixed, *([] if keep else ["project"])]
    if live and labels == {k: v for k, v in live["labels"].items() if not k.startswith("goog-")}:
        ignored.append("labels")  # an import reads none, and would be refused for the difference
    return pulumi.ResourceOptions(
        parent=parent,
        depends_on=list(needs),
        retain_on_delete=keep,
        import_=live["id"] if live else None,
        ignore_changes=ignored,
    )


def check_bucket(key: str, spec: BucketSpec, labels: Mapping[str, str], live: Live | None) -> None:
    if live is None:
        return
    _check_owner(f"buckets.{key}", labels, live)
    if live["location"] != spec.region:
        raise Refused(f"buckets.{key}: It is in {live['location']} and cannot move. {_START_ANEW}")


def check_disk(key: str, spec: DiskSpec, labels: Mapping[str, str], live: Live | None) -> None:
    if live is None:
        return
    _check_owner(f"disks.{key}", labels, live)
    for name, declared in (("zone", spec.zone), ("type", spec.type)):
        if live[name] != declared:
            message = f"Its {name} is {live[name]}, and cannot change. {_START_ANEW}"
            raise Refused(f"disks.{key}: {message}")
    if (size := int(live["sizeGb"])) > (spec.size_gb or 0):
        raise Refused(f"disks.{key}: It has {size} GB and cannot shrink. Set `size_gb: {size}`.")


def throughput_for(key: str, spec: DiskSpec, readers: int, live: Live | None) -> int | None:
    """Of a Hyperdisk ML. Unless the file says so, that of a disk which exists is never lowered."""
    if spec.type != "hyperdisk-ml" or spec.throughput:
        return spec.throughput
    least, has = least_throughput(spec, readers), int(live["throughput"]) if live else 0
    if has > least:
        pulumi.log.warn(
            f"disks.{key}: It has {has} MiB/s of throughput, which costs about "
            f"{monthly_throughput_cost(has)} a month, attached or not, and after `destroy` too. "
            f"`throughput: {least}` costs {monthly_throughput_cost(least)}, and keeps the disk and "
            f"its data. To stay as it is, write `throughput: {has}`."
        )
    return max(has, least)


def _check_owner(at: str, labels: Mapping[str, str], live: Live) -> None:
    if live["labels"].get(OWNER_LABEL) != labels[OWNER_LABEL]:
        raise Refused(
            f"{at}: '{live['name']}' exists, but lacks this stack's label {OWNER_LABEL}. "
            f"To use it all the same, write `existing: {live['name']}`."
        )
