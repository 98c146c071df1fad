"""An expiry under a running job, with `events -f` looking on."""

import json
import signal
import sys

import pytest

from tests.support.projects import ProjectInSandbox
from tests.support.waiting import until

pytestmark = [pytest.mark.engine, pytest.mark.guests, pytest.mark.long]

STACK = """\
buckets: {runs: {region: europe-west4}}
tpus:
  train:
    type: v6e-1
    zone: europe-west4-a
    capacity: spot
    expires: %s
    mounts: {/runs: {bucket: runs}}
    jobs:
      fit: {command: sh train.sh, code: src, bucket: runs}
"""
TRAIN = """\
[ -e /runs/checkpoint ] && echo "resumed from $(cat /runs/checkpoint)" && exit
trap 'sleep 2; echo step-7 > /runs/checkpoint; echo saved; exit' TERM
echo training
while true; do sleep 1; done
"""
HEAL_LATER = """
import runpy, sys, time
now, later = time.time, float(sys.argv.pop()) * 3600
time.time = lambda: now() + later
runpy.run_module("tpustack", run_name="__main__")
"""


@pytest.mark.timeout(1200)
def test_a_job_saves_its_work_at_the_expiry_and_resumes_from_it(sandbox, tmp_path):
    project, followed = ProjectInSandbox(sandbox, tmp_path), tmp_path / "followed"

    def heal_after(hours):
        project.run(sys.executable, "-c", HEAL_LATER, "heal", str(hours))

    def heard():
        lines = followed.read_text().splitlines(keepends=True)
        return [json.loads(line)["event"] for line in lines if line.endswith("\n")]

    def logs():
        return project.tpustack("job", "logs", "fit").stdout

    project.declare(STACK % "12h")
    project.write("src/train.sh", TRAIN)
    project.up()
    until(lambda: "training" in logs(), pause=1)
    heal_after(11.8)
    with followed.open("w") as file:
        command = [sys.executable, "-m", "tpustack", "events", "-f", "--json"]
        follower = sandbox.popen(command, cwd=tmp_path, stdout=file)
    until(heard)
    heal_after(12.1)
    assert sandbox.dump()["nodes"] == []
    assert "saved" in logs()
    assert project.report("status")["tpus"]["train"]["jobs"]["fit"]["state"] == "interrupted"
    until(lambda: len(heard()) > 1)
    follower.send_signal(signal.SIGINT)
    assert (follower.wait(60), heard()) == (130, ["expiring", "released"])

    project.declare(STACK % "24h")
    project.up()
    project.tpustack("job", "wait", "fit")
    assert "resumed from step-7" in logs()
