from __future__ import annotations

import os
from dataclasses import asdict

from tpustack.base.errors import ExitCode
from tpustack.base.waiting import signals_calling
from tpustack.cli.common import JsonOption, StackOption, print_json


def _leave(_: object) -> None:
    if os.isatty(2):
        os.write(2, b"\n")  # or the prompt would follow the ^C
    os._exit(ExitCode.INTERRUPTED)


def status(stack: StackOption = None, as_json: JsonOption = False) -> None:
    """Show whether all is well, and what it costs: each TPU as the cloud reports it now."""
    # It only reads, so Ctrl-C need not wait for calls that hang.
    with signals_calling(_leave, "SIGINT"):
        from tpustack.ops.display.status import status_text
        from tpustack.ops.status import status as read_status

        report = read_status(stack)
    if as_json:
        print_json(asdict(report))
    else:
        print(status_text(report))
