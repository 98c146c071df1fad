"""When a declared job starts, what its record and snapshot hold, and what a file may say."""

import io
import os
import tarfile
from dataclasses import replace

import pytest

from tests.support.google_rest import ZONE, Rest
from tpustack.base.errors import BadInput, TpustackError
from tpustack.jobs.decide import WantedJob, decide
from tpustack.jobs.declared import refuse_if_elsewhere, wanted_of
from tpustack.jobs.plan import plan_idle
from tpustack.jobs.record import JobStore, RunRecord
from tpustack.jobs.snapshot import take_snapshot
from tpustack.provider.job import _queue
from tpustack.provider.resource import Context
from tpustack.sandbox import google
from tpustack.spec import load_environment
from tpustack.ssh.host import CloudOrigin

RECORD = RunRecord("r", 2, "running", "train", "old")
SAME, NEW_CODE, NEW_COMMAND = (
    WantedJob("train", "old"),
    WantedJob("train", "new"),
    WantedJob("x", "old"),
)
RUNS = {"runId": "r", "attempt": 2, "state": "running", "alive": True}
CUT_OFF = {**RUNS, "state": "interrupted", "alive": False}
DONE = {**RUNS, "state": "finished", "alive": False}


@pytest.mark.parametrize(
    ("wanted", "state", "workers", "action", "stops"),
    [
        (SAME, None, [{}, {}], "begin", False),
        (SAME, None, [{}, RUNS], "leave", False),
        (SAME, "running", [RUNS, RUNS], "leave", False),
        (SAME, "running", [RUNS, DONE], "leave", False),
        (SAME, "running", [{}, {}], "resume", False),
        (SAME, "interrupted", [CUT_OFF, CUT_OFF], "resume", False),
        (SAME, "running", [RUNS, {}], "resume", True),
        (SAME, "running", [RUNS, CUT_OFF], "resume", True),
        (SAME, "running", [{**RUNS, "runId": None}, {}], "leave", False),
        (SAME, "running", [{**DONE, "outcome": "finished"}, {}], "settle", False),
        (SAME, "running", [{**DONE, "outcome": "failed", "attempt": 1}], "resume", False),
        *((SAME, end, [{}], "leave", False) for end in ("finished", "failed", "stopped")),
        (NEW_CODE, "running", [RUNS], "leave", False),
        (NEW_CODE, "running", [{}], "resume", False),
        (NEW_CODE, "finished", [{}], "leave", False),
        (NEW_CODE, "failed", [{}], "begin", False),
        (replace(NEW_CODE, is_healing=True), "failed", [{}], "leave", False),
        (NEW_COMMAND, "running", [RUNS], "begin", True),
        (NEW_COMMAND, "finished", [DONE], "begin", False),
        (replace(NEW_COMMAND, is_healing=True), "running", [RUNS], "leave", False),
    ],
)
def test_the_decision(wanted, state, workers, action, stops):
    decision = decide(wanted, state and replace(RECORD, state=state), workers)
    assert (decision.action, decision.stops_first) == (action, stops)


@pytest.fixture
def fake(monkeypatch):
    fake = google.FakeGoogle()
    fake.prepare_project("my-project")
    fake.add_bucket("my-project", "runs")
    with google.serve(fake) as url:
        for name, value in google.environment(url).items():
            monkeypatch.setenv(name, value)
        yield fake


def test_only_one_of_two_controllers_claims_an_attempt(fake):
    store = JobStore("runs", "a/b")
    [run] = store.read()
    assert store.write(run, RECORD)
    assert store.write(run, RECORD), "as after a lost reply"
    assert not store.write(run, replace(RECORD, launch="another"))
    assert (run.record, store.read()[0].record) == (None, RECORD)


@pytest.mark.parametrize("state", ["finished", "interrupted"])
def test_only_up_gives_the_runs_that_copies_share_another_command(fake, state):
    job = {"name": "fit", "bucket": "runs", "folder": "a", "each": [["N", ["1"]]], "copy": "t-0"}
    job |= {"otherCopies": ["t-1"], "command": "earlier", "phase": "applied"}
    store = JobStore.of(job)
    store.write(store.read()[0], replace(RECORD, state=state))

    def heal(job):
        return plan_idle(wanted_of(job, healing=True), store.read(), [], lambda run: False)

    assert not heal(job).writes, "an `up` that failed on this copy has left it behind"
    waiting = job | {"command": "later", "phase": "waiting"}
    _queue(waiting, Context(log=lambda *_: None))
    assert (store.read()[0].record.command, heal(waiting).decision.action) == ("later", "resume")


def test_an_attempt_on_a_live_tpu_in_another_zone_is_not_doubled(fake):
    rest = Rest(fake)
    rest.wait(rest.create("train"))
    record = replace(RECORD, zone=ZONE, node="train")
    here = CloudOrigin("my-project", "us-east1-d", "train", 0)
    with pytest.raises(TpustackError, match="may still be running"):
        refuse_if_elsewhere("fit", record, here)
    fake.preempt("train")
    refuse_if_elsewhere("fit", record, here)


@pytest.mark.parametrize("edit", [('"running"', '"x"'), (": 1,", ": 2,"), (": 2,", ': "2",')])
def test_a_strange_record_is_not_a_missing_one(fake, edit):
    fake.put_object("runs", "a/record.json", RECORD.to_bytes().decode().replace(*edit))
    with pytest.raises(TpustackError, match="not a job's record"):
        JobStore("runs", "a").read()


def test_a_snapshot_follows_content_and_modes_but_not_times(tmp_path):
    script = tmp_path / "go.sh"
    script.write_text("a")
    script.chmod(0o700)
    (tmp_path / "link").symlink_to("go.sh")
    first = take_snapshot(tmp_path)
    with tarfile.open(fileobj=io.BytesIO(first.archive)) as archive:
        assert archive.getmember("go.sh").mode == 0o755
        assert archive.getmember("link").linkname == "go.sh"
    os.utime(script, (1, 1))
    (tmp_path / "__pycache__").mkdir()
    assert take_snapshot(tmp_path).digest == first.digest
    script.write_text("b")
    assert take_snapshot(tmp_path).digest != first.digest
    os.truncate(script, 300 << 20)
    with pytest.raises(BadInput, match="300 MiB"):
        take_snapshot(tmp_path)


def test_a_file_names_a_real_folder_and_a_near_bucket(tmp_path):
    (file := tmp_path / "dev.yaml").write_text("""\
project: my-project
buckets: {far: {region: us-east1}}
tpus:
  train:
    {type: v6e-4, zone: europe-west4-a, capacity: spot, jobs: {
      a: {command: x, code: nowhere, bucket: far},
      b: {command: x, bucket: none}}}
""")
    with pytest.raises(BadInput) as refusal:
        load_environment(file)
    found = {(each.code, each.line) for each in refusal.value.problems}
    assert found == {("no-folder", 6), ("cross-region", 6), ("unknown-bucket", 7)}
