"""What can be known of a play's tasks with no host: bad arguments, packages and files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tpustack.base.errors import Problem
from tpustack.playbook import local_files
from tpustack.playbook.arguments import TRUE_WORDS, bind
from tpustack.playbook.inventory import LOCAL_NAMES
from tpustack.playbook.load.foresee import Alternatives, possible_files
from tpustack.playbook.model import BUILTIN_FOLDER, Task
from tpustack.playbook.plays import Play
from tpustack.playbook.template import templating
from tpustack.playbook.template.scope import NotKnownYet, Scope
from tpustack.playbook.template.values import Locked, UndefinedVariable
from tpustack.worker.agent.declare import Failure

_FILE_LOOKUP = re.compile(
    r"""\b(?:lookup|query|q)\(\s*['"](?:ansible\.builtin\.)?(file|template)['"]\s*,"""
    r"""\s*['"]([^'"]+)['"]\s*[,)]"""
)


class TaskAnalysis:
    def __init__(
        self, problems: list[Problem], later: list[Problem], alternatives: Alternatives
    ) -> None:
        self.problems = problems
        self._later = later
        self.makes_files = False
        """Whether a task writes on the controller, so that a file may yet appear."""
        self._alternatives = alternatives
        self._scanned: set[object] = set()
        self.needs: list[Mapping[str, Any]] = []
        self.files: set[Path] = set()
        self.named: set[Path] = set()
        """As `files`, but with each folder in place of what it holds."""
        self.templates: dict[Path, str] = {}

    def note_file(self, path: Path, is_template: bool = False) -> None:
        self.named.add(path)
        self.files.update(local_files.files_in(path))
        if is_template and path not in self.templates:
            self.templates[path] = local_files.read_text(path)

    def start_play(self, play: Play) -> None:
        self._scanned.clear()
        self.makes_files |= play.hosts in LOCAL_NAMES

    def visit(self, task: Task, scope: Scope) -> None:
        self.makes_files |= (
            task.type_name == "fetch"
            or task.args.get("mode") == "pull"
            or task.settings.delegate_to in LOCAL_NAMES
        )
        scope = scope.for_task(task)
        for item in scope.foreseen_items(task.loop):
            try:
                self._find_files(task, item)
                self._check_arguments(task, item)
            except NotKnownYet:
                continue
            except Failure as error:
                self._report(task, error)
        written = [task.args, task.loop and task.loop.items, task.settings.vars]
        if (key := (scope.folders, len(self.templates))) not in self._scanned:
            self._scanned.add(key)
            written += [scope.play_vars, scope.defaults, *self._alternatives]
            written += self.templates.values()
        texts = [*templating.templates_in(written), *map(str, task.settings.when)]
        for kind, name in _FILE_LOOKUP.findall(" ".join(texts)):
            with suppress(Failure):
                self.note_file(scope.find(name, f"{kind}s"), kind == "template")

    def _check_arguments(self, task: Task, scope: Scope) -> None:
        try:
            args = bind(task.type, scope.arguments_of(task))
        except Failure:
            may_not_run = task.settings.when or task.loop or task.settings.role
            if any(templating.templates_in(task.args)) and may_not_run:
                return  # it may never run with these values
            raise
        with suppress(Failure, NotKnownYet):
            if not scope.holds(task.settings.when):
                return  # it never runs, so it installs nothing
        if task.type.needs:
            self.needs.append(task.type.needs(args))
        if task.type.survey:
            self.needs.append(task.type.survey(args, scope))

    def _find_files(self, task: Task, scope: Scope) -> None:
        with suppress(Failure, NotKnownYet):
            if str(scope.render(task.args.get("remote_src"))).lower() in TRUE_WORDS:
                return
        declared = [(task.args.get(name), each.type) for name, each in task.type.arguments.items()]
        for written, kind in (
            task.type.files_in(dict(task.args)) if task.type.files_in else declared
        ):
            if kind in local_files.SUBFOLDERS and written:
                for path in self._candidates(task, written, kind, scope):
                    self.note_file(path, kind == "template")
                    if kind == "template" and not task.real:
                        scope.compile_file(path)

    def _candidates(self, task: Task, written: Any, kind: str, scope: Scope) -> Iterator[Path]:
        subfolder = local_files.SUBFOLDERS[kind]
        try:
            name = scope.render(written)
        except (Failure, NotKnownYet):
            found = possible_files(task, written, subfolder, scope, self._alternatives)
            yield from (path for path in found if kind == "source" or path.is_file())
            return
        may_be_elsewhere = task.real or "remote_src" in task.args or self.makes_files
        may_be_elsewhere = may_be_elsewhere or task.settings.ignore_errors
        if task.settings.when or task.settings.is_included or may_be_elsewhere:
            with suppress(Failure):  # it fails only if the task is reached
                yield scope.find(str(name), subfolder)
        else:
            yield scope.find(str(name), subfolder)

    def _report(self, task: Task, error: Failure) -> None:
        if isinstance(error, UndefinedVariable | Locked):
            return  # it fails only if the task is reached
        if is_foreign := Path(task.file).parent != BUILTIN_FOLDER:
            problem = Problem("bad-argument", f"{task.type_name}: {error}", task.file, task.line)
        else:
            problem = Problem("bad-variable", f"Playbook {Path(task.file).stem}: {error}")
        is_on_a_branch = task.settings.role and task.settings.is_included
        if isinstance(error, local_files.MissingFile) and (
            task.settings.role or error.is_of_machine
        ):
            self._later.append(problem)  # the user is to supply it: the playbook itself is sound
        elif is_foreign and (task.settings.excuses(task.failed_when) or is_on_a_branch):
            self._later.append(replace(problem, level="warning"))
        elif problem not in self.problems:
            self.problems.append(problem)
