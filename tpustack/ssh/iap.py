"""Identity-Aware Proxy, through `gcloud compute start-iap-tunnel`.

Paramiko's ProxyCommand never reads stderr, where gcloud says what is wrong, and spins once the
command has ended.
"""

from __future__ import annotations

import os
import queue
import re
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

from tpustack.base.errors import Unreachable
from tpustack.google.gcloud import find_gcloud
from tpustack.google.login import variables_for_gcloud
from tpustack.google.outbound import proxy_for
from tpustack.ssh.failures import NotAuthorized, UnreachableForGood, cannot_reach, describe
from tpustack.ssh.host import IAP_RANGE, Host, IapTunnel
from tpustack.ssh.socks_bridge import bridge_to
from tpustack.ssh.waiting import wait_for

START_SECONDS = 60.0
NO_GCLOUD = (
    "`via: iap` needs gcloud, which is not on PATH. Install the Google Cloud CLI, or choose "
    "another `access.via`."
)
_RELAY = "tunnel.cloudproxy.app"
_ADVICE = {
    "4003": f"It is down or still booting, or no firewall rule lets {IAP_RANGE} reach port 22.",
    "4033": "You need roles/iap.tunnelResourceAccessor, and for a TPU roles/tpu.admin.",
    "4047": "The machine may be gone: see `tpustack status`.",
}
_REASON = re.compile(r"Error while connecting \[(?!%s).*")
_NOT_LOGGED_IN = re.compile(r"gcloud auth login|active account|Reauthentication")


def tunnel_command(gcloud: str, project: str, zone: str, vm: str, port: int) -> list[str]:
    # Without --zone, gcloud looks for the VM in our project, and a TPU's VMs are in Google's.
    place = [f"--project={project}", f"--zone={zone}"]
    flags = ["--listen-on-stdin", *place, "--verbosity=error", "--quiet"]
    return [gcloud, "compute", "start-iap-tunnel", vm, str(port), *flags]


def tunnel_environment() -> dict[str, str]:
    """Ours, with our credentials and our proxy in gcloud's terms."""
    variables = {**os.environ, **variables_for_gcloud()}
    if proxy := proxy_for(_RELAY, 443):
        if proxy.kind.startswith("socks"):
            proxy = bridge_to(proxy)
        settings = {"TYPE": "http", "ADDRESS": proxy.address, "PORT": str(proxy.port)}
        settings |= {"USERNAME": proxy.user, "PASSWORD": proxy.password}
        variables |= {f"CLOUDSDK_PROXY_{name}": value for name, value in settings.items()}
    return variables


def vm_name(host: Host, tunnel: IapTunnel) -> str:
    if name := tunnel.vm or tunnel.find_vm():
        # It comes from the machine itself, and goes on a command line.
        if re.fullmatch(r"[a-z][a-z0-9-]*", name):
            return name
        raise cannot_reach(host, f"it publishes {name!r} as its name, which no VM can have.")
    raise cannot_reach(
        host,
        "it has not published its name, which IAP needs. It is still booting, or the policy "
        "compute.disableGuestAttributesAccess forbids that; then choose another `access.via`.",
    )


def open_tunnel(host: Host, tunnel: IapTunnel, cancel: threading.Event | None) -> CommandStream:
    """Returns once the host has begun to answer."""
    if (gcloud := find_gcloud()) is None:
        raise UnreachableForGood(f"Cannot reach {describe(host)}: {NO_GCLOUD}")
    command = tunnel_command(gcloud, tunnel.project, tunnel.zone, vm_name(host, tunnel), host.port)
    try:
        stream = CommandStream(command, tunnel_environment())
    except OSError as error:
        raise UnreachableForGood(f"Cannot run {gcloud}: {error.strerror}.") from error
    try:
        if not wait_for(stream.started.wait, START_SECONDS, cancel):
            raise _failure(host, f"did not open in {START_SECONDS:g} s", stream)
        if not stream.has_output:
            raise _failure(host, "failed", stream)
    except BaseException:
        stream.close()
        raise
    return stream


def _failure(host: Host, what: str, stream: CommandStream) -> Unreachable:
    words = stream.last_words()
    if reason := _REASON.search(words):  # it comes with gcloud's traceback
        words = f"  {reason[0]}"
    advice = [text for code, text in _ADVICE.items() if re.search(rf"\b{code}\b", words)]
    said = f" gcloud said:\n{words}" if words else " gcloud gave no reason."
    message = "\n".join([f"Cannot reach {describe(host)}: the IAP tunnel {what}.{said}", *advice])
    if re.search(r"\b4033\b", words):
        return NotAuthorized(message)
    return (UnreachableForGood if _NOT_LOGGED_IN.search(words) else Unreachable)(message)


class CommandStream:
    """A command's stdin and stdout as a socket. Threads, since Windows cannot select on pipes."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.started = threading.Event()
        """Set at the first output, or at the end."""
        self.has_output = False
        self._timeout: float | None = None
        self._output: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._errors: deque[str] = deque(maxlen=12)
        self._process = subprocess.Popen(
            command,
            env=environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # After Ctrl-C the tunnel is still needed, to stop what runs on the workers.
            start_new_session=sys.platform != "win32",
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._error_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._read_output, daemon=True).start()

    def send(self, data: bytes) -> int:
        assert self._process.stdin
        try:
            return self._process.stdin.write(data)
        except ValueError:
            raise BrokenPipeError from None

    def recv(self, size: int) -> bytes:
        """`size` must be at least 64 KiB."""
        try:
            data = self._output.get(timeout=self._timeout)
        except queue.Empty:
            raise TimeoutError from None
        if not data:
            self._output.put(b"")
        return data

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds

    def shutdown(self, how: int) -> None:
        self._output.put(b"")

    def close(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.terminate()
            self._process.stdin.close()  # which also ends a gcloud behind a wrapper script

    def last_words(self) -> str:
        self._error_reader.join(timeout=2)
        return "\n".join(f"  {line}" for line in list(self._errors))

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while data := pipe.read(1 << 16):
                self.has_output = True
                self._output.put(data)
                self.started.set()
        self._output.put(b"")
        self.started.set()
        self._process.wait()

    def _read_errors(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            for line in pipe:
                if text := line.decode(errors="replace").rstrip():
                    self._errors.append(text)
