"""What Google's refusals mean. Stock-out, quota and rate limit share a code, so text decides.

The texts are in refusals.json, where the first row that matches wins.
"""

from __future__ import annotations

import enum
import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tpustack.base.errors import TpustackError
from tpustack.google import trace


class Cause(enum.Enum):
    """Each value is the name shown to the user."""

    STOCKOUT = "stock-out"
    PREEMPTED = "preempted"
    INTERNAL = "internal error"
    QUOTA = "quota"
    RESERVATION = "reservation"
    RATE_LIMIT = "rate limit"
    API_OFF = "API off"
    IDENTITY = "service account"
    CREDENTIALS = "credentials"
    QUOTA_PROJECT = "quota project"
    BILLING = "billing"
    PERMISSION = "permission"
    ZONE_CLOSED = "zone not available"
    BAD_TYPE = "bad type"
    INVALID = "invalid request"
    NOT_FOUND = "not found"
    NAME_TAKEN = "name taken"
    IN_USE = "in use"
    BUSY = "busy"
    UNAVAILABLE = "API unavailable"
    UNREADABLE = "unreadable reply"
    OTHER = "unexpected error"


# The same request may succeed in a moment.
PASSING = frozenset({Cause.RATE_LIMIT, Cause.UNAVAILABLE})
# Expected for some minutes after an API was enabled or a service account was made.
SETTLING = frozenset({Cause.API_OFF, Cause.IDENTITY})
# Google may have done it, or may hold something that we could not see.
UNANSWERED = PASSING | {Cause.UNREADABLE}
# Capacity may come by itself, so it is waited for.
SHORTAGES = frozenset({Cause.STOCKOUT, Cause.PREEMPTED, Cause.INTERNAL})

_ADVICE = {
    Cause.STOCKOUT: "Try again later, list more zones, or set `queued: true`.",
    Cause.PREEMPTED: "It was taken back while it was made. Try again later, or list more zones.",
    Cause.INTERNAL: "That fault is Google's, and often hides a stock-out. Try again later.",
    Cause.QUOTA: (
        "Delete unused TPUs and requests (`tpustack leftovers` lists them), ask Google for more "
        "quota, or list another zone."
    ),
    Cause.RESERVATION: "Check the reservation's zone, type and free chips.",
    Cause.RATE_LIMIT: "Wait a minute and run the command again.",
    Cause.API_OFF: "Enable it with `gcloud services enable tpu.googleapis.com --project PROJECT`.",
    Cause.IDENTITY: (
        "Check that the service account exists, that you have roles/iam.serviceAccountUser on it, "
        "and that the TPU service agent has roles/tpu.serviceAgent."
    ),
    Cause.CREDENTIALS: (
        "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, or "
        "put a fresh token in GOOGLE_OAUTH_ACCESS_TOKEN."
    ),
    Cause.QUOTA_PROJECT: (
        "Your credentials charge their calls to a project that you may not use. Run "
        "`gcloud auth application-default set-quota-project PROJECT`."
    ),
    Cause.BILLING: "Link the project to a billing account.",
    Cause.IN_USE: "A disk has one writer at a time. Detach it from the other machine.",
    Cause.PERMISSION: (
        "Check the project's id, and that you have roles/tpu.admin in it, or for Compute Engine "
        "roles/compute.instanceAdmin.v1."
    ),
    Cause.ZONE_CLOSED: "Check the zone's name, and that your project may use it.",
    Cause.BAD_TYPE: "See what the zone offers: `gcloud compute tpus accelerator-types list`.",
    Cause.UNAVAILABLE: "Check your connection, and run the command again.",
    Cause.UNREADABLE: (
        "The request may have been carried out, so it was not sent again. Run the command again. "
        f"If this stays, a proxy is answering for Google, or it is a bug. {trace.HINT}"
    ),
    Cause.INVALID: f"If the request looks right to you, it may be a bug. {trace.HINT}",
    Cause.OTHER: trace.HINT,
}
_BUCKET_ADVICE = (
    "Check the bucket's name, and that you have roles/storage.admin on it or its project. For its "
    "objects alone, roles/storage.objectAdmin is enough."
)

