"""Holds every run of a program to the rule for destructive edits, under plain Pulumi too.

The engine asks no provider before it deletes, but it deletes only after the program has ended
well. So the program compares what it declared with the stack's state, and may end in an error.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import json
import os
import shutil
import subprocess
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ParamSpec

import pulumi

from tpustack.base.pulumi_files import folder_of
from tpustack.engine.last_good import StateFile
from tpustack.engine.losses import DeclaredResource, Review, review, review_user
from tpustack.engine.state import SLICE, State
from tpustack.spec.tpu import default_name

from .plugin import is_started_by_engine
from .shared_keys import key_of

_P = ParamSpec("_P")
_SETTLED = ("ready", "pending", "released")
_guards: weakref.WeakKeyDictionary[Any, Guard] = weakref.WeakKeyDictionary()


def guarded(build: Callable[_P, None]) -> Callable[_P, None]:
    """For the constructor of a component: the stack's guard learns of all that it declares."""

    @functools.wraps(build)
    def watched(*args: _P.args, **keys: _P.kwargs) -> None:
        stack = pulumi.runtime.get_root_resource()
        if stack is None or not is_started_by_engine():
            return build(*args, **keys)
        if stack not in _guards:
            _guards[stack] = Guard()
        guard = _guards[stack]
        call = inspect.signature(build).bind(*args, **keys)
        options = pulumi.ResourceOptions(transformations=[guard.watch])
        call.arguments["opts"] = pulumi.ResourceOptions.merge(call.arguments.get("opts"), options)
        try:
            return build(*call.args, **call.kwargs)
        except BaseException:
            guard.is_cut_short = True
            raise

    return watched


def recorded_machines() -> dict[str, set[str]] | BaseException:
    """Within a `guarded` constructor. It blocks, since names must be known to declare anything."""
    stack = pulumi.runtime.get_root_resource()
    return _guards[stack].machines() if stack and stack in _guards else {}


class Guard:
    def __init__(self) -> None:
        self.is_cut_short = False
        self._watched: dict[int, pulumi.ResourceTransformationArgs] = {}
        stack = pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack()
        self._state = ThreadPoolExecutor(1).submit(read_own_state, *stack)
        # Pulumi awaits an export once the program's body has run, and stores none that is None.
        pulumi.export("tpustack:guard", self)

    def __await__(self) -> Generator[Any, None, None]:
        return self._judge().__await__()

    def machines(self) -> dict[str, set[str]] | BaseException:
        return self._state.exception() or self._state.result().machines()

    def watch(
        self, args: pulumi.ResourceTransformationArgs
    ) -> pulumi.ResourceTransformationResult | None:
        if not isinstance(args.resource, pulumi.CustomResource):
            return None
        if self._watched.setdefault(id(args.resource), args) is not args or args.type_ != SLICE:
            return None
        access: Any = args.props["access"]
        known = pulumi.Output.all(access["user"], args.props.get("enabled"))
        user: pulumi.Output[Any] = known.apply(lambda both: self._checked_user(args.name, *both))
        inputs = {**args.props, "access": {**access, "user": user}}
        return pulumi.ResourceTransformationResult(inputs, args.opts)

    async def _checked_user(self, name: str, user: str, enabled: bool | None) -> str:
        if enabled is not False:
            _pronounce(review_user(await self._recorded(), name, user))
        return user

    async def _judge(self) -> None:
        if self.is_cut_short:  # what it did not get to declare is not being removed
            return
        state = await self._recorded()
        declared: list[DeclaredResource] = []
        while more := list(self._watched.values())[len(declared) :]:  # an `apply` may add some
            declared += [await _answer(each) for each in more]
        if problem := self._state.exception():
            pulumi.log.warn(f"What this run deletes was not checked: {problem}")
        _pronounce(review(state, declared, is_preview=pulumi.runtime.is_dry_run()))

    async def _recorded(self) -> State:
        try:
            return await asyncio.wrap_future(self._state)
        except OSError:
            return State({})


def read_own_state(owner: str, project: str, stack: str) -> State:
    """A program inherits the engine's settings, and an export needs neither lock nor passphrase."""
    backend = folder_of(os.environ.get("PULUMI_BACKEND_URL", ""), Path())
    if backend and backend.is_absolute():
        saved = StateFile(backend / ".pulumi", project, stack).read()
        if saved is not None:
            return saved
    if owner != "organization":  # the word of a backend that has none
        stack = f"{owner}/{project}/{stack}"
    program = shutil.which("pulumi") or "pulumi"
    done = subprocess.run(
        [program, "stack", "export", "--non-interactive", f"--stack={stack}"],
        input=b"",
        capture_output=True,
    )
    if done.returncode:
        raise OSError(f"`pulumi stack export` failed: {done.stderr.decode(errors='replace')}")
    return State(json.loads(done.stdout))


async def _answer(args: pulumi.ResourceTransformationArgs) -> DeclaredResource:
    resource: Any = args.resource
    id = await _known(resource.id if args.opts.id is None else args.opts.id)
    phase = await _known(resource.phase) if hasattr(resource, "phase") else "ready"
    # Past an error, the engine answers with unknowns, or with the outputs of a half-made resource.
    is_well = id and (phase in _SETTLED if args.type_ == SLICE else phase not in (None, "failed"))
    tpu = {}
    if args.type_ == SLICE:
        for name in ("project", "name", "key", "network", "serviceAccount"):
            tpu[name] = await _known(args.props.get(name))
        tpu["isUnnamed"] = tpu["name"] == default_name(pulumi.get_stack(), tpu["key"])
        tpu["key"] = key_of(tpu["key"])
    return DeclaredResource(
        await _known(resource.urn),
        args.type_,
        id,
        is_read=args.opts.id is not None,
        is_imported=args.opts.import_ is not None,
        has_failed=not is_well and not pulumi.runtime.is_dry_run(),
        tpu=tpu,
    )


async def _known(value: Any) -> Any:
    """None for what is unknown."""
    return await pulumi.Output.from_input(value).future()


def _pronounce(found: Review) -> None:
    for warning in found.warnings:
        pulumi.log.warn(warning)
    if found.refusals:
        raise pulumi.RunError("\n".join([*found.refusals, "Nothing was deleted."]))
