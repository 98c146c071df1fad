"""A small VM that leads to private workers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pulumi
import pulumi_gcp as gcp
from typing_extensions import Unpack

from tpustack.catalog import region_of
from tpustack.spec.access import AccessSpec
from tpustack.spec.proxy import SSH_PORT, ProxySpec
from tpustack.spec.proxy_checks import check_proxy
from tpustack.spec.proxy_layout import upstream_name

from .arguments import Refused, checking, given_input, parse
from .firewall_rule import FirewallRule
from .guard import guarded
from .inputs import AccessArgs, ProxyArgs, RuleArgs
from .naming import cloud_name
from .network import Network
from .playbook import Playbook, Workers
from .proxy_variables import proxy_variables
from .ssh_access import SshAccess
from .tpu_vm import TpuVm

_IMAGE = "debian-cloud/debian-12"
_RELAY_USER = "relay"


class ProxyVm(pulumi.ComponentResource, Workers):
    """nginx at a static address. Its routes name the TPUs by their keys in `tpus`.

    The keys of `ProxySpec` may be given as `args`, as keyword arguments, or both. Paths start at
    `base`, by default the program's folder. Without a `zone`, it is made in `default_zone` or else
    beside its first TPU, and stays there.
    """

    address: pulumi.Output[str]
    """Its static public address."""
    internal_ip: pulumi.Output[str]
    """Its address within the VPC."""
    tag: str
    """Its network tag, for firewall rules."""
    if TYPE_CHECKING:  # Pulumi evaluates annotations, which would import more of pulumi-gcp
        instance: gcp.compute.Instance
        """Its VM."""

    @guarded
    def __init__(
        self,
        resource_name: str,
        args: ProxyArgs | ProxySpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        network: Network,
        tpus: Mapping[str, TpuVm] | None = None,
        access: AccessArgs | AccessSpec | SshAccess | None = None,
        base: Path | str = ".",
        default_zone: str | None = None,
        **keys: Unpack[ProxyArgs],
    ) -> None:
        key, self._base = resource_name, Path(base).absolute()
        self._key, self._network, tpus = key, network, tpus or {}
        self._spec = parse(ProxySpec, key, args, keys)
        alone = not isinstance(access, SshAccess)
        if not isinstance(access, SshAccess):
            access = parse(AccessSpec, f"{key}.access", access, {})
            with checking() as findings:  # an Environment has done this, with line numbers
                specs = {name: tpu.spec for name, tpu in tpus.items()}
                check_proxy(self._spec, specs, self._base, findings, (key,))
        first_zones = (tpu.spec.zones[0] for tpu in tpus.values())
        zone = self._spec.zone or default_zone or next(first_zones, None)
        if zone is None:
            raise Refused(f"{key}: With no TPU to follow, it needs a `zone`.")
        super().__init__("tpustack:index:ProxyVm", key, None, opts)
        self._prefix = f"proxy-{key}"
        self.tag = cloud_name(self._prefix)
        if not isinstance(access, SshAccess):
            access = SshAccess(self._prefix, access, network, self._base, self)
        self.machine = self._create(zone, access)
        self.described = {"machine": self.machine}
        self._open_ports()
        if alone:  # an Environment's TPUs come later, since they may be reached through it
            self.route_to(tpus)
        relays = [{"listen": relay.listen, "user": _RELAY_USER} for relay in self._spec.relays]
        self.register_outputs({"machine": self.machine, "relays": relays})

    def _create(self, zone: pulumi.Input[str], ssh_access: SshAccess) -> dict[str, Any]:
        project = self._network.project
        # Reordering a TPU's zones must not cost the proxy its address.
        place = ["region", "zone"] if self._spec.zone is None else []
        address = gcp.compute.Address(
            self._prefix,
            project=project,
            name=self.tag,
            region=pulumi.Output.from_input(zone).apply(region_of),
            opts=pulumi.ResourceOptions(
                parent=self,
                depends_on=[self._network.services.api("compute")],
                ignore_changes=["name", *place[:1]],
                delete_before_replace=False,  # Google releases no address that a VM still has
            ),
        )
        self.instance = instance = gcp.compute.Instance(
            self._prefix,
            project=project,
            name=self.tag,
            zone=zone,
            machine_type=given_input(self._spec, "machine_type", self._key),
            allow_stopping_for_update=True,
            boot_disk={"initialize_params": {"image": _IMAGE, "size": 10}},
            network_interfaces=[
                {
                    "subnetwork": self._network.proxy_subnet(self._key, address.region),
                    "subnetwork_project": self._network.host_project,
                    "access_configs": [{"nat_ip": address.address}],
                }
            ],
            tags=[self.tag, ssh_access.proxy_tag],
            labels=given_input(self._spec, "labels", self._key),
            metadata=ssh_access.instance_metadata,
            opts=pulumi.ResourceOptions(
                parent=self,
                depends_on=ssh_access.rules,
                ignore_changes=["name", "bootDisk", *place[1:]],
                delete_before_replace=True,  # the address serves one VM at a time
            ),
        )
        self.address = address.address
        self.internal_ip = instance.network_interfaces.apply(lambda each: each[0].network_ip or "")
        return {
            "key": self._key,
            "project": project,
            "zone": instance.zone,
            "name": instance.name,
            "instance": instance.instance_id,
            "address": self.address,
            "internalIp": self.internal_ip,
            "access": dict(ssh_access.recorded),
        }

    def _open_ports(self) -> None:
        spec = self._spec
        if ports := sorted({r.listen for r in spec.routes} | {r.listen for r in spec.relays}):
            sources = given_input(spec, "allow_from", self._key)
            self._rule("in", allow_from=sources, public=spec.public, ports=ports, to=self.tag)
        for relay in spec.relays:
            self._rule(
                f"relay-{relay.listen}",
                allow_from=relay.publish_from,
                public=relay.public,
                ports=SSH_PORT,
                to=self.tag,
            )

    def route_to(self, tpus: Mapping[str, TpuVm]) -> None:
        """For `Environment`, whose TPUs come after their proxy."""
        ports = defaultdict(list)
        for route in self._spec.routes:
            ports[route.to.tpu].append(route.to.port)
        rules = [
            rule for key, each in ports.items() for rule in self._let_into(key, tpus[key], each)
        ]
        addresses = {key: tpus[key].internal_ips for key in ports}
        variables = proxy_variables(self._key, self._spec, addresses, self._base)
        options = pulumi.ResourceOptions(parent=self, depends_on=rules)
        routes = {
            upstream_name(to): {"tpu": tpus[to.tpu].name, "worker": to.worker, "port": to.port}
            for to in (route.to for route in self._spec.routes)
        }
        uses = [{"proxy": variables}]
        self.converged = Playbook(self._prefix, uses, options, hosts=self, _routes=routes).phase

    def _let_into(self, key: str, tpu: TpuVm, ports: list[int]) -> list[pulumi.Resource]:
        if not self._network.is_shared:
            return [self._rule(f"to-{key}", allow_from=[self.internal_ip], ports=ports, to=tpu.tag)]
        # The host's owners make the rule before the proxy has an address.
        return self._network.allow(
            f"{self._prefix}-to-{key}",
            self,
            ports=list(dict.fromkeys(map(str, ports))),
            source_tags=[self.tag],
            target_tags=[tpu.tag],
        )

    def _rule(self, name: str, **keys: Unpack[RuleArgs]) -> FirewallRule:
        options = pulumi.ResourceOptions(parent=self)
        return FirewallRule(f"{self._prefix}-{name}", keys, options, network=self._network)
