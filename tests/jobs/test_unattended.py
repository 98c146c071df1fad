"""Declared jobs that go on by themselves, and the commands that look after them."""

import json
from dataclasses import asdict

import pytest
from tpustack.components import job as component

from tests.jobs.local_workers import until
from tpustack.base.errors import TpustackError
from tpustack.jobs.progress import has_work, progress_of
from tpustack.ops.display.status import status_text
from tpustack.ops.heal.once import heal
from tpustack.ops.status import StackStatus, tpus_in

pytestmark = pytest.mark.slow

SAY = "echo $TPUSTACK_RUN_ID $TPUSTACK_ATTEMPT"
HOLD = f"{SAY}; {SAY} >> $SHARED/began; exec sleep 9999"


def began(stack, count):
    until(lambda: len(stack.lines("began")) >= count)
    return [line.split() for line in stack.lines("began")]


def test_a_pod_retries_and_goes_on_to_the_next_job_with_no_controller(stack):
    # In the first attempt, worker 1 fails once worker 0 has done its part.
    flaky = (
        "echo try $TPUSTACK_ATTEMPT; if [ $TPUSTACK_WORKER_INDEX$TPUSTACK_ATTEMPT = 11 ]; then "
        "until [ -e $SHARED/data ]; do sleep 0.1; done; exit 1; fi"
    )
    jobs = {
        "fit": {"command": "echo $WORD $X_PATH; cat $SHARED/data", "after": "prepare"},
        "prepare": {"command": f"{flaky} && echo $TPUSTACK_ATTEMPT > $SHARED/data", "retries": 1},
    }
    jobs["fit"]["env"] = {"WORD": "it's $(here)", "X_PATH": "~/lib"}
    stack.up(jobs, type="v4-16")
    stack.await_keepers()

    assert not has_work(stack.saved())
    assert "Job 'fit' finished." in stack.job("wait", "fit").output
    home = stack.folder / "train.0"
    assert stack.printed("fit", "train/0") == [f"it's $(here) {home}/lib", "2"]
    assert not list(home.glob(".tpustack/jobs/*/orders.json")), "they may hold secrets"

    stack.preempt("train")
    assert stack.printed("prepare", "train/1") == ["try 1", "try 2"]
    assert stack.printed("prepare", "--attempt", "1") == ["try 1", "try 1"]
    assert "has had 2" in stack.job("logs", "prepare", "--attempt", "3", code=2).output


def test_a_failure_is_told_with_its_last_lines_and_blocks_what_comes_after(stack):
    jobs = {
        "prepare": {"command": "seq 50; cat $SHARED/data", "retries": 1},
        "fit": {"command": SAY, "after": "prepare"},
    }
    stack.up(jobs)
    followed = stack.job("logs", "prepare", "-f")
    assert followed.stdout.count("] 50\n") == 2
    for output in (followed.stderr, stack.job("wait", "prepare", code=1).output):
        assert "Job 'prepare' failed: train/0 failed with exit code 1.\n  | 42\n" in output
    assert "data: No such file" in stack.job("list").stdout
    assert "it comes after 'prepare'" in stack.job("wait", "fit", code=1).output
    stack.await_keepers()
    assert not has_work(stack.saved())

    report, tpus = heal(), tpus_in(stack.state(), pytest.fail)
    assert report.exit_code == 0
    for text in ("\n".join(report.lines()), status_text(StackStatus("dev", tpus))):
        assert "Job 'prepare' failed" in text and "data: No such file" in text
    assert "Not all is well: train has a failed job, prepare." in text
    before = stack.listed()["prepare"]
    assert asdict(tpus["train"])["jobs"] == {
        "prepare": {"state": "failed", "run_id": before["run_id"], "attempt": 2},
        "fit": {"state": "blocked", "run_id": None, "attempt": None},
    }

    (stack.folder / "data").touch()
    [after] = json.loads(stack.job("restart", "prepare", "--json").stdout)["jobs"]
    assert (after["run_id"], after["attempt"]) == (before["run_id"], 3)
    stack.job("wait", "fit")


