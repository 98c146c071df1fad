"""One command on many workers, which fail together."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress

import paramiko

from tpustack.base.errors import BadInput, Cancelled, ExitCode, TpustackError
from tpustack.remote.command import Command, shell_text, worker_variables
from tpustack.remote.output import LabelledOutput, SupervisedStream
from tpustack.remote.report import HostFailure, RunReport, describe_exit
from tpustack.ssh import channels
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host
from tpustack.ssh.parallel import on_each

# The most output that we hold per worker while our own reader is slow.
_WINDOW_BYTES = 1 << 19
_CONFIRM_SECONDS = 10


class CommandRun:
    """Single use. `report` is valid however `execute` ends."""

    def __init__(
        self,
        command: Command,
        hosts: Sequence[Host],
        connections: Connections,
        output: LabelledOutput,
        *,
        keep_going: bool = False,
    ) -> None:
        self.report = RunReport()
        self._command = command
        self._hosts = hosts
        self._connections = connections
        self._output = output
        self._keep_going = keep_going
        self._marker = f"tpustack-{secrets.token_hex(12)}"
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._running: dict[Host, paramiko.Channel] = {}
        self._deadline = threading.Timer(command.grace_seconds + _CONFIRM_SECONDS, self._give_up)
        self._deadline.daemon = True

    def execute(self) -> RunReport:
        """Ctrl-C stops the command everywhere, and is then raised again."""
        try:
            reached = self._connect()
            # A pod that lacks a worker only hangs, so nothing starts until all are there.
            if self.report.failures and not self._keep_going:
                self.report.not_started = [host.name for host in reached]
            else:
                on_each(reached, self._run_on, stop=self._interrupt)
        finally:
            self._deadline.cancel()
        if isinstance(error := self._output.error, BrokenPipeError):
            raise error  # `| head` has seen enough, and expects no complaint
        if error:
            raise TpustackError(f"Stopped, as the output cannot be written: {error.strerror}.")
        return self.report

    def stop(self) -> None:
        with self._lock:
            if self._stopping.is_set():
                return
            self._stopping.set()
            running = list(self._running.values())
        self._deadline.start()
        for channel in running:
            channels.end_input(channel)

    def _interrupt(self) -> None:
        self.stop()
        self._output.note("Stopping the command everywhere.")

    def _connect(self) -> list[Host]:
        results = on_each(
            self._hosts,
            lambda host: self._connections.open(host, cancel=self._stopping),
            stop=self.stop,
        )
        reached = []
        for host, result in zip(self._hosts, results, strict=True):
            if isinstance(result, BadInput | Cancelled):
                raise result
            if isinstance(result, TpustackError):
                self.report.failures.append(HostFailure(host.name, result.exit_code, str(result)))
                if self._keep_going:
                    self._output.note(f"Going on without {host.name}, which cannot be reached.")
            else:
                reached.append(host)
        return reached

    def _run_on(self, host: Host) -> None:
        try:
            connection = self._connections.open(host, cancel=self._stopping)
            channel = channels.start_command(host, connection, "exec sh -s", window=_WINDOW_BYTES)
        except TpustackError as error:
            if not self._fail(HostFailure(host.name, error.exit_code, str(error))):
                self.report.not_started.append(host.name)
            return
        try:
            if self._launch(host, channel):
                self._follow(host, channel)
            else:
                self.report.not_started.append(host.name)
        finally:
            with self._lock:
                self._running.pop(host, None)
            channels.close_channel(channel)

    def _launch(self, host: Host, channel: paramiko.Channel) -> bool:
        if self._stopping.is_set():
            return False
        text = shell_text(self._command, worker_variables(host, self._hosts), self._marker)
        with suppress(*channels.CHANNEL_ERRORS):  # what we read next tells why
            channel.sendall(text)
        with self._lock:
            self._running[host] = channel
        if self._stopping.is_set():
            channels.end_input(channel)
        return True

    def _follow(self, host: Host, channel: paramiko.Channel) -> None:
        stdout, stderr = SupervisedStream(self._marker), SupervisedStream(self._marker)
        exited = by_itself = False
        for name, data in channels.read_output(channel):
            self._output.write(host, name, (stdout if name == "stdout" else stderr).feed(data))
            if self._output.error:
                self.stop()
            # Act at once: what the command left behind may hold the channel open for ever.
            if stderr.exit_code is not None and not exited:
                exited, by_itself = True, not self._stopping.is_set()
                if stderr.exit_code:
                    channels.end_input(channel)
                    self._fail(self._exit_failure(host, stderr.exit_code, stderr))
        self._output.write(host, "stdout", stdout.finish())
        self._output.write(host, "stderr", stderr.finish())
        if by_itself and (channel.eof_received or stderr.exit_code):
            return
        if self._fail(_broken_off(host, channel, stdout, stderr)):
            return
        (self.report.stopped if channel.eof_received else self.report.unconfirmed).append(host.name)

    def _exit_failure(self, host: Host, code: int, stderr: SupervisedStream) -> HostFailure:
        # Among the output of many, the cause has probably scrolled away.
        last_lines = stderr.last_lines() if len(self._hosts) > 1 else []
        return HostFailure(
            host.name, code, f"{host.name} failed with {describe_exit(code)}.", last_lines
        )

    def _fail(self, failure: HostFailure) -> bool:
        """Record it, unless it follows from our own stop."""
        with self._lock:
            if self._stopping.is_set():
                return False
            self.report.failures.append(failure)
            is_first = len(self.report.failures) == 1
            has_others = any(host.name != failure.host for host in self._running)
        if not self._keep_going:
            self.stop()
            if is_first and has_others:
                self._output.note(f"{failure.host} failed first. Stopping the others.")
        return True

    def _give_up(self) -> None:
        with self._lock:
            hosts = list(self._running)
        for host in hosts:
            self._connections.drop(host)


def _broken_off(
    host: Host, channel: paramiko.Channel, stdout: SupervisedStream, stderr: SupervisedStream
) -> HostFailure:
    """The channel ended before the command's exit code, or before the last of its output."""
    if not channel.eof_received:
        error = channels.lost(host, channel.get_transport())
        return HostFailure(host.name, error.exit_code, str(error))
    if stderr.started:
        message = f"Lost {host.name}: its session was killed, perhaps by a shutdown."
        return HostFailure(host.name, ExitCode.UNREACHABLE, message)
    message = f"{host.name} did not start the command. Its login must be able to run `sh`."
    return HostFailure(
        host.name, ExitCode.FAILED, message, stdout.last_lines() + stderr.last_lines()
    )
