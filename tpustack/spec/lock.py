"""The file beside a stack that holds its exact versions, and keeping it up to date."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tpustack.base.errors import BadInput
from tpustack.catalog.images import Image, image_of
from tpustack.playbook.venv.plan import LOCK_VARIABLE, VenvPlan, venv_plans
from tpustack.playbook.venv.resolver import resolve
from tpustack.spec.environment import EnvironmentSpec
from tpustack.spec.loading import LoadedEnvironment
from tpustack.spec.lock_file import LockEntry, lock_path, read_lock, write_lock
from tpustack.worker.venv.contents import choose_python

Say = Callable[[str], object]


@dataclass(frozen=True)
class Venv:
    """One venv of one TPU, as its workers will make it."""

    plans: tuple[VenvPlan, ...]
    python: str
    platform: str

    @property
    def declarations(self) -> tuple[str, ...]:
        return tuple(sorted({plan.digest for plan in self.plans}))

    def find_in(self, entries: list[LockEntry]) -> LockEntry | None:
        key = (self.declarations, self.python)
        return next((each for each in entries if (each.declarations, each.python) == key), None)


def venvs_of(environment: LoadedEnvironment, key: str) -> Iterator[Venv]:
    """For the image of each of its choices."""
    choices = environment.spec.tpus[key].choices
    for image in dict.fromkeys(image_of(each.resolved_runtime) for each in choices):
        yield from _venvs_on(image, environment, key)


def _venvs_on(image: Image, environment: LoadedEnvironment, key: str) -> Iterator[Venv]:
    own = os.environ.get("TPUSTACK_WORKER_PYTHON") or image.python
    if not own.startswith("3.") or not own.split(".")[1].isdecimal():
        raise BadInput(f"TPUSTACK_WORKER_PYTHON must be a version such as 3.12, not '{own}'.")
    usual = f"x86_64-manylinux_{image.glibc.replace('.', '_')}"
    platform = os.environ.get("TPUSTACK_WORKER_PLATFORM") or usual
    plans = list({plan.digest: plan for plan in venv_plans(environment.playbooks[key])}.values())
    for name in dict.fromkeys(plan.name for plan in plans):
        same = [plan for plan in plans if plan.name == name]
        are_parts = len({plan.part for plan in same}) == len(same)  # else they are alternatives
        for group in [same] if are_parts else [[plan] for plan in same]:
            python = choose_python(own, group[0].pythons)
            yield Venv(tuple(group), ".".join(python.split(".")[:2]), platform)


def update_lock(
    environment: LoadedEnvironment, *, write: bool, upgrade: bool = False, say: Say
) -> list[LockEntry]:
    """Resolves what is not locked yet, or with `upgrade` everything. Returns every entry."""
    path = lock_path(environment.path)
    old = read_lock(path)
    entries = entries_for(environment, old, upgrade, say)
    if entries != old:
        if write:
            write_lock(path, entries)
        say(f"Wrote {path.name}. Commit it." if write else f"`up` would write {path.name}.")
    return entries


def entries_for(
    environment: LoadedEnvironment, old: list[LockEntry], upgrade: bool, say: Say
) -> list[LockEntry]:
    venvs = [venv for key in environment.spec.tpus for venv in venvs_of(environment, key)]
    current: list[LockEntry] = []
    for venv in venvs:
        if not venv.find_in(current):
            kept = None if upgrade else venv.find_in(old)
            current.append(kept or _resolved(venv, old, upgrade, say))
    # Those for another Python stay, so that a rehearsal and the real thing can share the file.
    others = [
        entry
        for entry in old
        if any(entry.declarations == venv.declarations for venv in venvs)
        and not any(venv.find_in([entry]) for venv in venvs)
    ]
    return merged(others, current)


def merged(older: list[LockEntry], newer: list[LockEntry]) -> list[LockEntry]:
    entries = {(each.venv, each.declarations, each.python): each for each in (*older, *newer)}
    return [entries[key] for key in sorted(entries)]


def locked_spec(
    environment: LoadedEnvironment, *, write: bool, say: Say = lambda text: None
) -> EnvironmentSpec:
    if os.environ.get("TPUSTACK_SKIP_PLAYBOOKS", "").lower() in ("", "0", "false"):
        entries = update_lock(environment, write=write, say=say)
    else:
        entries = read_lock(lock_path(environment.path))
    return with_lock(environment, entries)


def with_lock(environment: LoadedEnvironment, entries: list[LockEntry]) -> EnvironmentSpec:
    """Its spec, in which the playbooks that make venvs are given their locked versions."""
    tpus = {}
    for key, tpu in environment.spec.tpus.items():
        declared = environment.playbooks[key][
            len(environment.playbooks[key]) - len(tpu.playbooks) :
        ]
        uses = []
        for use, playbook in zip(tpu.playbooks, declared, strict=True):
            digests = {plan.digest for plan in venv_plans([playbook])}
            lock = _lock_variable(digests, list(venvs_of(environment, key)), entries)
            given = {**use.variables, LOCK_VARIABLE: lock}
            uses.append(replace(use, variables=given) if lock else use)
        tpus[key] = tpu.model_copy(update={"playbooks": uses})
    return environment.spec.model_copy(update={"tpus": tpus})


def _lock_variable(
    digests: set[str], venvs: list[Venv], entries: list[LockEntry]
) -> dict[str, dict[str, dict[str, str]]]:
    lock: dict[str, dict[str, dict[str, str]]] = {}
    for entry in entries:
        if any(entry.declarations == venv.declarations for venv in venvs):
            for digest in sorted(digests.intersection(entry.declarations)):
                lock.setdefault(digest, {})[entry.python] = entry.pins
    return lock


def _resolved(venv: Venv, old: list[LockEntry], upgrade: bool, say: Say) -> LockEntry:
    name = venv.plans[0].name
    related = [entry for entry in old if entry.venv == name]
    related.sort(key=lambda e: (e.python == venv.python, e.declarations == venv.declarations))
    before = related[-1].pins if related else {}
    pins = resolve(venv.plans, venv.python, venv.platform, {} if upgrade else before)
    moved = [
        f"{package} {before[package].lstrip('= @')} -> {pin.lstrip('= @')}"
        for package, pin in pins.items()
        if before.get(package, pin) != pin
    ]
    say("; ".join([f"Venv {name}: {len(pins)} packages for Python {venv.python}", *moved]) + ".")
    return LockEntry(name, venv.declarations, venv.python, pins)
