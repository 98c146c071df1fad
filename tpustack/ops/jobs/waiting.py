"""`job wait`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tpustack.base.errors import TpustackError, Unreachable
from tpustack.base.notices import Notify
from tpustack.google.errors import UNANSWERED, CloudError
from tpustack.jobs.progress import headline, progress_of
from tpustack.jobs.remote import ask, on_all, raise_any
from tpustack.jobs.survey import describe, survey
from tpustack.ops.jobs.sites import JobSite, declaring, hosts_of
from tpustack.ssh.connections import Connections

_LOOK_EVERY_SECONDS = 2
_LOOKS_FOR_EACH_READING_OF_STATE = 30


class Ending(NamedTuple):
    state: str
    words: str


def by_records(
    name: str, sites: Sequence[JobSite], reread: Callable[[], Sequence[JobSite]], notify: Notify
) -> list[Ending]:
    """Until a declared job has ended on every TPU that declares it. No worker is asked."""
    said = ""
    while groups := declaring(name, sites):
        for _ in range(_LOOKS_FOR_EACH_READING_OF_STATE):
            try:
                found = [progress_of(group[0].jobs[name]) for group in groups]
                if all(each.has_ended for each in found):
                    return [Ending(each.state, str(each)) for each in found]
                news = str(next(each for each in found if not each.has_ended))
            except CloudError as error:
                if error.cause not in UNANSWERED:
                    raise
                news = str(error)
            if news != said:
                notify(said := news)
            time.sleep(_LOOK_EVERY_SECONDS)
        try:
            sites = reread()  # an `up` may have changed the job
        except TpustackError as error:
            notify(f"warning: {error}")
    raise TpustackError(f"'{name}' is no longer declared.")


def on_workers(name: str, sites: Sequence[JobSite], connections: Connections) -> list[Ending]:
    """For a job that was started by hand, and so is lost with its workers."""
    found = survey(hosts_of(sites), connections)
    found.require(name)
    hosts = list(found.jobs[name])
    try:
        raise_any(found.errors)
        ends = on_all(
            hosts, lambda host: ask(host, connections, "await_end", name=name), connections
        )
    except Unreachable as error:
        return [Ending("interrupted", f"Job '{name}' is not known to have finished. {error}")]
    jobs = describe(name, dict(zip(hosts, ends, strict=True)))
    return [Ending(job["state"], headline(name, job["state"], job["reason"], ())) for job in jobs]
