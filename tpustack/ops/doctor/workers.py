"""Examines workers, all at once, over SSH."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tpustack.ops.doctor.finding import Finding
from tpustack.playbook.load.loader import load_playbook
from tpustack.playbook.run.display import by_text
from tpustack.playbook.run.runner import Event, run_playbooks
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host
from tpustack.worker.system.chips import IMAGE_SERVICE, LOCK_FILE

Seen = Mapping[str, Any]

_GB = 10**9
_MARK = "seen "


def examine_workers(
    hosts: Sequence[Host], connections: Connections, *, fix: bool = False, kill: bool = False
) -> list[Finding]:
    seen: dict[str, Seen] = {}

    def collect(event: Event) -> None:
        if event.task == "Report" and event.message.startswith(_MARK):
            seen[event.host] = json.loads(event.message.removeprefix(_MARK))

    playbook = load_playbook("examine.yaml", {"fix": fix, "kill": kill}, base=Path(__file__).parent)
    report = run_playbooks([playbook], hosts, connections, check=not fix, on_event=collect)
    findings: list[Finding] = []
    for host in hosts:
        outcome = report.hosts[host.name]
        if host.name in seen:
            own = list(judge_worker(host, seen[host.name]))
        elif outcome.unreachable:
            advice = "See `tpustack status`. If the TPU was preempted, run `tpustack heal`."
            own = [Finding("error", "unreachable", outcome.error or "No answer.", advice)]
        else:
            advice = "Log in, and check that python3 runs and that the disk is not full."
            own = [Finding("error", "examination", outcome.error or "No result.", advice)]
        findings += [replace(finding, host=host.name) for finding in own]
    venvs = {host.name: seen[host.name]["venvs"] for host in hosts if host.name in seen}
    return findings + list(compare_versions(venvs))


def judge_worker(host: Host, seen: Seen) -> Iterator[Finding]:
    freed = seen["freed"]
    yield from (Finding("fixed", "freed", text) for text in freed.get("done", ()))
    if freed.get("failed"):
        yield Finding("error", "freed", freed["msg"], "Put that right, and run the command again.")
    yield _chips(host, len(seen["chips"]))
    yield from _use(seen)
    for folder, (free, total) in seen["space"].items():
        yield _space(folder, free, total)


def _chips(host: Host, count: int) -> Finding:
    expected = host.tpu.get("chips") if host.tpu else None
    if count and expected in (None, count):
        return Finding("ok", "chips", f"It has {count} chips.")
    fix = "Check that its `runtime` is the one for its generation. If so, reboot the worker."
    if expected is None:
        return Finding("warning", "chips", "It has no /dev/accelN or /dev/vfio/N.", fix)
    return Finding("error", "chips", f"It has {count} chips, but should have {expected}.", fix)


def _use(seen: Seen) -> Iterator[Finding]:
    for holder in seen["holders"]:
        message = f"{holder['who']} holds {', '.join(sorted(set(holder['paths'])))}."
        fix = "If that is not a job that you want, stop it, or add --fix --kill."
        if f" in {IMAGE_SERVICE} " in holder["who"]:
            fix = (
                "The TPU's image starts that for TensorFlow pods. If you run none, stop it for "
                f"good: sudo systemctl disable --now {IMAGE_SERVICE}"
            )
        yield Finding("warning", "holder", message, fix)
    if not seen["saw_all"]:
        message = "Other users' processes cannot be seen, and may hold the chips."
        yield Finding("warning", "holder", message, "Log in as a user who may use sudo.")
    if seen["holders"] or not seen["saw_all"]:
        return
    yield Finding("ok", "holder", "No process holds the chips.")
    fix = "Add --fix to remove it."
    if seen["lock"] == "foreign":
        message = f"Another user left {LOCK_FILE} behind, so libtpu cannot start."
        yield Finding("error", "stale-lock", message, fix)
    elif seen["lock"]:
        message = f"{LOCK_FILE} was left behind. It would stop libtpu for other users."
        yield Finding("warning", "stale-lock", message, fix)


def _space(folder: str, free: int, total: int) -> Finding:
    message = f"{folder} has {free / _GB:.1f} of {total / _GB:.0f} GB free."
    if free >= min(total / 10, 10 * _GB):
        return Finding("ok", "disk-space", message)
    fix = (
        f"See what fills it: sudo du -xh --max-depth=3 {folder} | sort -h | tail. Often it is "
        "~/.cache, /tmp/tpu_logs or old Docker images."
    )
    return Finding(
        "error" if free < min(total / 100, _GB) else "warning", "disk-space", message, fix
    )


def compare_versions(venvs: Mapping[str, Mapping[str, Mapping[str, str]]]) -> Iterator[Finding]:
    """`venvs` has each host's venvs, and each venv's versions by package."""
    fix = "Run `tpustack up`, which puts back what is declared. Declare what was added by hand."
    names = sorted({name for own in venvs.values() for name in own})
    for name in names if len(venvs) > 1 else ():
        having = {host: own[name] for host, own in venvs.items() if name in own}
        differences = []
        if lacking := [host for host in venvs if host not in having]:
            differences.append(f"The venv {name} is missing on {', '.join(lacking)}.")
        for package in sorted({package for versions in having.values() for package in versions}):
            hosts = by_text({host: own.get(package, "missing") for host, own in having.items()})
            if len(hosts) > 1:
                spread = "; ".join(f"{key} on {', '.join(each)}" for key, each in hosts.items())
                differences.append(f"In the venv {name}, {package} is {spread}.")
        yield from (Finding("error", "versions", text, fix) for text in differences)
        if not differences:
            yield Finding("ok", "versions", f"The venv {name} is the same on every worker.")
