"""Buckets and disks, which outlive the TPUs that use them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pulumi
import pulumi_gcp as gcp
from typing_extensions import Unpack

from tpustack.base.errors import Problem
from tpustack.spec.findings import Findings
from tpustack.spec.network import Placement
from tpustack.spec.playbooks import PlaybookUse
from tpustack.spec.storage import BucketSpec, DiskSpec, StorageSpec
from tpustack.spec.storage_checks import check_bucket_location, check_bucket_use, check_storage
from tpustack.spec.tpu import TpuSpec

from . import kept_data
from .arguments import Refused, checking, given_input, parse, refusing
from .guard import guarded
from .inputs import StorageArgs
from .naming import cloud_name
from .project import project_for
from .services import ProjectServices

_ROLES = {"ro": "roles/storage.objectViewer", "rw": "roles/storage.objectUser"}
_DIGEST_LENGTH = 8
_NEEDS_A_LOOK_UP = ("cross-region", "disk-throughput")
_READ_ONLY_FOR_GOOD = (
    "Mounting it `ro` makes it read-only for good: it can never be written again. Google may also "
    "refuse it to a single worker, which can keep `mode: rw`."
)
_BLANK_FOR_GOOD = (
    "It would be made blank and read-only, and could never be written. Fill it first, on a TPU of "
    "one worker with `mode: rw`."
)


@dataclass
class Attachment:
    """What a TPU needs for its mounts."""

    data_disks: list[dict[str, Any]] = field(default_factory=list)
    needs: list[pulumi.Resource] = field(default_factory=list)
    playbooks: list[PlaybookUse] = field(default_factory=list)


class Storage(pulumi.ComponentResource):
    """Buckets and disks. Give it to a `TpuVm` as `storage`, for the TPU's `mounts`.

    What was kept by a destroy is taken back. The keys of `StorageSpec` may be given as `args`, as
    keyword arguments, or both. `read_only` has the keys of the disks that TPUs mount read-only:
    Hyperdisk ML must be switched to that mode. `readers` has the number of workers that read each
    disk, from which its default throughput follows.
    """

    buckets: dict[str, pulumi.Output[str]]
    """The name in the cloud, by key."""
    disks: dict[str, pulumi.Output[str]]
    """The name in the cloud, by key."""
    if TYPE_CHECKING:  # Pulumi evaluates annotations, which would import more of pulumi-gcp
        bucket_resources: dict[str, gcp.storage.Bucket]
        """By key."""
        disk_resources: dict[str, gcp.compute.Disk]
        """By key."""

    @guarded
    def __init__(
        self,
        resource_name: str,
        args: StorageArgs | StorageSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        project: pulumi.Input[str] | None = None,
        labels: Mapping[str, str] | None = None,
        read_only: Collection[str] = (),
        readers: Mapping[str, int] | None = None,
        **keys: Unpack[StorageArgs],
    ) -> None:
        name = self._prefix = resource_name
        spec = parse(StorageSpec, name, args, keys)
        project = project_for(name, project, opts)
        placement = parse(Placement, name, {"project": project, "zones": ()}, {})
        super().__init__("tpustack:index:Storage", name, None, opts)
        self._project = given_input(placement, "project", name)
        self._labels = dict(labels or {})
        self.services = ProjectServices(f"{name}-storage", self._project, self)
        self._bucket_specs, self.disk_specs = dict(spec.buckets), dict(spec.disks)
        self._grants: dict[str, pulumi.Resource] = {}
        self._tpus: dict[str, TpuSpec] = {}
        self._warnings: set[Problem] = set()
        self.bucket_resources = {key: self._bucket(key, each) for key, each in spec.buckets.items()}
        self.buckets = {key: bucket.name for key, bucket in self.bucket_resources.items()}
        self.disk_resources = {
            key: self._disk(key, each, key in read_only, (readers or {}).get(key, 0))
            for key, each in spec.disks.items()
        }
        self.disks = {key: disk.name for key, disk in self.disk_resources.items()}
        self.register_outputs({"buckets": self.buckets, "disks": self.disks})

    def _bucket(self, key: str, spec: BucketSpec) -> gcp.storage.Bucket:
        name = f"{self._prefix}-{key}"
        if spec.existing is not None:
            existing = given_input(spec, "existing", key)
            live = self._find("bucket", key, existing, must_exist=True)
            if live:
                self._bucket_specs[key] = spec.model_copy(update={"region": live["location"]})
            # Given no project, pulumi-gcp asks Compute Engine for the bucket's. That API may be
            # off, and the project someone else's.
            options = pulumi.ResourceOptions(parent=self)
            return gcp.storage.Bucket.get(
                name, existing, options, name=existing, project=self._project
            )
        in_cloud = bucket_name(name, self._project)
        labels = self._labels_of(name)
        live = self._find("bucket", key, in_cloud)
        kept_data.check_bucket(key, spec, labels, live)
        needs = [self.services.api("storage"), self.services.api("compute")]
        # An import by name reads no project, and a change of project would replace the bucket.
        fixed = ["location", *(["project"] if live and spec.keep else [])]
        return gcp.storage.Bucket(
            name,
            project=self._project,
            name=in_cloud,
            location=str(spec.region).upper(),
            uniform_bucket_level_access=True,
            public_access_prevention="enforced",
            force_destroy=not spec.keep,
            labels=labels,
            opts=kept_data.options(self, needs, spec.keep, labels, live, fixed),
        )

    def _disk(self, key: str, spec: DiskSpec, read_only: bool, readers: int) -> gcp.compute.Disk:
        name = f"{self._prefix}-{key}"
        if spec.existing is not None:
            existing = given_input(spec, "existing", key)
            live = self._find("disk", key, existing, spec.zone, must_exist=True)
            if live:
                self.disk_specs[key] = spec.model_copy(update={"type": live["type"]})
            link = pulumi.Output.format(
                "projects/{0}/zones/{1}/disks/{2}", self._project, spec.zone, existing
            )
            return gcp.compute.Disk.get(name, link, pulumi.ResourceOptions(parent=self))
        labels = self._labels_of(name)
        live = self._find("disk", key, cloud_name(name))
        kept_data.check_disk(key, spec, labels, live)
        switches_mode = read_only and spec.type == "hyperdisk-ml"
        if switches_mode and not (live and live["isReadOnly"]):
            pulumi.log.warn(f"disks.{key}: {_READ_ONLY_FOR_GOOD if live else _BLANK_FOR_GOOD}")
        fixed = ["zone", "type", *([] if switches_mode else ["accessMode"])]
        throughput = kept_data.throughput_for(key, spec, readers, live)
        self.disk_specs[key] = spec.model_copy(update={"throughput": throughput})
        if live and not spec.throughput and throughput == live["throughput"]:
            fixed.append("provisionedThroughput")
        needs = [self.services.api("compute")]
        return gcp.compute.Disk(
            name,
            project=self._project,
            name=cloud_name(name),
            zone=spec.zone,
            type=spec.type,
            size=spec.size_gb,
            provisioned_throughput=throughput,
            access_mode="READ_ONLY_MANY" if switches_mode else None,
            labels=labels,
            opts=kept_data.options(self, needs, spec.keep, labels, live, fixed),
        )

    def _labels_of(self, name: str) -> dict[str, str]:
        return {**self._labels, kept_data.OWNER_LABEL: cloud_name(name)}

    def _find(
        self, kind: str, key: str, name: Any, zone: str | None = None, *, must_exist: bool = False
    ) -> kept_data.Live | None:
        question = {"kind": kind, "project": self._project, "name": name, "zone": zone}
        answer = kept_data.look_up(question, self)
        if must_exist and answer.get("absent"):
            where = f" in {zone}" if zone else ""
            raise Refused(f"{kind}s.{key}: There is no {kind} '{answer['absent']}'{where}.")
        return answer.get("found")

    def attach(self, key: str, prefix: str, tpu: TpuSpec, email: pulumi.Input[str]) -> Attachment:
        """For `TpuVm`: grants a TPU what it mounts, and returns what it needs to do so."""
        # Checked again, since the type and place of what is `existing` are known only now.
        self._tpus[key] = tpu
        findings = Findings(None, None)
        with refusing():
            check_storage(self._tpus, self._bucket_specs, self.disk_specs, findings)
            for name, job in tpu.jobs.items():
                at = ("tpus", key, "jobs", name, "bucket")
                check_bucket_use(job.bucket, self._bucket_specs, tpu, findings, at)
            for warning in set(findings.warnings_or_raise()) - self._warnings:
                if warning.code in _NEEDS_A_LOOK_UP:
                    self._warnings.add(warning)
                    pulumi.log.warn(warning.message)
        attachment = Attachment()
        disks: list[dict[str, Any]] = []
        for path, mount in tpu.mounts.items():
            if mount.bucket is not None:
                attachment.needs += self._grant(mount.bucket, mount.mode, prefix, tpu, email)
                variables = {"bucket": self.buckets[mount.bucket], "path": path, "mode": mount.mode}
                attachment.playbooks.append(PlaybookUse("gcsfuse", {**variables, "declared": True}))
                continue
            disk = self.disk_resources[str(mount.disk)]
            attachment.data_disks.append({"source": disk.id, "mode": mount.mode})
            attachment.needs.append(disk)
            how = {"path": path, "mode": mount.mode, "format": mount.format}
            marks = {"name": disk.name, "position": len(disks) + 1, "size_gb": disk.size.apply(int)}
            disks.append({**marks, **how})
        for job in tpu.jobs.values():
            attachment.needs += self._grant(job.bucket, "rw", prefix, tpu, email)
        # With no mounts left, it undoes the earlier ones.
        if tpu.mounts or (tpu.playbooks and (self.buckets or self.disks)):
            paths = [path for path, mount in tpu.mounts.items() if mount.bucket]
            attachment.playbooks.insert(0, PlaybookUse("mounts", {"disks": disks, "paths": paths}))
        return attachment

    def _grant(
        self, key: str, mode: str, prefix: str, tpu: TpuSpec, email: pulumi.Input[str]
    ) -> list[pulumi.Resource]:
        """Lets a TPU's service account use a bucket."""
        if tpu.service_account is not None and self._bucket_specs[key].existing is not None:
            return []  # removing a grant that was there before would take it from its other users
        # TPUs that share an account share the grant, so that removing one leaves the other's.
        holder = tpu.service_account if isinstance(tpu.service_account, str) else prefix
        name = f"{self._prefix}-{key}-{holder}-{mode}"
        if name not in self._grants:
            self._grants[name] = gcp.storage.BucketIAMMember(
                name,
                bucket=self.buckets[key],
                role=_ROLES[mode],
                member=pulumi.Output.format("serviceAccount:{}", email),
                opts=pulumi.ResourceOptions(parent=self, depends_on=self.services.api("storage")),
            )
        return [self._grants[name]]