def test_heal_reports_a_jobs_error_against_its_own_tpu(stack):
    stack.up({"fit": {"command": "true"}}, count=3)
    stack.await_keepers()
    stack.fake.put_object(stack.bucket, f"{stack.saved('train-1')[0]['folder']}/record.json", "{")
    found = {
        key: (each.verdict.value, "dev-train-1/fit" in each.detail)
        for key, each in heal().tpus.items()
    }
    assert found == {
        "train-0": ("well", False),
        "train-1": ("failed", True),
        "train-2": ("well", False),
    }


def test_a_stopped_job_goes_on_under_its_run_id_or_begins_anew_when_told(stack, tmp_path):
    def up_with(text, **options):
        (tmp_path / "src/go.sh").write_text(f"echo {text}; {HOLD}")
        component._stage.cache_clear()
        return stack.up({"fit": {"command": "sh go.sh", "code": "src"}}, **options)

    (tmp_path / "src").mkdir()
    up_with("old")
    [[run, _]] = began(stack, 1)
    assert "job restart fit" in stack.job("start", "fit", "train", code=2).output
    assert "goes on with the code that it began with" in up_with("new")
    assert "newer code" in stack.job("restart", "fit").output
    assert began(stack, 2)[1] == [run, "2"]
    assert stack.printed("fit") == ["old", f"{run} 1", "new", f"{run} 2"]

    assert "fit: stopped" in stack.job("stop", "fit").stdout
    assert stack.heal().verdict.value == "well"
    preview = up_with("newer", preview=True)
    assert "warning: Job 'fit' would be started as a new run: it stopped, and its code" in preview
    assert f"The new run id leaves behind what was saved under {run}" in preview

    stack.job("restart", "fit", "--fresh")
    new_run, attempt = began(stack, 3)[2]
    assert (new_run != run, attempt) == (True, "1")


def test_a_preempted_job_is_listed_from_its_record_and_has_its_log_and_its_retries(stack):
    stack.up({"fit": {"command": HOLD, "retries": 1}})
    [[run, _]] = began(stack, 1)
    until(lambda: any("/logs/" in name for name in stack.objects()))  # while it runs
    stack.preempt("train")
    for target in ([], ["train"]):
        job = stack.listed(*target)["fit"]
        assert (job["state"], job["run_id"], job["attempt"]) == ("interrupted", run, 1)
    assert stack.printed("fit") == [f"{run} 1"]

    assert stack.heal().verdict.value == "healed"
    began(stack, 2)
    assert stack.printed("fit", "-n", "1") == [f"{run} 1", f"{run} 2"]
    assert progress_of(stack.saved()[0]).runs[0].record.failures == 0

    stack.preempt("train")
    assert "fit: stopped" in stack.job("stop", "fit").stdout
    assert not has_work(stack.saved())
    assert "`heal` or the watcher starts it" in stack.job("restart", "fit").output
    assert has_work(stack.saved())


def test_a_job_that_outlasts_the_grace_is_said_to_be_killed(stack):
    stack.up({"fit": {"command": f"trap '' TERM; {HOLD}"}})
    began(stack, 1)
    shown = stack.job("stop", "fit", "--grace", "0").stdout
    assert "it was killed after the grace of 0 s" in shown
    assert "train/0: stopped, killed after the grace" in shown and "memory" not in shown


def test_a_job_whose_record_is_unreadable_is_still_seen_and_stopped(stack):
    stack.up({"fit": {"command": HOLD}})
    [[run, _]] = began(stack, 1)
    stack.fake.put_object(stack.bucket, f"{stack.saved()[0]['folder']}/record.json", "{")
    assert (stack.listed()["fit"]["state"], stack.printed("fit")) == ("running", [f"{run} 1"])
    stopped = stack.job("stop", "fit")
    assert "fit: stopped" in stopped.stdout and "not a job's record" in stopped.stderr


def test_exiting_with_0_under_a_notice_of_preemption_is_no_finish(stack):
    stack.metadata.notice = "TRUE"
    stack.up({"fit": {"command": "true"}})
    stack.await_keepers()
    assert stack.listed()["fit"]["state"] == "interrupted"


