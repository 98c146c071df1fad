"""A declared job, through the real Pulumi engine, guests and the fake cloud."""

import os
import shutil
import subprocess

import pytest

from tests.support.projects import ProjectInSandbox, of_kind

pytestmark = [pytest.mark.engine, pytest.mark.guests]

STACK = """\
access: {via: internal}
buckets: {runs: {region: us-central2}}
tpus:
  train:
    type: v4-16
    zone: us-central2-b
    capacity: spot
    env: {RATE: fast}
    jobs:
      fit: {command: sh train.sh %s, code: src, bucket: runs}
      brief: {command: "true", bucket: runs}
      broken: {command: exit 3, bucket: runs}
"""
TRAIN = "echo %s $RATE $TPUSTACK_RUN_ID $TPUSTACK_ATTEMPT $(ls); sleep 9999"


class Training(ProjectInSandbox):
    def jobs(self):
        return {job["name"]: job for job in self.report("job", "list", "train")["jobs"]}

    def printed(self):
        """By the two workers, in the last attempt."""
        lines = self.tpustack("job", "logs", "fit", "train").stdout.splitlines()
        return [line.partition("] ")[2] for line in lines[-2:]]

    def wait_for(self, *names):
        locks = [f"flock -s .tpustack/jobs/{name}/keeper.lock true" for name in names]
        self.tpustack("run", "train", "--", " && ".join(locks))


@pytest.fixture
def project(sandbox, tmp_path):
    project = Training(sandbox, tmp_path)
    project.declare(STACK % "a")
    project.write("src/train.sh", TRAIN % "first")
    project.write("src/.gitignore", "*.bin")
    project.write("src/weights.bin", "")
    project.up()
    project.wait_for("brief", "broken")
    return project


@pytest.mark.long
def test_a_job_comes_back_as_it_was_and_only_when_it_should(project):
    cloud, first = project.sandbox.controls, project.jobs()
    run = first["fit"]["run_id"]
    states = {name: job["state"] for name, job in first.items()}
    assert states == {"fit": "running", "brief": "finished", "broken": "failed"}

    project.declare(STACK % "b")
    preview = project.tpustack("preview").output
    assert "'fit' is running, and would be stopped and started as a new run" in preview

    shutil.rmtree(project.folder / "stacks/src")
    cloud.preempt("dev-train")
    project.tpustack("heal")
    assert project.printed() == [f"first fast {run} 2 train.sh"] * 2

    (bucket,) = of_kind(project.sandbox.dump(), "bucket")
    record = "tpustack/jobs/my-project/dev/dev-train/brief/record.json"
    cloud.put_object(bucket["name"], record, "{")
    cloud.maintenance("dev-train", 1)
    assert "record cannot be read" in project.tpustack("heal", code=1).output
    assert {name: job["attempt"] for name, job in project.jobs().items()} == {"fit": 3, "broken": 1}
    copies = project.tpustack("run", "train", "--", "pgrep -cfx 'sleep 9999'").stdout
    assert copies.split()[1::2] == ["1", "1"]


@pytest.mark.opt_in
def test_edits_and_a_sigterm_on_a_tpu_that_stays(project):
    run = project.jobs()["fit"]["run_id"]
    project.write("src/train.sh", TRAIN % "second")
    assert "goes on with the code that it began with" in project.up()["shown"]

    project.declare((STACK % "a").replace("fit:", "renamed:"))
    assert "'fit' is running the same command" in project.tpustack("preview").output

    project.declare(STACK % "b")
    project.up()
    new_run = project.jobs()["fit"]["run_id"]
    assert new_run != run

    keeper = "$(tmux -S .tpustack/jobs/fit/tmux display -p '#{pane_pid}')"
    project.tpustack("run", "train/1", "--", f"kill {keeper}")
    project.wait_for("fit")
    project.tpustack("heal")
    assert project.printed() == [f"second fast {new_run} 2 train.sh"] * 2


SWEEP = """\
access: {via: internal}
buckets: {runs: {region: us-central2}}
tpus:
  train:
    type: v4-8
    zone: us-central2-b
    capacity: spot
    count: 2
    release: {when_done: true}
    mounts: {/ckpt: {bucket: runs}}
    jobs:
      fit:
        command: sh fit.sh
        code: src
        bucket: runs
        env: {WORD: {secret: word}}
        each: {LR: [1e-3, 0.10], SEED: [1, 2]}
"""
FIT = "until [ -e /ckpt/go ]; do sleep 0.2; done; echo $LR $SEED $WORD"


@pytest.mark.long
def test_a_sweep_on_two_copies_outlives_a_preemption_and_releases_both(sandbox, tmp_path):
    project = Training(sandbox, tmp_path)
    project.declare(SWEEP)
    project.write("src/fit.sh", FIT)
    project.tpustack("secret", "set", "word", input="sesame")
    project.up()
    assert "sesame" not in project.run("pulumi", "stack", "export", "-s", "dev").stdout
    assert not project.report("preview")["changed"]

    sandbox.controls.preempt("dev-train-0")
    project.tpustack("heal")
    project.tpustack("run", "train-1", "--", "touch /ckpt/go")
    project.tpustack("job", "wait", "fit")
    for _ in range(5):  # a keeper may take a moment to leave
        if sandbox.dump()["nodes"]:
            project.tpustack("heal")
    tpus = project.report("status")["tpus"]
    states = {key: (tpu["phase"], tpu["jobs"]["fit"]["state"]) for key, tpu in tpus.items()}
    assert states == dict.fromkeys(["train-0", "train-1"], ("released", "finished"))
    lines = project.tpustack("job", "logs", "fit").stdout.splitlines()
    expected = [f"{rate} {seed} sesame" for rate in ("1e-3", "0.10") for seed in (1, 2)]
    assert [line.partition("] ")[2] for line in lines] == expected
    assert sum("attempt 2" in line for line in lines) == 1

    project.up()
    assert sandbox.dump()["nodes"] == []


@pytest.mark.long
def test_attach_takes_a_new_host_key_that_google_confirms(sandbox, tmp_path):
    project = ProjectInSandbox(sandbox, tmp_path)
    project.declare(
        "access: {via: internal}\ntpus: {train: {type: v4-8, zone: us-central2-b, capacity: spot}}"
    )
    project.up()
    sandbox.controls.maintenance("dev-train")
    project.tpustack("job", "start", "desk", "train")
    keyboard, terminal = os.openpty()
    with (
        open(keyboard, "wb", buffering=0) as typed,
        sandbox.popen(
            ["tpustack", "job", "attach", "desk", "-s", "dev"],
            project.folder,
            {"TERM": "xterm"},
            stdin=terminal,
            stdout=subprocess.PIPE,
        ) as attached,
    ):
        os.close(terminal)
        assert any("Ctrl-b d" in text for text in _as_it_grows(attached.stdout))
        typed.write(b"\x02d")
        assert attached.wait() == 0


def _as_it_grows(stream):
    text = ""
    while letter := stream.read(1):
        yield (text := text + letter)
