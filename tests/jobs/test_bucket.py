"""What keepers and controllers write to a job's bucket, on the fake cloud in this process."""

import threading
from collections import Counter
from random import Random

import pytest

from tpustack.jobs.logs import stored_logs
from tpustack.jobs.plan import settled
from tpustack.jobs.record import JobStore, RunRecord
from tpustack.sandbox import google
from tpustack.worker.job import upload
from tpustack.worker.job.bucket import record_outcome
from tpustack.worker.job.claims import Claims


@pytest.fixture
def fake(monkeypatch):
    fake = google.FakeGoogle()
    fake.prepare_project("my-project")
    fake.add_bucket("my-project", "runs")
    token = f'{{"access_token": "{google.TOKEN}"}}'
    monkeypatch.setattr("tpustack.worker.google.metadata", lambda path: token)
    with google.serve(fake) as url:
        for name, value in {**google.environment(url), "STORAGE_EMULATOR_HOST": url}.items():
            monkeypatch.setenv(name, value)
        yield fake


def orders_for(store, copy="a"):
    place = {"bucket": store.bucket, "folder": store.folder, "grid": store.grid}
    return {**place, "command": "go", "snapshot": None, "claimant": {"copy": copy}}


def test_copies_that_race_and_are_interrupted_finish_each_run_once(fake):
    fake.set_page_size(7)
    store = JobStore("runs", "fit", {"A": list("abcd"), "B": list("12345")})
    attempts, finished = [], []

    def work(copy):
        random, claims = Random(copy), Claims(copy)
        while run := claims.claim(orders_for(store, copy)):
            state = random.choice(["finished", "finished", "interrupted"])
            attempts.append((run["runId"], run["attempt"]))
            finished.extend([run["record"]] * (state == "finished"))
            record_outcome(run, {"state": state}, 5)

    copies = [threading.Thread(target=work, args=[copy]) for copy in "wxyz"]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, copies))
    assert sorted(finished) == sorted(store.grid)
    assert len(set(attempts)) == len(attempts) > len(finished)
    counts = {run.record.run_id: run.record.attempt for run in store.read()}
    assert counts == Counter(run_id for run_id, _ in attempts)


def test_a_claim_whose_reply_was_lost_is_neither_doubled_nor_left_behind(fake):
    store = JobStore("runs", "fit")
    fake.lose_reply("objects.insert")
    assert Claims("mine").claim(orders_for(store))["attempt"] == 1
    assert Claims("theirs").claim(orders_for(store)) is None


def test_a_keeper_leaves_alone_a_record_that_it_cannot_read_or_that_moved_on(fake):
    store = JobStore("runs", "fit", {"N": ["1", "2"]})
    first, second = store.grid
    fake.put_object("runs", first, "{")
    run = Claims("a").claim(orders_for(store))
    assert run["record"] == second
    fake.put_object(
        "runs", first, RunRecord("r", 1, "waiting", "another", None).to_bytes().decode()
    )
    record_outcome(run, {"state": "stopped"}, 5)
    record_outcome(run, {"state": "interrupted"}, 5)
    assert Claims("b").claim(orders_for(store)) is None


def test_a_retry_that_a_keeper_could_not_record_is_settled_as_one(fake):
    store = JobStore("runs", "fit")
    run = Claims("a").claim(orders_for(store))
    status = {**run, "outcome": "failed", "recorded": {"state": "waiting", "failures": 1}}
    record = settled(store.read()[0], [{}, status])
    assert (record.state, record.failures, record.attempt) == ("waiting", 1, 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_log_reaches_the_bucket_whole_in_few_pieces(fake, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(upload, "_SMALLEST_PIECE", 100)
    monkeypatch.setattr(upload, "_LARGEST_PIECE", 250)
    random, log, written = Random(seed), tmp_path / "log", b""
    for number in range(20):
        written += b"%d\n" % number * random.choice([0, 1, 3, 120])
        log.write_bytes(written)
        upload.upload_log(str(log), "runs", "fit/logs/r/1/train/0", 5)
        if number == 9 and seed:  # a crash of the machine loses the mark
            (tmp_path / "log.sent").unlink()
    [stored] = stored_logs(JobStore("runs", "fit"), [RunRecord("r", 1, "running", "go", None)])
    assert b"".join(stored.content()) == written
    assert stored.last(70) == b"".join(written.splitlines(True)[-70:])
    assert len(stored.pieces) <= (1 + bool(seed)) * (len(written) // 100 + 1)
