"""Where a `job` command looks: each TPU with its declared jobs, whether or not it has workers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tpustack.base.errors import Unreachable
from tpustack.engine.applied import records_in
from tpustack.engine.handle import open_deployed_stack
from tpustack.engine.state import SLICE
from tpustack.ops.targets import Target, hosts_in, parse_target, with_live_workers
from tpustack.reconcile.record import Record, Software
from tpustack.reconcile.values import Properties
from tpustack.ssh.host import Host
from tpustack.ssh.inventory import worker_hosts


@dataclass(frozen=True)
class JobSite:
    """A TPU, or some other hosts."""

    hosts: Sequence[Host]
    """Those that the target names. There are none unless the TPU is ready."""
    key: str = ""
    phase: str = "ready"
    jobs: dict[str, Properties] = field(default_factory=dict, repr=False)
    all_hosts: Sequence[Host] = ()
    software: Sequence[Software] = field(default=(), repr=False)
    target: Target | None = None


def sites_in_stack(where: str | None, stack: str | None) -> list[JobSite]:
    """With no target, every TPU."""
    target = None if where is None else parse_target(where)
    opened = open_deployed_stack(stack)
    state = opened.read_state(secrets=True)
    live = with_live_workers(state)
    now = {tpu["ownerId"]: tpu for tpu in live.outputs_of(SLICE)}
    records = [each for each in records_in(state) if target is None or each.key == target.key]
    chosen = None
    if target:
        try:
            chosen = hosts_in(live, target, opened.name)
        except Unreachable:
            if not records[0].jobs:
                raise
        if not records:  # a proxy
            return [JobSite(chosen or [])]
    sites = [_site(each, now[each.tpu["ownerId"]], chosen, target) for each in records]
    return sorted(sites, key=lambda site: (len(site.key), site.key))


def _site(
    record: Record, tpu: Properties, chosen: list[Host] | None, target: Target | None
) -> JobSite:
    hosts = (
        worker_hosts(tpu, record.private_key) if tpu.get("workers") and tpu.get("access") else []
    )
    jobs = {job["name"]: job for job in record.jobs}
    phase = tpu.get("phase") or "unfinished"
    return JobSite(chosen or hosts, record.key, phase, jobs, hosts, record.software, target)


def hosts_of(sites: Sequence[JobSite]) -> list[Host]:
    return [host for site in sites for host in site.hosts]


def declaring(name: str, sites: Sequence[JobSite]) -> list[list[JobSite]]:
    """For each declared job of that name, its TPUs. Only the copies of a sweep share one."""
    groups: dict[tuple[str, str], list[JobSite]] = {}
    for site in sites:
        if job := site.jobs.get(name):
            groups.setdefault((job["bucket"], job["folder"]), []).append(site)
    return list(groups.values())


def declared_names(sites: Sequence[JobSite]) -> set[str]:
    return {name for site in sites for name in site.jobs}
