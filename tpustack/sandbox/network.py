"""The wiring of a world.

    operator and mirror ── router of a VPC ── guest
                        └─ router of a VPC ── guest
                                           └─ guest

Each name is a network namespace. As in Google Cloud, a guest has a /32 and one link, so all
its traffic passes the firewall, and its external address exists only in the router. The
operator's namespace stands for the internet, and has no default route.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from tpustack.sandbox import firewall
from tpustack.sandbox.firewall import UPLINK
from tpustack.sandbox.machines import IngressRule, Machine
from tpustack.sandbox.system import call

MIRROR_ADDRESS = "100.127.0.1"
GOOGLE_PORT = 3143
"""At that address, where guests find their metadata server and Google's APIs."""
IAP_ADDRESS = "35.235.240.1"
CALLER_LINK = "caller"
_FIRST_GATEWAY = IPv4Address("100.127.1.0")
_FIRST_NAT_ADDRESS = IPv4Address("100.127.129.0")
# A new namespace copies the real machine's settings, whatever they are.
_ROUTER_SETTINGS = """cd /proc/sys/net/ipv4 && echo 1 > ip_forward
for link in conf/*; do
    for setting in rp_filter send_redirects arp_ignore; do echo 0 > $link/$setting; done
done"""


def peer_address(subnet_range: str) -> str:
    """The operator's address inside a subnet: one that Google reserves and gives to no VM."""
    return str(IPv4Network(subnet_range)[-2])


def run_ip(namespace: Path | None, *commands: str) -> None:
    entry = ["nsenter", f"--net={namespace}"] if namespace else []
    call(*entry, "ip", "-batch", "-", stdin="\n".join([*commands, ""]))


def new_namespace(path: Path) -> Path:
    path.touch()
    call("unshare", f"--net={path}", "true")
    return path


def plug_in(namespace: Path, address: str, gateway: str, router: Path | None, link: str) -> None:
    """Gives a namespace its one address, and a cable to the router's `link`."""
    run_ip(
        router,
        f'link add name {link} type veth peer name eth0 netns "{namespace}"',
        f"link set {link} up",
        f"route replace {address}/32 dev {link}",
    )
    run_ip(
        namespace,
        "link set lo up",
        f"address add {address}/32 dev eth0",
        "link set eth0 up",
        f"route add default via {gateway} dev eth0 onlink",
    )


@dataclass
class _Vpc:
    namespace: Path
    link: str
    gateway: str
    nat_address: str
    machines: dict[str, Machine] = field(default_factory=dict)


