"""A Python that has imported what every module needs, and forks to run each.

It is sent as text, to a Python that has the host's packages, which the agent goes without.
"""

from __future__ import annotations

import atexit
import importlib
import json
import os
import runpy
import site
import sys
import tempfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


_exit_code = 1


def serve(tree: str) -> None:
    """Answers each request with a line for the child's id, and a line for how it ended."""
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.path[:] = [tree, *filter(None, sys.path)]
    importlib.import_module("ansible.module_utils.basic")
    for line in requests:
        request = json.loads(line)
        streams = [tempfile.TemporaryFile(buffering=0) for _ in range(3)]  # noqa: SIM115
        streams[0].write(request["arguments"].encode())
        streams[0].seek(0)
        if not (child := os.fork()):
            os.setsid()
            for number, stream in enumerate(streams):
                os.dup2(stream.fileno(), number)
            for file in (requests, replies, *streams):
                file.close()
            _run(request["name"], tree)
        print(child, file=replies)
        status = os.waitpid(child, 0)[1]
        done: dict[str, object] = {"rc": os.WEXITSTATUS(status) or os.WTERMSIG(status)}
        for name, stream in zip(("stdin", "stdout", "stderr"), streams):
            with stream:
                stream.seek(0)
                if name != "stdin":
                    done[name] = stream.read().decode("utf-8", "surrogateescape")
        print(json.dumps(done), file=replies)


def _run(name: str, tree: str) -> NoReturn:
    global _exit_code
    try:
        importlib.invalidate_caches()
        site.main()  # an earlier task may have installed what this one imports
        sys.argv = [name]
        known = {"_module_fqn": name, "_modlib_path": tree}  # for one that changes its Python
        runpy.run_module(name, known, "__main__", alter_sys=True)
    except SystemExit as ending:
        _exit_code = ending.code if isinstance(ending.code, int) else bool(ending.code)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    sys.exit(_exit_code)


def _skip_the_rest_of_exiting() -> None:
    """A whole exit takes longer than most modules do."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(_exit_code)


if __name__ == "__main__":
    atexit.register(_skip_the_rest_of_exiting)  # the first, and so the last to run
    serve(sys.argv[1])
