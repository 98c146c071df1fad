"""A sandbox guest with tpustack and Ansible on it, so that a stranger's playbook runs only there.

Playbooks can run commands on their controller, through lookups and tasks on localhost.
"""

from __future__ import annotations

import shlex
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tpustack.ssh.host import Host

ROOT = Path(__file__).parents[1]
HOME = "/opt/judge"
_NOT_NEEDED = ("googleapiclient", "pulumi*", "*mypy*", "debugpy", "grpc", "pip", "__editable__*")
_SETTINGS = (
    f"PYTHONPATH={HOME}/lib LC_ALL=C.UTF-8 ANSIBLE_HOST_KEY_CHECKING=0 ANSIBLE_PIPELINING=1 "
    f"ANSIBLE_TIMEOUT=120 ANSIBLE_ROLES_PATH={HOME}/roles ANSIBLE_ALLOW_BROKEN_CONDITIONALS=1"
)


def shell(host: Host, script: str, stdin: object = subprocess.DEVNULL) -> tuple[int, str]:
    """The exit code and the output. It runs as the login user."""
    pins = Path(str(host.key_file)).with_name(f"pins-{host.name}")
    pins.write_text("".join(f"{host.address} {key}\n" for key in host.host_keys))
    login = ["-F", "none", f"-oUserKnownHostsFile={pins}", "-i", str(host.key_file)]
    argv = ["ssh", *login, f"{host.user}@{host.address}", f"exec 2>&1; {script}"]
    done = subprocess.run(argv, stdin=stdin, capture_output=True, text=True, errors="replace")
    return done.returncode, done.stdout + done.stderr


class GuestController:
    def __init__(self, host: Host, collections: Sequence[Path]) -> None:
        self.host = host
        self._must(f"sudo install -d -o {host.user} {HOME}")
        packages = Path(sysconfig.get_path("purelib"))
        self.send(packages, "lib", *(f"--exclude=./{name}" for name in _NOT_NEEDED))
        self.send(ROOT / "tpustack", "lib/tpustack")
        self.send(ROOT / "playbooks", "lib/tpustack/playbooks")
        for each in collections:
            self.send(each, f"lib/ansible_collections/{each.parent.name}/{each.name}")
        with open(str(host.key_file)) as key:
            self._must(f"umask 77; cat > {HOME}/key", key)

    def send(self, folder: Path, name: str, *options: str) -> None:
        with subprocess.Popen(["tar", "cC", folder, *options, "."], stdout=subprocess.PIPE) as tar:
            self._must(f"mkdir -p {HOME}/{name} && tar xC {HOME}/{name}", tar.stdout)

    def write(self, name: str, text: str) -> None:
        self._must(f"printf %s {shlex.quote(text)} > {HOME}/{name}")

    def python(self, *words: str, settings: str = "") -> tuple[int, str]:
        command = f"sudo env {_SETTINGS} {settings} timeout 900 python3 {shlex.join(words)}"
        return shell(self.host, f"cd {HOME} && {command}")

    def inventory_line(self, name: str, address: str) -> str:
        login = f"ansible_user={self.host.user} ansible_ssh_private_key_file={HOME}/key"
        return f"{name} ansible_host={address} {login} ansible_python_interpreter=/usr/bin/python3"

    def _must(self, script: str, stdin: object = subprocess.DEVNULL) -> None:
        code, said = shell(self.host, script, stdin)
        if code:
            raise SystemExit(f"Cannot set up the guest: {said}")
