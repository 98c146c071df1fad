"""Runs the Pulumi CLI with the backend, Python and provider that a project needs."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tpustack.base.errors import TpustackError
from tpustack.base.notices import Notify, to_stderr
from tpustack.base.pulumi_files import find_project_file
from tpustack.engine.backend import StateBackend, choose_backend
from tpustack.engine.plugin import provider_folder
from tpustack.engine.project import find_project
from tpustack.engine.pulumi_cli import find_pulumi
from tpustack.engine.stopping import recorded_stop_requests
from tpustack.google.login import variables_for_pulumi
from tpustack.google.outbound import proxy_variables
from tpustack.playbook.ansible.places import absolute_settings

WRONG_PASSPHRASE_HINT = (
    "The passphrase is not the one that encrypted this stack. Set PULUMI_CONFIG_PASSPHRASE to "
    "that one. If Pulumi.STACK.yaml came from another machine and you do not share its state, "
    "delete that file and set your secrets again."
)
# Each of our resources names its own project.
_QUIET = {"PULUMI_SKIP_UPDATE_CHECK": "true", "PULUMI_GCP_DISABLE_GLOBAL_PROJECT_WARNING": "true"}


class PulumiFailed(TpustackError):
    def __init__(self, command: str, stderr: str) -> None:
        hint = f"\n{WRONG_PASSPHRASE_HINT}" if "incorrect passphrase" in stderr else ""
        super().__init__(f"`pulumi {command}` failed:\n{stderr.strip()}{hint}")
        self.stderr = stderr


@dataclass(frozen=True)
class Pulumi:
    executable: Path
    cwd: Path
    environment: dict[str, str] = field(repr=False)

    @classmethod
    def prepare(cls, cwd: Path, backend: StateBackend, notify: Notify) -> Pulumi:
        executable = find_pulumi(notify)
        environment = {**_QUIET, **os.environ, **backend.variables, **proxy_variables()}
        environment |= absolute_settings()
        for name, value in variables_for_pulumi().items():
            if value:
                environment[name] = value
            else:
                del environment[name]
        if "PULUMI_CONFIG_PASSPHRASE_FILE" in backend.variables:
            environment.pop("PULUMI_CONFIG_PASSPHRASE", None)  # Pulumi would prefer it.
        # Not the plugin folder, which all installations share and whatever is on PATH overrides.
        folders = [provider_folder(), os.environ.get("PATH", os.defpath), executable.parent]
        environment["PATH"] = os.pathsep.join(map(str, folders))
        environment["PULUMI_PYTHON_CMD"] = sys.executable
        return cls(executable, cwd, environment)

    def capture(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = subprocess.run(
            [str(self.executable), "--non-interactive", "--color=never", *arguments],
            cwd=self.cwd,
            env=self.environment,
            input=stdin,
            capture_output=True,
        )
        if done.returncode:
            command = " ".join(word for word in arguments[:2] if not word.startswith("-"))
            raise PulumiFailed(command, done.stderr.decode(errors="replace"))
        return done.stdout


def hand_over_to_pulumi(arguments: Sequence[str], notify: Notify = to_stderr) -> int:
    """Runs any Pulumi command in our environment. Except on Windows, it replaces this process."""
    project = find_project() if find_project_file(Path.cwd()) else None
    pulumi = Pulumi.prepare(Path.cwd(), choose_backend(project, notify), notify)
    command = [str(pulumi.executable), *arguments]
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execve(command[0], command, pulumi.environment)
    with recorded_stop_requests():
        return subprocess.call(command, env=pulumi.environment)
