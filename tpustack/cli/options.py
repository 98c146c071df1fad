"""Options that several commands take together."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpustack.base.errors import BadInput
from tpustack.cli.common import StackOption

if TYPE_CHECKING:
    from tpustack.remote.command import Command
    from tpustack.remote.script import Script
    from tpustack.ssh.host import Host


def _parameters(of: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(of, eval_str=True).parameters


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass, whose fields Typer sees as options in its place."""
    own = _parameters(command)
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    fields = {name: _parameters(group) for name, group in groups.items()}

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    flat = [each for name in own for each in fields.get(name, {name: own[name]}).values()]
    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


@dataclass
class TargetOptions:
    """The machines that a command works on: a stack's, or any."""

    stack: StackOption = None
    hosts: Annotated[
        str | None,
        typer.Option(
            "--hosts", "-H", help="Any SSH hosts, in place of a TARGET: HOST,USER@HOST:PORT."
        ),
    ] = None
    user: Annotated[str | None, typer.Option("--user", "-u", help="With -H: who logs in.")] = None
    key: Annotated[Path | None, typer.Option(help="With -H: the private key's file.")] = None

    @property
    def is_in_stack(self) -> bool:
        return self.hosts is None and not (self.user or self.key)

    def split(self, words: Sequence[str] | None) -> tuple[str | None, list[str]]:
        """The TARGET, which -H leaves out, and the words after it."""
        rest = list(words or ())
        return rest.pop(0) if rest and self.hosts is None else None, rest

    def resolve(self, target: str | None) -> "list[Host]":
        if self.hosts is not None:
            from tpustack.ssh.addresses import parse_hosts

            if target is not None:
                raise BadInput(f"Give either the target '{target}' or -H, not both.")
            return parse_hosts(self.hosts, self.user, self.key)
        if target is None:
            raise BadInput(
                "Say where: a target such as train, train/2 or train/0-3, or -H HOST,HOST."
            )
        if self.user or self.key:
            raise BadInput(
                "--user and --key go with -H. A stack's workers use the stack's own key."
            )
        from tpustack.ops.targets import hosts_for

        return hosts_for(target, self.stack)


@dataclass
class CommandOptions:
    """Of a command on the workers."""

    cwd: Annotated[
        str | None, typer.Option(help="The folder to run in, on the workers. Default: home.")
    ] = None
    env: Annotated[
        list[str] | None,
        typer.Option(help="NAME=VALUE, or NAME to pass on its value here. May be repeated."),
    ] = None
    venv: Annotated[
        str | None, typer.Option(help="The venv to run in, by name. Default: the first one made.")
    ] = None

    def command(self, words: Sequence[str], script: "Script | None" = None) -> "Command":
        from tpustack.remote.command import Command, parse_environment

        variables = parse_environment(self.env or ())
        return Command(words, self.cwd, variables, venv=self.venv, script=script)


KeepGoingOption = Annotated[
    bool, typer.Option("--keep-going", help="Do not stop the others when a worker fails.")
]
