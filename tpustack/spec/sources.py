"""Who may connect: `allow_from`, and `public` for everyone."""

from __future__ import annotations

import ipaddress
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from tpustack.spec.base import Model, holds_output, refuse
from tpustack.spec.values import Distinct, not_empty

EVERYONE = "0.0.0.0/0"
_HALF_THE_INTERNET = 2**31
_HOW = "List addresses or ranges, such as [203.0.113.7/32]."


def _address_range(text: str) -> str:
    try:
        interface = ipaddress.IPv4Interface(text.strip())
    except ValueError:
        raise refuse("bad-range", f"'{text}' is no IPv4 address or range. {_HOW}") from None
    if interface.ip != interface.network.network_address:
        choices = f"{interface.ip}/32 (one address) or {interface.network} (the range)"
        raise refuse("bad-range", f"'{text}' is ambiguous. Did you mean {choices}?")
    return str(interface.network)


def _is_nearly_everyone(ranges: list[str]) -> bool:
    merged = ipaddress.collapse_addresses(map(ipaddress.IPv4Network, ranges))
    return sum(each.num_addresses for each in merged) >= _HALF_THE_INTERNET


Ranges = Annotated[
    Distinct[Annotated[str, AfterValidator(_address_range)]],
    # Google reads a rule without sources as open to all.
    not_empty("no-sources", f"The list is empty, which is never read as everyone. {_HOW}"),
]


def check_sources(ranges: Any, info: ValidationInfo, *, required: bool) -> Any:
    public = info.data.get("public")
    if holds_output(ranges):
        return ranges
    if ranges is None:
        if public:
            return [EVERYONE]
        if required:
            raise refuse("no-sources", f"It is missing, which is never read as everyone. {_HOW}")
    elif _is_nearly_everyone(ranges) and not public:
        message = "This opens it to the whole internet. Narrow it, or add `public: true`."
        raise refuse("not-public", message)
    return ranges


class AllowedSources(Model):
    """Something with a port, which is closed to all but the listed sources."""

    public: bool = False
    """Open it to the whole internet."""
    allow_from: Ranges | None = Field(default=None, validate_default=True)
    """The IPv4 addresses or ranges that may connect."""

    @field_validator("allow_from")
    @classmethod
    def _named_sources(cls, ranges: Any, info: ValidationInfo) -> Any:
        return check_sources(ranges, info, required=True)
