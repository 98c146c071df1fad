"""The `jax` playbook on four workers: from bare beside pip, and unchanged beside a bare login."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from fabric import Connection

from benchmarks.timing import medians, print_table
from tests.support.wheels import as_workers
from tpustack.catalog.pins import release
from tpustack.playbook.load.loader import load_playbook
from tpustack.playbook.run.runner import Event, run_playbooks
from tpustack.sandbox.plain_hosts import PlainHosts
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host

WORKERS = 4
WITH_PIP = f"python3 -m venv v && v/bin/pip install -q '{release('jax').requirements[0]}'"


def with_fabric(hosts: list[Host], command: str | None) -> None:
    def visit(host: Host) -> None:
        login = {"key_filename": host.key_file, "look_for_keys": False, "allow_agent": False}
        with Connection(host.address, host.user, connect_kwargs=login) as connection:
            connection.run(command or "true", hide=True, in_stream=False)

    with ThreadPoolExecutor(len(hosts)) as pool:
        list(pool.map(visit, hosts))


def with_playbook(hosts: list[Host], changes: bool) -> dict[str, float]:
    """Seconds until the last worker had JAX installed, and until the check had passed."""
    started, seconds = time.perf_counter(), {}

    def note_time(event: Event) -> None:
        if event.task.startswith("Install") and event.status == "changed":
            seconds["jax playbook, before its check"] = time.perf_counter() - started

    with Connections() as connections:
        playbooks = [load_playbook("jax", base=Path())]
        report = run_playbooks(playbooks, hosts, connections, on_event=note_time)
    if report.exit_code or any(bool(host.changed) != changes for host in report.hosts.values()):
        raise SystemExit(str(report))
    return {**seconds, "jax playbook, with its check": time.perf_counter() - started}


def timed(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-pip", action="store_true", help="skip the slow baseline")
    options = parser.parse_args()
    with closing(PlainHosts()) as boot:
        ours = as_workers(boot(WORKERS))
        seconds = with_playbook(ours, True)
        unchanged = {
            "Fabric login": lambda: with_fabric(ours, None),
            "jax playbook": lambda: with_playbook(ours, False),
        }
        print_table("Unchanged", medians(unchanged, rounds=7), "Fabric login")
        if not options.without_pip:
            theirs = boot(WORKERS)
            seconds["pip install, in parallel"] = timed(lambda: with_fabric(theirs, WITH_PIP))
        print_table("Bare workers to JAX ready", seconds, "jax playbook, with its check")


if __name__ == "__main__":
    main()
