"""The `Sandbox` class: prepares the caches, makes a world and runs commands in it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tpustack.base.errors import BadInput, TpustackError
from tpustack.sandbox.environment import scrubbed_environment, write_programs
from tpustack.sandbox.google import Controls
from tpustack.sandbox.image import ensure_image
from tpustack.sandbox.mirror import resolver_environment
from tpustack.sandbox.packages import declared_packages, fill_mirror, project_stack_files
from tpustack.sandbox.pulumi_shim import pulumi_environment
from tpustack.sandbox.system import Isolation, say_on_stderr, why_no_guests
from tpustack.sandbox.world import WorldProcess

Arguments = Sequence[str | os.PathLike[str]]


class Sandbox:
    """A fresh world for the length of a `with` block.

    The mirror gains what the stacks of the `project` folder declare, the `pip` requirements
    (which must resolve together) and the `apt` packages. Commands call external addresses from
    `operator_address`; by default, from one that the firewall lets in to SSH.
    """

    controls: Controls
    """Faults and records of the fake cloud."""

    def __init__(
        self,
        guests: bool = True,
        *,
        project: Path | None = None,
        pip: Iterable[str] = (),
        apt: Iterable[str] = (),
        operator_address: str | None = None,
    ) -> None:
        self._why_no_guests = why_no_guests() if guests else "Guests are turned off."
        self._project = project
        self._pip = list(pip)
        self._apt = list(apt)
        self._operator_address = operator_address
        self._world: WorldProcess | None = None
        self._environment: dict[str, str] = {}

    @property
    def has_guests(self) -> bool:
        return self._why_no_guests is None

    def __enter__(self) -> Sandbox:
        image = self._prepare_guests() if self.has_guests else None
        world = self._world = WorldProcess()
        try:
            self._environment = scrubbed_environment(os.environ, world.folder)
            self._environment |= pulumi_environment(world.folder)
            self._environment["PATH"] = os.pathsep.join(
                [str(write_programs(world.folder)), self._environment["PATH"]]
            )
            # So that `tpustack` is found even when its virtualenv is not activated.
            self._environment["PATH"] += os.pathsep + sysconfig.get_path("scripts")
            if image:
                world.ask("start_guests", image=str(image), operator_address=self._operator_address)
                self._environment |= resolver_environment()
            else:
                self._environment["TPUSTACK_SKIP_PLAYBOOKS"] = "1"
            cloud = world.ask("start_cloud")
            self._environment |= cloud["environment"]
            self.controls = Controls(cloud["url"])
            self._say_what_is_real(world.isolation)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        world, self._world = self._world, None
        if world:
            world.close()

    def popen(
        self,
        argv: Arguments,
        cwd: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> subprocess.Popen[str]:
        """Start a command inside. `env` adds to the sandbox's variables; the rest is Popen's."""
        if self._world is None:
            raise TpustackError("This sandbox is not open. Use it as `with Sandbox() as sandbox:`.")
        command = [os.fspath(argument) for argument in argv]
        folder = Path(cwd or ".").resolve()
        environment = {**self._environment, "PWD": str(folder), **(env or {})}
        name = str(folder / command[0]) if os.path.dirname(command[0]) else command[0]
        found = shutil.which(name, path=environment.get("PATH"))
        if found is None:
            raise BadInput(f"Cannot run '{command[0]}': there is no such program.")
        options = {"text": True, "env": environment, **options}
        return self._world.popen([found, *command[1:]], folder, **options)

    def run(
        self,
        argv: Arguments,
        cwd: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        input: str | None = None,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end and capture its output. Its failure raises nothing."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.popen(argv, cwd, env, **pipes) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            except BaseException:
                process.kill()
                raise
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def dump(self) -> dict[str, Any]:
        """Everything in the fake cloud that could bill."""
        return dict(self.controls.dump())

    def _prepare_guests(self) -> Path:
        image = ensure_image(say_on_stderr)
        files = project_stack_files(self._project) if self._project else []
        pip, apt = declared_packages(files, say_on_stderr)
        pip += [self._pip] if self._pip else []
        for failure in fill_mirror(image, pip, apt + self._apt, say_on_stderr):
            say_on_stderr(failure)
        return image

    def _say_what_is_real(self, isolation: Isolation) -> None:
        if self.has_guests:
            say_on_stderr("real: Pulumi, our provider, SSH, firewall rules, a Debian guest per VM")
            say_on_stderr("faked: Google Cloud, the gcp plugin, the chips (JAX runs on CPU)")
        else:
            say_on_stderr("real: Pulumi, our provider. faked: Google Cloud, the gcp plugin")
            say_on_stderr(f"software is validated but not applied. {self._why_no_guests}")
        if isolation is Isolation.NONE:
            say_on_stderr("no network namespace can be made here, so commands keep your network")
