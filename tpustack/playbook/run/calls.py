"""From a task to what the agent is asked to do, and from its answer to the task's result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from tpustack.playbook import vault
from tpustack.playbook.arguments import OMIT, as_environment, bind, convert_to
from tpustack.playbook.local_files import Offers
from tpustack.playbook.model import Task, TaskSettings
from tpustack.playbook.run.controller import Controller
from tpustack.playbook.run.recorder import Result
from tpustack.playbook.secrets import Masker
from tpustack.playbook.template.scope import Scope
from tpustack.playbook.template.values import UndefinedVariable
from tpustack.worker.agent.declare import Failure


class Mode(NamedTuple):
    check: bool
    diff: bool
    environment: Mapping[str, str]
    mask: Masker
    offers: Offers
    connect: Callable[[str], Any]
    """The Fabric connection to a host, by its name."""
    keeps_login: bool = False
    """Whether `remote_user` is passed over, as it is for a host that has `ansible_user`."""


@dataclass
class Attempt:
    """A task, or one item of its loop. It has a call to make, or a result already."""

    scope: Scope
    call: dict[str, Any] | None = None
    result: Result | None = None


def failure(error: object) -> Result:
    return {**getattr(error, "fields", {}), "changed": False, "failed": True, "msg": str(error)}


def item_scopes(task: Task, scope: Scope) -> list[Scope]:
    """Raises Failure if the loop cannot be worked out."""
    try:
        return scope.items(task.loop) if task.loop else [scope]
    except UndefinedVariable:
        if scope.holds(task.settings.when):
            raise
        return []


def plan(task: Task, scope: Scope, mode: Mode) -> Attempt:
    try:
        if not scope.holds(task.settings.when):
            return Attempt(scope, result={"changed": False, "skipped": True})
        if task.settings.check_mode is not None:
            mode = mode._replace(check=setting(task, scope, "check_mode", "bool"))
        args = bind(task.type, scope.arguments_of(task))
        controller = Controller(scope, mode.check, mode.connect, mode.offers)
        if task.type.run_here:
            result = {"changed": False, "failed": False, **task.type.run_here(args, controller)}
            return Attempt(scope, result=judge(task, scope, result))
        args.update(_offered(task, args, scope, mode.offers))
        if task.type.prepare:
            args = task.type.prepare(args, controller)
        call = _call(task, args, scope, mode)
        if task.real and not task.real.has_action:
            from tpustack.playbook.run.real_tasks import module_call

            call = module_call(task.real, call, scope, mode.offers)
        return Attempt(scope, call=call)
    except Failure as error:
        return Attempt(scope, result=failure(error))


def _offered(task: Task, args: dict[str, Any], scope: Scope, offers: Offers) -> dict[str, Any]:
    return {
        name: _offer(scope.find(args[name], "files"), args[name].endswith(("/", "/.")), offers)
        for name, argument in task.type.arguments.items()
        if argument.type == "source" and args[name] is not None and not args.get("remote_src")
    }


def _offer(path: Path, contents_only: bool, offers: Offers) -> dict[str, Any]:
    source = offers.offer(path, contents_only)
    if not _is_vault(path, source["checksum"]):
        return source
    checksum, size = offers.offer_data(vault.read_text(path).encode(errors="surrogateescape"))
    return {**source, "checksum": checksum, "size": size, "is_secret": True}


@lru_cache(maxsize=4096)
def _is_vault(path: Path, checksum: str) -> bool:
    return vault.is_vault(path)


def _call(task: Task, args: dict[str, Any], scope: Scope, mode: Mode) -> dict[str, Any]:
    environment: dict[str, str] = {}
    for layer in task.settings.environment:
        environment.update(as_environment(convert_to("dict", "environment", scope.render(layer))))
    diff = mode.diff if task.settings.diff is None else setting(task, scope, "diff", "bool")
    for name, value in {**mode.environment, **environment}.items():
        if not name or "=" in name or "\0" in name + value:
            raise Failure(f"The environment cannot hold {name!r}, or its value.")
    timeout, background = setting(task, scope, "timeout", "int"), False
    if task.async_seconds and (seconds := _seconds(scope, "async", task.async_seconds)) > 0:
        background = _seconds(scope, "poll", task.poll) == 0
        timeout = seconds if background or timeout <= 0 else min(seconds, timeout)
    is_hidden = (diff or task.real) and (task.settings.no_log or _holds_secret(args, mode.mask))
    return {
        **({"no_log": bool(is_hidden)} if task.real else {}),  # or its arguments go to the journal
        **({"background": True} if background else {}),
        "task": task.worker_task,
        "args": args,
        "env": dict(mode.environment),
        "environment": environment,
        "user": _user(task, scope, mode),
        "timeout": min(max(timeout, 0), 2**31 - 1),
        "check": mode.check,
        # The old side of a diff may hold an earlier secret, which no mask knows.
        "diff": diff and not is_hidden,
        "brief": task.register is None,
    }


def _holds_secret(args: dict[str, Any], mask: Masker) -> bool:
    sources = (value for value in args.values() if isinstance(value, dict))
    return mask.finds_any(args) or any("is_secret" in source for source in sources)


def _seconds(scope: Scope, name: str, written: Any) -> int:
    return int(convert_to("int", name, scope.render(written)))


def _user(task: Task, scope: Scope, mode: Mode) -> str | None:
    """As in Ansible, a variable comes before the keyword."""

    def chosen(name: str, kind: str) -> Any:
        if scope.is_written(variable := f"ansible_{name}"):
            return convert_to(kind, variable, scope.lookup(variable))
        return setting(task, scope, name, kind)

    if chosen("become", "bool"):
        method = setting(task, scope, "become_method", "str")
        if method.removeprefix("ansible.builtin.") != "sudo":
            raise Failure(f"'become_method: {method}' is not supported. Only sudo is.")
        return str(chosen("become_user", "str"))
    if task.settings.remote_user is None or mode.keeps_login:
        return None
    return setting(task, scope, "remote_user", "str") or None


def setting(task: Task, scope: Scope, name: str, kind: str) -> Any:
    written = getattr(task.settings, name)
    if type(written).__name__ == kind and kind != "str":
        return written
    value = scope.render(written)
    if value == OMIT or (value is None and name == "delegate_to"):
        value = getattr(TaskSettings(), name) or ("" if kind == "str" else 0)
    return convert_to(kind, name, value)


def judge(task: Task, scope: Scope, result: Result) -> Result:
    """Applies `changed_when` and `failed_when`."""
    result = (
        {"started": 1, "finished": 1, "ansible_job_id": "", **result}
        if task.async_seconds
        else dict(result)
    )
    for stream in ("stdout", "stderr"):
        if task.register and stream in result:
            result[f"{stream}_lines"] = result[stream].splitlines()
    if result.get("skipped") or "timedout" in result:
        return result
    scope = scope.with_data({task.register: result}) if task.register else scope
    try:
        if task.changed_when:
            result["changed"] = scope.holds(task.changed_when)
        if task.failed_when:
            result["failed"] = result["failed_when_result"] = scope.holds(task.failed_when)
            if result["failed"]:
                result.setdefault("msg", "Its failed_when condition holds.")
    except Failure as error:
        result.update(failed=True, msg=f"{result.get('msg', '')} {error}".strip())
    return result


def combine(task: Task, attempts: list[Attempt], replies: list[Result]) -> Result:
    remaining = iter(replies)
    results = [
        attempt.result or judge(task, attempt.scope, next(remaining)) for attempt in attempts
    ]
    return summarize(task, [attempt.scope for attempt in attempts], results)


def summarize(task: Task, scopes: list[Scope], results: list[Result]) -> Result:
    if task.loop is None:
        return results[0]
    for scope, result in zip(scopes, results, strict=True):
        item = result[task.loop.variable] = scope.local_data[task.loop.variable]
        if result.get("failed"):
            with suppress(Failure):
                result["label"] = item if task.loop.label is None else scope.render(task.loop.label)
    failed = any(result.get("failed") for result in results)
    return {
        **({"unreachable": True} if any(each.get("unreachable") for each in results) else {}),
        "results": results,
        "changed": any(result["changed"] for result in results),
        "failed": failed,
        "skipped": all(result.get("skipped") for result in results),
        "msg": "One or more items failed" if failed else "All items completed",
    }
