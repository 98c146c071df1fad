"""Reads one use of a role: its dependencies, variables, tasks and handlers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tpustack.base.yamlfile import YamlMap
from tpustack.playbook.arguments import convert
from tpustack.playbook.load.context import LoadContext
from tpustack.playbook.load.documents import variable_files_in
from tpustack.playbook.load.read_settings import INHERITED_KEYWORDS, read_settings
from tpustack.playbook.load.spellings import edited, with_become
from tpustack.playbook.model import Block, Role, Steps, Task, TaskSettings
from tpustack.worker.agent.declare import Args, Argument, Controller, Failure, Result, TaskType

ReadFile = Callable[[LoadContext, Path, TaskSettings, bool], Steps]
"""Reads a file of tasks or, if the last argument is true, of handlers."""

PARTS = ("tasks", "vars", "defaults", "handlers")
_CHECKED_TYPES = ("bool", "int", "float", "list")


@dataclass(frozen=True)
class RoleUse:
    name: str
    node: Mapping[str, Any]
    settings: TaskSettings
    """With the keywords and parameters of this use."""
    vars: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """For each of PARTS, the file to read in place of main."""
    may_repeat: bool | None = None
    is_public: bool = True
    validates: bool = True


class _Read(NamedTuple):
    block: Block
    role: Role
    defaults: Mapping[str, Any]
    vars: Mapping[str, Any]
    """Like `defaults`, its own and its dependencies': what the rest of the play may see."""


def read_roles(context: LoadContext, play: YamlMap, outer: TaskSettings, read: ReadFile) -> Steps:
    blocks = []
    for use in _uses(context, play, "roles", outer):
        with context.at(use.node, None):
            blocks.append(read_role(context, use, read))
    return tuple(blocks)


def read_role(context: LoadContext, use: RoleUse, read: ReadFile) -> Block:
    found = _read(context, use, read)
    if use.is_public and not use.settings.is_included:
        context.play.defaults.update(found.defaults)
        context.play.vars.update(found.vars)
        context.play.roles.append(found.role)
    return found.block


def _uses(context: LoadContext, node: YamlMap, key: str, outer: TaskSettings) -> Iterator[RoleUse]:
    entries = node.get(key) or []
    if not isinstance(entries, list):
        context.refuse(node, key, f"'{key}' must be a list: start each role with '- '.")
        return
    for index, entry in enumerate(entries):
        if not isinstance(entry, YamlMap):
            entry = YamlMap({"role": entry})
            entry.file, entry.line = node.file, getattr(entries, "lines", {}).get(index, node.line)
        with context.step(entry), context.at(entry, None):
            entry = with_become(entry)
            # A dependency may be written as Galaxy's requirements are.
            written = entry.get("role") or entry.get("name") or entry.get("src")
            if not isinstance(written, str | int):
                raise Failure("Give a role's name, or a mapping with 'role'.")
            inner = read_settings(context, edited(entry, "vars"), outer)
            given = {k: v for k, v in entry.items() if k not in (*INHERITED_KEYWORDS, "role")}
            inner = replace(inner, parameters={**outer.parameters, **given})
            name = context.known_text(str(written), inner)
            yield RoleUse(name, entry, inner, context.variables(entry, "vars"))


