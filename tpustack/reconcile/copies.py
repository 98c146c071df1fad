"""What `up` leaves in the watcher's bucket: a copy of each resource that a record is made from.

The watcher assembles records from them as `heal` does from state.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from tpustack.base.errors import TpustackError
from tpustack.google import objects
from tpustack.reconcile import content
from tpustack.reconcile.values import Properties

FOLDER = "applied/"
LARGEST_FILE = 128 << 20  # the watcher holds one in memory


def read_copy(bucket: str, urn: str) -> Properties | None:
    text = objects.read_object(bucket, name_of(urn))[0]
    return None if text is None else dict(json.loads(text))


def write_copy(bucket: str, copy: Properties) -> None:
    for path, digest, size in _large_files(copy):
        if size > LARGEST_FILE:
            raise TpustackError(
                f"The watcher takes no playbook file over {LARGEST_FILE >> 20} MiB, such as "
                f"{path.rpartition('/')[2]}. Put it in a bucket, and mount that."
            )
        is_missing = objects.generation_of(bucket, f"files/{digest}") == objects.ABSENT
        if is_missing and (file := content.kept().find(digest)):
            objects.write_object(bucket, f"files/{digest}", file.read_bytes(), objects.ABSENT)
    name = name_of(copy["urn"])
    objects.write_object(
        bucket, name, json.dumps(copy).encode(), objects.generation_of(bucket, name)
    )


def remove_copy(bucket: str, urn: str) -> None:
    objects.delete_object(bucket, name_of(urn))


def fetch_copy(bucket: str, name: str) -> Properties:
    """Also puts the files that it does not carry where a heal looks for them."""
    copy: Properties = json.loads(objects.content_of(bucket, name))
    for _, digest, _ in _large_files(copy):
        is_wanted = not content.kept().find(digest)
        if is_wanted and (data := objects.read_object(bucket, f"files/{digest}")[0]) is not None:
            content.kept().keep(digest, data)
    return copy


def name_of(urn: str) -> str:
    """Without the stack and the parents, which a rename changes with no word to the provider."""
    _, _, types, name = urn.split("::", 3)
    return f"{FOLDER}{types.rpartition(':')[2]}/{name}.json"


def _large_files(copy: Properties) -> Iterator[tuple[str, str, int]]:
    bundle = json.loads(copy["outputs"].get("applied") or "{}").get("files") or {}
    for path, (digest, _, size) in bundle.get("files", {}).items():
        if digest not in bundle["inline"]:
            yield path, digest, size
