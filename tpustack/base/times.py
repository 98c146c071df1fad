"""Times as Google and our state write them, RFC 3339, and as seconds since the epoch."""

from __future__ import annotations

import re
import time
from datetime import datetime


def parse_time(text: str) -> float:
    """To the whole second. Raises ValueError."""
    moment = datetime.fromisoformat(re.sub(r"\.\d+", "", text.upper()).replace("Z", "+00:00"))
    if moment.tzinfo is None:
        raise ValueError(f"'{text}' names no time zone")
    return moment.timestamp()


def format_time(seconds: float | None = None) -> str:
    """By default, now."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
