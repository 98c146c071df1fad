"""Tidies up after a Pulumi run that was killed: its lock and its pending operations."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tpustack.base.errors import TpustackError
from tpustack.engine.handle import Stack, open_deployed_stack
from tpustack.engine.locks import LockOwner, holders_on_disk
from tpustack.engine.state import State


@contextmanager
def dead_lock_cleared(stack: Stack, holders: list[LockOwner]) -> Iterator[None]:
    """Clears a lock that only dead processes of this host hold, for the run inside the block."""
    from filelock import FileLock, Timeout

    who = ", ".join(map(str, holders)) or "another run"
    refusal = TpustackError(
        f"Stack '{stack.name}' is locked by {who}. Wait for that run to end. "
        f"If you are sure that it is dead, run `tpustack unlock -s {stack.name}`."
    )
    if not holders or not all(holder.is_dead for holder in holders):
        raise refusal
    # `pulumi cancel` removes every lock, so two of us must not both act on the same dead one.
    turn_file = stack.location.file.with_suffix(".lock")
    turn_file.parent.mkdir(exist_ok=True)
    try:
        turn = FileLock(turn_file).acquire(timeout=0)
    except Timeout:
        raise refusal from None
    with turn:
        stack.notify(f"That lock was left by {who}, which is no longer running. Clearing it.")
        _clear_lock(stack)
        yield


def unlock(stack: str | None = None) -> str:
    """Clears the lock, whoever holds it, unless that is a live process here. Returns the name."""
    opened = open_deployed_stack(stack)
    for holder in holders_on_disk(opened):
        if holder.is_local and not holder.is_dead and _may_be_pulumi(holder.pid):
            raise TpustackError(
                f"Stack '{opened.name}' is locked by {holder}, which is still running. "
                "Stop it first: two runs at once would corrupt the state."
            )
    if opened.read_state().document:
        _clear_lock(opened)
    return opened.name


def _may_be_pulumi(pid: int) -> bool:
    """After a reboot, the number in an old lock can belong to any program."""
    import psutil

    with suppress(psutil.Error):
        return "pulumi" in psutil.Process(pid).name()
    return True


def _clear_lock(stack: Stack) -> None:
    stack.pulumi.capture("cancel", "--yes", stack.flag)
    settle_pending_operations(stack, stack.read_state())


def settle_pending_operations(stack: Stack, state: State) -> None:
    """Drops the pending operations, unless one is the only trace of something in the cloud.

    Ours never are: whatever a Slice made carries its Claim's id, and is found again by that.
    """
    if not state.pending_operations:
        return
    untracked = [r for r in state.unfinished_creations() if not r.type.startswith("tpustack:")]
    if untracked:
        stack.notify(
            "warning: An earlier run was killed while creating these. They may exist in the cloud, "
            "where `up` would collide with them and `destroy` would leave them:\n"
            + "".join(f"  {resource}\n" for resource in untracked)
            + f"`tpustack pulumi -- refresh -s {stack.name}` asks, for each, "
            "whether to import or forget it."
        )
        return
    document = json.dumps(state.without_pending_operations())
    stack.pulumi.capture("stack", "import", stack.flag, stdin=document.encode())
    stack.notify("Cleared the operations that a killed run left pending.")
