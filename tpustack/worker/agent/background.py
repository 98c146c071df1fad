"""`async` with `poll: 0`: the task goes on in a process of its own, and leaves a record."""

from __future__ import annotations

import json
import os

from .declare import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable


def record_path(job: str) -> str:
    """Where Ansible keeps it too."""
    return os.path.join(os.path.expanduser("~/.ansible_async"), os.path.basename(job))


def start(work: Callable[[], Result]) -> Result:
    job = f"j{int.from_bytes(os.urandom(5), 'big')}.{os.getpid()}"
    path = record_path(job)
    started = {"started": 1, "finished": 0, "ansible_job_id": job, "results_file": path}
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    _write(path, started)
    if child := os.fork():
        os.waitpid(child, 0)
        return {**started, "changed": True, "failed": False}
    try:
        os.setsid()
        if not os.fork():
            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nowhere, stream)
            # It must hold neither the connection nor the turn to change this host.
            os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)
            _write(path, {**started, **work(), "finished": 1})
    finally:
        os._exit(0)


def _write(path: str, record: Result) -> None:
    from ..atomic import write_whole

    write_whole(path, json.dumps(record), durable=False)
