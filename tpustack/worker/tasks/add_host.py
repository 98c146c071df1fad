from __future__ import annotations

import re

from ..agent.declare import Args, Controller, Failure, Result, TaskType

_NAMES, _GROUPS = ("name", "hostname", "host"), ("groups", "group", "groupname")


def check(args: Args) -> None:
    if not any(args.get(key) for key in _NAMES):
        raise Failure("The argument 'name' is required.")


def run_here(args: Args, controller: Controller) -> Result:
    name = next(str(args[key]) for key in _NAMES if args.get(key))
    groups: object = next((args[key] for key in _GROUPS if args.get(key)), [])
    listed = groups if isinstance(groups, list) else str(groups).split(",")
    variables = {key: value for key, value in args.items() if key not in _NAMES + _GROUPS}
    if with_port := re.fullmatch(r"([^:]+):(\d+)", name):
        name, port = with_port[1], variables.get("ansible_port", int(with_port[2]))
        variables = {"ansible_port": port, "ansible_ssh_port": port, **variables}
    added = {"host_name": name, "groups": [str(each).strip() for each in listed]}
    return {"add_host": {**added, "host_vars": variables}}


TASK = TaskType(
    "Add the host `name` to `groups`, for later plays. Other arguments are its variables.",
    {},
    check=check,
    run_here=run_here,
    open_arguments=True,
)
