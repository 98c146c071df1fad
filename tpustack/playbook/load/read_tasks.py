"""Reads tasks, blocks, handlers, and the files of them that they import."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tpustack.base.yamlfile import YamlMap
from tpustack.playbook.ansible.installation import current
from tpustack.playbook.ansible.plugins import way_out
from tpustack.playbook.load.advice import advice_on
from tpustack.playbook.load.context import LoadContext, keyword_in
from tpustack.playbook.load.included_variables import with_variable_files
from tpustack.playbook.load.read_arguments import read_arguments
from tpustack.playbook.load.read_includes import role_use, with_branches
from tpustack.playbook.load.read_loops import read_loop, read_retry
from tpustack.playbook.load.read_roles import read_role
from tpustack.playbook.load.read_settings import INHERITED_KEYWORDS, names_in, read_settings
from tpustack.playbook.load.spellings import (
    edited,
    modern_task,
    with_modern_state,
    with_plain_assertions,
)
from tpustack.playbook.model import Block, Steps, Task, TaskSettings
from tpustack.playbook.task_types import find_any_task_type, find_task_type, task_type_names
from tpustack.playbook.template.scope import UNKNOWN, NotKnownYet
from tpustack.playbook.template.templating import is_template
from tpustack.playbook.template.values import UndefinedVariable
from tpustack.worker.agent.declare import Failure, TaskType

BLOCK_KEYWORDS = (*INHERITED_KEYWORDS, "notify", "block", "rescue", "always")
TASK_KEYWORDS = (
    *(*INHERITED_KEYWORDS, "loop", "loop_control", "args", "register", "notify"),
    *("changed_when", "failed_when", "until", "retries", "delay", "async", "poll"),
)
HANDLER_KEYWORDS = (*TASK_KEYWORDS, "listen", "together")
_ON_INCLUDES = (
    *("name", "when", "vars", "tags", "args", "loop", "loop_control", "register"),
    *("collections", "ignore_errors", "no_log", "run_once", "timeout"),
)
_STANDS_FOR = {"package": ("apt",), "service": ("systemd", "systemd_service")}


def read_steps(
    context: LoadContext,
    node: Mapping[str, Any],
    key: str,
    outer: TaskSettings,
    are_handlers: bool = False,
) -> Steps:
    steps: list[Task | Block | None] = []
    for entry in context.mappings(node, key):
        before = len(context.problems)
        with context.step(entry), context.at(entry, None):
            modern = modern_task(entry, partial(_action_named, context, entry, outer))
            steps.append(_read_step(context, modern, outer, are_handlers))
        context.play.lacks_handlers += are_handlers and len(context.problems) > before
    return tuple(step for step in steps if step)


def read_file(context: LoadContext, path: Path, outer: TaskSettings, are_handlers: bool) -> Steps:
    with context.inside(path) as document:
        if not isinstance(document, list | None):
            raise Failure(f"{path} must hold a list of tasks.")
        return read_steps(context, {"tasks": document}, "tasks", outer, are_handlers)


def _action_named(context: LoadContext, node: YamlMap, outer: TaskSettings, written: str) -> str:
    own = replace(outer, vars={**outer.vars, **context.variables(node, "vars")})
    try:
        return str(context.scope.with_settings(own).render(written))
    except (NotKnownYet, UndefinedVariable):
        advice = "Write a task for each, with 'when'."
        raise Failure(f"Only a host can tell which task '{written}' is. {advice}") from None


def _read_step(
    context: LoadContext, node: YamlMap, outer: TaskSettings, is_handler: bool
) -> Task | Block | None:
    if action := keyword_in(node, "import_tasks"):
        return _read_import(context, node, action, outer, is_handler)
    if "block" not in node:
        return _read_task(context, node, outer, is_handler)
    context.refuse_other_keys(node, BLOCK_KEYWORDS, "a block")
    if is_handler and (node.get("rescue") or node.get("always")):
        raise Failure("A handler cannot have 'rescue' or 'always'. Use 'include_tasks' for them.")
    inner = read_settings(context, node, outer)
    parts = [read_steps(context, node, key, inner, is_handler) for key in BLOCK_KEYWORDS[-3:]]
    return Block(parts[0], parts[1], parts[2])


def _read_import(
    context: LoadContext, node: YamlMap, action: str, outer: TaskSettings, is_handler: bool
) -> Block | None:
    # Ansible takes a task's other keywords here, and hands none of them down.
    unused = ("args", "register", "listen", "changed_when", "failed_when")
    context.refuse_other_keys(
        node, (*INHERITED_KEYWORDS, "notify", *unused, action), "import_tasks"
    )
    written = node[action]
    if isinstance(written, Mapping):
        context.refuse_other_keys(written, ("file",), "import_tasks")
        written = written.get("file")
    elif isinstance(written, str):
        written = written.removeprefix("file=")
    inner = replace(read_settings(context, node, outer), vars=outer.vars)
    inner = replace(inner, parameters={**outer.parameters, **context.variables(node, "vars")})
    with context.at(node, action):
        path = context.find(written, node, inner)
        return Block(read_file(context, path, inner, is_handler), (), ())
    return None


def _read_task(
    context: LoadContext, node: YamlMap, outer: TaskSettings, is_handler: bool
) -> Task | Block | None:
    before, settings = len(context.problems), read_settings(context, node, outer)
    known = current().collections
    known += [name for name in settings.collections if name not in known]
    found = _find_action(context, node, HANDLER_KEYWORDS if is_handler else TASK_KEYWORDS)
    if found is None:
        return None
    action, task_type = found
    type_name = action.rpartition(".")[2]
    for name in (type_name, *_STANDS_FOR.get(type_name, ())):
        defaults, own = settings.module_defaults.get(name), node.get("args") or {}
        if defaults and isinstance(own, Mapping):
            node = edited(node, "args", args={**defaults, **own})
    node = (with_plain_assertions if type_name == "assert" else with_modern_state)(node, action)
    earlier, listen = len(context.problems), names_in(node, "listen")
    name = str(node.get("name") or ": ".join([*listen[:1], type_name]))
    task_type, args = read_arguments(context, node, action, task_type, settings)
    if context.problems[earlier:] and settings.excuses(node.get("failed_when")):
        type_name, task_type, args = "fail", _failing(context, earlier), {}
    asks = type_name == "pause" and not {"seconds", "minutes"} & args.keys()
    if asks or type_name == "add_host":
        settings = replace(settings, run_once=True)  # once serves all hosts
    task = Task(
        name=name,
        type_name=type_name,
        type=task_type,
        args=args,
        settings=settings,
        position=next(context.positions),
        file=str(node.file),
        line=node.line,
        loop=read_loop(context, node, type_name),
        retry=read_retry(context, node),
        register=context.variable_name(node, "register", None),
        notify=settings.notify,
        listen=listen,
        changed_when=context.conditions(node, "changed_when"),
        failed_when=context.conditions(node, "failed_when"),
        together=context.plain(node, "together", "bool", False),
        async_seconds=context.templated(node, "async", "int", 0),
        poll=context.templated(node, "poll", "int", 1),
        is_named=bool(node.get("name")),
    )
    for key, message in _misuses(node, task, is_handler):
        context.refuse(node, key, message, "unsupported")
    if len(context.problems) > before:
        context.unsound.add((task.file, task.line))
        context.play.lacks_handlers += type_name.endswith("_role")
        return task
    with context.at(node, action):
        return _with_what_it_reads(context, node, task, outer)
    return None


def _failing(context: LoadContext, first: int) -> TaskType:
    """Turns the latest problems into warnings, and into a task that fails with them."""
    found, context.problems[first:] = context.problems[first:], []
    context.warnings += [replace(each, level="warning") for each in found]
    result = {"failed": True, "msg": " ".join(each.message for each in found)}
    return TaskType("", {}, run_here=lambda args, controller: result)


def _with_what_it_reads(
    context: LoadContext, node: YamlMap, task: Task, outer: TaskSettings
) -> Task | Block:
    if context.roles.folders:  # a role's defaults are there to be overridden
        context.included.update(dict.fromkeys(task.names_set(), UNKNOWN))
    if task.type_name == "import_role":
        args = {
            name: context.known_text(value, task.settings) if is_template(value) else value
            for name, value in task.args.items()
        }
        return read_role(context, role_use(node, args, task.settings, True), read_file)
    if task.is_include:
        return with_branches(context, node, task, outer, read_file)
    return with_variable_files(context, task) if task.type_name == "include_vars" else task


def _misuses(node: YamlMap, task: Task, is_handler: bool) -> Iterator[tuple[str | None, str]]:
    kind, settings = task.type_name, task.settings
    for key in TASK_KEYWORDS if task.is_include else ():
        if key in node and key not in _ON_INCLUDES:
            yield key, f"'{key}' is not supported on {kind}. Put it under the argument 'apply'."
    if task.loop and kind in ("meta", "import_role"):
        yield task.loop.keyword, f"A loop is not supported on {kind}. Loop over an include."
    if is_handler and not task.is_named and not task.listen:
        yield None, "A handler needs a 'name', or a topic to 'listen' for."
    if is_handler and (kind.endswith("_role") or task.args.get("action") == "flush_handlers"):
        yield None, f"This {kind} is not supported as a handler. Make it a task, with 'when'."
    sends_files = any(each.type == "source" for each in task.type.arguments.values())
    if (
        task.async_seconds
        and task.poll == 0
        and (
            sends_files
            or task.type.files_in
            or task.type.converse
            or (task.real and task.real.has_action)
        )
    ):
        yield "async", f"{kind} needs the controller, so it cannot be left running. Remove 'poll'."
    if kind == "synchronize" and settings.delegate_to is not None:
        yield "delegate_to", "synchronize copies to or from the controller. Remove 'delegate_to'."
    is_steered = settings.become or settings.timeout or settings.delegate_to is not None
    if kind == "fabric" and (is_steered or "environment" in node or task.async_seconds):
        yield (
            None,
            (
                "'become', 'timeout', 'environment' and 'delegate_to' cannot reach into Python. "
                "Set 'become: false' or 'timeout: 0' here, and use Fabric's sudo() and options."
            ),
        )


def _find_action(
    context: LoadContext, node: YamlMap, keywords: tuple[str, ...]
) -> tuple[str, TaskType] | None:
    keys = [key for key in node if key not in keywords and not str(key).startswith("with_")]
    others = {key: find_task_type(str(key)) for key in keys}
    for key in () if any(others.values()) else keys:
        try:
            others[key] = find_any_task_type(str(key))
        except Failure as error:
            context.refuse(node, key, str(error), "unsupported")
            return None
    actions = [(key, task_type) for key, task_type in others.items() if task_type]
    for key in (key for key, task_type in others.items() if not task_type):
        if actions:
            advice = advice_on(key, keywords, "If it is an argument, indent it further.")
        else:
            advice = advice_on(key, {*task_type_names(), "import_tasks"}, "").rstrip()
            advice += way_out(str(key)) or ("" if advice else " Check its spelling.")
        message = f"'{key}' is not a supported {'keyword' if actions else 'task'}.{advice}"
        context.refuse(node, key, message, "unsupported")
    if len(actions) > 1:
        first, second = actions[0][0], actions[1][0]
        context.refuse(node, second, f"One task has both '{first}' and '{second}'. Split it.")
    if not others:
        context.refuse(node, None, "This task does nothing. Add an action, such as 'command'.")
    return actions[0] if actions else None