class Wiring:
    """Must be made inside the world's own network and mount namespaces. Thread-safe."""

    def __init__(self, folder: Path, operator_address: str | None) -> None:
        self._folder = folder
        self._operator_address = operator_address
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._vpcs: dict[str, _Vpc] = {}
        self._links: dict[str, str] = {}
        self._rules: Sequence[IngressRule] = ()
        self._routes: dict[str, str] = {}
        call("sh", "-ec", _ROUTER_SETTINGS)
        run_ip(None, *(f"address add {own}/32 dev lo" for own in (MIRROR_ADDRESS, IAP_ADDRESS)))

    def attach(self, machine: Machine) -> Path:
        """Make the machine's network namespace, wired to its VPC."""
        with self._lock:
            vpc = self._vpc(machine.network)
            link = f"vm{next(self._numbers)}"
            namespace = new_namespace(self._folder / link)
            plug_in(namespace, machine.internal_ip, vpc.gateway, vpc.namespace, link)
            self._links[machine.id] = link
            vpc.machines[machine.id] = machine
            self._apply(vpc)
            return namespace

    def update(self, machine: Machine) -> None:
        with self._lock:
            vpc = self._vpc(machine.network)
            if machine.id in vpc.machines:
                vpc.machines[machine.id] = machine
                self._apply(vpc)

    def detach(self, machine: Machine) -> None:
        with self._lock:
            if link := self._links.pop(machine.id, None):
                vpc = self._vpc(machine.network)
                del vpc.machines[machine.id]
                run_ip(vpc.namespace, f"link delete {link}")
                call("umount", "--lazy", self._folder / link)
                self._apply(vpc)

    def set_firewall(self, rules: Sequence[IngressRule]) -> None:
        with self._lock:
            self._rules = tuple(rules)
            for vpc in self._vpcs.values():
                self._apply(vpc)

    def adopt_caller_link(self, network: str, subnet_range: str) -> None:
        """Plug in the link that the world's owner pushed into it. Only replies go back out."""
        with self._lock:
            vpc = self._vpc(network)
            run_ip(None, f'link set {CALLER_LINK} netns "{vpc.namespace}"')
            run_ip(
                vpc.namespace,
                f"address add {IPv4Network(subnet_range)[1]}/32 dev {CALLER_LINK}",
                f"link set {CALLER_LINK} up",
                f"route add {peer_address(subnet_range)}/32 dev {CALLER_LINK}",
            )

    def _vpc(self, network: str) -> _Vpc:
        if network in self._vpcs:
            return self._vpcs[network]
        number = len(self._vpcs) + 1
        link = f"vpc{number}"
        gateway, nat_address = str(_FIRST_GATEWAY + number), str(_FIRST_NAT_ADDRESS + number)
        vpc = _Vpc(new_namespace(self._folder / link), link, gateway, nat_address)
        call("nsenter", f"--net={vpc.namespace}", "sh", "-ec", _ROUTER_SETTINGS)
        run_ip(
            None,
            f'link add name {link} type veth peer name {UPLINK} netns "{vpc.namespace}"',
            f"link set {link} up",
            f"route add {gateway}/32 dev {link}",
            f"route add {nat_address}/32 via {gateway} dev {link} onlink",
        )
        run_ip(
            vpc.namespace,
            "link set lo up",
            f"address add {gateway}/32 dev lo",
            f"link set {UPLINK} up",
            f"route add default via {MIRROR_ADDRESS} dev {UPLINK} onlink",
        )
        self._vpcs[network] = vpc
        return vpc

    def _rules_of(self, network: str) -> list[IngressRule]:
        return [rule for rule in self._rules if rule.network == network]

    def _apply(self, vpc: _Vpc) -> None:
        machines = list(vpc.machines.values())
        rules = self._rules_of(machines[0].network) if machines else []
        text = firewall.ruleset(machines, rules, vpc.nat_address)
        call("nsenter", f"--net={vpc.namespace}", "nft", "-f", "-", stdin=text)
        self._route_operator()

    def _route_operator(self) -> None:
        everyone = [machine for vpc in self._vpcs.values() for machine in vpc.machines.values()]
        routes: dict[str, str] = {}
        commands = []
        for machine in everyone:
            vpc = self._vpcs[machine.network]
            for destination, source in self._sources(machine, everyone).items():
                route = f"via {vpc.gateway} dev {vpc.link} onlink src {source}"
                # Two VPCs may use one internal address; the older machine keeps it.
                if routes.setdefault(destination, route) != self._routes.get(destination):
                    commands.append(f"address replace {source}/32 dev lo")
                    commands.append(f"route replace {destination}/32 {routes[destination]}")
        commands += [f"route delete {gone}/32" for gone in self._routes if gone not in routes]
        if commands:
            run_ip(None, *commands)
        self._routes = routes

    def _sources(self, machine: Machine, everyone: Sequence[Machine]) -> dict[str, str]:
        """For each address of a machine, the address that the operator calls it from."""
        sources = {machine.internal_ip: peer_address(machine.subnet_range)}
        if machine.external_ip:
            sources[machine.external_ip] = self._operator_address or firewall.operator_address(
                machine, self._rules_of(machine.network), everyone
            )
        return sources
