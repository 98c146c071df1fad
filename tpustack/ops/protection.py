"""What `destroy` refuses before it starts. It runs no program, so the file is read here."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from tpustack.base.errors import BadInput, TpustackError
from tpustack.base.stack_file import stack_document
from tpustack.engine.handle import Stack
from tpustack.engine.losses import BUCKET, DISK
from tpustack.engine.state import CLAIM, SLICE, State, name_in


def refuse_to_destroy(stack: Stack, state: State) -> None:
    """Pulumi would remove whatever depends on a protected resource before it refuses."""
    file = stack.project.stack_file(stack.name)
    if names := _protected_in_state(state):
        verb, advice = "protects", f"Remove `protect: true` from {file}, run `tpustack up`"
    elif names := [f"TPU {key}" for key, tpu in _entries(stack, "tpus") if tpu.get("protect")]:
        verb, advice = "protects", f"Remove `protect: true` from {file}"
    elif names := _kept_only_in_file(stack, state):
        verb, advice = "keeps", "No `up` has applied that yet. Run `tpustack up`"
    else:
        return
    raise TpustackError(
        f"Nothing was destroyed, because stack '{stack.name}' {verb}:\n"
        + "".join(f"  {name}\n" for name in names)
        + f"{advice}, then destroy again."
    )


def _protected_in_state(state: State) -> list[str]:
    """A TPU's own record counts too: the provider heeds it even after `pulumi state unprotect`."""
    tpus = [
        r
        for r in state.resources
        if r.type == SLICE and (r.is_protected or r.outputs.get("protect"))
    ]
    names = [f"TPU {tpu.outputs.get('key') or tpu.outputs.get('name')}" for tpu in tpus]
    others = [r for r in state.resources if r.is_protected and r.type != SLICE]
    return names + [str(r) for r in others if not (names and r.type == CLAIM)]


def _kept_only_in_file(stack: Stack, state: State) -> list[str]:
    """The entries that keep, or name as `existing`, what the state would still delete."""
    kept = []
    for section, kind in (("buckets", BUCKET), ("disks", DISK)):
        doomed = {
            r.name.removeprefix(f"{name_in(r.parent or '')}-"): r.outputs.get("name")
            for r in state.resources
            if r.type == kind and r.is_inside("tpustack:index:Storage")
            if not r.is_retained and not r.is_external
        }
        for key, entry in _entries(stack, section):
            existing, keep = entry.get("existing"), entry.get("keep", True)
            if existing in doomed.values() if existing else keep and key in doomed:
                kept.append(f"{section}.{key}")
    return kept


def _entries(stack: Stack, section: str) -> list[tuple[str, dict[str, Any]]]:
    """What is written down, applied or not. The file may be broken or gone."""
    with suppress(BadInput, KeyError, TypeError, AttributeError):
        entries = stack_document(stack.project.stack_file(stack.name))[section].items()
        return [(key, entry) for key, entry in entries if isinstance(entry, dict)]
    return []
