"""`lookup()` and `query()`: what a template may read on the controller."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from tpustack.base.errors import suggest
from tpustack.playbook import local_files
from tpustack.playbook.ansible import plugins
from tpustack.playbook.template.first_found import first_found
from tpustack.worker.agent.declare import Failure


class Files(plugins.Variables, Protocol):
    """The files that a template can reach."""

    def find(self, name: str, subfolder: str) -> Path: ...

    def read_text(self, name: str) -> str: ...

    def render_file(self, path: Path) -> str: ...


def _env(files: Files, name: str, default: Any = "") -> list[Any]:
    return [os.environ.get(name, default)]


def _file(files: Files, name: str, rstrip: bool = True, lstrip: bool = False) -> list[Any]:
    text = files.read_text(name)
    text = text.rstrip() if rstrip else text
    return [text.lstrip() if lstrip else text]


def _fileglob(files: Files, pattern: str) -> list[Any]:
    for folder in local_files.places("files", files.folders):
        if found := [path for path in local_files.globbed(pattern, folder) if path.is_file()]:
            return list(map(str, found))
    return []


_PLUGINS: dict[str, Callable[..., list[Any]]] = {
    "dict": lambda files, mapping: [{"key": key, "value": mapping[key]} for key in mapping],
    "env": _env,
    "file": _file,
    "fileglob": _fileglob,
    "template": lambda files, name: [files.render_file(files.find(name, "templates"))],
}


def check(name: str) -> None:
    """Raises Failure unless the lookup is ours or Ansible's."""
    short = name.removeprefix("ansible.builtin.")
    if short not in (*_PLUGINS, "first_found") and not plugins.exists("lookup", name):
        advice = suggest(short, _PLUGINS) + plugins.way_out(name)
        raise Failure(f"The lookup '{name}' is not supported.{advice}")


def is_ours(name: str, options: Iterable[str]) -> bool:
    short = name.removeprefix("ansible.builtin.")
    if own := _PLUGINS.get(short):
        return set(options) <= set(own.__code__.co_varnames[2 : own.__code__.co_argcount])
    return short == "first_found"


def run(files: Files, name: str, terms: Sequence[Any], /, **options: Any) -> list[Any]:
    """Any lookup, by name: ours if it takes these options, or else Ansible's."""
    if name.removeprefix("ansible.builtin.") == "first_found":
        return first_found(files, terms, options)
    if is_ours(name, options):
        own = _PLUGINS[name.removeprefix("ansible.builtin.")]
        return [value for term in terms for value in own(files, term, **options)]
    check(name)
    return plugins.look_up(files, name, terms, options)


def function(files: Files, called: str) -> Callable[..., Any]:
    def look_up(
        name: str, /, *terms: Any, wantlist: bool = called != "lookup", **options: Any
    ) -> Any:
        found = run(files, name, terms, **options)
        if wantlist:
            return found
        if not found:
            return None if options.get("errors") in ("ignore", "warn") else found
        if len(found) == 1:
            return found[0]
        return ",".join(found) if all(isinstance(value, str) for value in found) else found

    return look_up
