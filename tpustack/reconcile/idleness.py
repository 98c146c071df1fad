"""The idle clock of `release.when_idle`. It is a note, so it outlives whoever started it.

The note has the machines that it runs `on` and `since` when, the idle seconds of earlier `spells`
by machine, and the reason once the TPU is `released`.
"""

from __future__ import annotations

from collections.abc import Callable

from tpustack.reconcile.stores import Document, Store, edit, note_name, store_of
from tpustack.reconcile.values import Properties

_FIRST_LOOK = 60.0  # seconds, in which our own look leaves traces on a new worker


class IdleClock:
    """Without `when_idle` it reads and writes nothing."""

    def __init__(self, store: Store, tpu: Properties) -> None:
        self._store, self._tpu = store_of(tpu, store), tpu
        self._declared = int((tpu.get("release") or {}).get("whenIdle") or 0)
        self.limit = 0 if tpu.get("protect") else self._declared

    @property
    def reason(self) -> str:
        parts = {"h": self.limit // 3600, "m": self.limit // 60 % 60, "s": self.limit % 60}
        return f"It was idle for {''.join(f'{n}{unit}' for unit, n in parts.items() if n)}."

    def why_released(self) -> str | None:
        """If it was released for being idle, and nothing has taken that back."""
        return self._read().get("released")

    def note_release(self) -> None:
        """Comes before the deletion, which `heal` would otherwise take for a preemption."""
        self._edit(lambda note: {**note, "released": self.reason})

    def take_back_release(self) -> None:
        self._edit(lambda note: {key: note[key] for key in note if key != "released"})

    def forget(self) -> None:
        self._edit(lambda note: {})

    def reset(self) -> None:
        """The TPU is in use."""
        self._edit(lambda note: {key: note[key] for key in note if key == "released"})

    def pause(self, now: float) -> None:
        """The TPU is lost, or cannot be seen."""
        self._edit(lambda note: _paused(note, now))

    def has_run_out(self, now: float, quiet_for: float) -> bool:
        """For a TPU that was just seen idle. Only one unbroken spell takes running machines."""
        machines = [worker["instance"] for worker in self._tpu["workers"]]

        def running(note: Document) -> Document:
            if note.get("on") != machines:
                return {**note, "on": machines, "since": now}
            was_used = now - quiet_for > note["since"] + _FIRST_LOOK
            return {**note, "since": now - quiet_for, "spells": {}} if was_used else note

        return bool(min(now - self._edit(running)["since"], quiet_for) >= self.limit)

    def has_added_up(self, now: float) -> bool:
        """For a TPU that is lost. One spell proves little, since its end was not seen."""
        spells = _paused(self._read(), now).get("spells", {})
        return len(spells) > 1 and sum(spells.values()) >= self.limit

    def _read(self) -> Document:
        return self._store.read(note_name(self._tpu, "idle"))[0] if self.limit else {}

    def _edit(self, change: Callable[[Document], Document]) -> Document:
        return edit(self._store, note_name(self._tpu, "idle"), change) if self._declared else {}


def _paused(note: Document, now: float) -> Document:
    if not note.get("on"):
        return note
    spells, machine = note.get("spells", {}), note["on"][0]
    spell = spells.get(machine, 0) + now - note["since"]
    return {**note, "on": None, "spells": {**spells, machine: spell}}
