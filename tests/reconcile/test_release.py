"""Releases and events, with the fake cloud in this process. test_in_use.py asks real workers."""

import threading

import pytest

from tests.support.fake_time import PROJECT, A, B, DrivenSlice, FakeTime, held
from tests.support.webhook import Webhook
from tpustack.base.errors import TpustackError, Unreachable
from tpustack.jobs.record import JobStore, RunRecord
from tpustack.provider.expiry import Expiry
from tpustack.reconcile import alerts, release
from tpustack.reconcile.events import events_of
from tpustack.reconcile.record import Software
from tpustack.reconcile.release import Activity
from tpustack.reconcile.software import Work

NOTHING = ({}, {})
JOB = {"name": "fit", "bucket": "runs", "folder": "fit", "command": "train", "snapshot": "old"}
ALL = ["preempted", "recovered", "pending", "released", "expiring", "heal-failed", "job-finished"]


class Workers:
    """In the place of SSH."""

    def __init__(self):
        self.answer, self.saving, self.saves = Activity(None, 1e9), lambda: None, 0

    def activity_of(self, hosts):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    def save(self, record, tpu, interrupt=False):
        self.saving()
        self.saves += 1


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setenv("TPUSTACK_SKIP_PLAYBOOKS", "1")
    with FakeTime(over_http=False) as world:
        world.fake.add_bucket(PROJECT, "runs")
        yield world


@pytest.fixture
def workers(monkeypatch):
    workers = Workers()
    monkeypatch.setattr(release, "activity_of", workers.activity_of)
    monkeypatch.setattr(release, "save_before_release", workers.save)
    return workers


@pytest.fixture
def tpu(world, workers):
    return DrivenSlice(world, key="train", access={"via": "internal", "user": "tpu"})


def with_job(tpu, state="running", **keys):
    tpu.parts["jobs"] = [{**JOB, "agreesWithGit": True}]
    tpu.up(release={"jobs": [JOB]}, **keys)
    job_is(state)


def job_is(state, attempt=1):
    store = JobStore.of(JOB)
    assert store.write(store.read()[0], RunRecord("run", attempt, state, "train", "old"))


def phases(tpu, times=1):
    return [tpu.heal().phase for _ in range(times)]


def story(tpu):
    return [event.event for event in events_of(tpu.world.store, tpu.state)]


def test_a_tpu_goes_when_its_jobs_end_and_only_work_brings_it_back(world, tpu, workers):
    with_job(tpu)
    assert phases(tpu) == ["ready"]
    job_is("finished")
    assert (phases(tpu, 2), workers.saves, held(world.fake)) == (["released"] * 2, 1, NOTHING)
    assert tpu.up(release={"jobs": [{**JOB, "snapshot": "new"}]})["phase"] == "released"
    assert not tpu.diff().changed
    assert release.why_released(tpu.state, world.store) == "Its jobs have ended."

    tpu.up(release={"jobs": [JOB]})
    job_is("interrupted")
    assert phases(tpu) == ["ready"]
    job_is("failed", 2)
    assert phases(tpu) == ["released"]
    assert story(tpu) == ["job-finished", "released", "recovered", "job-failed", "released"]


@pytest.mark.parametrize("edit", [{"command": "other"}, {"snapshot": "new"}, {"folder": "more"}])
def test_up_brings_it_back_for_an_edit_and_no_heal_takes_it_away_meanwhile(tpu, edit):
    with_job(tpu, "failed")
    assert phases(tpu) == ["released"]
    assert tpu.up(release={"jobs": [JOB | edit]})["phase"] == "ready"
    assert phases(tpu) == ["ready"]


@pytest.mark.parametrize("queued", [False, True])
def test_what_is_preempted_or_pending_is_given_up_once_the_jobs_have_ended(world, tpu, queued):
    with_job(tpu, zones=[A], queued=queued)
    world.fake.preempt("train")
    if queued:
        world.fake.stockout(A)
        assert phases(tpu) == ["pending"]
    job_is("stopped")
    asked = len(world.fake.requests("*.create"))
    assert (phases(tpu, 2), held(world.fake)) == (["released"] * 2, NOTHING)
    assert len(world.fake.requests("*.create")) == asked


def test_a_done_tpu_stays_on_any_doubt(world, tpu, workers):
    def fail():
        raise TpustackError("The log was not saved.")

    def log_in():
        workers.answer = Activity("train/0 has a login", 0)

    with_job(tpu, "finished")
    workers.answer = Unreachable("train/0 does not answer.")
    assert tpu.heal().verdict.value == "unreachable"
    workers.answer, workers.saving = Activity(None, 0), fail
    assert tpu.heal().detail == "The log was not saved."
    workers.saving = log_in
    assert tpu.heal().detail == "Its jobs have ended. It stays while train/0 has a login."
    workers.answer, workers.saving = Activity(None, 0), lambda: None
    world.fake.put_object("runs", "fit/record.json", "{")
    assert tpu.heal().verdict.value == "failed"
    assert held(world.fake)[0] == {f"{A}/train": "READY"}


