"""One stack in its backend."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path

from tpustack.base.errors import TpustackError
from tpustack.base.notices import Notify, to_stderr
from tpustack.base.pulumi_files import folder_of
from tpustack.engine.backend import StateBackend, choose_backend, without_password
from tpustack.engine.deployments import StateLocation, deployed_stacks
from tpustack.engine.last_good import StateFile
from tpustack.engine.project import Project, find_project
from tpustack.engine.project_file import ProjectFile
from tpustack.engine.runner import Pulumi, PulumiFailed
from tpustack.engine.state import State
from tpustack.reconcile.stores import Store, store_beside

NO_SUCH_STACK = "no stack named"


@dataclass(frozen=True)
class Stack:
    project: Project
    name: str
    backend: StateBackend
    pulumi: Pulumi
    notify: Notify

    @property
    def flag(self) -> str:
        return f"--stack={self.name}"

    @property
    def location(self) -> StateLocation:
        return StateLocation(self.project.name, self.name, str(self.project.root), self.backend.url)

    @property
    def store(self) -> Store:
        return store_beside(self.backend.url, self.project.root)

    @property
    def stamp(self) -> str:
        return stamp_of(self.backend.url, self.project, self.name)

    @property
    def state_file(self) -> StateFile | None:
        return StateFile.of(self.backend.url, self.project, self.name)

    def export(self, *, secrets: bool = False) -> State | None:
        """The state, or None if the backend has no such stack."""
        flags = ["--show-secrets"] if secrets else []
        if self.state_file:
            self.state_file.repair(self.notify)
        try:
            return State(json.loads(self.pulumi.capture("stack", "export", self.flag, *flags)))
        except PulumiFailed as failure:
            if NO_SUCH_STACK in failure.stderr:
                return None
            raise

    def read_state(self, *, secrets: bool = False) -> State:
        """The state, empty before the first `up`. A name with neither file nor state is a typo."""
        state = self.export(secrets=secrets)
        deployed = deployed_stacks(self.project)
        if state is None and self.name not in {*self.project.stack_names(), *deployed}:
            raise self.project.no_such_stack(self.name, deployed)
        return state or State({})

    def create_if_missing(self) -> None:
        if self.export() is not None:
            return
        # Without the flag, Pulumi would put a passphrase in place of the key that the file names.
        provider = ProjectFile.read(self.project.root).secrets_provider(self.name)
        flags = [f"--secrets-provider={provider}"] if provider else []
        self.pulumi.capture("stack", "init", self.flag, *flags)
        self.notify(f"Created stack '{self.name}' in {self.backend}.")


def stamp_of(backend: str, project: Project, stack: str) -> str:
    """Changes whenever state in a local backend does. Empty for others: asking them is slow."""
    folder = folder_of(backend, project.root)
    files = sorted(folder.glob(f".pulumi/stacks/**/{stack}.json*")) if folder else []
    found = [file.stat() for file in files if file.suffix in (".json", ".gz")]
    return " ".join(f"{each.st_mtime_ns}:{each.st_size}" for each in found)


def open_stack(project: Project, name: str, notify: Notify) -> Stack:
    backend = choose_backend(project, notify)
    stack = Stack(project, name, backend, Pulumi.prepare(project.root, backend, notify), notify)
    last_seen = deployed_stacks(project).get(name)
    if last_seen and last_seen.backend != backend.url:
        _follow_change_of_backend(stack, last_seen)
    return stack


def open_deployed_stack(
    name: str | None, start: Path | None = None, notify: Notify = to_stderr
) -> Stack:
    """For commands that work from state alone, when the file may be broken or gone."""
    project = find_project(start)
    return open_stack(project, project.name_stack(name, deployed_stacks(project)), notify)


def _follow_change_of_backend(stack: Stack, last_seen: StateLocation) -> None:
    """Refuses to treat a stack as new while its TPUs are recorded in another backend."""
    old_url = without_password(last_seen.backend)
    here = stack.export()
    if here and not here.is_empty:
        stack.notify(f"Stack '{stack.name}' was last in {old_url}. Using it in {stack.backend}.")
        stack.location.remember()
    elif _is_empty_in(last_seen, stack):
        last_seen.forget()
    else:
        raise TpustackError(
            f"Stack '{stack.name}' was brought up with its state in {old_url}, but Pulumi is now "
            f"set to {stack.backend}, which knows nothing of its TPUs.\n"
            f"To go on as before, or to destroy it, set PULUMI_BACKEND_URL={old_url}\n"
            "To move it, use `tpustack pulumi -- stack export --show-secrets` there, then "
            "`stack init` and `stack import` here.\n"
            f"If you mean to have a second, separate stack, delete {last_seen.file}."
        )


def _is_empty_in(last_seen: StateLocation, stack: Stack) -> bool:
    folder = folder_of(last_seen.backend, Path(last_seen.root))
    if folder and not folder.is_dir():
        return False  # Perhaps a disk that is not mounted.
    environment = {**stack.pulumi.environment, "PULUMI_BACKEND_URL": last_seen.backend}
    pulumi = replace(stack.pulumi, environment=environment)
    try:
        state = replace(stack, backend=StateBackend(last_seen.backend), pulumi=pulumi).export()
    except PulumiFailed:
        return False
    return state is None or state.is_empty
