"""The one rule for destructive edits, over what the engine will really do.

The engine drops from a stack whatever is in its state and was not declared again. Of that, what
holds work, data or a bill is named, and what is still in use is refused.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tpustack.engine.state import CLAIM, JOB, SLICE, Json, Resource, State, name_in

BUCKET, DISK = "gcp:storage/bucket:Bucket", "gcp:compute/disk:Disk"
LOST = "will be lost"
"""In every warning of a loss, the provider's too."""

_ACCOUNT, _NETWORK = "gcp:serviceaccount/account:Account", "gcp:compute/network:Network"
_OURS = {f"tpustack:index:{n}" for n in ("Environment", "Network", "ProxyVm", "Storage", "TpuVm")}
_ON_A_TPU = (
    f"its running jobs and everything on its workers' disks {LOST}, and its capacity may not come "
    "back"
)
_HELD = {
    SLICE: ("TPU", _ON_A_TPU),
    CLAIM: ("whatever an unfinished `up` of this stack made of TPU", _ON_A_TPU),
    BUCKET: ("the bucket", f"every object in it {LOST}"),
    DISK: ("the disk", f"all its data {LOST}"),
    "gcp:compute/instance:Instance": ("the VM", f"its boot disk {LOST}"),
    "gcp:compute/address:Address": ("the static address", f"its number {LOST} for good"),
}


@dataclass(frozen=True)
class DeclaredResource:
    """A resource of this run, as the engine answered for it."""

    urn: str
    type: str
    id: str | None
    """None in a preview for what would be made or replaced, and for what was never reached."""
    is_read: bool = False
    is_imported: bool = False
    has_failed: bool = False
    tpu: Json = field(default_factory=dict)
    """For a Slice: its `project`, `name`, `key`, `network`, `serviceAccount` and `isUnnamed`."""


@dataclass
class Review:
    warnings: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def review(
    state: State, declared: Sequence[DeclaredResource], *, is_preview: bool = True
) -> Review:
    """For the moment between a run's last creation and its first deletion."""
    recorded = {resource.urn for resource in state.resources}
    newcomers = [each.tpu for each in declared if each.tpu and each.urn not in recorded]
    leaving = list(_leaving(state, declared))
    warnings, refusals = [], []
    for resource in leaving:
        if refusal := _still_wanted(resource, declared, newcomers):
            refusals.append(refusal)
        elif warning := loss_of(resource):
            if resource.type == SLICE and any(_is_recounted(resource, t) for t in newcomers):
                warning += " Adding or removing `count` gives a TPU another name."
            elif resource.type == SLICE and newcomers:
                warning += f" If you only renamed it, write `name: {resource.outputs['name']}`."
            warnings.append(warning)
    failed = sorted({name_in(each.urn) for each in declared if each.has_failed})
    if failed and warnings:  # `--continue-on-error` would go on to the deletions
        refusals.append(
            f"What is no longer declared stays, since this did not come up: {', '.join(failed)}. "
            "If the old stands in the way of the new, run `up` once with neither in the file."
        )
    if refusals and not is_preview:
        # The engine forgets at once what a read takes the place of.
        read = {each.urn for each in declared if each.is_read}
        losses = (loss_of(each, is_forgotten=True) for each in leaving if each.urn in read)
        warnings = list(filter(None, losses))
    return Review(sorted(warnings), sorted(refusals))


def loss_of(resource: Resource, *, is_forgotten: bool = False) -> str | None:
    """What it costs that a resource of the state is deleted or replaced, if anything."""
    outputs = resource.outputs
    if resource.type not in _HELD or resource.is_external:
        return None
    if _stays_released(outputs) or resource.is_inside("tpustack:index:Watcher"):
        return None
    if not (resource.is_retained or is_forgotten):
        return f"This deletes {_title(resource)}: {_HELD[resource.type][1]}."
    again = f" To keep using it, declare it with `existing: {outputs.get('name')}`."
    return (
        f"This leaves {_title(resource)} behind in project {outputs.get('project')}, where it is "
        f"still billed.{again if resource.type in (BUCKET, DISK) else ''}"
    )


def _stays_released(outputs: Json) -> bool:
    """Under `when_done` a heal brings a TPU back for new work, and writes no state."""
    may_be_back = (outputs.get("release") or {}).get("jobs") and outputs.get("enabled") is not False
    return outputs.get("phase") == "released" and not may_be_back


