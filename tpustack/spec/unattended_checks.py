"""Checks that a release will really happen, and that the watcher has a place."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tpustack.spec.base import holds_output
from tpustack.spec.cost import wanted_tpus
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.findings import Findings, KeyPath
from tpustack.spec.network import proxy_subnet_range
from tpustack.spec.unattended import WATCHER_SUBNET

if TYPE_CHECKING:
    from tpustack.playbook.plays import Playbook

_NOBODY = "Nothing that is declared would {}. Add `watcher: true`, or keep `tpustack heal` running."
_OPENS_EVERY_BUCKET = r"roles/(owner|editor|storage\.(admin|object\w+))"


def check_unattended(
    spec: EnvironmentSpec, document: Mapping[str, Any], findings: Findings
) -> None:
    """`document` also has what `spec` lacks for being invalid."""
    has_watcher, wanted = document.get("watcher") not in (None, False), wanted_tpus(spec)
    for key, tpu in spec.tpus.items():
        at, releases = ("tpus", key), tpu.release.when_done or tpu.release.when_idle
        if tpu.release.when_done and not tpu.jobs:
            message = "It declares no job, so it would be done at once. Use `when_idle`."
            findings.error((*at, "release", "when_done"), "conflict", message)
        elif releases and tpu.protect:
            message = "A protected TPU is never released for being done or idle."
            findings.warn((*at, "release"), "never-released", message)
        elif (
            (releases or tpu.expires is not None)
            and spec.keys_of(key)[0] in wanted
            and not has_watcher
        ):
            where = (*at, "release" if releases else "expires")
            findings.warn(where, "no-watcher", _NOBODY.format("release it"))
        for role in tpu.roles if has_watcher else ():
            if re.fullmatch(_OPENS_EVERY_BUCKET, role):
                message = (
                    f"{role} opens the watcher's bucket to its workers, and with it the stack's "
                    "secrets. Give it the buckets that it needs under `mounts`."
                )
                findings.warn((*at, "roles"), "watcher-exposed", message)
    if spec.alerts and not has_watcher:
        findings.warn(("alerts",), "no-watcher", _NOBODY.format("send them"))
    if spec.watcher:
        _check_place(spec, document, findings)


def check_watched(playbooks: Iterable[Playbook], findings: Findings, at: KeyPath) -> None:
    """For a TPU in a stack with a watcher."""
    for playbook in playbooks:
        if playbook.ansible.has_opened_a_vault:
            message = (
                f"Playbook {playbook.name} uses a vault, and the watcher has no password for it, "
                "so it could not recover this TPU. Give the playbook the stack's secrets instead "
                "(`tpustack secret set`), or remove `watcher` and run `tpustack heal --watch`."
            )
            findings.error((*at, "playbooks"), "watcher-vault", message)


def _check_place(spec: EnvironmentSpec, document: Mapping[str, Any], findings: Findings) -> None:
    if not document.get("tpus"):
        findings.error(("watcher",), "conflict", "There is no TPU to watch. Remove `watcher`.")
    if holds_output(spec.zones[:1]) and spec.watcher and not spec.watcher.zone:
        findings.error(("watcher",), "no-zone", "The TPU's zone is an Output. Give it a `zone`.")
    for key in spec.proxies:
        if proxy_subnet_range("", key) == proxy_subnet_range("", WATCHER_SUBNET):
            message = "Its addresses would equal those of the watcher. Change its key."
            findings.error(("proxies", key), "name-clash", message)
