from __future__ import annotations

import json
import os

from ..agent.background import record_path
from ..agent.declare import Args, Argument, Context, Failure, Result, TaskType


def run(args: Args, context: Context) -> Result:
    if context.check:  # in which the task was not started
        return {"skipped": True, "finished": 1}
    path = record_path(args["jid"])
    if not os.path.isfile(path):
        message = f"There is no job '{args['jid']}'. Ask as the user who started it."
        raise Failure(message, started=1, finished=1)
    if args["mode"] == "cleanup":
        os.unlink(path)
        return {"ansible_job_id": args["jid"], "erased": path}
    with open(path) as file:
        return dict(json.load(file))


TASK = TaskType(
    "Ask after a task that was started with `async` and `poll: 0`.",
    {
        "jid": Argument("str", "The `ansible_job_id` of that task's result.", required=True),
        "mode": Argument(
            "str", "`cleanup` removes its record.", default="status", choices=("status", "cleanup")
        ),
    },
    run=run,
)
