"""Heals again and again. Only Ctrl-C, or bad input at the start, ends it."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import NoReturn

from tpustack.base.errors import BadInput, Cancelled, ExitCode, TpustackError
from tpustack.base.notices import Notify, to_stderr
from tpustack.base.times import format_time
from tpustack.ops.heal.findings import HealReport

_LONGEST_BACK_OFF = 600.0


def watch(
    heal_once: Callable[[], HealReport],
    show: Callable[[HealReport], None],
    interval: float,
    *,
    notify: Notify = to_stderr,
    sleep: Callable[[float], None] = time.sleep,
) -> NoReturn:
    """`show` gets each report that has news."""
    shown: HealReport | None = None
    has_started, delay = False, interval
    while True:
        report = _attempt(heal_once, notify, has_started)
        has_started = True
        if report and (report.changed or report != shown):
            show(report)
        shown = report
        if report and report.exit_code in (ExitCode.DONE, ExitCode.PENDING):
            delay = interval
        else:
            delay = min(delay * 2, max(interval, _LONGEST_BACK_OFF))
            notify(f"{format_time()} Trying again in about {delay:g} s.")
            _forget_credentials()
        # Watchers that were started together should not keep calling together.
        sleep(delay * random.uniform(0.9, 1.1))


def _attempt(
    heal_once: Callable[[], HealReport], notify: Notify, has_started: bool
) -> HealReport | None:
    try:
        return heal_once()
    except (TpustackError, OSError) as error:
        # Later on, bad input is a file in the middle of an edit or a checkout.
        if isinstance(error, Cancelled) or (isinstance(error, BadInput) and not has_started):
            raise
        notify(f"{format_time()} {error}")
        return None


def _forget_credentials() -> None:
    """So that a new login or key file is picked up."""
    from tpustack.google.transport import sign_in_again

    sign_in_again()
