"""A TPU's declared jobs, for `status`. No worker is asked."""

from __future__ import annotations

from dataclasses import InitVar, dataclass

from tpustack.base.errors import TpustackError
from tpustack.engine.state import JOB, Json, State


@dataclass
class JobStatus:
    state: str
    """`unknown` if its record could not be read."""
    run_id: str | None
    attempt: int | None
    words: InitVar[str] = ""

    def __post_init__(self, words: str) -> None:
        self._words = words  # no field, and so no part of the JSON

    def __str__(self) -> str:
        return self._words


def jobs_on(tpu: Json, state: State, *, has_workers: bool) -> dict[str, JobStatus]:
    own = (job.outputs for job in state.of(JOB) if job.inputs["tpu"]["name"] == tpu["name"])
    return {job["name"]: _status_of(job, has_workers) for job in own}


def _status_of(job: Json, has_workers: bool) -> JobStatus:
    from tpustack.jobs.progress import headline, progress_of

    try:
        found = progress_of(job)
    except TpustackError as error:
        return JobStatus("unknown", None, None, f"Job '{job['name']}' is unknown. {error}")
    state, reason = found.state, found.reason
    if state == "running" and not has_workers and not job.get("otherCopies"):
        state = "interrupted"
    if found.run_id and not reason:
        reason = f"attempt {found.attempt} of run {found.run_id}"
    words = headline(found.name, state, reason, found.last_lines)
    return JobStatus(state, found.run_id, found.attempt, words)