def test_a_protected_tpu_is_neither_done_nor_idle(world, tpu):
    with_job(tpu, "finished", protect=True)
    tpu.up(release={"jobs": [JOB], "whenIdle": 1})
    for _ in range(2):
        assert phases(tpu) == ["ready"]
        world.sleep(100)


@pytest.mark.parametrize(
    "use", [Activity("train/0 has a login", 1e9), Activity(None, 5), Unreachable("No answer.")]
)
def test_an_idle_tpu_goes_after_a_whole_quiet_spell_and_only_up_brings_it_back(
    world, tpu, workers, use
):
    tpu.up(release={"whenIdle": 600})
    quiet, seen = workers.answer, []
    for answer in (quiet, use, quiet, quiet, quiet):
        has_trace = use == Activity(None, 5) and len(seen) in (2, 3)
        workers.answer = Activity(None, 500) if has_trace else answer
        seen += phases(tpu)
        world.sleep(500)
    assert seen == ["ready"] * 4 + ["released"]
    tpu.refresh()
    assert (phases(tpu), held(world.fake)) == (["released"], NOTHING)
    assert release.why_released(tpu.state, world.store) == "It was idle for 10m."

    assert tpu.up()["phase"] == "ready"
    world.fake.preempt("train")
    assert phases(tpu, 2) == ["ready"] * 2


def lives(world, tpu, count, meanwhile=lambda: None):
    """What each heal makes of a TPU that is preempted 250 seconds after the one before."""
    seen = []
    for _ in range(count):
        world.sleep(250)
        meanwhile()
        world.fake.preempt("train")
        seen += phases(tpu)
    return seen


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize("goes_silent_first", [False, True])
def test_idle_time_adds_up_over_preemptions(world, tpu, workers, queued, goes_silent_first):
    def look():
        workers.answer = Unreachable("No answer.") if goes_silent_first else Activity(None, 250)
        tpu.heal()
        workers.answer = Activity(None, 0)  # setting up the next one leaves traces

    tpu.up(release={"whenIdle": 600}, queued=queued)
    tpu.heal()
    assert lives(world, tpu, 3, look) == ["ready", "ready", "released"]
    assert (phases(tpu), held(world.fake)) == (["released"], NOTHING)
    assert release.why_released(tpu.state, world.store) == "It was idle for 10m."
    assert tpu.up()["phase"] == "ready"
    assert lives(world, tpu, 2) == ["ready"] * 2


@pytest.mark.parametrize("use", [Activity("train/0 has a login", 1e9), Activity(None, 5)])
def test_any_use_starts_that_sum_again(world, tpu, workers, use):
    def look():
        quiet, workers.answer = workers.answer, use
        tpu.heal()
        workers.answer = quiet

    tpu.up(release={"whenIdle": 600})
    tpu.heal()
    seen = lives(world, tpu, 2) + lives(world, tpu, 1, look) + lives(world, tpu, 3)
    assert seen == ["ready"] * 5 + ["released"]


def test_that_sum_takes_no_running_tpu_and_counts_no_wait_for_capacity(world, tpu):
    tpu.up(release={"whenIdle": 600}, zones=[A])
    tpu.heal()
    world.fake.stockout(A)
    assert lives(world, tpu, 1) == ["pending"]
    world.sleep(5000)
    world.fake.restock(A)
    assert phases(tpu) + lives(world, tpu, 1) == ["ready"] * 2
    world.sleep(500)
    assert phases(tpu) == ["ready"]


def test_one_preemption_after_a_long_time_with_no_look_is_recovered(world, tpu):
    tpu.up(release={"whenIdle": 600})
    tpu.heal()
    world.sleep(5000)
    assert lives(world, tpu, 1) == ["ready"]


def test_a_job_with_work_to_do_outweighs_that_sum(world, tpu):
    tpu.parts["jobs"] = [{**JOB, "agreesWithGit": True}]
    job_is("finished")
    tpu.up(release={"whenIdle": 600})
    tpu.heal()
    assert lives(world, tpu, 2) == ["ready"] * 2
    job_is("interrupted")
    assert lives(world, tpu, 1) == ["ready"]


@pytest.mark.parametrize(("is_used", "phase"), [(True, "ready"), (False, "released")])
def test_use_after_a_failed_release_takes_it_back(world, tpu, workers, is_used, phase):
    tpu.up(release={"whenIdle": 60})
    tpu.heal()
    world.sleep(61)
    world.fake.fail("nodes.delete", 403)
    assert tpu.heal().verdict.value == "failed"
    if is_used:
        workers.answer = Activity("train/0 has a login", 0)
        assert tpu.heal().verdict.value == "well"
    world.fake.preempt("train")
    assert phases(tpu) == [phase]


def test_a_second_healer_does_not_take_back_a_release_that_is_under_way(world, tpu, workers):
    def handle(request):
        if request.verb == "DELETE" and not workers.answer.busy:
            workers.answer = Activity("train/0 has a login", 0)
            assert tpu.heal().gave_way
        return serve(request)

    tpu.up(release={"whenIdle": 60})
    tpu.heal()
    world.sleep(61)
    serve, world.fake.handle = world.fake.handle, handle
    assert phases(tpu, 2) == ["released"] * 2


