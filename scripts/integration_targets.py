"""Runs ansible-core's integration targets on twin guests, with Ansible and with tpustack.

    tests/offline .venv/bin/python -m scripts.integration_targets FOLDER [TARGET...]

FOLDER is test/integration/targets of ansible-core's source. The default is each target that is a
role, and is named as one of our own tasks. Both tools go on after a failure, and each task's
outcome is compared. So what fails only because a guest has no internet is not counted.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from scripts.guest_controller import HOME, GuestController, shell
from tpustack.playbook.task_types import task_type_names
from tpustack.sandbox.plain_hosts import PlainHosts

_TELL = """
import json

def tell(place, action, result):
    status = next((word for word in ("failed", "skipped", "changed") if result.get(word)), "ok")
    parts = [each for each in result.get("results", ()) if isinstance(each, dict)]
    part = next((each for each in parts if each.get("failed")), result)
    why = str(part.get("assertion") or part.get("msg") or "")[:300]
    told = [place.partition("/roles/")[2], action.rpartition(".")[2], status, why]
    print("\\nOUTCOME", json.dumps(told), flush=True)
"""
_CALLBACK = f"""{_TELL}
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    def v2_runner_on_ok(self, done, **outcome):
        tell(done.task.get_path(), done.task.action, dict(done.result, **outcome))

    def v2_runner_on_failed(self, done, ignore_errors=False):
        self.v2_runner_on_ok(done, failed=True)

    def v2_runner_on_skipped(self, done):
        self.v2_runner_on_ok(done, skipped=True)
"""
_DRIVER = f"""{_TELL}
from tpustack.cli.main import main
from tpustack.playbook.run.recorder import Recorder

def record(self, host, task, result, ignored):
    tell("%s:%s" % (task.file, task.line), task.type_name, result)

Recorder.record = record
main()
"""
_NOT_COMPARED = ("include_tasks", "include_role", "meta", "gather_facts")


class Outcome(NamedTuple):
    place: str
    action: str
    status: str
    why: str


Outcomes = dict[tuple[str, int], Outcome]
"""By their place, and how often that was reached before."""


class Targets:
    def __init__(self, boot: PlainHosts, folder: Path, cache: Path) -> None:
        self._boot, self._cache = boot, cache
        self._controller = controller = GuestController(boot(1)[0], ())
        controller.send(folder, "roles")
        shell(controller.host, f"mkdir {HOME}/callback_plugins {HOME}/output")
        controller.write("callback_plugins/outcomes.py", _CALLBACK)
        controller.write("driver.py", _DRIVER)

    def compare(self, name: str, is_alone: bool) -> tuple[int, int, list[str]]:
        """How many assertions hold under Ansible, how many of those here, and what differs."""
        if not (kept := self._cache / name).exists() and not is_alone:  # Ansible takes minutes
            kept.write_text(self._run(name, "-m", "ansible", "playbook"))
        said = self._run(name, "driver.py", "play")
        kept.with_suffix(".ours").write_text(said)
        ours = _outcomes(said)
        theirs = _outcomes(kept.read_text()) if kept.exists() else _all_holding(ours)
        same = {key for key in theirs if key in ours and theirs[key].status == ours[key].status}
        held = {key for key, each in theirs.items() if each[1:3] == ("assert", "ok")}
        found = [
            f"{each.place} {each.action}: {each.status} in Ansible, {ours[key].status} here. "
            + (ours[key].why or each.why)
            for key, each in theirs.items()
            if key in ours and key not in same
        ]
        missed = [theirs[key].place for key in theirs if key not in ours]
        if missed or not theirs or "failed=0" not in said:
            found.append(f"{len(missed)} tasks were not reached: {', '.join(missed[:3])}")
            found += [line for line in said.splitlines() if line and "OUTCOME " not in line][-30:]
        return len(held), len(held & same), found

    def _run(self, name: str, *tool: str) -> str:
        controller, [host], output = self._controller, self._boot(1, systemd=True), f"{HOME}/output"
        shell(host, f"sudo cp -r ~/.ssh /root/; sudo mkdir -p {output}")  # they log in as root
        line = controller.inventory_line("testhost", host.address)
        controller.write("hosts", f"{line} ansible_user=root")
        play = {"hosts": "testhost", "ignore_errors": True, "vars": {"output_dir": output}}
        controller.write("target.yaml", json.dumps([{**play, "roles": [name]}]))
        words = [*tool, "target.yaml", "-i", "hosts"]
        said = controller.python(*words, settings=f"OUTPUT_DIR={output}")[1]
        shell(host, "sudo systemctl --no-block poweroff")
        return said


def _all_holding(ours: Outcomes) -> Outcomes:
    reached = (key for key, each in ours.items() if each.action == "assert")
    return {
        key: ours[key]._replace(status="ok") for key in reached if ours[key].status != "skipped"
    }


def _outcomes(said: str) -> Outcomes:
    found, seen = {}, Counter[str]()
    for line in said.splitlines():
        if line.startswith("OUTCOME "):
            each = Outcome(*json.loads(line.removeprefix("OUTCOME ")))
            if each.action not in _NOT_COMPARED:
                found[each.place, seen[each.place]] = each
                seen[each.place] += 1
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cache", type=Path, default=Path(".tools/target-outcomes"))
    parser.add_argument("--alone", action="store_true", help="Trust that Ansible passes them.")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    own = sorted({*task_type_names(), "command_shell"} - {"shell"})  # that one is for plugins
    names = options.names or [
        name
        for name in own
        if (options.folder / name / "tasks").is_dir()
        and not (options.folder / name / "runme.sh").exists()
    ]
    total = Counter[str]()
    with closing(PlainHosts()) as boot:
        targets = Targets(boot, options.folder, options.cache)
        for name in names:
            held, same, found = targets.compare(name, options.alone)
            print(f"{name}: {same} of {held} assertions", *found, sep="\n  ", flush=True)
            total.update(held=held, same=same, passed=int(not found))
    print(f"{total['passed']} of {len(names)} targets give the same outcomes as in Ansible.")
    print(f"{total['same']} of the {total['held']} assertions that hold there hold here.")


if __name__ == "__main__":
    main()
