"""The watcher as a real guest, with local state that it cannot see."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import webhook
from tests.support.projects import ProjectInSandbox, of_kind
from tests.support.waiting import until
from tpustack.sandbox.network import MIRROR_ADDRESS

pytestmark = [pytest.mark.engine, pytest.mark.guests]

ZONE, PORT = "europe-west4-a", 8099
STACK = f"""\
watcher: true
alerts: {{webhook: {{secret: hook}}}}
buckets: {{runs: {{region: europe-west4}}}}
tpus:
  train:
    type: v6e-4
    zone: {ZONE}
    capacity: spot
    expires: 12h
    release: {{when_done: true}}
    mounts: {{/runs: {{bucket: runs}}}}
    jobs:
      fit: {{command: sh train.sh, code: src, bucket: runs}}
"""
TRAIN = """\
step=$(($(cat /runs/checkpoint 2>/dev/null || echo 0) + 1))
echo $step > /runs/checkpoint
echo "attempt $TPUSTACK_ATTEMPT did step $step"
[ $step = 3 ] || sleep 9999
"""
# Guests share the sandbox's processes, so each one's journal is a namespace away.
JOURNALS = """for pid in $(pgrep -x systemd-journal); do
nsenter -t $pid -m -p journalctl -n 60 -u google-startup-scripts -u tpustack-watcher; done"""


class Night(ProjectInSandbox):
    def heard(self):
        lines = (self.folder / "heard").read_text().splitlines(keepends=True)
        return [json.loads(line)["event"] for line in lines if line.endswith("\n")]

    def objects(self):
        return [name for each in of_kind(self.sandbox.dump(), "bucket") for name in each["objects"]]

    def attempts(self):
        """Those whose log has reached the bucket."""
        return {int(name.split("/")[-4]) for name in self.objects() if "/fit/logs/" in name}

    def wait(self, condition):
        def explain():
            return f"{self.heard()}\n{self.sandbox.run(['sh', '-c', JOURNALS]).stdout}"

        until(condition, explain, pause=1)


@pytest.fixture
def night(sandbox, tmp_path):
    night = Night(sandbox, tmp_path)
    night.declare(STACK)
    night.write("src/train.sh", TRAIN)
    (tmp_path / "heard").touch()
    night.tpustack("secret", "set", "hook", input=f"http://{MIRROR_ADDRESS}:{PORT}/T0/hush")
    command = [sys.executable, webhook.__file__, MIRROR_ADDRESS, str(PORT), tmp_path / "heard"]
    sandbox.popen(command)  # it ends with the sandbox
    night.up()
    night.wait(lambda: night.attempts() == {1} and "notes/watcher.json" in night.objects())
    return night


@pytest.mark.timeout(1200)
def test_after_one_up_the_job_finishes_and_the_bill_stops(night):
    cloud, dump = night.sandbox.controls, night.sandbox.dump
    [watcher] = of_kind(dump(), "instance")
    assert not any(secret in json.dumps(dump()) for secret in ("hush", "PRIVATE KEY"))

    cloud.preempt("dev-train")
    night.wait(lambda: night.attempts() == {1, 2} and "recovered" in night.heard())
    cloud.vanish(watcher["name"])
    cloud.stockout(ZONE), cloud.preempt("dev-train")
    night.wait(lambda: "pending" in night.heard())
    cloud.restock(ZONE)
    night.wait(lambda: "released" in night.heard())
    assert [each["id"] != watcher["id"] for each in of_kind(dump(), "instance")] == [True]

    asks = len(cloud.requests("nodes.create"))
    printed = night.tpustack("job", "logs", "fit").stdout
    assert all(f"attempt {n} did step {n}" in printed for n in (1, 2, 3)), printed
    status, events = night.report("status"), night.report("events")["events"]
    assert (status["watcher"]["problem"], status["tpus"]["train"]["phase"]) == (None, "released")
    assert status["tpus"]["train"]["reason"] == "Its jobs have ended."
    assert status["tpus"]["train"]["expires"] > status["watcher"]["last_look"]

    looks = len(cloud.requests("objects.list"))
    night.wait(lambda: len(cloud.requests("objects.list")) >= looks + 2)
    assert (dump()["nodes"], len(cloud.requests("nodes.create"))) == ([], asks)
    story = ["preempted", "recovered", "preempted", "pending", "recovered"]
    assert night.heard() == [each["event"] for each in events]
    assert night.heard() == [*story, "job-finished", "released"]

    night.run("pulumi", "destroy", "-s", "dev", "--yes", "--skip-preview")
    [kept] = dump()["resources"]
    assert "-runs-" in kept["name"]


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_watcher_a_heal_and_an_up_at_once_make_one_tpu_and_one_attempt(night):
    cloud = night.sandbox.controls
    asks = len(cloud.requests("nodes.create"))
    cloud.hold("delete"), cloud.preempt("dev-train")
    said = night.folder / "heal.log"
    with ThreadPoolExecutor() as pool, said.open("w") as log:
        command = [sys.executable, "-m", "tpustack", "heal", "--watch", "--interval=1"]
        heal = night.sandbox.popen(command, cwd=night.folder, stdout=log, stderr=log)
        up = pool.submit(night.up)
        night.wait(lambda: up.done() or "`up` on" in said.read_text())  # it has the one lease
        cloud.release("delete")
        up.result()
    night.wait(lambda: "recovered" in night.heard() and 2 in night.attempts())
    heal.terminate()
    assert len(cloud.requests("nodes.create")) == asks + 1
    assert [job["attempt"] for job in night.report("job", "list")["jobs"]] == [2]
    assert night.heard() == ["preempted", "recovered"]

    night.destroy()
    deletions = [each["method"] for each in cloud.requests("*.delete")]
    last_tpu = max(at for at, method in enumerate(deletions) if method == "nodes.delete")
    assert deletions.index("instanceGroupManagers.delete") < last_tpu


REAL_MODULES = """\
- hosts: all
  become: true
  tasks:
    - {getent: {database: passwd, key: root}}
    - stamp: {path: /etc/stamp, text: "{{ getent_passwd.root[4] }} {{ size | human_readable }}"}
      vars: {size: "{{ lookup('ini', 'size', section='disk', file='sizes.ini') | int }}"}
"""
OWN_MODULE = """\
from pathlib import Path
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"path": {}, "text": {}}, supports_check_mode=True)
file, text = Path(module.params["path"]), module.params["text"]
changed = not file.exists()
if changed and not module.check_mode:
    file.write_text(text)
module.exit_json(changed=changed)
"""


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_watcher_runs_ansibles_own_modules(sandbox, tmp_path):
    night = Night(sandbox, tmp_path)
    tpu = f"type: v6e-1, zone: {ZONE}, capacity: spot, playbooks: [./real.yaml]"
    night.declare(f"watcher: true\ntpus: {{train: {{{tpu}}}}}")
    night.write("real.yaml", REAL_MODULES)
    night.write("library/stamp.py", OWN_MODULE)
    night.write("sizes.ini", "[disk]\nsize = 2048\n")
    # The watcher gets this file, but not the one that it names.
    night.write("ansible.cfg", "[defaults]\nvault_password_file = password\n")
    night.write("password", "unused")
    (tmp_path / "heard").touch()
    night.up()
    sandbox.controls.preempt("dev-train")

    def ending():
        return night.report("events")["events"][1:]

    night.wait(lambda: any(name.endswith(".events.json") for name in night.objects()) and ending())
    assert [each["event"] for each in ending()] == ["recovered"], str(ending())
    assert "/root 2.00 KB" in night.tpustack("run", "train", "--", "cat", "/etc/stamp").stdout