def test_a_duration_counts_from_the_up_that_first_applied_it(world, tpu):
    context = world.context()
    expiry = Expiry().create({"expires": 7200}, context).state
    tpu.up(expires=expiry["time"])
    world.sleep(6000)
    assert not Expiry().diff("id", expiry, {"expires": 7200}, context).changed
    assert phases(tpu, 2) == ["ready"] * 2
    world.sleep(1201)
    assert (phases(tpu, 2), story(tpu)) == (["released"] * 2, ["expiring", "released"])
    later = Expiry().update("id", expiry, {"expires": 3600}, context)
    assert tpu.up(expires=later["time"])["phase"] == "ready"


def test_a_playbook_that_hangs_does_not_outlast_the_expiry(world, tpu, monkeypatch):
    class Hangs:
        def apply(self, hosts, connections, operation, are_new):
            world.sleep(2000)
            assert operation.cancel.wait(60)
            operation.waiter.stop_if_cancelled()

    tpu.up(expires=world.in_seconds(1000))
    tpu.parts["software"] = [Software("train", [])]
    monkeypatch.delenv("TPUSTACK_SKIP_PLAYBOOKS")
    monkeypatch.setattr(Work, "from_record", lambda *_: Hangs())
    world.fake.preempt("train")
    assert "expired while" in tpu.heal().detail
    assert (phases(tpu), held(world.fake)) == (["released"], NOTHING)


@pytest.fixture
def webhook(tpu):
    with Webhook() as webhook:
        tpu.parts["alerts"] = {"webhook": webhook.url, "events": ALL, "stack": "dev"}
        yield webhook


def heard(webhook):
    for thread in threading.enumerate():
        if thread.name == alerts.THREAD_NAME:
            thread.join()
    return [body["event"] for body in webhook.heard]


def test_each_event_is_sent_once_and_a_webhook_that_is_down_holds_up_nothing(world, tpu, webhook):
    tpu.up(wait=600)
    webhook.status = 503
    webhook.may_answer.clear()
    world.fake.stockout(A), world.fake.stockout(B), world.fake.preempt("train")
    assert phases(tpu, 2) == ["pending"] * 2
    world.fake.restock(B)
    assert phases(tpu) == ["ready"]
    webhook.may_answer.set()
    assert heard(webhook) == []

    webhook.status = 200
    world.fake.force_state("train", "STOPPED")
    for _ in range(3):
        tpu.heal()
    assert heard(webhook) == story(tpu) == ["preempted", "pending", "recovered", "heal-failed"]
    first = webhook.heard[0]
    assert first | {"time": None} == {
        "text": f"dev/train: The TPU in {A} was preempted.",
        "event": "preempted",
        "stack": "dev",
        "tpu": "train",
        "job": None,
        "time": None,
    }
    times = [event.time for event in events_of(world.store, tpu.state)]
    assert times[1] - times[0] < 60, "a stock-out is told at once, not after `wait`"


def test_only_the_chosen_events_are_sent(world, tpu, webhook):
    tpu.parts["alerts"]["events"] = ["released"]
    with_job(tpu, "finished")
    tpu.heal()
    assert (heard(webhook), story(tpu)) == (["released"], ["job-finished", "released"])


def test_a_replacement_takes_back_a_release_for_idleness(world, tpu):
    tpu.up(release={"whenIdle": 60})
    tpu.heal()
    world.sleep(61)
    assert phases(tpu) == ["released"]
    tpu.up(type="v6e-16")
    world.fake.preempt("train")
    assert phases(tpu) == ["ready"]


def test_a_replacement_is_not_taken_for_the_end_of_its_forerunners_run(world, tpu):
    world.fake.stockout(A)
    tpu.up(zones=[A], capacity="flex-start", maxRun=3600)
    world.fake.restock(A)
    assert phases(tpu) == ["ready"]
    world.fake.stockout(A)
    assert tpu.up(capacity="spot", maxRun=None)["phase"] == "pending"
    world.fake.restock(A)
    assert phases(tpu) == ["ready"]


def test_no_heal_takes_it_away_while_up_unblocks_a_job(world, tpu):
    report = JOB | {"name": "report", "folder": "report"}
    tpu.parts["jobs"] = blocked = [JOB, report | {"after": [JOB]}]
    job_is("failed")
    assert tpu.up(release={"jobs": blocked})["phase"] == "released"
    assert tpu.up(release={"jobs": [JOB, report]})["phase"] == "ready"
    assert phases(tpu) == ["ready"]


def test_it_expires_even_if_the_up_that_made_it_never_finished(world, tpu):
    tpu.up(expires=world.in_seconds(600))
    tpu.has_recovery = False
    world.sleep(601)
    assert (phases(tpu), held(world.fake)) == (["released"], NOTHING)