def review_user(state: State, name: str, user: str) -> Review:
    """For the moment before the Slice `name` is given `user`: a worker's work is in one home."""
    for tpu in state.resources:
        if tpu.type != SLICE or tpu.name != name:
            continue
        outputs = tpu.outputs
        access = outputs.get("access") or {}
        before = access.get("user") or user
        if before == user or access.get("osLogin") or outputs.get("enabled") is False:
            continue
        jobs = [
            job.outputs["name"]
            for job in state.resources
            if job.type == JOB and job.parent == tpu.parent
            # Where state shows no workers, a heal may have started the job since.
            if job.outputs.get("hasRun") or not outputs.get("workers")
        ]
        change = f"`access.user` of {_title(tpu)} changes from {before} to {user}"
        if jobs:
            refusal = (
                f"{change}, which would start these jobs a second time: {', '.join(jobs)}. Stop "
                "them, and run `up` with them out of the file first."
            )
            return Review(refusals=[refusal])
        if not outputs.get("workers"):
            continue
        left = f"What runs there, the home folder and the files on mounts stay those of {before}."
        return Review([f"{change}. {left}"])
    return Review()


def _leaving(state: State, declared: Sequence[DeclaredResource]) -> Iterator[Resource]:
    """What our components made and the engine now drops. It refuses by itself what is protected."""
    by_urn = {each.urn: each for each in declared}
    # What is read or imported has the id of another URN of the state without being its alias.
    under_an_alias = {(d.type, d.id) for d in declared if not d.is_read and not d.is_imported}
    slices = {r.outputs.get("ownerId"): r for r in state.resources if r.type == SLICE}
    for resource in state.resources:
        if not resource.is_custom or resource.is_protected or not resource.is_inside(*_OURS):
            continue
        successor = by_urn.get(resource.urn)
        if resource.is_superseded:  # replaced by an earlier run, which did not get to delete it
            stays = resource.type == CLAIM
        elif successor is None:
            stays = (resource.type, resource.id) in under_an_alias
        else:  # the provider speaks for a TPU that it replaces, since that is deleted first
            stays = successor.id == resource.id or successor.has_failed or successor.type == CLAIM
        # A TPU goes with its Claim, also one that a killed run never recorded.
        if not stays and resource.type == CLAIM:
            yield slices.get(resource.id, resource)
        elif not stays and resource.type != SLICE and not _is_kept_on(resource, declared):
            yield resource


def _is_recounted(resource: Resource, newcomer: Json) -> bool:
    old, new = resource.outputs.get("key"), newcomer["key"]
    return bool(new == f"{old}-0" or old == f"{new}-0")


def _is_kept_on(resource: Resource, declared: Sequence[DeclaredResource]) -> bool:
    is_kept = resource.is_retained or resource.is_external
    return is_kept and (resource.type not in _HELD or _is_declared(resource, declared))


def _is_declared(resource: Resource, declared: Sequence[DeclaredResource]) -> bool:
    return any((each.type, each.id) == (resource.type, resource.id) for each in declared)


def _still_wanted(
    resource: Resource, declared: Sequence[DeclaredResource], newcomers: Sequence[Json]
) -> str | None:
    kind, outputs = resource.type, resource.outputs
    if kind in (BUCKET, DISK) and _is_declared(resource, declared):
        return (
            f"The stack still uses {_title(resource)}, but would delete it, since it was made "
            "under another key with `keep: false`. Run `up` with `keep: true` under that key first."
        )
    if kind == SLICE and loss_of(resource):
        key, name = outputs.get("key"), outputs["name"]
        if any(tpu["key"] == key and tpu["isUnnamed"] for tpu in newcomers):
            return (
                f"TPU {key} would get another name, as after a rename of its stack or Environment, "
                f"and so be deleted. To keep it, add `name: {name}`. To start it anew, take it out "
                "of the file and run `up` first."
            )
    if kind not in (_ACCOUNT, _NETWORK) or any(each.urn == resource.urn for each in declared):
        return None
    for tpu in (each.tpu for each in declared if each.tpu):
        network = tpu["project"], (tpu["network"] or "").rpartition("/")[2]
        if kind == _NETWORK and network == (outputs.get("project"), outputs["name"]):
            what, key = f"the network {outputs['name']}", "network.existing"
        elif kind == _ACCOUNT and tpu["serviceAccount"] == outputs["email"]:
            what, key = f"the service account {outputs['email']}", "service_account"
        else:
            continue
        return (
            f"TPU {tpu['name']} uses {what}, which this stack made, no longer declares and would "
            f"delete. Remove `{key}`, or name one that was made elsewhere."
        )
    return None


def _title(resource: Resource) -> str:
    outputs = resource.outputs
    zone = str(outputs.get("zone") or "").rpartition("/")[2]
    return f"{_HELD[resource.type][0]} {outputs.get('name')}{f' in {zone}' if zone else ''}"
