"""The way in by SSH, shared by the machines that have the same `access`."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pulumi

from tpustack.spec.access import AccessSpec, read_public_keys
from tpustack.ssh.host import IAP_RANGE

from .arguments import Refused, given_input, invoking, refusing
from .firewall_rule import FirewallRule
from .naming import cloud_name
from .network import Network
from .resources import stack_key

_SSH_PORT = 22
_FIND_OS_LOGIN = "tpustack:index:findOsLogin"
_KEYS_IGNORED = (
    "The project enforces OS Login, so `access.keys` and `access.user` have no effect. Each "
    "person logs in as themselves, and needs roles/compute.osAdminLogin."
)


class SshAccess:
    """Reading `tag` or `proxy_tag` opens SSH to the machines that will carry it, and no sooner."""

    def __init__(
        self, name: str, access: AccessSpec, network: Network, base: Path, parent: pulumi.Resource
    ) -> None:
        self._name, self._access, self._network, self._parent = name, access, network, parent
        self._worker_tag = cloud_name(f"{name}-ssh")
        self._rules: list[pulumi.Resource] = []
        self.needs_external_ips = access.via == "external"
        user, keys = given_input(access, "user", name), given_input(access, "keys", name)
        own_key = stack_key(parent).output("publicKey")
        self.os_login = self._find_os_login(keys)
        self.recorded: dict[str, Any] = {
            "via": access.via,
            "user": user,
            "publicKey": own_key,
            "osLogin": self.os_login.apply(lambda enforced: enforced or None),
        }
        self.metadata_keys = pulumi.Output.all(self.os_login, user, own_key, keys).apply(
            lambda known: [] if known[0] else _metadata_keys(known[1], [known[2], *known[3]], base)
        )

    @property
    def rules(self) -> list[pulumi.Resource]:
        """What a machine must wait for, once its tag has been read."""
        return list(self._rules)

    @property
    def instance_metadata(self) -> pulumi.Output[dict[str, str]]:
        """For a Compute Engine VM, which then publishes its host keys and admits only our keys."""
        return pulumi.Output.all(self.os_login, self.metadata_keys).apply(
            lambda known: {
                "block-project-ssh-keys": "TRUE",
                "enable-guest-attributes": "TRUE",
                "enable-oslogin": "TRUE" if known[0] else "FALSE",
                **({"ssh-keys": "\n".join(known[1])} if known[1] else {}),
            }
        )

    @functools.cached_property
    def tag(self) -> str:
        """The network tag of workers."""
        if self._access.via != "proxy":
            self._let_in(f"{self._name}-ssh", self._worker_tag)
        elif "jump" not in self.recorded:
            raise Refused(f"{self._name}: `via: proxy` needs an Environment that has that proxy.")
        return self._worker_tag

    @functools.cached_property
    def proxy_tag(self) -> str:
        """The network tag of proxy VMs."""
        name = f"{self._name}-proxy-ssh"
        self._let_in(name, cloud_name(name))
        return cloud_name(name)

    def jump_through(self, record: pulumi.Input[Mapping[str, Any]], tag: str) -> None:
        """Reach workers through this proxy VM, which carries `tag`. Call it before any TPU."""
        self.recorded = {**self.recorded, "jump": record}
        machine: pulumi.Output[Any] = pulumi.Output.from_input(record)
        # Both name the same VM. Google does not say that a source tag counts at a TPU.
        address = machine.apply(lambda known: [f"{known['internalIp']}/32"])
        self._rules += self._network.allow(
            f"{self._name}-jump",
            self._parent,
            ports=[str(_SSH_PORT)],
            source_tags=[tag],
            source_ranges=None if self._network.is_shared else address,
            target_tags=[self._worker_tag],
        )

    def _find_os_login(self, keys: pulumi.Input[list[str]]) -> pulumi.Output[bool]:
        """Machines take this as an input, so it is settled before any of them is made."""

        async def find(project: str, has_keys: bool) -> bool:
            options = pulumi.InvokeOptions(parent=self._parent)
            with invoking():
                asked = {"project": project}
                reply = await pulumi.runtime.invoke_async(_FIND_OS_LOGIN, asked, options)
            if problem := (reply or {}).get("problem"):
                raise pulumi.RunError(problem)
            enforced = bool((reply or {}).get("enforced"))
            if enforced and has_keys:
                pulumi.log.warn(_KEYS_IGNORED, self._parent)
            return enforced

        # Until their APIs are on, neither the policy nor the project's metadata can be read.
        policy_api: Any = self._network.services.api("cloudresourcemanager")
        ready = pulumi.Output.all(self._network.project, keys, self._network.name, policy_api.id)
        found: pulumi.Output[Any] = ready.apply(lambda known: find(known[0], bool(known[1])))
        return pulumi.Output.unsecret(found)

    def _let_in(self, name: str, tag: str) -> None:
        sources = given_input(self._access, "allow_from", self._name)
        if self._access.via == "iap":
            sources = [IAP_RANGE]
            self._rules.append(self._network.services.api("iap"))
        if sources is not None:
            rule = FirewallRule(
                name,
                opts=pulumi.ResourceOptions(parent=self._parent),
                network=self._network,
                allow_from=sources,
                public=self._access.public,
                ports=[_SSH_PORT],
                to=[tag],
            )
            self._rules.append(rule)


def _metadata_keys(user: str, entries: list[str], base: Path) -> list[str]:
    with refusing():
        keys = [key for entry in filter(None, entries) for key in read_public_keys(entry, base)]
    return [f"{user}:{key} tpustack" for key in dict.fromkeys(keys)]
