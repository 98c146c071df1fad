"""Runs playbooks and roles twice on twin guests, with Ansible and with tpustack, and compares.

    tests/offline .venv/bin/python -m scripts.twin_guests FOLDER site.yml roles/ntp

Each name is a playbook or a role inside FOLDER.
Their packages must be in the mirror: python -m tpustack.sandbox.prepare --apt ntp
"""

from __future__ import annotations

import argparse
import difflib
import json
import re
import sys
from contextlib import closing
from pathlib import Path

import yaml

from scripts.guest_controller import HOME, GuestController, shell
from tpustack.sandbox.plain_hosts import PlainHosts
from tpustack.ssh.host import Host

# Left out: what is random, dated or particular to a guest, and each tool's own scratch folder.
_SNAPSHOT = r"""sudo sh -c 'cd /; name=$(hostname); address=$(hostname -I | cut -d" " -f1)
    list() {
        find etc home root opt srv tmp usr/local var/www var/spool/cron \( -name .tpustack -o \
            -name .ansible -o -name "systemd-private-*" -o -name __pycache__ -o -name "ssh_host_*" \
            -o -name "ssl-cert-snakeoil*" -o -path etc/ssl/certs -o -name machine-id \
            -o -name "shadow*" -o -name ld.so.cache -o -path etc/environment \
            -o -path etc/docker/key.json \) \
            -prune -o "$@" 2>/dev/null
    }
    list -printf "%p %y %m %u:%g %l\n" | sort
    list -type f -exec grep -LIe "$name" -e "$address" {} + | xargs -d "\n" md5sum
    list -type f -exec grep -lIe "$name" -e "$address" {} + | while read -r file; do
        echo "$(sed "s/$name/HOST/g; s/$address/IP/g" "$file" | md5sum) $file"
    done
    dpkg-query -W; systemctl list-unit-files --no-legend -t service,timer,socket
    systemctl list-units --no-legend --plain -t service --state running | cut -d" " -f1 | grep -v @
' 2>&1 | sort"""


class Twins:
    def __init__(self, controller: GuestController, boot: PlainHosts, folder: Path) -> None:
        self._controller, self._boot, self._folder = controller, boot, folder

    def differences(self, name: str, variables: dict[str, object]) -> list[str]:
        playbook, theirs, ours = self._playbook(name), *self._boot(2, systemd=True)
        self._controller.write("vars.json", json.dumps(variables))
        bare, found = shell(ours, _SNAPSHOT)[1], []
        for run in ("first", "second"):
            counts = [
                self._play("ansible playbook", playbook, theirs),
                self._play("tpustack play", playbook, ours),
            ]
            print(f"  {run} run: Ansible {counts[0]}; tpustack {counts[1]}", flush=True)
            if counts[0] != counts[1] or "exit" in counts[0]:
                found.append(f"the {run} run differs, or failed")
            if "exit" in counts[0]:
                break
        left, right = (shell(host, _SNAPSHOT)[1].splitlines() for host in (theirs, ours))
        print(f"  {len(set(right) ^ set(bare.splitlines()))} lines of the snapshot have changed")
        for host in (theirs, ours):
            shell(host, "sudo systemctl --no-block poweroff")
        return found + list(difflib.unified_diff(left, right, "Ansible", "tpustack", n=0))

    def _playbook(self, name: str) -> str:
        if (self._folder / name).is_file():
            return f"{HOME}/corpus/{name}"
        play = {"hosts": "all", "become": True, "roles": [f"{HOME}/corpus/{name}"]}
        self._controller.write("role.yaml", json.dumps([play]))
        return f"{HOME}/role.yaml"

    def _play(self, tool: str, playbook: str, host: Host) -> str:
        text = shell(self._controller.host, f"cat {playbook}")[1]
        groups = set(re.findall(r"hosts: *([a-z]\w*)", text)) - {"all", "localhost"}
        lines = [self._controller.inventory_line("twin", host.address)]
        self._controller.write("hosts", "\n".join(lines + [f"[{each}]\ntwin" for each in groups]))
        words = ["-m", *tool.split(), playbook, "-i", "hosts", "-e", "@vars.json"]
        code, said = self._controller.python(*words)
        changed = re.findall(r"changed=(\d+)", said)
        return f"exit {code}: {said[-700:]}" if code or not changed else f"changed {changed[-1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("names", nargs="+")
    add("--vars", type=Path, help="a YAML file with a mapping of variables for each name")
    add("--collection", type=Path, action="append", default=[], help="the folder of one")
    options = parser.parse_args()
    variables = yaml.safe_load(options.vars.read_text()) if options.vars else {}
    same = 0
    with closing(PlainHosts()) as boot:
        controller = GuestController(boot(1)[0], options.collection)
        controller.send(options.folder, "corpus", "--exclude=.git")
        twins = Twins(controller, boot, options.folder)
        for name in options.names:
            print(name, flush=True)
            found = twins.differences(name, variables.get(name, {}))
            print("\n".join(f"  {line.rstrip()}" for line in found or ["the same"]), flush=True)
            same += not found
    print(f"{same} of {len(options.names)} leave the same host")
    sys.exit(same != len(options.names))


if __name__ == "__main__":
    main()