# Each status by its name, by the number that operations give (google.rpc.Code), and by the word
# that Compute Engine's operations give.
_STATUSES = {
    Cause.BUSY: ("ABORTED", 10),
    Cause.CREDENTIALS: ("UNAUTHENTICATED", 16),
    Cause.INTERNAL: ("INTERNAL", 13, "INTERNAL_ERROR"),
    Cause.INVALID: (
        *("INVALID_ARGUMENT", 3, "INVALID_FIELD_VALUE"),
        *("FAILED_PRECONDITION", 9, "CONDITION_NOT_MET"),
    ),
    Cause.NAME_TAKEN: ("ALREADY_EXISTS", 6, "RESOURCE_ALREADY_EXISTS"),
    Cause.NOT_FOUND: ("NOT_FOUND", 5, "RESOURCE_NOT_FOUND"),
    Cause.PERMISSION: ("PERMISSION_DENIED", 7, "PERMISSIONS_ERROR"),
    Cause.QUOTA: ("RESOURCE_EXHAUSTED", 8),
    Cause.UNAVAILABLE: ("UNAVAILABLE", 14, "DEADLINE_EXCEEDED", 4),
}
# For replies with no status of Google's, such as a proxy's. A bare 404 proves no absence.
_STATUS_OF_HTTP = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 408: "UNAVAILABLE"}
# Compute Engine and Storage send a message in Google's form, but no status.
_STATUS_OF_OLDER_APIS = {
    **_STATUS_OF_HTTP,
    400: "INVALID_ARGUMENT",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    412: "ABORTED",
}


@dataclass(frozen=True)
class KnownRefusal:
    """A row of refusals.json. The sandbox can give each one, by its name."""

    name: str
    cause: str
    pattern: str
    message: str  # as Google has worded it
    code: int
    late: bool = False  # it ends an operation that was accepted
    everywhere: bool = False  # it is plainly about the project or the caller
    advice: str = ""  # if the cause's own would mislead


@functools.cache
def known_refusals() -> list[KnownRefusal]:
    rows = json.loads(Path(__file__).with_name("refusals.json").read_bytes())
    return [KnownRefusal(**row) for row in rows]


class CloudError(TpustackError):
    """`action` completes "Could not ..."; `detail` is Google's own text."""

    def __init__(
        self, cause: Cause, action: str, detail: str, known: KnownRefusal | None = None
    ) -> None:
        advice = (known and known.advice) or _ADVICE.get(cause)
        if cause is Cause.PERMISSION and re.match(r"\w+ gs://|look up the bucket ", action):
            advice = _BUCKET_ADVICE
        lines = [f"Could not {action} ({cause.value}): {detail}", advice]
        super().__init__("\n".join(filter(None, lines)))
        self.cause, self.action, self.detail = cause, action, detail
        # Any other refusal, in whatever words, says nothing about other zones.
        self.stops_everything = cause is Cause.CREDENTIALS or bool(known and known.everywhere)


@contextmanager
def ignoring(*causes: Cause) -> Iterator[None]:
    """As `contextlib.suppress`, for the refusals that have one of these causes."""
    try:
        yield
    except CloudError as error:
        if error.cause not in causes:
            raise


def refusal_of(http: int, content: bytes, action: str) -> CloudError:
    """What a reply that is no 2xx means."""
    try:
        body = json.loads(content)["error"]
        message, details = body["message"], body.get("details") or body.get("errors", [])
        status = body.get("status") or _STATUS_OF_OLDER_APIS[http]
    except (ValueError, KeyError, TypeError):
        status, message, details = _STATUS_OF_HTTP.get(http, ""), f"HTTP {http}.", []
    if http >= 500:
        return CloudError(Cause.UNAVAILABLE, action, message)
    if http == 429 and not status:
        return CloudError(Cause.RATE_LIMIT, action, message)
    return _classified(status, str(message), details, action)


def failure_of(error: Mapping[str, Any], action: str) -> CloudError:
    """What a google.rpc.Status means, with which an accepted request has ended."""
    return _classified(
        error.get("code"), error.get("message", ""), error.get("details", []), action
    )


def compute_failure_of(errors: Sequence[Mapping[str, Any]], action: str) -> CloudError:
    """What the errors of a Compute Engine operation or group mean. A shortage hides no other."""
    found = [
        _classified(code, each.get("message", ""), code, action)
        for each in errors
        for code in [each.get("code", "")]
    ]
    return min(found, key=lambda error: (error.cause is Cause.OTHER, error.cause in SHORTAGES))


def _classified(status: object, message: str, details: object, action: str) -> CloudError:
    cause = next((each for each, forms in _STATUSES.items() if status in forms), Cause.OTHER)
    # A TPU, a bucket or an object may well be called "stockout-test".
    text = re.sub(r"projects/[^\s'\"]+", "", f"{message} {json.dumps(details)}")
    is_about_a_name = cause in (Cause.NOT_FOUND, Cause.NAME_TAKEN) and re.search(
        r"/(nodes|queuedResources|operations)/|^No such object", message
    )
    for known in () if is_about_a_name else known_refusals():
        if re.search(known.pattern, text, re.IGNORECASE):
            return CloudError(Cause[known.cause], action, message, known)
    return CloudError(cause, action, message)
