"""What `heal` shows while it works: a row for each TPU, as `up` does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tpustack.ops.display.screen import Screen

if TYPE_CHECKING:
    from tpustack.engine.live import Listener
    from tpustack.reconcile.operation import Level


def log_on(screen: Screen, key: str, level: Level, text: str) -> None:
    if level == "status":
        screen.show(key, text)
    else:
        line = f"{key}: {text}".replace("\n", "\n  ")
        screen.say_once(line if level == "info" else f"{level}: {line}")


def listener_on(screen: Screen, stack: str) -> Listener:
    """For the update of what depends on a TPU, which few heals need."""
    from tpustack.ops.display.view import View

    return View(screen, stack)
