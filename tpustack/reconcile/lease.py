"""One holder at a time acts on a machine.

A lease expires unless it is renewed. `up` and `destroy` take it over: they ask a healer to stop,
and wait until it has or its lease has run out. Among themselves Pulumi's lock keeps them apart.
"""

from __future__ import annotations

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import psutil

from tpustack.base.errors import TpustackError
from tpustack.reconcile.operation import Operation
from tpustack.reconcile.stores import UNUSABLE, Document, Store, store_of, watcher_bucket
from tpustack.reconcile.values import Properties

# All in seconds.
DURATION = 60.0
_RENEWAL = 5.0
_SAVING = 5.0  # the engine saves state only after the provider has let go


class Busy(TpustackError):
    """Someone else holds the lease."""


def name_of(machine: Properties) -> str:
    return f"{machine['project']}/{machine['name']}"


class Lease:
    def __init__(
        self, store: Store, name: str, purpose: Literal["heal", "up"], operation: Operation
    ) -> None:
        self._store, self._name, self._purpose = store, f"{name}.lease", purpose
        self._now = operation.waiter.wall_clock
        self._operation = operation
        self._id = secrets.token_hex(8)
        self._renewed = 0.0
        self._turn = threading.Lock()
        self._released = threading.Event()
        self.on_loss: Callable[[], None] = lambda: None

    def take(self, patience: float = 0) -> None:
        """A healer waits `patience` seconds for another holder, and then raises Busy."""
        started = self._now()
        try:
            while held := self._try_to_take():
                who = f"`{held.get('purpose')}` on {held.get('host')} (pid {held.get('pid')})"
                has_waited = self._now() - started >= patience + _SAVING * bool(held.get("ended"))
                if self._purpose == "heal" and has_waited:
                    raise Busy(f"Nothing was changed: {who} is working on it.")
                self._operation.status(f"waiting for {who}")
                self._operation.waiter.pause(0.5)
        except UNUSABLE as error:
            if isinstance(error, Busy) or self._operation.cancel.is_set():
                raise
            # Whoever can open the state must be able to bring a TPU back, and to delete it.
            self._operation.warn(f"Going on without a lease, which could not be taken: {error}")
            self._released.set()
            return
        threading.Thread(target=self._keep_until_released, daemon=True).start()

    def keep(self) -> None:
        """Renews it if that is due. Calls `on_loss` if it was taken, or is asked for."""
        with self._turn, suppress(*UNUSABLE):
            if self._released.is_set() or 0 <= self._now() - self._renewed < _RENEWAL:
                return
            held, version = self._store.read(self._name)
            if held.get("id") != self._id or held.get("wanted"):
                self.on_loss()
            if held.get("id") == self._id:
                self._write(held, version)
        if self._now() - self._renewed >= DURATION:
            self.on_loss()

    def release(self) -> None:
        with self._turn, suppress(*UNUSABLE):  # then it expires
            while not self._released.is_set():
                held, version = self._store.read(self._name)
                expires = self._now() + _SAVING if self._purpose == "up" else 0
                ended = {**held, "expires": expires, "ended": True}
                if held.get("id") != self._id or self._store.write(self._name, ended, version):
                    break
        self._released.set()

    def _try_to_take(self) -> Document:
        """Whoever is in the way, or nothing once it is ours."""
        while True:
            held, version = self._store.read(self._name)
            if not self._is_live(held) or {held["purpose"], self._purpose} == {"up"}:
                ours = {"id": self._id, "purpose": self._purpose, "pid": os.getpid()}
                if self._write({**ours, "host": socket.gethostname()}, version):
                    return {}
                continue
            if self._purpose == "up" and not held.get("wanted"):
                self._store.write(self._name, {**held, "wanted": True}, version)
            return held

    def _is_live(self, held: Document) -> bool:
        if held.get("expires", 0) <= self._now():
            return False
        return held.get("host") != socket.gethostname() or is_running(held["pid"])

    def _write(self, held: Document, version: str) -> bool:
        now = self._now()
        if is_written := self._store.write(
            self._name, {**held, "expires": now + DURATION}, version
        ):
            self._renewed = now
        return is_written

    def _keep_until_released(self) -> None:
        while not self._released.wait(1):
            self.keep()


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


class _Shared:
    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.users = 0
        self.lease: Lease


_taken_over: dict[tuple[str | None, str], _Shared] = {}


@contextmanager
def taken_over(store: Store, machine: Properties, operation: Operation) -> Iterator[None]:
    """For the provider, whose resources on one machine share its lease."""
    shared = _taken_over.setdefault((watcher_bucket(machine), name_of(machine)), _Shared())
    with shared.turn:
        if not shared.users:
            shared.lease = Lease(store_of(machine, store), name_of(machine), "up", operation)
            shared.lease.take()
        shared.users += 1
    try:
        yield
    finally:
        with shared.turn:
            shared.users -= 1
            if not shared.users:
                shared.lease.release()
