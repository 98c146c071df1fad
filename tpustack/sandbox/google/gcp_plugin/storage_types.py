"""Buckets, their members and disks."""

from __future__ import annotations

from urllib.parse import quote

from tpustack.base.errors import TpustackError
from tpustack.provider.wire import Properties

from .backends import Compute, ProjectMember, call, compute_type, find, pick
from .fields import AUTO_NAME, KEY, LABELS, PARENT, POLICY, Field, ResourceType

_BUCKETS = "/storage/v1/b"
# A disk's numbers, which the API writes as strings under these names.
_INT64 = {"size": "sizeGb", "provisionedThroughput": "provisionedThroughput"}


class _Bucket:
    def _body(self, values: Properties) -> Properties:
        uniform = {"enabled": bool(values.get("uniformBucketLevelAccess"))}
        access = {"uniformBucketLevelAccess": uniform} | pick(values, "publicAccessPrevention")
        body = pick(values, "name", "location", "labels", "storageClass", "versioning")
        return body | {"iamConfiguration": access}

    def create(self, values: Properties) -> None:
        call("POST", f"{_BUCKETS}?project={values['project']}", self._body(values))

    def read(self, values: Properties) -> Properties | None:
        body = find(f"{_BUCKETS}/{values['name']}")
        if body is None:
            return None
        access = body["iamConfiguration"]
        return body | {
            # Imported by its bare name, it has none unless the provider itself is given one.
            "project": values.get("project", ""),
            "projectNumber": int(body["projectNumber"]),
            "url": f"gs://{body['name']}",
            "uniformBucketLevelAccess": access["uniformBucketLevelAccess"]["enabled"],
            "publicAccessPrevention": access["publicAccessPrevention"],
        }

    def update(self, values: Properties, changes: Properties) -> None:
        path, body = f"{_BUCKETS}/{values['name']}", self._body(values)
        labels = dict.fromkeys(call("GET", path).get("labels", {})) | values["labels"]
        call("PATCH", path, body | {"labels": labels})

    def delete(self, values: Properties) -> None:
        path = f"{_BUCKETS}/{values['name']}"
        while objects := call("GET", f"{path}/o").get("items"):
            if not values.get("forceDestroy"):
                raise TpustackError(
                    f"Error trying to delete bucket {values['name']} containing objects without "
                    "`force_destroy` set to true"
                )
            for each in objects:
                call("DELETE", f"{path}/o/{quote(each['name'], safe='')}")
        call("DELETE", path)


class _BucketMember(ProjectMember):
    def _path(self, values: Properties) -> str:
        return f"{_BUCKETS}/{values['bucket'].removeprefix('b/')}/iam"

    def _get_policy(self, values: Properties) -> Properties:
        return find(self._path(values)) or {"etag": ""}

    def _set_policy(self, values: Properties, policy: Properties) -> None:
        call("PUT", self._path(values), policy)

    def read(self, values: Properties) -> Properties | None:
        state = super().read(values)
        return state and state | {"bucket": f"b/{values['bucket'].removeprefix('b/')}"}


class _BucketBinding(_BucketMember):
    """All the members of one role."""

    def _others(self, members: list[str], values: Properties) -> set[str]:
        return set()

    def create(self, values: Properties) -> None:
        self._edit(values, values["members"])

    def update(self, values: Properties, changes: Properties) -> None:
        self.create(values)

    def read(self, values: Properties) -> Properties | None:
        etag, roles = self._policy(values)
        members = roles.get(values["role"])
        bucket = f"b/{values['bucket'].removeprefix('b/')}"
        return values | {"bucket": bucket, "etag": etag, "members": members} if members else None


class _Disk(Compute):
    def to_body(self, values: Properties) -> Properties:
        body = super().to_body(values)
        numbers = {field: str(body.pop(name)) for name, field in _INT64.items() if name in body}
        return body | numbers

    def to_state(self, body: Properties, values: Properties) -> Properties:
        numbers = {name: int(body[field]) for name, field in _INT64.items() if field in body}
        return super().to_state(body, values) | numbers | {"type": body["type"].rpartition("/")[2]}


TYPES = {
    "gcp:storage/bucket:Bucket": ResourceType(
        "{name}",
        _Bucket(),
        {
            "project": Field(replaces=True, computed=True),
            "name": KEY,
            "location": Field(required=True, replaces=True, ignores_case=True),
            "labels": LABELS,
            "storageClass": Field(default="STANDARD"),
            "uniformBucketLevelAccess": Field(bool, computed=True),
            "publicAccessPrevention": Field(computed=True),
            "versioning": Field({"enabled": bool}, computed=True),
            "forceDestroy": Field(bool, default=False, local=True),
            "deletionPolicy": POLICY,
        },
        outputs=("projectNumber", "selfLink", "timeCreated", "url"),
        auto_name=AUTO_NAME,
        importable=True,
    ),
    "gcp:storage/bucketIAMMember:BucketIAMMember": ResourceType(
        "{bucket}/{role}/{member}",
        _BucketMember(),
        {"bucket": PARENT, "role": KEY, "member": KEY},
        outputs=("etag",),
    ),
    "gcp:storage/bucketIAMBinding:BucketIAMBinding": ResourceType(
        "{bucket}/{role}",
        _BucketBinding(),
        {
            "bucket": PARENT,
            "role": KEY,
            "members": Field([str], required=True),
        },
        outputs=("etag",),
    ),
    "gcp:compute/disk:Disk": compute_type(
        _Disk("zones/{zone}/disks", {"diskId": str}),
        {
            "type": Field(replaces=True, default="pd-standard", refers=True),
            "size": Field(int, replaces=lambda old, new: bool(new < old), computed=True),
            "accessMode": Field(computed=True),
            "provisionedThroughput": Field(int, computed=True),
            "description": Field(replaces=True),
            "labels": LABELS,
            "deletionPolicy": POLICY,
        },
        outputs=("creationTimestamp", "diskId", "users"),
        importable=True,
    ),
}
