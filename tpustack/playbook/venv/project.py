"""Reads what a Python project needs, from its pyproject.toml and uv.lock. Runs none of its code."""

from __future__ import annotations

import functools
import os
import posixpath
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tpustack.base.errors import BadInput, suggest
from tpustack.base.yamlfile import read_text
from tpustack.playbook.local_files import checksum
from tpustack.worker.agent.declare import Failure

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_EXPORT = ("export", "--frozen", "--offline", "--no-default-groups", "--no-header", "--no-annotate")


@dataclass(frozen=True)
class Project:
    folder: Path
    name: str
    source: str
    """The file that its `lines` come from, as the user would name it."""
    declared: tuple[Requirement, ...]
    """What pyproject.toml asks for, with the chosen extras."""
    lines: tuple[str, ...]
    """For a requirements file: those, or with a uv.lock all that it pins."""
    options: tuple[str, ...]
    overrides: tuple[str, ...]
    local: tuple[str, ...]
    """Its own packages, as lines such as `-e .`."""
    builders: tuple[str, ...]
    """What builds it."""
    pythons: SpecifierSet
    usual_python: str | None
    is_locked: bool = False

    def needs_on(self, python: str) -> list[Requirement]:
        """On a worker with that Python, with no markers. Each keeps the extras asked of it."""
        extras = {canonicalize_name(each.name): each.extras for each in self.declared}
        found = [Requirement(line.partition(" --hash=")[0]) for line in self.lines]
        found = [each for each in found if _applies(each, python)]
        for each in found:
            each.extras, each.marker = extras.get(canonicalize_name(each.name), set()), None
        return found


def find_project(args: Mapping[str, Any], base: Path) -> Project | None:
    """`editable` is sent too, unless it names a folder that only the worker has."""
    written = args["project"] or args["editable"]
    if args["project"] and args["editable"]:
        raise Failure("Give 'project' or 'editable', not both.")
    folder = Path(os.path.abspath(base / os.path.expanduser(written or "")))
    is_here = any((folder / name).is_file() for name in ("pyproject.toml", "setup.py"))
    if not args["project"] and not (is_here and written and written[0] not in "~/$"):
        if args["extras"]:
            raise Failure("'extras' are those of a 'project', and there is none.")
        return None
    if not is_here:
        raise Failure(f"There is no pyproject.toml in '{written}'. The path starts at {base}.")
    files = (folder / name for name in ("pyproject.toml", "uv.lock", ".python-version"))
    version = tuple(file.is_file() and checksum(file) for file in files)
    extras = tuple(map(canonicalize_name, args["extras"]))
    return _read(folder, written, extras, bool(args["editable"]), version)


@functools.lru_cache(maxsize=32)
def _read(
    folder: Path, written: str, extras: tuple[str, ...], is_package: bool, version: object
) -> Project:
    """Cached by the `version` of its files, since every host asks."""
    source = posixpath.normpath(f"{written}/pyproject.toml")
    try:
        project = _declared(folder, source, extras, is_package)
    except BadInput as error:
        raise Failure(f"{error.problems[0].file}: {error.problems[0].message}") from None
    except ValueError as error:  # of TOML, and of a requirement
        raise Failure(f"{source}: {str(error).splitlines()[0]}") from None
    except (TypeError, AttributeError, KeyError):
        raise Failure(
            f"{source}: [project] or [tool.uv] holds a value of the wrong kind."
        ) from None
    return _as_locked(project, extras) if (folder / "uv.lock").is_file() else project


