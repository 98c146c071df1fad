"""`job logs`: earlier attempts from the bucket, then what the workers still have."""

from __future__ import annotations

from collections.abc import Sequence

from tpustack.base.errors import BadInput, TpustackError
from tpustack.jobs.logs import LogPrinter, StoredLog, stored_logs
from tpustack.jobs.record import JobStore
from tpustack.jobs.survey import JobListing, KeeperStatus
from tpustack.ops.jobs.sites import JobSite, declaring
from tpustack.remote.output import LabelledOutput
from tpustack.ssh.connections import Connections


def show_logs(
    name: str,
    sites: Sequence[JobSite],
    found: JobListing,
    connections: Connections,
    output: LabelledOutput,
    *,
    follow: bool = False,
    lines: int | None = None,
    attempt: int | None = None,
) -> None:
    workers, groups = found.jobs.get(name, {}), declaring(name, sites)
    if attempt and not groups:
        raise BadInput(f"Only a declared job has attempts, and '{name}' is not declared there.")
    printer = LogPrinter(output, lines, attempt)
    statuses = {host.name: each for host, each in workers.items()}
    attempts = [each["attempt"] or 0 for each in workers.values()]
    for group in groups:
        store = JobStore.of(group[0].jobs[name])
        try:
            records = [run.record for run in store.read() if run.record]
            attempts += [record.attempt for record in records]
            for log in stored_logs(store, records):
                is_held = _is_held(log, statuses.get(log.worker, {}))
                if not is_held and attempt in (None, log.attempt) and _is_meant(log, group[0]):
                    printer.show_stored(log)
        except TpustackError as error:
            if not workers:
                raise
            output.note(f"warning: Earlier attempts are left out. {error}")
    if attempt and attempt > (last := max(attempts, default=0)) and not found.errors:
        raise BadInput(f"'{name}' has no attempt {attempt}: it has had {last}.")
    printer.show_live(name, workers, connections, follow)


def _is_held(log: StoredLog, status: KeeperStatus) -> bool:
    """Whether its worker was on that attempt when asked, or has begun it since."""
    record = log.record
    if status.get("runId") == record.run_id:
        return bool(log.attempt >= status["attempt"])
    is_growing = record.state == "running" and log.attempt == record.attempt
    return is_growing and record.launch == status.get("id")


def _is_meant(log: StoredLog, site: JobSite) -> bool:
    if site.target is None:
        return True
    key, _, index = log.worker.partition("/")
    is_of_another_copy = log.record.copy is not None and key != site.key
    return not is_of_another_copy and int(index) in (site.target.workers or [int(index)])
