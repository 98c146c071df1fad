"""What the workers say about their jobs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tpustack.base.errors import BadInput, TpustackError, suggest
from tpustack.base.times import format_time
from tpustack.jobs.remote import ask, on_all, raise_any
from tpustack.ssh.host import Host
from tpustack.ssh.parallel import on_each

if TYPE_CHECKING:
    from tpustack.ssh.connections import Connections

KeeperStatus = Mapping[str, Any]
"""As worker/job/folder.py gives it."""

_KILLED = 137
_MOST_TELLING = (
    *("stopping", "running", "starting", "waiting"),
    *("interrupted", "failed", "stopped", "not started", "finished"),
)


@dataclass
class JobListing:
    jobs: dict[str, dict[Host, KeeperStatus]] = field(default_factory=dict)
    errors: list[TpustackError] = field(default_factory=list)

    def require(self, name: str, declared: Iterable[str] = ()) -> None:
        if name not in (names := {*self.jobs, *declared}):
            raise_any(self.errors)
            raise BadInput(f"There is no job '{name}' there.{suggest(name, names)}")

    def hosts_running(self, name: str) -> list[Host]:
        return [host for host, status in self.jobs.get(name, {}).items() if status["alive"]]


def survey(hosts: Sequence[Host], connections: Connections) -> JobListing:
    found = JobListing()
    replies = on_each(hosts, lambda host: ask(host, connections, "survey"), stop=connections.close)
    for host, reply in zip(hosts, replies, strict=True):
        if isinstance(reply, TpustackError):
            found.errors.append(reply)
            continue
        for name, status in reply.items():
            found.jobs.setdefault(name, {})[host] = status
    return found


def stop_job(
    name: str, hosts: Sequence[Host], connections: Connections, grace: float, outcome: str
) -> dict[Host, KeeperStatus]:
    """Returns only once nothing of it is left on those hosts."""

    def stop(host: Host) -> KeeperStatus:
        status: KeeperStatus = ask(
            host, connections, "stop", name=name, grace=grace, outcome=outcome
        )
        if status.get("alive"):
            raise TpustackError(f"{host.name}: '{name}' has not ended yet. See `job logs`.")
        return status

    return dict(zip(hosts, on_all(hosts, stop, connections), strict=True))


def describe(name: str, workers: Mapping[Host, KeeperStatus]) -> list[dict[str, Any]]:
    """The public form: one entry for each start that the workers remember."""
    starts: dict[str, dict[Host, KeeperStatus]] = {}
    for host, status in workers.items():
        starts.setdefault(status["id"], {})[host] = status
    return [_describe_start(name, each) for each in starts.values()]


def _describe_start(name: str, workers: Mapping[Host, KeeperStatus]) -> dict[str, Any]:
    def state_of(status: KeeperStatus) -> str:
        return str(status.get("outcome") or status["state"])

    telling = min(workers.values(), key=lambda status: _MOST_TELLING.index(state_of(status)))
    return {
        "name": name,
        "state": state_of(telling),
        "reason": telling.get("reason"),
        "command": telling["command"],
        "started": format_time(telling["started"]),
        "run_id": telling["runId"],
        "attempt": telling["attempt"],
        "workers": {host.name: _describe_worker(status) for host, status in workers.items()},
    }


def _describe_worker(status: KeeperStatus) -> dict[str, Any]:
    state, code = status["state"], status.get("exitCode")
    # The first release's keepers did not say.
    killed = status.get("killed", state == "stopped" and code == _KILLED)
    return {"state": state, "exit_code": code, "killed": killed}
