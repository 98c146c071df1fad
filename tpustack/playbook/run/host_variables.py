"""What a run knows of each host, as the variables that its tasks see."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from tpustack.playbook.model import Task
from tpustack.playbook.plays import Play, Playbook
from tpustack.playbook.run.roster import LOCALHOST, Roster
from tpustack.playbook.template.scope import Later, Scope
from tpustack.ssh.host import Host
from tpustack.worker.agent.declare import Failure

_FOLLOWED_RELEASE = {"full": "2.19.0", "string": "2.19.0", "major": 2, "minor": 19, "revision": 0}


@dataclass
class Learned:
    """What tasks have found on one host. Each kind has a precedence of its own."""

    results: dict[str, Any] = field(default_factory=dict)
    included: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    def take(self, task: Task, facts: Mapping[str, Any]) -> None:
        if task.gathers_facts or task.real:
            short = {name.removeprefix("ansible_"): value for name, value in facts.items()}
            self.facts.update(facts, ansible_facts={**self.facts.get("ansible_facts", {}), **short})
        else:
            (self.included if task.type_name == "include_vars" else self.results).update(facts)

    def forget_facts(self) -> None:
        for name in self.facts.pop("ansible_facts", ()):
            self.facts.pop(f"ansible_{name}", self.facts.pop(name, None))


class HostVariables:
    """For one playbook."""

    def __init__(self, playbook: Playbook, roster: Roster, of_run: Mapping[str, Any]) -> None:
        self.learned: dict[str, Learned] = defaultdict(Learned)
        self._playbook = playbook
        self._roster = roster
        self._current: dict[str, tuple[Play, dict[str, Any]]] = {}
        self._of_run = {**of_run, "ansible_version": _FOLLOWED_RELEASE}
        self._of_run["ansible_playbook_python"] = sys.executable
        if path := playbook.inventory.path:
            self._of_run.update(inventory_file=str(path), inventory_dir=str(path.parent))

    def of_play(self, play: Play) -> Scope:
        """With no host. Its mappings are copies, to which an included role can add."""
        data = {
            "groups": Later(lambda: self._roster.groups),
            "hostvars": Later(lambda: self.hostvars(play)),
            "playbook_dir": str(play.folders[0]),
            **{name: self._of_run[name] for name in ("ansible_check_mode", "ansible_diff_mode")},
        }
        variables, defaults = dict(play.vars), dict(play.defaults)
        return Scope(data, self._playbook.variables, {}, variables, play.folders, defaults=defaults)

    def pattern_of(self, play: Play) -> list[Any]:
        """Its `hosts` and its `serial`."""
        scope = self.of_play(play).with_settings(play.settings)
        return list(scope.render([play.hosts, play.serial]))

    def of_host(self, host: Host, play: Play, batch: Sequence[str], all_: Sequence[str]) -> Scope:
        learned, alive = self.learned[host.name], self._roster.not_failed
        learned.facts.update(
            {**self._of_run, **play.data, **self._about(host), "ansible_play_hosts_all": all_},
            **dict.fromkeys(("ansible_play_batch", "play_hosts"), Later(lambda: alive(batch))),
        )
        data = {**_identity(host), "ansible_play_hosts": Later(lambda: alive(all_))}
        scope = self._with_host(self.of_play(play).with_data(data), host, play)
        self._current[host.name] = (play, cast(dict[str, Any], scope.inventory_vars))
        return scope

    def regroup(self, host: Host, results: Sequence[Mapping[str, Any]]) -> bool:
        """After `group_by`, the host has its new groups' variables. Whether any group is new."""
        joined = [
            self._roster.join(host, each["add_group"], each["parent_groups"])
            for each in results
            if "add_group" in each
        ]
        play, variables = self._current[host.name]
        variables.update(self.written_for(host, play))
        self.learned[host.name].facts.update(self._about(host))
        return any(joined)

    def written_for(self, host: Host, play: Play) -> dict[str, Any]:
        """In the inventory, group_vars/ and host_vars/. Raises BadInput if one is unreadable."""
        groups = self._roster.groups_of(host)
        return self._roster.inventory.variables(host.name, groups, play.variable_files)

    def hostvars(self, play: Play) -> dict[str, Any]:
        hosts = self._roster.hosts.values()
        found = _WithLocalhost({host.name: self._seen_by_others(host, play) for host in hosts})
        found.localhost = self._seen_by_others(LOCALHOST, play)
        return found

    def _seen_by_others(self, host: Host, play: Play) -> dict[str, Any]:
        learned, data = self.learned[host.name], _identity(host)
        hostless = self.of_play(play)
        scope = hostless._replace(play_vars={}, defaults={}).with_data({"hostvars": {}, **data})
        scope, seen = self._with_host(scope, host, play), self._about(host)
        for name in (*scope.inventory_vars, *learned.included, *scope.given):
            with suppress(Failure):
                seen[name] = scope.lookup(name)
        facts = {
            name: each for name, each in list(learned.facts.items()) if type(each) is not Later
        }
        return {**facts, **seen, **learned.results, **data}

    def _with_host(self, scope: Scope, host: Host, play: Play) -> Scope:
        learned = self.learned[host.name]
        return scope._replace(
            host_data=learned.results,
            included_vars=learned.included,
            facts=learned.facts,
            inventory_vars=self.written_for(host, play),
        )

    def _about(self, host: Host) -> dict[str, Any]:
        is_address = host.name.replace(".", "").isdecimal()
        return {
            "group_names": self._roster.groups_of(host),
            "inventory_hostname_short": host.name if is_address else host.name.split(".")[0],
            "ansible_connection": "ssh" if host.port else "local",
            **({"ansible_port": host.port} if host.port else {}),
        }


class _WithLocalhost(dict[str, Any]):
    """As in Ansible, localhost can be asked for, and is not listed."""

    localhost: dict[str, Any]

    def __missing__(self, name: str) -> dict[str, Any]:
        if name not in (LOCALHOST.name, LOCALHOST.address):
            raise KeyError(name)
        return self.localhost


def _identity(host: Host) -> dict[str, Any]:
    return {
        "tpu": dict(host.tpu),
        "inventory_hostname": host.name,
        "ansible_host": host.address,
        **({"ansible_user": host.user} if host.user else {}),
    }
