"""A VPC for TPUs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pulumi
import pulumi_gcp as gcp
from typing_extensions import Unpack

from tpustack.catalog import region_of
from tpustack.google.firewall import Ingress
from tpustack.spec.base import holds_output
from tpustack.spec.checks import check_subnets
from tpustack.spec.network import (
    DEFAULT_MTU,
    NetworkSpec,
    Placement,
    network_path,
    proxy_subnet_range,
    subnet_range,
)
from tpustack.tpu.model import project_of, subnet_reference

from . import kept_data
from .arguments import Refused, checking, given_input, parse
from .compute_sdk import import_while_plugins_start
from .firewall_rule import ALL_TRAFFIC, FirewallRule, declare_rule
from .guard import guarded
from .inputs import NetworkArgs
from .naming import cloud_name, outlasting
from .project import one_of, project_for
from .services import ProjectServices

_OWNERS_MAKE_RULES = (
    "In a Shared VPC, the host project's owners make the firewall rules. `tpustack doctor` prints "
    "them, and a program finds them in `Network.rules_for_host`."
)


class Network(pulumi.ComponentResource):
    """A VPC with a subnet in the region of each of `zones`, or a network that exists already.

    The keys of `NetworkSpec` may be given as `args`, as keyword arguments, or both.
    """

    project: pulumi.Output[str]
    """The id of its Google Cloud project."""
    name: pulumi.Output[str]
    """The network's name in the cloud; for a Shared VPC, its whole id."""
    id: pulumi.Output[str]
    """`projects/PROJECT/global/networks/NAME`."""
    host_project: pulumi.Output[str]
    """The project that holds the network: its `project`, unless it is a Shared VPC."""
    is_shared: bool
    """Whether it is a Shared VPC, in which no firewall rule is made."""
    rules_for_host: list[pulumi.Output[str]]
    """In a Shared VPC: the gcloud command for each rule that its machines need so far."""
    subnets: pulumi.Output[dict[str, str]]
    """The name of the subnet in each region."""
    subnet_ids: pulumi.Output[dict[str, str]]
    """The id of each of those."""
    if TYPE_CHECKING:  # Pulumi evaluates annotations, which would import more of pulumi-gcp
        vpc: gcp.compute.Network | None
        """None for an existing one."""
        subnetworks: dict[str, gcp.compute.Subnetwork]
        """By region; none in an existing network."""

    @guarded
    def __init__(
        self,
        resource_name: str,
        args: NetworkArgs | NetworkSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        project: pulumi.Input[str] | None = None,
        zones: Sequence[str] = (),
        **keys: Unpack[NetworkArgs],
    ) -> None:
        name, project = resource_name, project_for(resource_name, project, opts)
        spec = parse(NetworkSpec, name, args, keys)
        placement = parse(Placement, name, {"project": project, "zones": zones}, {})
        with checking() as findings:
            check_subnets(spec, placement.zones, findings, (name,))
        super().__init__("tpustack:index:Network", name, None, opts)
        self._prefix = name
        self.is_ours = spec.existing is None
        self.subnetworks = {}
        self._nats: dict[str, pulumi.Resource] = {}
        self._within: dict[str, pulumi.Resource] = {}
        self._problems: dict[str, list[Mapping[str, str]]] = {}
        self.project = pulumi.Output.from_input(given_input(placement, "project", name))
        self.services = ProjectServices(name, self.project, self)
        self.is_shared, self.rules_for_host = spec.host_for(project) is not None, []
        self.host_project, self.vpc = self.project, None
        self._given_project = project
        if self.is_ours:
            self._create(spec, sorted(set(map(region_of, placement.zones))))
        else:
            self._use(spec, project)
        place = pulumi.Output.all(self.host_project, self.name)
        self.id = place.apply(lambda both: network_path(*both))
        self.subnet_ids = pulumi.Output.all(self.id, self.subnets).apply(
            lambda both: {region: subnet_reference(both[0], both[1], region) for region in both[1]}
        )
        for key, rule in spec.rules.items():
            options = pulumi.ResourceOptions(parent=self)
            FirewallRule(f"{name}-rule-{key}", rule, options, network=self)
        self.register_outputs({"name": self.name, "subnets": self.subnets})

    def own_project(self, name: str, project: pulumi.Input[str]) -> pulumi.Input[str]:
        """`project`, unless it contradicts the network's. `name` is for the error."""
        checked: pulumi.Input[str] = one_of(name, project, self._given_project)
        return checked

    def allow(
        self, name: str, parent: pulumi.Resource, **traffic: pulumi.Input[Any] | None
    ) -> list[pulumi.Resource]:
        """The rule that lets `traffic` in, with the keys of `Ingress`. None in a Shared VPC."""
        if not self.is_shared:
            return [declare_rule(name, parent, self.project, self.name, **traffic)]
        called, known = cloud_name(name), pulumi.Output.all(traffic, self.host_project, self.name)
        self.rules_for_host.append(
            known.apply(lambda each: Ingress(called, **each[0]).command(*each[1:]))
        )
        return []

    def _use(self, spec: NetworkSpec, project: pulumi.Input[str]) -> None:
        existing = given_input(spec, "existing", self._prefix)
        if self.is_shared:
            host = given_input(spec, "host_project", self._prefix) or spec.host_for(project)
            self.host_project = pulumi.Output.from_input(host)
            if pulumi.runtime.is_dry_run():
                pulumi.log.info(_OWNERS_MAKE_RULES, self)

        def checked(network: str, host: str) -> str:
            if (owner := project_of(network)) not in (None, host):
                message = f"It is in {owner}. For a Shared VPC, give that as `host_project`."
                raise Refused(f"{self._prefix}.existing: {message}")
            return network_path(host, network) if self.is_shared else network

        is_bare = isinstance(existing, str) and "/" not in existing and not self.is_shared
        self.name = (
            pulumi.Output.from_input(existing)
            if is_bare
            else pulumi.Output.all(existing, self.host_project).apply(lambda both: checked(*both))
        )
        self.subnets = pulumi.Output.from_input(given_input(spec, "subnets", self._prefix))

    def _create(self, spec: NetworkSpec, regions: list[str]) -> None:
        api = self.services.api("compute")  # first, so that pulumi-gcp's plugin starts meanwhile
        import_while_plugins_start(self)
        self.vpc = vpc = gcp.compute.Network(
            self._prefix,
            project=self.project,
            name=cloud_name(self._prefix),
            auto_create_subnetworks=False,
            mtu=given_input(spec, "mtu", self._prefix) or DEFAULT_MTU,
            opts=outlasting(self, api),
        )
        self.name = vpc.name
        for region in regions:
            self.subnetworks[region] = gcp.compute.Subnetwork(
                f"{self._prefix}-{region}",
                project=self.project,
                name=cloud_name(f"{self._prefix}-{region}"),
                region=region,
                network=vpc.id,
                ip_cidr_range=subnet_range(region),
                private_ip_google_access=True,
                opts=outlasting(self),
            )
        names: Any = {region: subnet.name for region, subnet in self.subnetworks.items()}
        self.subnets = pulumi.Output.from_input(names)
        self._within = {region: self._let_in_from(region) for region in regions}

    def _let_in_from(self, region: str) -> pulumi.Resource:
        """A rule for each region, so that it goes only after the last TPU there has gone."""
        name = f"{self._prefix}-{region}-internal"
        return gcp.compute.Firewall(
            name,
            project=self.project,
            name=cloud_name(name),
            network=self.name,
            source_ranges=[subnet_range(region)],
            allows=ALL_TRAFFIC,  # the ports of libtpu and JAX move between releases
            opts=outlasting(self),
        )

    def prepare(self, name: str, zones: Any, *, nat: bool) -> list[pulumi.Resource]:
        """Makes what machines in `zones` need, and returns it all for them to depend on."""
        if not self.is_ours:
            if nat and not holds_output(zones):
                self._check_way_out(name, sorted(set(map(region_of, zones))))
            return []
        regions = list(self.subnetworks) if holds_output(zones) else list(map(region_of, zones))
        with checking() as findings:
            for region in (region for region in regions if region not in self.subnetworks):
                message = f"The network has no subnet in {region}. Add the zone to its `zones`."
                findings.error((name,), "no-subnet", message)
        subnets = [self.subnetworks[region] for region in regions]
        rules = [self._within[region] for region in regions]
        return [*rules, *subnets, *(map(self.nat, regions) if nat else ())]

    def _check_way_out(self, name: str, regions: Sequence[str]) -> None:
        """Refuses only a TPU that could work in none of its regions."""
        for region in (region for region in regions if region not in self._problems):
            question: dict[str, Any] = {"kind": "subnet", "project": self.project, "region": region}
            question |= {"name": self._their_subnet(region), "optional": True}
            self._problems[region] = kept_data.look_up(question, self).get("problems", [])
            for problem in self._problems[region]:
                pulumi.log.warn(problem["message"], self)
        errors = [
            [each["message"] for each in self._problems[region] if each["level"] == "error"]
            for region in regions
        ]
        if all(errors):
            raise Refused(f"{name}: {errors[0][0]}")

    def _their_subnet(self, region: pulumi.Input[str]) -> pulumi.Output[str]:
        known = pulumi.Output.all(self.name, self.subnets, region)
        return known.apply(lambda each: subnet_reference(*each))

    def proxy_subnet(self, name: str, region: pulumi.Output[str]) -> pulumi.Output[str]:
        """A subnet for a small VM. In our own network it is no source of the open rule."""
        if not self.is_ours:
            return self._their_subnet(region)
        return gcp.compute.Subnetwork(
            f"{self._prefix}-proxy-{name}",
            project=self.project,
            name=cloud_name(f"{self._prefix}-proxy-{name}"),
            region=region,
            network=self.name,
            ip_cidr_range=region.apply(lambda known: proxy_subnet_range(known, name)),
            private_ip_google_access=True,
            opts=outlasting(self),
        ).name

    def nat(self, region: str) -> pulumi.Resource:
        """Cloud NAT, for packages. A TPU adds it by itself, but not from another stack."""
        if region not in self.subnetworks:
            raise Refused(f"{self._prefix}: It made no subnet in {region}, so it adds no NAT.")
        if region not in self._nats:
            name = f"{self._prefix}-{region}"
            router = gcp.compute.Router(
                name,
                project=self.project,
                name=cloud_name(name),
                region=region,
                network=self.name,
                opts=outlasting(self),
            )
            self._nats[region] = gcp.compute.RouterNat(
                name,
                project=self.project,
                name=cloud_name(name),
                region=region,
                router=router.name,
                nat_ip_allocate_option="AUTO_ONLY",
                source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
                # The fixed default of 64 ports per VM runs out during a parallel download.
                enable_dynamic_port_allocation=True,
                enable_endpoint_independent_mapping=False,
                opts=outlasting(self, self.subnetworks[region]),
            )
        return self._nats[region]
