"""Plays the fake cloud's VMs with guests."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Sequence
from pathlib import Path

from tpustack.base.errors import TpustackError
from tpustack.sandbox.guest import Guest
from tpustack.sandbox.machines import IngressRule, Machine
from tpustack.sandbox.network import Wiring


class GuestDriver:
    """The `MachineDriver` of a world with guests."""

    def __init__(self, image: Path, folder: Path, cgroup: Path, network: Wiring) -> None:
        self.network = network
        self._image = image
        self._folder = folder
        self._cgroup = cgroup
        self._lock = threading.Lock()
        self._guests: dict[str, Guest] = {}
        self._closed = False

    def boot(self, machine: Machine, *, systemd: bool = True) -> Sequence[str]:
        name = uuid.uuid4().hex[:12]
        guest = Guest(machine, self._folder / name, self._cgroup / name, systemd=systemd)
        with self._lock:
            if self._closed:
                raise TpustackError("The sandbox is closing.")
            self._guests[machine.id] = guest
        try:
            return guest.boot(self._image, self.network.attach(machine))
        except BaseException:
            self.remove(machine)
            raise

    def update(self, machine: Machine) -> None:
        if guest := self._guests.get(machine.id):
            self.network.update(machine)
            guest.update(machine)

    def remove(self, machine: Machine) -> None:
        if guest := self._guests.pop(machine.id, None):
            # The cable first: a machine that loses power does not close its connections.
            self.network.detach(machine)
            guest.cut_power()
            guest.drop_disk()

    def set_firewall(self, rules: Sequence[IngressRule]) -> None:
        self.network.set_firewall(rules)

    def close(self) -> None:
        """Stop every guest. Disks and links go with the world."""
        with self._lock:
            self._closed = True
        for guest in list(self._guests.values()):
            guest.cut_power()
