"""Jobs as `tpustack job` prints them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tpustack.cli.common import aligned
from tpustack.playbook.run.display import by_text, listed
from tpustack.remote.output import printable
from tpustack.remote.report import describe_exit


def lines_of(job: dict[str, Any]) -> Iterator[str]:
    reason = f" ({job['reason']})" if job["reason"] else ""
    yield f"{job['name']}: {job['state']}{reason}"
    yield f"  {job['command'] or 'a shell'}"
    if job["started"]:
        attempt = f", attempt {job['attempt']} of run {job['run_id']}" if job["run_id"] else ""
        yield f"  started {job['started']}{attempt}"
    if "runs" in job:
        yield from _grid(job["runs"])
    elif not job["workers"]:
        yield f"  on {', '.join(job['tpus'])}"
    else:
        states = {name: _state_of(worker) for name, worker in job["workers"].items()}
        yield from (f"  {listed(names)}: {text}" for text, names in by_text(states).items())
    yield from (f"  | {line}" for line in job.get("last_lines", ()))


def _state_of(worker: dict[str, Any]) -> str:
    state, code = worker["state"], worker["exit_code"]
    if worker["killed"]:
        return f"{state}, killed after the grace"
    return str(state) + ("" if code is None else f", {describe_exit(code)}")


def _grid(runs: Sequence[dict[str, Any]]) -> Iterator[str]:
    shown = {"STATE": "state", "ATTEMPT": "attempt", "TPU": "tpu", "RUN": "run_id"}
    rows = [[*runs[0]["variables"], *shown]]
    for run in runs:
        values = [*run["variables"].values(), *(run[key] or "-" for key in shown.values())]
        rows.append(list(map(printable, values)))
    return (f"  {line}" for line in aligned(rows))