def attach(
    storage: Storage | None, key: str, prefix: str, tpu: TpuSpec, email: pulumi.Input[str]
) -> Attachment:
    if storage is None and (tpu.mounts or tpu.jobs):
        needing = "mounts" if tpu.mounts else "jobs"
        raise Refused(f"{key}: For its `{needing}`, give it a `Storage` as `storage`.")
    _check_gcsfuse_playbooks(key, tpu)
    return storage.attach(key, prefix, tpu, email) if storage else Attachment()


def _check_gcsfuse_playbooks(key: str, tpu: TpuSpec) -> None:
    """Their buckets are often public ones, which may not say where they are."""
    for use in tpu.playbooks:
        name = use.variables.get("bucket")
        if use.source != "gcsfuse" or use.variables.get("cross_region") in (True, "true", "yes"):
            continue
        question = {"kind": "bucket", "project": "", "name": name, "optional": True}
        answer = kept_data.look_up(question, None)
        with checking() as findings:
            at = ("tpus", key, "playbooks", "gcsfuse")
            if live := answer.get("found"):
                check_bucket_location(live["name"], live["location"], tpu, findings, at)
            elif "refusal" in answer:
                message = (
                    "Google does not say where its bucket is, and traffic between regions is "
                    "billed. To accept that, give it `cross_region: true`."
                )
                findings.warn(at, "cross-region", message)


def bucket_name(name: str, project: pulumi.Input[str]) -> pulumi.Output[str]:
    """Buckets share one namespace with every other project in the world."""
    return pulumi.Output.from_input(project).apply(
        lambda known: f"{cloud_name(name, 62 - _DIGEST_LENGTH)}-{_digest(known)}"
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]
