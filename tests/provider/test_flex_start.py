"""A flex-start run on both APIs. Its end is a release."""

import pytest

from tests.support.discovery import JudgedGoogle
from tests.support.fake_time import A, DrivenSlice, FakeTime, held, in_compute, machines
from tpustack.base.times import parse_time
from tpustack.reconcile.events import events_of
from tpustack.reconcile.slice_apply import apply
from tpustack.tpu.observe import live_outputs

DAY = 86400


@pytest.fixture
def world():
    with FakeTime(over_http=False, google=JudgedGoogle) as world:
        yield world
        assert world.fake.problems == []


@pytest.fixture(params=["tpu v6e-16", "compute v6e-16", "compute v6e-4"])
def tpu(world, request):
    api, type = request.param.split()
    return DrivenSlice(world, api=api, type=type, zones=[A], capacity="flex-start", maxRun=DAY)


def test_only_up_buys_another_run(world, tpu):
    ends = parse_time(tpu.up()["runEnds"])
    assert ends == pytest.approx(world.waiter.wall_clock() + DAY, abs=300)
    assert not tpu.diff().changed
    world.sleep(DAY - 600)
    tpu.heal()
    world.sleep(660)
    for _ in range(2):
        assert (tpu.heal().phase, machines(world.fake)) == ("released", [])
    expiring, released = (event.text for event in events_of(world.store, tpu.state))
    assert "will be released" in expiring and "run has ended" in released
    assert "run has ended" in live_outputs(tpu.state)["reason"]
    assert apply(tpu.state, tpu.state, tpu.context)["phase"] == "released"  # as a late heal would
    assert tpu.refresh()["phase"] == "released"

    assert parse_time(tpu.up()["runEnds"]) > ends + DAY
    assert "This asks for another" in world.warnings[-1]
    assert (tpu.state.get("reason"), len(machines(world.fake))) == (None, 1)
    tpu.destroy()
    assert (held(world.fake), in_compute(world.fake)) == (({}, {}), [])


def test_nor_does_heal_after_a_run_that_nobody_saw(world, tpu):
    world.fake.stockout(A)
    assert tpu.up()["phase"] == "pending"
    world.sleep(3 * DAY)
    assert tpu.heal().verdict.value == "pending"
    world.fake.restock(A)
    assert len(machines(world.fake)) == 1
    world.sleep(DAY + 60)
    assert (tpu.heal().phase, machines(world.fake)) == ("released", [])


@pytest.mark.parametrize("command", ["first up", "up that waits", "up that renews", "heal"])
def test_a_controller_that_sleeps_through_a_whole_run_buys_no_other(world, tpu, command):
    def sleep_through_it():
        world.on_sleep = lambda: None
        world.fake.restock(A)
        assert len(machines(world.fake)) == 1
        world.sleep(DAY + 60)

    if command == "up that renews":
        tpu.up()
        world.sleep(DAY + 60)
    world.fake.stockout(A)
    if command in ("up that waits", "heal"):
        assert tpu.up()["phase"] == "pending"
    tpu.declare(wait=3 * DAY)
    has_request = lambda: live_outputs(tpu._claimed())["phase"] == "pending"  # noqa: E731
    world.on_sleep = lambda: has_request() and sleep_through_it()
    if command == "heal":  # as one that finds the request gone, and asks again
        tpu.state = apply({**tpu.state, "enabled": False}, tpu.state, tpu.context)
        tpu.state |= {"enabled": True, "phase": "pending", "wait": 3 * DAY}
        phase = apply(tpu.state, tpu.state, tpu.context)["phase"]
    else:
        phase = tpu.up()["phase"]
    assert (phase, tpu.heal().phase, machines(world.fake)) == ("released", "released", [])
    assert tpu.up()["phase"] == "ready"


def test_a_renewal_that_has_to_wait_is_taken_up_by_heal(world, tpu):
    tpu.up()
    world.sleep(DAY + 60)
    world.fake.stockout(A)
    assert tpu.up()["phase"] == "pending"
    world.fake.restock(A)
    assert tpu.heal().phase == "ready"


def test_another_length_leaves_a_run_alone_and_renews_a_waiting_request(world, tpu):
    world.fake.stockout(A)
    first = tpu.up()["requests"]
    assert tpu.up()["requests"] == first
    world.sleep(1)
    assert tpu.up(maxRun=2 * DAY)["requests"] != first
    world.fake.restock(A)
    state = tpu.up()
    assert tpu.up(maxRun=DAY)["runEnds"] == state["runEnds"]