def test_a_venv_that_is_not_there_fails_the_up_and_costs_no_attempt(stack):
    with pytest.raises(TpustackError, match="has no venv jax"):
        stack.up({"fit": {"command": "true", "venv": "jax"}})
    assert stack.objects() == []
    (stack.folder / "train.0/.tpustack/venvs/jax/bin").mkdir(parents=True)
    stack.up(
        {"fit": {"command": "echo $TPUSTACK_ATTEMPT $TPUSTACK_BUCKET $VIRTUAL_ENV", "venv": "jax"}}
    )
    venv = stack.folder / "train.0/.tpustack/venvs/jax"
    assert stack.printed("fit", "-f") == [f"1 {stack.bucket} {venv}"]


def test_a_sweep_runs_each_combination_once_though_a_copy_is_lost_for_good(stack):
    hold = "until [ -e $SHARED/go ]; do sleep 0.1; done"
    command = f"echo $A$B >> $SHARED/began; {hold}; echo $A$B | tee -a $SHARED/ended"
    jobs = {"fit": {"command": command, "each": {"A": ["x", "y"], "B": [1, 2]}}}
    stack.up(jobs, count=2)
    began(stack, 2)
    stack.preempt("train-0")
    runs = [(run["state"], run["tpu"]) for run in stack.listed()["fit"]["runs"]]
    assert runs == [("interrupted", "train-0"), ("running", "train-1"), *[("waiting", None)] * 2]

    (stack.folder / "go").touch()
    until(lambda: stack.status("train-1.0", "fit").get("isSpare"))
    assert sorted(stack.lines("ended")) == ["x2", "y1", "y2"]
    assert [has_work(stack.saved(key)) for key in stack.tpus] == [True, False]

    stack.heal("train-1")
    assert "of 4 runs, 4 finished" in stack.job("wait", "fit").output
    assert sorted(stack.lines("ended")) == ["x1", "x2", "y1", "y2"]
    grid = [line.split()[:5] for line in stack.job("list").stdout.splitlines()[3:5]]
    assert grid == [["A", "B", "STATE", "ATTEMPT", "TPU"], ["x", "1", "finished", "2", "train-1"]]
    assert stack.job("logs", "fit").stdout.count("[train-1/0 A=x B=1, attempt 2] x1\n") == 1
    assert "add --fresh" in stack.job("restart", "fit", code=2).output


def test_a_run_that_is_given_back_goes_to_a_spare_copy_with_no_controller(stack):
    command = f"[ $N$TPUSTACK_ATTEMPT != 11 ] || {{ {HOLD}; }}"
    stack.up({"fit": {"command": command, "each": {"N": [1, 2]}}}, count=2)
    began(stack, 1)
    until(lambda: stack.status("train-1.0", "fit").get("isSpare"))
    stack.shut_down("train-0")
    stack.await_keepers()
    run = stack.listed()["fit"]["runs"][0]
    assert (run["state"], run["attempt"], run["tpu"]) == ("finished", 2, "train-1")
    assert stack.printed("fit") == [f"{run['run_id']} 1"], "its log went before the power did"


@pytest.mark.long
def test_edits_of_a_running_sweep_and_its_stop_and_restart(stack):
    def up(values, word="a"):
        hold = "until [ -e $SHARED/go$N ]; do sleep 0.1; done"
        command = f"echo {word}$N >> $SHARED/began; {hold}; [ $N != 3 ]"
        return stack.up({"fit": {"command": command, "each": {"N": values}}}, type="v4-16")

    def states():
        return [run["state"] for run in stack.listed()["fit"]["runs"]]

    up([1])
    began(stack, 2)
    assert "new settings hold" in up([1, 2, 3])
    (stack.folder / "go1").touch()
    assert began(stack, 4)[2:] == [["a2"]] * 2

    stack.job("stop", "fit")
    assert states() == ["finished", "stopped", "stopped"]
    assert stack.heal().verdict.value == "well"
    stack.job("restart", "fit")
    assert began(stack, 6)[4:] == [["a2"]] * 2

    assert "was stopped and started for 3 of its 3 runs" in up([1, 2, 3], "b")
    for name in ("go2", "go3"):
        (stack.folder / name).touch()
    assert "with N=3, train/" in stack.job("wait", "fit", code=1).output
    assert states() == ["finished", "finished", "failed"]
    assert stack.lines("began")[6:11] == ["b1", "b1", "b2", "b2", "b3"]
