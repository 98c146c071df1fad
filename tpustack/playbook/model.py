"""Tasks after loading: checked, with what blocks, roles and plays hand down already applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tpustack.playbook.ansible.tasks import RealTask
from tpustack.playbook.arguments import OMIT
from tpustack.worker.agent.declare import TaskType

BUILTIN_FOLDER = Path(import_module("tpustack.playbooks").__path__[0])
SSH_CONNECTIONS = ("ssh", "smart", "paramiko", "paramiko_ssh")

Conditions = tuple[str | bool, ...]
Steps = tuple["Task | Block", ...]


@dataclass(frozen=True)
class Role:
    """One use of a role, with what it has from its dependencies and from the roles around it."""

    name: str
    path: Path
    defaults: Mapping[str, Any] = field(repr=False)
    vars: Mapping[str, Any] = field(repr=False)
    parent: Role | None = None
    identity: str = field(default="", repr=False)
    """Of uses with the same identity, a play runs only one."""
    may_repeat: bool = False
    is_public: bool = False
    """For an included role: whether the tasks after it see its variables."""

    @cached_property
    def collection(self) -> str | None:
        is_full = self.name.count(".") > 1 and "/" not in self.name
        return ".".join(self.name.split(".")[:2]) if is_full else None

    @cached_property
    def chain(self) -> tuple[Role, ...]:
        return (self, *(self.parent.chain if self.parent else ()))

    @cached_property
    def folders(self) -> tuple[Path, ...]:
        return tuple(role.path for role in self.chain)

    @cached_property
    def data(self) -> Mapping[str, Any]:
        data: dict[str, Any] = {"role_name": self.path.name, "role_path": str(self.path)}
        if self.collection:
            data["ansible_collection_name"] = self.collection
        if self.parent:
            data["ansible_parent_role_names"] = [role.name for role in self.parent.chain]
            data["ansible_parent_role_paths"] = list(map(str, self.parent.folders))
        return {**data, "ansible_role_name": self.name}


@dataclass(frozen=True)
class TaskSettings:
    """The keywords that a task inherits."""

    when: Conditions = ()
    tags: frozenset[str] = frozenset()
    environment: tuple[Any, ...] = ()
    """Mappings, or templates that give one; the outermost first."""
    become: Any = False
    become_user: Any = "root"
    become_method: Any = "sudo"
    timeout: Any = 0
    ignore_errors: Any = False
    ignore_unreachable: Any = False
    no_log: bool = False
    run_once: bool = False
    delegate_to: Any = None
    check_mode: Any = None
    diff: Any = None
    vars: Mapping[str, Any] = field(default_factory=dict, repr=False)
    parameters: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The `vars` of imports and includes, which come before facts and registered results."""
    is_included: bool = False
    remote_user: Any = None
    delegate_facts: Any = False
    any_errors_fatal: bool = False
    throttle: int = 0
    notify: tuple[str, ...] = ()
    """A block's, for the tasks that have none of their own."""
    module_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    collections: tuple[str, ...] = ()
    """Where a short name is looked for first."""
    role: Role | None = None

    def excuses(self, failed_when: object) -> bool:
        """Whether a play can succeed with a faulty task: roles hold tasks for other systems."""
        is_ignored = self.ignore_errors is True or failed_when in (False, (False,))
        return is_ignored or bool(self.role and self.when)


class Loop(NamedTuple):
    keyword: str
    items: Any
    variable: str
    index_variable: str | None
    label: Any
    pause: Any
    is_extended: bool = False
    break_when: Conditions = ()
    subfolder: str = "files"
    """Where `with_first_found` looks first."""


class Retry(NamedTuple):
    until: Conditions
    retries: Any
    delay: Any


