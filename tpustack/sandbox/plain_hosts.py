"""Guests without a cloud, which the calling process reaches directly: hosts for tests."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from dataclasses import asdict
from ipaddress import IPv4Network

from tpustack.base.errors import TpustackError
from tpustack.sandbox.image import ensure_image
from tpustack.sandbox.machines import AttachedDisk
from tpustack.sandbox.network import CALLER_LINK, peer_address, run_ip
from tpustack.sandbox.system import call, say_on_stderr
from tpustack.sandbox.world import WorldProcess
from tpustack.ssh.host import Host

_USER = "tpu"
# Reserved for benchmarks (RFC 2544), so on no real network.
_RANGES = list(IPv4Network("198.18.0.0/15").subnets(new_prefix=22))


class PlainHosts:
    """Adds one link to the caller's network namespace; the kernel removes it with the world."""

    def __init__(self) -> None:
        image = ensure_image(say_on_stderr)
        self._numbers = itertools.count()
        self._world = WorldProcess()
        try:
            self._world.ask("start_guests", image=str(image))
            self._range = str(self._add_link())
            self._world.ask("link_to_caller", subnet_range=self._range)
            self._key_file = self._world.folder / "key"
            call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", _USER, "-f", self._key_file)
        except BaseException:
            self.close()
            raise

    def __call__(
        self,
        count: int,
        systemd: bool = False,
        jax_devices: int = 4,
        *,
        generation: str | None = None,
        disks: Sequence[AttachedDisk] = (),
    ) -> list[Host]:
        """Boot fresh hosts. Without systemd, only sshd runs. A `generation` gives them chips."""
        numbers = list(itertools.islice(self._numbers, count))
        booted = self._world.ask(
            "boot_plain_hosts",
            subnet_range=self._range,
            numbers=numbers,
            ssh_keys=f"{_USER}:{self._key_file.with_suffix('.pub').read_text()}",
            systemd=systemd,
            jax_devices=jax_devices,
            generation=generation,
            disks=list(map(asdict, disks)),
        )
        return [
            Host(
                name=f"host{number}",
                address=guest["address"],
                user=_USER,
                private_key=self._key_file.read_text(),
                key_file=str(self._key_file),
                host_keys=tuple(guest["host_keys"]),
                instance=guest["id"],
            )
            for number, guest in zip(numbers, booted, strict=True)
        ]

    def close(self) -> None:
        self._world.close()

    def _add_link(self) -> IPv4Network:
        """A link's name is unique, so making it claims its range against other worlds."""
        peer = f"peer name {CALLER_LINK} netns {self._world.pid}"
        for index, subnet in random.SystemRandom().sample(list(enumerate(_RANGES)), len(_RANGES)):
            link = f"tpustack{index}"
            try:
                run_ip(None, f"link add name {link} type veth {peer}")
            except TpustackError as error:
                if "File exists" in str(error):
                    continue
                raise
            run_ip(
                None,
                f"address add {peer_address(str(subnet))}/32 dev {link}",
                f"link set {link} up",
                f"route add {subnet} via {subnet[1]} dev {link} onlink",
            )
            return subnet
        raise TpustackError(f"{len(_RANGES)} sets of sandbox hosts are running; close some.")