def _declared(folder: Path, source: str, extras: Sequence[str], is_package: bool) -> Project:
    file, pinned = folder / "pyproject.toml", folder / ".python-version"
    document = tomllib.loads(read_text(file)) if file.is_file() else {}
    table, uv = document.get("project", {}), document.get("tool", {}).get("uv", {})
    if uv.get("sources") and not (folder / "uv.lock").is_file():
        raise Failure(f"{source} has [tool.uv.sources], which needs a uv.lock. Run `uv lock`.")
    name = canonicalize_name(table.get("name", "project"), validate=True)
    declared = tuple(dict.fromkeys(_requirements(table, name, ["", *extras], set())))
    # As in uv, a project with nothing to build it is only a list of what it needs.
    is_built = uv.get("package", "build-system" in document or (folder / "setup.py").is_file())
    if not (document or is_built or is_package):
        raise Failure(f"{source} is empty, so it names nothing to install.")
    own = f"-e .[{','.join(extras)}]" if extras else "-e ."
    python = re.search(r"(?m)^[^#\d]*(3\.\d+)", read_text(pinned)) if pinned.is_file() else None
    return Project(
        *(folder, name, source, declared),
        lines=tuple(map(str, declared)),
        options=tuple(
            f"--{'' if index.get('default') else 'extra-'}index-url={index['url']}"
            for index in uv.get("index", ())
        ),
        overrides=tuple(str(Requirement(each)) for each in uv.get("override-dependencies", ())),
        local=(own,) if is_built or is_package else (),
        builders=tuple(document.get("build-system", {}).get("requires", ["setuptools"])),
        pythons=SpecifierSet(table.get("requires-python", "")),
        usual_python=python and python[1],
    )


def _requirements(
    table: Mapping[str, Any], name: str, extras: Sequence[str], seen: set[str]
) -> Iterator[Requirement]:
    """The extra "" is what it always needs. An extra may name others, as in `mine[tpu]`."""
    lists = {canonicalize_name(k): v for k, v in table.get("optional-dependencies", {}).items()}
    is_known = table and "optional-dependencies" not in table.get("dynamic", ())
    for extra in (each for each in map(canonicalize_name, extras) if each not in seen):
        seen.add(extra)
        if extra and extra not in lists and is_known:
            raise ValueError(f"There is no extra '{extra}'.{suggest(extra, lists)}")
        texts = lists.get(extra, []) if extra else table.get("dependencies", [])
        if not isinstance(texts, list):
            raise ValueError("Dependencies must be a list.")
        for each in map(Requirement, texts):
            if canonicalize_name(each.name) == name:
                yield from _requirements(table, name, sorted(each.extras), seen)
            else:
                yield each


def _as_locked(project: Project, extras: Sequence[str]) -> Project:
    source = project.source.replace("pyproject.toml", "uv.lock")
    command = [sys.executable, "-m", "uv", *_EXPORT, *(f"--extra={each}" for each in extras)]
    done = subprocess.run(
        [*command, "--quiet", "--color=never"],
        cwd=project.folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        raise Failure(f"{source} cannot be used. Run `uv lock`.\n{done.stderr.strip()}")
    exported = re.sub(r"\s*\\\n\s*", " ", done.stdout).splitlines()
    local = [line for line in exported if re.match(r"-e |[./]|file:|\S+ @ file:", line)]
    for line in local:
        if not re.match(r"(-e )?\.(/(?!\.\./)|$| )", line):
            raise Failure(f"{source}: '{line}' is outside the project's folder, so it is not sent.")
    lines = tuple(line for line in exported if line not in local and line[:1].isalnum())
    own = () if "-e ." in local else project.local
    locked = replace(project, source=source, lines=lines, local=(*own, *local), is_locked=True)
    _check_fresh(locked)
    return locked


def _check_fresh(project: Project) -> None:
    """`uv lock --check` may ask an index or build the project, and `validate` does neither."""
    text = (project.folder / "uv.lock").read_text(encoding="utf-8")
    packages = tomllib.loads(text).get("package", ())
    overridden = {canonicalize_name(Requirement(each).name) for each in project.overrides}
    for asked in project.declared:
        name = canonicalize_name(asked.name)
        versions = [each.get("version") for each in packages if each["name"] == name]
        fits = (not v or asked.specifier.contains(v, prereleases=True) for v in versions)
        if not any(fits) and name not in overridden and (versions or not asked.marker):
            raise Failure(f"{project.source} is out of date: it lacks '{asked}'. Run `uv lock`.")


def _applies(requirement: Requirement, python: str) -> bool:
    worker = {"python_version": python, "python_full_version": f"{python}.99"}
    worker |= {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
    worker |= {"platform_machine": "x86_64", "implementation_name": "cpython"}
    worker |= {"platform_python_implementation": "CPython"}
    return requirement.marker is None or requirement.marker.evaluate(worker)
