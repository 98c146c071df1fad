"""Keeps a MachineDriver in step with the model, never calling it under the model's lock."""

from __future__ import annotations

import base64
import hashlib
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..machines import IngressRule, Machine, MachineDriver

log = logging.getLogger(__name__)


def made_up_host_keys(machine_id: str) -> list[str]:
    fields = (b"ssh-ed25519", hashlib.sha256(machine_id.encode()).digest())
    blob = b"".join(len(part).to_bytes(4, "big") + part for part in fields)
    return [f"ssh-ed25519 {base64.b64encode(blob).decode()}"]


class DriverCall(threading.Thread):
    """One call of the driver, made once the jobs before it have ended."""

    def __init__(self, call: Callable[[], object], *after: DriverCall | None) -> None:
        super().__init__(name="fake-google-driver", daemon=True)
        self._call, self._after = call, [job for job in after if job]
        self.start()

    def run(self) -> None:
        while self._after:
            self._after.pop().join()
        try:
            self._call()
        except Exception:
            log.exception("The sandbox's machine driver failed.")


@dataclass
class _Slot:
    machine: Machine
    job: DriverCall | None = None
    host_keys: Sequence[str] = field(default_factory=list)
    boot_error: str | None = None
    leaving: bool = False

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.is_alive()


class Fleet:
    """Calls about one machine are made in order; different machines proceed in parallel."""

    def __init__(self, driver: MachineDriver | None) -> None:
        self.driver = driver
        self._slots: dict[str, _Slot] = {}
        self._rules: Sequence[IngressRule] = []
        self._firewall_job: DriverCall | None = None

    def sync(self, machines: Iterable[Machine], rules: Sequence[IngressRule]) -> list[DriverCall]:
        """Starts whatever makes these the only machines and rules, and returns those jobs."""
        driver = self.driver
        if driver is None:
            return []
        jobs: list[DriverCall] = []
        if rules != self._rules:
            self._rules = rules
            self._firewall_job = DriverCall(partial(driver.set_firewall, rules), self._firewall_job)
            jobs.append(self._firewall_job)
        wanted = {machine.id: machine for machine in machines}
        for key, slot in list(self._slots.items()):
            if slot.leaving and not slot.busy:
                del self._slots[key]
            elif key not in wanted and not slot.leaving:
                slot.leaving = True
                slot.job = DriverCall(partial(driver.remove, slot.machine), slot.job)
                jobs.append(slot.job)
        jobs += filter(None, (self._want(driver, machine) for machine in wanted.values()))
        return jobs

    def _want(self, driver: MachineDriver, machine: Machine) -> DriverCall | None:
        slot = self._slots.get(machine.id)
        if slot is None:
            same_address = [
                other.job
                for other in self._slots.values()
                if other.leaving and other.machine.internal_ip == machine.internal_ip
            ]
            slot = self._slots[machine.id] = _Slot(machine)
            slot.job = DriverCall(partial(_boot, driver, slot), self._firewall_job, *same_address)
        elif slot.machine != machine:
            slot.machine = machine
            slot.job = DriverCall(partial(_update, driver, slot), slot.job)
        else:
            return None
        return slot.job

    def is_busy(self, machine_id: str) -> bool:
        return machine_id in self._slots and self._slots[machine_id].busy

    def boot_error(self, machine_id: str) -> str | None:
        return self._slots[machine_id].boot_error if machine_id in self._slots else None

    def host_keys(self, machine_id: str) -> Sequence[str]:
        """Empty until it has booted."""
        if self.driver is None:
            return made_up_host_keys(machine_id)
        return self._slots[machine_id].host_keys if machine_id in self._slots else []

    def leaving(self) -> list[Machine]:
        """Machines that still hold their addresses, though the model has dropped them."""
        return [slot.machine for slot in self._slots.values() if slot.leaving and slot.busy]

    def jobs(self) -> list[DriverCall]:
        jobs = (self._firewall_job, *(slot.job for slot in self._slots.values()))
        return [job for job in jobs if job]


def _boot(driver: MachineDriver, slot: _Slot) -> None:
    try:
        slot.host_keys = driver.boot(slot.machine)
    except Exception as error:
        slot.boot_error = f"the sandbox could not boot {slot.machine.hostname}: {error}"


def _update(driver: MachineDriver, slot: _Slot) -> None:
    if slot.boot_error is None:
        driver.update(slot.machine)
