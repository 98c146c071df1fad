"""The inside of a world: the fake cloud, the mirror and the guests, until stdin closes."""

from __future__ import annotations

import json
import os
import queue
import signal
import socket
import struct
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tpustack.base.errors import TpustackError
from tpustack.base.parallel import parallel_map
from tpustack.sandbox.driver import GuestDriver
from tpustack.sandbox.leftovers import claim_cgroup, remove_world
from tpustack.sandbox.machines import AttachedDisk, IngressRule, Machine
from tpustack.sandbox.mirror import start_mirror
from tpustack.sandbox.network import GOOGLE_PORT, MIRROR_ADDRESS, Wiring
from tpustack.sandbox.system import Isolation, call
from tpustack.ssh.splice import serve_each, splice

_PLAIN_NETWORK = "plain-hosts"


class WorldServices:
    """What the world's owner may ask for. Arguments and results are JSON."""

    def __init__(self, folder: Path, door: socket.socket | None, cleanup: ExitStack) -> None:
        self._folder = folder
        self._door = door
        self._cleanup = cleanup
        self._driver: GuestDriver | None = None

    def start_guests(self, image: str, operator_address: str | None = None) -> None:
        os.umask(0o022)
        namespaces = self._folder / "namespaces"
        namespaces.mkdir()
        call("mount", "-t", "tmpfs", "tmpfs", namespaces)
        self._cleanup.callback(call, "umount", "--lazy", namespaces)
        network = Wiring(namespaces, operator_address)
        start_mirror()
        cgroup = claim_cgroup(self._folder)
        self._driver = GuestDriver(Path(image), self._folder / "guests", cgroup, network)
        self._cleanup.callback(self._driver.close)

    def start_cloud(self) -> dict[str, Any]:
        """Returns the cloud's URL for the owner, and the settings for commands inside."""
        from tpustack.sandbox import google
        from tpustack.sandbox.google.transports import serve_guests

        fake = google.FakeGoogle(self._driver)
        if self._driver:
            serve_guests(fake, (MIRROR_ADDRESS, GOOGLE_PORT))
        inner_url = url = self._cleanup.enter_context(google.serve(fake))
        if self._door:
            relay = partial(_relay, urlsplit(inner_url).port or 80)
            threading.Thread(target=serve_each, args=(self._door, relay), daemon=True).start()
            url = f"http://127.0.0.1:{self._door.getsockname()[1]}"
        return {"url": url, "environment": google.environment(inner_url)}

    def link_to_caller(self, subnet_range: str) -> None:
        assert self._driver
        self._driver.network.adopt_caller_link(_PLAIN_NETWORK, subnet_range)
        everything = IngressRule(_PLAIN_NETWORK, (subnet_range,), (), (), (("all", ()),))
        self._driver.set_firewall([everything])

    def boot_plain_hosts(
        self,
        subnet_range: str,
        numbers: list[int],
        ssh_keys: str,
        systemd: bool,
        jax_devices: int,
        generation: str | None,
        disks: Sequence[Mapping[str, Any]],
    ) -> list[dict[str, Any]]:
        """Guests that belong to no cloud."""

        def boot(number: int) -> dict[str, Any]:
            assert self._driver
            machine = Machine(
                id=f"{self._folder.name}-{number}",
                hostname=f"host{number}",
                network=_PLAIN_NETWORK,
                subnet_range=subnet_range,
                internal_ip=str(IPv4Network(subnet_range)[2 + number]),
                external_ip=None,
                tags=(),
                metadata={"ssh-keys": ssh_keys},
                jax_devices=jax_devices,
                has_internet=True,
                generation=generation,
                chips=jax_devices if generation else 0,
                disks=tuple(AttachedDisk(**disk) for disk in disks),
            )
            keys = self._driver.boot(machine, systemd=systemd)
            return {"id": machine.id, "address": machine.internal_ip, "host_keys": keys}

        # unshare --kill-child ties a guest to its own parent only, so these threads may end.
        return parallel_map(boot, numbers, limit=4)


def _relay(port: int, client: socket.socket) -> None:
    """From the owner's network namespace into the world's."""
    with client, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        splice(client, server)


def _answer(services: WorldServices, requests: queue.Queue[str]) -> None:
    while True:
        request, arguments = json.loads(requests.get())
        try:
            reply = {"result": getattr(services, request)(**arguments)}
        except Exception as error:
            is_expected = isinstance(error, TpustackError)
            reply = {"error": str(error) if is_expected else f"The sandbox failed: {error!r}"}
        with suppress(BrokenPipeError):
            print(json.dumps(reply), file=sys.__stdout__, flush=True)


def _bring_up_loopback() -> None:
    """Without `ip`, which a machine that runs no guests need not have."""
    import fcntl

    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def _hide_ssh_folder() -> None:
    """OpenSSH finds ~/.ssh through the password file, whatever HOME says."""
    import pwd

    folder = Path(pwd.getpwuid(os.getuid()).pw_dir, ".ssh")
    # OpenSSH would make a missing folder, and fill the real one with the keys of our guests.
    with suppress(OSError):
        folder.mkdir(mode=0o700)
    if folder.is_dir():
        call("mount", "-t", "tmpfs", "-o", "mode=700", "tmpfs", folder)


def _end_commands(own_network: str) -> None:
    """Kill what commands left running: all else in the world's own network namespace."""
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_ours = int(entry.name) in (os.getpid(), os.getppid())
            if not is_ours and os.readlink(entry / "ns/net") == own_network:
                os.kill(int(entry.name), signal.SIGKILL)


def _settle_in(cleanup: ExitStack, isolation: str, owner_network: str, door: str) -> socket.socket:
    own_network = os.readlink("/proc/self/ns/net")
    if own_network == owner_network:
        raise SystemExit("The sandbox did not get a network namespace of its own.")
    cleanup.callback(_end_commands, own_network)
    _bring_up_loopback()
    if isolation == Isolation.FULL:
        _hide_ssh_folder()
    return socket.socket(fileno=int(door))


def main(arguments: Sequence[str]) -> None:
    folder = Path(arguments[0])
    sys.stdout = sys.stderr  # The real one carries the replies.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as cleanup:
        cleanup.callback(remove_world, folder)
        door = _settle_in(cleanup, *arguments[1:]) if arguments[1:] else None
        requests: queue.Queue[str] = queue.Queue()
        services = WorldServices(folder, door, cleanup)
        # In a thread, so that the owner's end is noticed in the middle of a long request.
        threading.Thread(target=_answer, args=(services, requests), daemon=True).start()
        for line in sys.stdin:
            requests.put(line)
    os._exit(0)  # Without waiting for the threads of a cloud that no longer exists.


if __name__ == "__main__":
    main(sys.argv[1:])
