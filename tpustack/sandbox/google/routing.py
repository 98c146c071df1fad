"""Requests, routes and paging, apart from any transport."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .errors import ApiError, Json

if TYPE_CHECKING:
    from .world import World


@dataclass(frozen=True)
class Request:
    verb: str
    url: str
    authorization: str = ""
    body: bytes = b""
    content_type: str = ""
    metadata_flavor: str = ""


@dataclass(frozen=True)
class Reply:
    status: int
    body: Json
    lost: bool = False
    """The work was done, but the transport must drop the connection instead of answering."""
    content: bytes | None = None
    """What is sent in place of JSON."""

    @property
    def payload(self) -> bytes:
        return json.dumps(self.body).encode() if self.content is None else self.content

    @property
    def content_type(self) -> str:
        is_json = self.content is None
        return "application/json; charset=UTF-8" if is_json else "application/octet-stream"


@dataclass(frozen=True)
class Call:
    """A request that has been matched to a route, and its body checked."""

    parts: Mapping[str, str]
    query: Mapping[str, str]
    body: Json
    caller: str = ""
    request: Request = field(default_factory=lambda: Request("", ""))


@dataclass(frozen=True)
class Api:
    service: str
    title: str


@dataclass(frozen=True)
class Route:
    api: Api
    method: str
    """The end of its id in the discovery document, such as `nodes.create`."""
    template: str
    """Such as `GET /v2/projects/{project}/locations`."""
    handler: Callable[[World, Call], Json | bytes | None]
    query: Sequence[str] = ()
    body: Mapping[str, Any] = field(default_factory=dict)
    reply: Any = None
    """The reply's shape, where it holds enums."""
    raw: bool = False
    """Its body is not JSON."""
    public: bool = False
    """It needs no token."""
    permission: str = ""

    @property
    def needed_permission(self) -> str:
        method = re.sub(r"\.patch$", ".update", re.sub(r"\.insert$", ".create", self.method))
        # Queued resources have no permissions of their own.
        usual = f"{self.api.service.partition('.')[0]}.{method.replace('queuedResources', 'nodes')}"
        return self.permission or usual.replace("cloudresourcemanager.", "resourcemanager.")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/:]+)", self.template))


PAGING = ("pageSize", "pageToken")


def page(
    call: Call,
    key: str,
    items: Sequence[Json],
    largest: int,
    size_key: str = "pageSize",
    by: str = "name",
) -> Json:
    """One page, by name, so that a deletion between two pages makes a reader skip nothing."""
    try:
        size = int(call.query.get(size_key) or 0)
        after = base64.b64decode(call.query.get("pageToken", ""), b"-_", validate=True).decode()
    except ValueError:
        raise ApiError("INVALID_ARGUMENT", "Invalid page size or page token.") from None
    if size < 0:
        raise ApiError("INVALID_ARGUMENT", "The page size must not be negative.")
    rest = sorted((item for item in items if item[by] > after), key=lambda item: item[by])
    shown = rest[: min(size or largest, largest)]
    reply: Json = {key: shown} if shown else {}
    if len(shown) < len(rest):
        reply["nextPageToken"] = base64.urlsafe_b64encode(shown[-1][by].encode()).decode()
    return reply