def _read(context: LoadContext, use: RoleUse, read: ReadFile) -> _Read:
    context.play.lacks_handlers += 1  # until they are read
    outer, parent = use.settings, use.settings.role
    sibling = parent.path if parent else None
    name, path = context.roles.find(use.name, context.scope.folders[0], sibling, outer.collections)
    defaults, variables = (_variables(context, path, part, use) for part in ("defaults", "vars"))
    defaults_above, vars_above = (parent.defaults, parent.vars) if parent else ({}, {})
    role = Role(
        name, path, {**defaults_above, **defaults}, {**vars_above, **use.vars, **variables}, parent
    )
    meta, dependencies = YamlMap(), []
    if role.collection:
        outer = replace(outer, collections=(role.collection, *outer.collections))
    for file in _files(path / "meta", None):
        with context.inside(file) as document:
            if not isinstance(document, YamlMap | None):
                raise Failure(f"{file} must hold a mapping.")
            meta = document or meta
            named = map(str, context.plain(meta, "collections", "list", ()))
            outer = replace(outer, collections=(*named, *outer.collections))
            for each in _uses(context, meta, "dependencies", replace(outer, role=role)):
                with context.at(each.node, None):
                    dependencies.append(_read(context, replace(each, is_public=False), read))
    lent_defaults = {key: value for each in dependencies for key, value in each.defaults.items()}
    lent_vars = {key: value for each in dependencies for key, value in each.vars.items()}
    own_keys = {key: value for key, value in use.node.items() if key not in ("role", "name")}
    role = replace(
        role,
        defaults={**lent_defaults, **role.defaults},
        vars={**vars_above, **lent_vars, **variables, **use.vars},
        identity=repr([path, sorted(own_keys.items(), key=repr), use.files]),
        may_repeat=context.plain(meta, "allow_duplicates", "bool", False)
        if use.may_repeat is None
        else use.may_repeat,
        is_public=use.is_public and outer.is_included,
    )
    settings = replace(outer, role=role)
    own: Steps = tuple(_validation(context, use, meta, settings))
    for file in _files(path / "tasks", use.files.get("tasks")):
        own += read(context, file, settings, False)
    for file in _files(path / "handlers", use.files.get("handlers")):
        context.play.handlers += read(context, file, replace(settings, notify=()), True)
    context.play.lacks_handlers -= 1
    steps = (*(each.block for each in dependencies), Block(own, (), (), role))
    return _Read(Block(steps, (), ()), role, lent_defaults | defaults, lent_vars | variables)


def _files(folder: Path, name: str | None, stem: str = "main") -> list[Path]:
    """One file; none if the role has no such part; or those of a folder of variables."""
    for suffix in (".yml", ".yaml", ".json", ""):
        if (path := folder / f"{name or stem}{suffix}").is_file():
            return [path]
        if path.is_dir() and folder.name in ("vars", "defaults"):
            return variable_files_in(path)
    if name not in (None, "main"):
        raise Failure(f"The role {folder.parent.name} has no {folder.name}/{name}.yml.")
    return []


def _variables(context: LoadContext, role: Path, part: str, use: RoleUse) -> dict[str, Any]:
    """Their templates are read only when they are used: a role has many that a play never uses."""
    files = _files(role / part, use.files.get(part))
    return {key: value for file in files for key, value in context.variables_in(file).items()}


def _validation(
    context: LoadContext, use: RoleUse, meta: YamlMap, settings: TaskSettings
) -> Iterator[Task]:
    """A task that checks the variables which the role declares, if it does."""
    assert settings.role
    for file in _files(settings.role.path / "meta", None, "argument_specs"):
        with context.inside(file) as document:
            meta = document if isinstance(document, YamlMap) else meta
    entry = use.files.get("tasks", "main")
    spec: Any = meta
    for key in ("argument_specs", entry, "options"):
        spec = spec.get(key) if isinstance(spec, Mapping) else None
    if use.validates and isinstance(spec, Mapping):
        task_type = TaskType("", {}, run_here=partial(_validate, spec))
        always = replace(settings, tags=settings.tags | {"always"})
        name = f"Validating arguments against arg spec '{entry}'"
        place = (next(context.positions), str(meta.file), meta.line)
        yield Task(name, "validate_argument_spec", task_type, {}, always, *place)


def _validate(options: Mapping[str, Any], args: Args, controller: Controller) -> Result:
    mistakes = []
    for name, option in options.items():
        option = option if isinstance(option, Mapping) else {}
        kind, choices = option.get("type", "str"), option.get("choices") or ()
        value = controller.variable(name, None)
        declared = Argument(
            kind if kind in _CHECKED_TYPES or (kind == "str" and choices) else "raw",
            "",
            required=bool(option.get("required")),
            choices=() if kind == "list" else list(map(str, choices)) if kind == "str" else choices,
        )
        try:
            convert(name, value, declared)
        except Failure as error:
            mistakes.append(str(error))
    if mistakes:
        raise Failure(" ".join(mistakes))
    return {}