@dataclass(frozen=True)
class Task:
    name: str
    type_name: str
    type: TaskType
    args: Mapping[str, Any] = field(repr=False)
    settings: TaskSettings
    position: int
    """Rises through the playbook, in the order in which tasks can run."""
    file: str
    line: int | None
    loop: Loop | None = None
    retry: Retry | None = None
    register: str | None = None
    notify: tuple[str, ...] = ()
    listen: tuple[str, ...] = ()
    changed_when: Conditions = ()
    failed_when: Conditions = ()
    together: bool = False
    """For a handler: if any worker of a TPU notifies it, all of them start it at once."""
    branches: Mapping[Path, Steps | str] = field(default_factory=dict, repr=False)
    """For an include: the tasks of each file or `role_key` it could choose, or what is wrong."""
    async_seconds: Any = 0
    poll: Any = 1
    is_named: bool = True
    is_implicit: bool = False
    """The play's own work, such as gathering facts: neither shown nor counted."""

    @cached_property
    def folder(self) -> Path:
        return Path(self.file).parent

    @cached_property
    def real(self) -> RealTask | None:
        """Its type, if that is a module of Ansible's."""
        return self.type if isinstance(self.type, RealTask) else None

    @cached_property
    def worker_task(self) -> str | None:
        """The file in worker/tasks that runs it, if a host has a part in it."""
        return "_ansible" if self.real else self.type_name if self.type.run else None

    @cached_property
    def folders(self) -> tuple[Path, ...]:
        """Where its files are looked for, ahead of the play's folders."""
        role = self.settings.role
        return (*role.folders, self.folder, role.path / "tasks") if role else (self.folder,)

    @cached_property
    def handler_names(self) -> tuple[str, ...]:
        """A role's handler is also known without its role."""
        role = self.settings.role
        short = self.name.removeprefix(f"{role.name} : ") if role else self.name
        return (self.name, short, f"{role.path.name} : {short}") if role else (short,)

    @cached_property
    def is_include(self) -> bool:
        return self.type_name in ("include_tasks", "include_role")

    @cached_property
    def gathers_facts(self) -> bool:
        return self.type_name in ("setup", "gather_facts")

    @cached_property
    def is_stepwise(self) -> bool:
        """Whether the controller must see each call's result before it makes the next."""
        if self.type.run_here or self.retry or self.settings.delegate_to is not None:
            return True
        if self.type.converse or self.settings.ignore_unreachable:
            return True
        if self.real and self.real.has_action:
            return True
        reads_itself = self.register and self.register in repr([self.settings.when, self.args])
        return bool(self.loop and (self.loop.pause or self.loop.break_when or reads_itself))

    def names_set(self) -> list[str]:
        """As far as they are known at load."""
        facts = list(self.args) if self.type_name == "set_fact" else []
        loop = self.loop if self.is_include else None
        turns = [loop.variable, loop.index_variable] if loop else []
        return [name for name in (*facts, *turns, self.register) if name]

    def may_set(self, name: str) -> bool:
        if self.real and self.real.sets_facts:
            return True
        return name == self.register or (self.gathers_facts and name.startswith("ansible_"))

    def is_selected(self, tags: frozenset[str], skipped: frozenset[str]) -> bool:
        own = self.settings.tags
        if skipped and not self.is_implicit:
            is_skipped = skipped & {*own, "tagged" if own else "untagged"}
            if is_skipped or ("all" in skipped and "always" not in own):
                return False
        if own & tags or "always" in own:
            return True
        if "never" in own:
            return False
        return not tags or bool(tags & {"all", "tagged" if own else "untagged"})


class Block(NamedTuple):
    steps: Steps
    rescue: Steps
    always: Steps
    role: Role | None = None
    """Given if the steps are that role's own tasks."""


def without_suffix(name: object) -> str:
    return str(name).removesuffix(".yml").removesuffix(".yaml")


def role_key(args: Mapping[str, Any]) -> Path:
    """Tells apart what an `include_role` can choose, by its arguments."""
    files = (args.get(f"{part}_from") for part in ("tasks", "vars", "defaults", "handlers"))
    names = ("main" if name in (None, OMIT) else without_suffix(name) for name in files)
    return Path(str(args["name"]), *names)


def tasks_in(steps: Iterable[Task | Block]) -> Iterator[Task]:
    for step in steps:
        if isinstance(step, Task):
            yield step
            for branch in step.branches.values():
                yield from tasks_in(() if isinstance(branch, str) else branch)
        else:
            yield from tasks_in(step.steps + step.rescue + step.always)


def with_each_task(steps: Steps, change: Callable[[Task], Task]) -> Steps:
    def changed(step: Task | Block) -> Task | Block:
        if isinstance(step, Block):
            steps, rescue, always = (with_each_task(part, change) for part in step[:3])
            return Block(steps, rescue, always, step.role)
        branches = {
            path: branch if isinstance(branch, str) else with_each_task(branch, change)
            for path, branch in step.branches.items()
        }
        return change(replace(step, branches=branches) if branches else step)

    return tuple(map(changed, steps))
