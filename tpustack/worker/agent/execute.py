"""Runs one call of a task in this process, and turns whatever happens into a result."""

from __future__ import annotations

import os
import signal

from .declare import Context, Failure, Result
from .search_paths import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..wire import Link


_BRIEF_CHARACTERS = 1 << 16


class TimedOut(BaseException):
    """Not an Exception, so that no task swallows it."""


def _time_out(*_: object) -> None:
    raise TimedOut


def execute(call: dict[str, Any], before_change: Callable[[], None], link: Link) -> Result:
    context = Context(call["check"], call["diff"], before_change, link)
    context.is_registered = not call["brief"]
    if call.get("background") and not call["check"]:
        return _start_in_background(call, context, link)
    environment = {**expanded(call["env"]), **call["environment"]}
    saved = {name: os.environ.get(name) for name in environment}
    signal.signal(signal.SIGALRM, _time_out)
    try:
        try:
            os.environ.update(environment)
            result = _run_in_time(call, context) if call["timeout"] else _run(call, context)
        finally:
            _restore_environment(saved)
    except TimedOut:
        message = f"It did not finish within {call['timeout']} s, and was stopped."
        result = {"failed": True, "msg": message, "timedout": {"period": call["timeout"]}}
    except Exception as error:
        result = failed_result(error)
    for stream in ("stdout", "stderr") if call["brief"] else ():
        if result.get(stream):
            result[stream] = result[stream][-_BRIEF_CHARACTERS:]
    if not call["check"]:
        importer: Any = __spec__.loader
        importer.keep_compiled()
    if context.diffs:
        result["diff"] = context.diffs
    return {"changed": context.changed, "failed": False, **result}


def _start_in_background(call: dict[str, Any], context: Context, link: Link) -> Result:
    from .background import start

    try:
        if fetch := getattr(_module_of(call), "fetch_ahead", None):
            fetch(call["args"], context)
        context.change()
        return start(lambda: execute({**call, "background": False}, lambda: None, link))
    except Exception as error:
        return {"changed": False, **failed_result(error)}


def failed_result(error: Exception) -> Result:
    if isinstance(error, Failure):
        return {**error.fields, "failed": True, "msg": str(error)}
    if isinstance(error, OSError):
        return {"failed": True, "msg": str(error)}
    import traceback

    message = f"The task broke, which is a bug in tpustack: {error!r}"
    return {"failed": True, "msg": message, "stderr": traceback.format_exc()}


def _run_in_time(call: dict[str, Any], context: Context) -> Result:
    from ..processes import adopt_orphans, descendants, kill

    earlier = descendants()
    adopt_orphans()  # so that a timeout or a hang-up reaches even what has left its session
    try:
        try:
            signal.alarm(call["timeout"])
            return _run(call, context)
        finally:
            signal.alarm(0)
    except (TimedOut, SystemExit, KeyboardInterrupt):
        kill(lambda: descendants(spared=earlier), patience=2)
        raise
    finally:
        adopt_orphans(False)


def _module_of(call: dict[str, Any]) -> Any:
    return __import__(f"tpustack.worker.tasks.{call['task']}", fromlist=["TASK"])


def _run(call: dict[str, Any], context: Context) -> Result:
    task = _module_of(call).TASK
    args = call["args"]
    for name, argument in task.arguments.items():
        if argument.type in ("path", "source") and isinstance(args.get(name), str):
            args[name] = os.path.expanduser(os.path.expandvars(args[name]))
    return task.run(args, context) or {}


def _restore_environment(saved: dict[str, str | None]) -> None:
    for name, value in saved.items():
        if value is not None:
            os.environ[name] = value
        elif name in os.environ:
            del os.environ[name]
