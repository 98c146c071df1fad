"""A playbook after loading, and its plays."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tpustack.base.errors import BadInput, Problem, suggest
from tpustack.playbook.ansible.installation import Ansible
from tpustack.playbook.inventory import LOCAL_NAMES, Inventory, VariableFiles
from tpustack.playbook.local_files import checksum
from tpustack.playbook.model import (
    BUILTIN_FOLDER,
    Steps,
    Task,
    TaskSettings,
    tasks_in,
    with_each_task,
)
from tpustack.playbook.secrets import Secret
from tpustack.worker.agent.declare import Failure


@dataclass(frozen=True)
class Play:
    position: int
    end: int
    """The position of its last round of handlers."""
    folders: tuple[Path, ...]
    """Its own; for a built-in, then that of the file which uses it."""
    hosts: Any
    """A pattern, or a template that gives one."""
    vars: Mapping[str, Any] = field(repr=False)
    steps: Steps
    handlers: tuple[Task, ...]
    gathering: Task | None
    """Gathers the facts that the playbook mentions, if there are any."""
    settings: TaskSettings = field(default_factory=TaskSettings, repr=False)
    defaults: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Those of its roles."""
    data: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Its name and its roles' names, as variables."""
    variable_files: VariableFiles = field(default_factory=dict, repr=False)
    late_vars_files: tuple[Task, ...] = ()
    """Those whose names differ between hosts."""
    serial: Any = ()
    order: str = "inventory"
    max_fail_percentage: float | None = None
    force_handlers: bool = False

    def with_each_task(self, change: Callable[[Task], Task]) -> Play:
        handlers = [each for each in with_each_task(self.handlers, change) if type(each) is Task]
        return replace(self, steps=with_each_task(self.steps, change), handlers=tuple(handlers))

    def tasks(self) -> list[Task]:
        return [*tasks_in(self.steps), *tasks_in(self.handlers)]

    def notified_by(self, topic: str) -> list[str]:
        """The last handler of that name, and all that listen for it."""
        named = [each for each in self.handlers if topic in each.handler_names][-1:]
        listening = {
            each.handler_names[:2][-1]: each for each in self.handlers if topic in each.listen
        }
        return [each.name for each in (*named, *listening.values())]

    @cached_property
    def handler_names(self) -> frozenset[str]:
        return frozenset(handler.name for handler in self.handlers)

    @cached_property
    def has_handlers_that_notify(self) -> bool:
        return any(task.notify for task in tasks_in(self.handlers))

    @cached_property
    def can_halt(self) -> bool:
        """Whether one host's failure can stop the others."""
        is_fatal = any(task.settings.any_errors_fatal for task in self.tasks())
        return is_fatal or self.max_fail_percentage is not None


class Prompt(NamedTuple):
    text: str
    default: Any
    is_private: bool
    confirms: bool
    encrypt: Callable[[str], str] | None


@dataclass(frozen=True)
class Packages:
    """What a mirror must hold. The members of each pip list resolve together."""

    pip: list[list[str]]
    apt: list[str]


@dataclass(frozen=True)
class Playbook:
    name: str
    folder: Path
    content_digest: str
    variables: Mapping[str, Any] = field(repr=False)
    plays: tuple[Play, ...]
    needs: tuple[Mapping[str, Any], ...]
    """What its tasks install, as far as that is known before they run."""
    documents: frozenset[Path]
    """Its own file, and those of its imports, includes and variables."""
    used_files: frozenset[Path]
    """What its tasks copy, render or call."""
    reads_hostvars: bool
    ansible: Ansible = field(repr=False, compare=False)
    inventory: Inventory = field(default_factory=Inventory)
    roles: Mapping[str, Path] = field(default_factory=dict)
    """The folders of those that are not beside the playbook, by the names that it uses."""
    secrets: tuple[Secret, ...] = ()
    """What its vaults hold."""
    prompts: Mapping[str, Prompt] = field(default_factory=dict, repr=False)
    """The variables of `vars_prompt` that were not given."""
    warnings: tuple[Problem, ...] = ()
    """One of level `error`, such as a key that this machine lacks, keeps it from running."""
    hosts_files: frozenset[Path] = frozenset()
    """Those in group_vars/ and host_vars/."""

    @cached_property
    def digest(self) -> str:
        """Of its content, its files and its variables other than secrets. The same in any clone."""
        try:
            files = sorted((path.name, checksum(path)) for path in self.used_files)
        except Failure as error:
            raise BadInput(f"Playbook {self.name}: {error}") from None
        return hashlib.sha256(ascii([self.content_digest, files]).encode()).hexdigest()

    def files(self) -> list[Path]:
        """Every file of the user's that it reads on the controller."""
        files = self.documents | self.used_files | self.hosts_files
        return sorted(path for path in files if BUILTIN_FOLDER not in path.parents)

    def tasks(self) -> list[Task]:
        return [task for play in self.plays for task in play.tasks()]

    @property
    def uses_localhost(self) -> bool:
        delegates = [task.settings.delegate_to for task in self.tasks() if not task.type.run_here]
        return any(each in LOCAL_NAMES for each in (*delegates, *(p.hosts for p in self.plays)))

    def task_names(self) -> list[str]:
        return [task.name for task in self.tasks() if not task.is_implicit]

    def checked_tags(self, tags: Iterable[str]) -> list[str]:
        """A misspelt tag would select nothing, and the run would look like a success."""
        known = {tag for task in self.tasks() for tag in task.settings.tags}
        chosen = [tag.strip() for tag in tags]
        for tag in chosen:
            if tag not in known | {"all", "always", "never", "tagged", "untagged"}:
                raise BadInput(f"No task in {self.name} has the tag '{tag}'.{suggest(tag, known)}")
        return chosen

    def pins(self) -> dict[str, str]:
        return {name: spec for need in self.needs for name, spec in need.get("pins", {}).items()}

    def packages(self) -> Packages:
        pip = dict.fromkeys(tuple(group) for need in self.needs for group in need.get("pip", ()))
        apt = {name for need in self.needs for name in need.get("apt", ())}
        return Packages([list(group) for group in pip], sorted(apt))
