"""Small objects in Cloud Storage. Only Google's word that there is none counts as absence."""

from __future__ import annotations

from urllib.parse import quote

from tpustack.google.errors import Cause, CloudError, ignoring
from tpustack.google.transport import call_for_bytes, call_google, pages, reading

_STORAGE = "https://storage.googleapis.com"
ABSENT = "0"
"""The generation of an object that does not exist."""


def generation_of(bucket: str, name: str) -> str:
    with ignoring(Cause.NOT_FOUND), reading(action := f"read gs://{bucket}/{name}"):
        return str(call_google("GET", _url(bucket, name), action)["generation"])
    return ABSENT


def read_object(bucket: str, name: str) -> tuple[bytes | None, str]:
    """Its content, which is no older than the generation beside it."""
    if (generation := generation_of(bucket, name)) == ABSENT:
        return None, ABSENT
    return content_of(bucket, name), generation


def content_of(bucket: str, name: str) -> bytes:
    return call_for_bytes("GET", _url(bucket, name), f"read gs://{bucket}/{name}", {"alt": "media"})


def list_objects(bucket: str, prefix: str) -> dict[str, str]:
    """The generation of each object whose name starts with `prefix`."""
    query = {"prefix": prefix, "fields": "items(name,generation),nextPageToken"}
    with reading(action := f"list gs://{bucket}/{prefix}"):
        listed = pages(f"{_STORAGE}/storage/v1/b/{bucket}/o", action, query)
        return {o["name"]: str(o["generation"]) for page in listed for o in page.get("items", ())}


def write_object(bucket: str, name: str, content: bytes, replacing: str) -> None:
    """Fails if the object is no longer of the generation `replacing`."""
    url = f"{_STORAGE}/upload/storage/v1/b/{bucket}/o"
    query = {"uploadType": "media", "name": name, "ifGenerationMatch": replacing}
    try:
        call_for_bytes("POST", url, f"write gs://{bucket}/{name}", query, content)
    except CloudError as error:
        # After a lost reply, the retry meets our own write.
        if (
            error.cause not in (Cause.BUSY, Cause.INVALID)
            or read_object(bucket, name)[0] != content
        ):
            raise


def delete_object(bucket: str, name: str) -> None:
    with ignoring(Cause.NOT_FOUND):
        call_google("DELETE", _url(bucket, name), f"delete gs://{bucket}/{name}")


def _url(bucket: str, name: str) -> str:
    return f"{_STORAGE}/storage/v1/b/{bucket}/o/{quote(name, safe='')}"
