"""Reaching hosts through one shared login on another."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import paramiko

from tpustack.base.errors import Unreachable
from tpustack.ssh import routes
from tpustack.ssh.channels import CHANNEL_ERRORS, open_forward
from tpustack.ssh.failures import HostKeyChanged, UnreachableForGood, cannot_reach
from tpustack.ssh.host import Host
from tpustack.ssh.waiting import holding, in_background

LogIn = Callable[[Host, threading.Event | None], paramiko.Transport]

PROBE_SECONDS = 5.0
# Hosts that wait for a machine to boot retry at their own times. One attempt answers them all.
_FAILURE_HOLDS_SECONDS = 1.0


class Gateway:
    """The first of `candidates` that answers, for as long as it does. Thread-safe."""

    def __init__(self, candidates: Sequence[Host], log_in: LogIn) -> None:
        self._candidates = list(candidates)
        self._log_in = log_in
        self._turn = threading.Semaphore()
        self._transport: paramiko.Transport | None = None
        self._failure: tuple[float, Unreachable] | None = None

    def open_stream(self, host: Host, cancel: threading.Event | None) -> routes.Stream:
        for _ in range(2):
            jump, transport = self._connected(cancel)
            forward = partial(open_forward, transport, host.address, host.port)
            try:
                return in_background(partial(forward, routes.CONNECT_SECONDS), cancel)
            except CHANNEL_ERRORS as error:
                refused = isinstance(error, paramiko.ChannelException)
                if refused or in_background(partial(_answers, transport), cancel):
                    raise cannot_reach(host, _explain(jump, host, error)) from error
                transport.close()
        raise cannot_reach(host, f"the connection to {jump.name}, its jump host, keeps dropping.")

    def _connected(self, cancel: threading.Event | None) -> tuple[Host, paramiko.Transport]:
        asked = time.monotonic()
        with holding(self._turn, cancel):
            if self._transport and not self._transport.is_active():
                self._transport = None
                self._candidates.append(self._candidates.pop(0))
            if self._transport is None:
                if self._failure and asked < self._failure[0] + _FAILURE_HOLDS_SECONDS:
                    raise type(self._failure[1])(str(self._failure[1]))
                try:
                    self._transport = self._first_to_answer(cancel)
                except Unreachable as error:
                    self._failure = time.monotonic(), error
                    raise
            return self._candidates[0], self._transport

    def _first_to_answer(self, cancel: threading.Event | None) -> paramiko.Transport:
        failures = []
        for candidate in list(self._candidates):
            try:
                return self._log_in(candidate, cancel)
            except Unreachable as error:
                if isinstance(error, UnreachableForGood) and not isinstance(error, HostKeyChanged):
                    raise
                failures.append(error)
                self._candidates.append(self._candidates.pop(0))
        others = ", ".join(candidate.name for candidate in self._candidates[1:])
        also = f"\nNo way in through {others} either." if others else ""
        raise type(failures[0])(f"{failures[0]}{also}")


def _answers(transport: paramiko.Transport) -> bool:
    """Tells a silent host from a silent jump host. A refusal is an answer too."""
    started = time.monotonic()
    with suppress(*CHANNEL_ERRORS):
        transport.open_session(timeout=PROBE_SECONDS).close()
        return True
    return transport.is_active() and time.monotonic() - started < PROBE_SECONDS


def _explain(jump: Host, host: Host, error: BaseException) -> str:
    refusal = getattr(error, "code", None)
    if refusal == paramiko.common.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
        return f"the sshd of {jump.name} forwards no connections. Check its AllowTcpForwarding."
    return (
        f"{jump.name}, its jump host, gets no connection to it. It is down or still booting, or "
        f"no firewall rule lets {jump.name} reach its port {host.port}."
    )
