"""A Pulumi project whose stacks are the environment files in its stacks/ folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tpustack.base.errors import BadInput, suggest
from tpustack.base.pulumi_files import find_project_file
from tpustack.base.yamlfile import load_yaml
from tpustack.engine.project_file import ProjectFile

_STACK_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_STACK_KEYS = {"project", "tpus", "extends"}


def _is_environment(file: Path) -> bool:
    """Playbooks and their variables may lie beside the stacks. A broken file may be a stack."""
    if file.name.startswith("."):
        return False
    try:
        data = load_yaml(file, [])
    except BadInput:
        return True
    return data is None or (isinstance(data, dict) and not _STACK_KEYS.isdisjoint(data))


@dataclass(frozen=True)
class Project:
    root: Path
    name: str
    backend_url: str | None = None

    def stack_names(self) -> list[str]:
        files = (self.root / "stacks").glob("*.yaml")
        return sorted(file.stem for file in files if _is_environment(file))

    def _configured_stacks(self) -> list[str]:
        pattern = ProjectFile.read(self.root).stack_config("*")
        return [file.stem.removeprefix("Pulumi.") for file in pattern.parent.glob(pattern.name)]

    def stack_file(self, name: str) -> Path:
        return self.root / "stacks" / f"{name}.yaml"

    def choose_stack(self, name: str | None) -> str:
        """The stack that the user means. It has a file."""
        name = self.name_stack(name)
        if not self.stack_file(name).is_file():
            raise self.no_such_stack(name)
        return name

    def name_stack(self, name: str | None, deployed: Iterable[str] = ()) -> str:
        """`name`, else TPUSTACK_STACK, else the only stack. Its file may be gone."""
        if name is None:
            name = os.environ.get("TPUSTACK_STACK") or self._only_stack(deployed)
        if not _STACK_NAME.fullmatch(name):
            raise BadInput(
                f"'{name}' cannot name a stack: use letters, digits, '-', '_' and '.'."
                + suggest(Path(name).stem, self.stack_names())
            )
        return name

    def no_such_stack(self, name: str, deployed: Iterable[str] = ()) -> BadInput:
        return BadInput(
            f"There is no stack '{name}': {self.stack_file(name)} does not exist."
            + suggest(name, {*self.stack_names(), *deployed} - {name})
        )

    def _only_stack(self, deployed: Iterable[str]) -> str:
        names = sorted({*self.stack_names(), *deployed})
        if not names:  # a program of the user's own, brought up by plain Pulumi
            names = sorted(self._configured_stacks())
        if not names:
            raise BadInput(
                f"There is no environment file in {self.root / 'stacks'}. "
                "Make one with `tpustack init`, or name a deployed stack with -s."
            )
        if len(names) > 1:
            raise BadInput(
                f"Say which stack, with -s NAME or TPUSTACK_STACK. Choose from: {', '.join(names)}."
            )
        return names[0]


def find_project(start: Path | None = None) -> Project:
    start = start or Path.cwd()
    file = find_project_file(start)
    if file is None:
        raise BadInput(
            f"There is no Pulumi.yaml in {start} or above it. "
            "Change to your project's folder, or start one with `tpustack init`."
        )
    settings = load_yaml(file)
    if not isinstance(settings, dict) or not isinstance(settings.get("name"), str):
        raise BadInput.of("bad-project", "The project needs a `name`.", file, 1)
    backend = settings.get("backend")
    url = backend.get("url") if isinstance(backend, dict) else None
    return Project(file.parent, settings["name"], str(url) if url else None)
