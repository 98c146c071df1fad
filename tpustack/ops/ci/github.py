"""Writes a stack's GitHub workflows, and the one-time stack that they need."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path

from tpustack.base.errors import BadInput
from tpustack.base.git import ask_git
from tpustack.engine.deployments import deployed_stacks
from tpustack.engine.project import Project, find_project
from tpustack.engine.project_file import ProjectFile
from tpustack.ops.ci.settings import SETTINGS_FILE, WorkflowSettings, choose_settings
from tpustack.ops.ci.source import install_source, with_ansible
from tpustack.ops.scaffold import write_new
from tpustack.spec import load_environment

_ACCOUNTS = {"preview": "review", "up": "deploy", "watch": "deploy"}


@dataclass(frozen=True)
class Written:
    files: list[Path]
    steps: list[str]
    """What is left for the user to do."""
    warnings: list[str]


def add_workflows(
    start: Path,
    stack: str | None = None,
    *,
    repository: str | None = None,
    branch: str | None = None,
    install_from: str | None = None,
) -> Written:
    project = find_project(start)
    stack = project.choose_stack(stack)
    spec = load_environment(project.stack_file(stack)).spec
    root, top = project.root.resolve(), _top(project)
    settings = choose_settings(project, spec, repository, branch)
    if project.backend_url not in (None, settings.backend):
        raise BadInput(
            f"Pulumi.yaml names a backend, and the workflows would keep state in {settings.backend}"
            ". Take `backend` out, run this again, and move the state as it then says."
        )
    folder = root.relative_to(top)
    values = {
        "stack": stack,
        "group": f"tpustack-{project.name}-{stack}",
        "branch": settings.branch,
        "backend": settings.backend,
        "project": settings.project,
        "folder": ("source" / folder).as_posix(),
        "source": with_ansible(install_source(install_from, root, top)),
        "pulumi": metadata.version("pulumi"),
        "gcp": metadata.version("pulumi-gcp"),
    }
    files = {
        top / f".github/workflows/tpustack-{stack}-{kind}.yml": _workflow(
            kind, {**values, "account": settings.account(use)}
        )
        for kind, use in _ACCOUNTS.items()
    }
    is_first = not (root / SETTINGS_FILE).exists()
    if is_first:
        files[root / SETTINGS_FILE] = settings.project_file(project.name)
        files[root / "ci/__main__.py"] = _template("tpustack.stacks", "ci/github.py")
    config = ProjectFile.read(root).stack_config(stack)
    if not config.exists():
        files[config] = f"secretsprovider: {settings.secrets_provider}\n"
    written = write_new(top, {path: text.encode() for path, text in files.items()})
    steps = [
        *([_setup_step(settings)] if is_first else ()),
        *_stack_steps(project, stack, settings),
    ]
    return Written(written, steps, list(_warnings(project, stack, spec.access.via, settings)))


def _top(project: Project) -> Path:
    """A project that is in no repository yet will be at the top of one."""
    return Path(ask_git(project.root, "rev-parse", "--show-toplevel") or project.root).resolve()


def _template(package: str, name: str) -> str:
    return (resources.files(package) / name).read_text(encoding="utf-8")


def _workflow(kind: str, values: Mapping[str, str]) -> str:
    """A line `<<NAME>>` is the file NAME.yml. `<name>` is a value, always within double quotes."""

    def escaped(match: re.Match[str]) -> str:
        value = values[match[1]]
        if "${{" in value:
            raise BadInput(f"GitHub would read '{value}' as an expression. Rename it.")
        return json.dumps(value, ensure_ascii=False)[1:-1]

    text = _template(__package__, f"{kind}.yml")
    text = re.sub(r"(?m)^<<(\w+)>>\n", lambda part: _template(__package__, f"{part[1]}.yml"), text)
    return re.sub(r"<([a-z]+)>", escaped, text)


def _setup_step(settings: WorkflowSettings) -> str:
    repository = settings.repository
    return (
        f"As an owner of {settings.project}, make the state bucket, the key and the login:\n"
        "  cd ci\n"
        "  tpustack pulumi -- stack select --create setup\n"
        f'  tpustack pulumi -- up -c repositoryId="$(gh api repos/{repository} --jq .id)"\n'
        f"  gh variable set TPUSTACK_LOGIN -R {repository} "
        '--body "$(tpustack pulumi -- stack output login)"\n'
        "  cd .."
    )


def _stack_steps(project: Project, stack: str, settings: WorkflowSettings) -> Iterator[str]:
    """The key comes before the backend, which knows neither the stack nor its passphrase."""
    if ProjectFile.read(project.root).secrets_provider(stack) != settings.secrets_provider:
        yield (
            "Encrypt the stack's secrets with the key, since a runner has no passphrase:\n"
            f"  tpustack pulumi -- stack change-secrets-provider -s {stack} "
            f"{settings.secrets_provider}"
        )
    if project.backend_url is None:
        yield f"Add this line to Pulumi.yaml:\n  backend: {{url: '{settings.backend}'}}"
    yield (
        "Make the stack's state and its lock file, which a pull request may only read:\n"
        f"  tpustack preview -s {stack} && tpustack lock -s {stack}"
    )
    yield (
        f"Commit everything, Pulumi.{stack}.yaml included, and protect '{settings.branch}': "
        "whatever reaches it is applied, and billed."
    )


def _warnings(project: Project, stack: str, via: str, settings: WorkflowSettings) -> Iterator[str]:
    known = deployed_stacks(project).get(stack)
    if known and known.backend != settings.backend:
        yield (
            f"Stack '{stack}' is up, and its state is not in {settings.backend}. Move it before "
            "you push, or the workflows will not know its TPUs. `tpustack preview` says how."
        )
    if via != "iap":
        yield (
            f"With `via: {via}`, GitHub's own runners cannot reach the workers. Use `via: iap`, "
            "or set `runs-on` to a runner that the firewall lets in."
        )
    elif not settings.iap:
        yield f"For previews to reach the workers, set `iap` to true in {SETTINGS_FILE}, and apply."
