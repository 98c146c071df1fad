"""Queued requests, races and multislices, with no engine."""

import pytest

from tests.support.fake_time import PROJECT, A, B, DrivenSlice, held
from tpustack.base.errors import Cancelled, TpustackError

IN_A, IN_B = f"{A}/train", f"{B}/train"
WAITING = "WAITING_FOR_RESOURCES"


def request(world):
    [found] = world.fake.dump()["queuedResources"]
    return found


def stock_out(world):
    world.fake.stockout(A)
    world.fake.stockout(B)


def test_a_queued_tpu_has_all_that_a_direct_one_has(world, tpu):
    disk = world.fake.add_disk(PROJECT, A, "data")
    account = world.fake.prepare_project(PROJECT, ["europe-west4"], "other")["serviceAccount"]
    tpu.declare(zones=[A], labels={"a": "b"}, tags=["t"], sshKeys=["tpu:ssh-ed25519 KEY"])
    tpu.declare(serviceAccount=account, network="other", externalIps=True)
    tpu.up(queued=True, dataDisks=[{"source": disk, "mode": "rw"}])
    [node] = world.fake.dump()["nodes"]
    assert request(world)["spot"] == {}
    assert (node["labels"]["a"], node["tags"]) == ("b", ["t"])
    assert node["metadata"]["ssh-keys"] == "tpu:ssh-ed25519 KEY"
    assert node["serviceAccount"]["email"] == account
    assert node["networkConfig"]["network"].endswith("/other")
    assert node["dataDisks"] == [{"sourceDisk": disk, "mode": "READ_WRITE"}]
    assert not world.fake.requests("nodes.patch")
    assert not tpu.diff().changed


@pytest.mark.parametrize(("reservation", "name"), [("ours", "ours"), (None, "-")])
def test_a_reservation_is_named_in_full(world, tpu, reservation, name):
    tpu.up(queued=True, capacity="reserved", reservation=reservation)
    assert request(world)["reservationName"].endswith(f"/locations/{A}/reservations/{name}")
    assert "spot" not in request(world)


def test_a_pending_request_keeps_its_place_until_it_is_granted(world, tpu):
    stock_out(world)
    state = tpu.up(queued=True, zones=[A], wait=20)
    assert (state["phase"], state["zone"], state["workers"]) == ("pending", None, [])
    assert world.time >= 20
    assert tpu.need() == "waiting"
    tpu.up(zones=[B, A], labels={"later": "yes"})
    world.fake.restock(A)
    assert tpu.need() == "record"
    assert tpu.up()["zone"] == A
    assert tpu.need() == "nothing"
    assert len(world.fake.requests("queuedResources.create")) == 1
    assert world.fake.dump()["nodes"][0]["labels"]["later"] == "yes"


@pytest.mark.parametrize(
    "fault",
    [
        lambda fake: fake.stockout(A),
        lambda fake: fake.quota(A, 0),
        lambda fake: fake.request_quota(A, 0),
        lambda fake: fake.fail_operation(8, "There is no more capacity in the zone"),
    ],
)
def test_falls_back_with_one_request_at_a_time(world, tpu, fault):
    fault(world.fake)
    world.fake.set_timing(creation_seconds=2)
    counts = []
    world.on_sleep = lambda: counts.append(len(held(world.fake)[1]))
    tpu.up(queued=True, wait=30)
    assert held(world.fake) == ({IN_B: "READY"}, {IN_B: "ACTIVE"})
    assert max(counts) == 1


def test_after_every_queue_had_its_turn_the_request_waits_in_the_first(world, tpu):
    stock_out(world)
    tpu.up(queued=True, wait=30)
    asked = [call["path"].split("/")[-2] for call in world.fake.requests("queuedResources.create")]
    assert asked == [A, B, A]
    assert held(world.fake) == ({}, {IN_A: WAITING})


def test_a_request_that_failed_unwatched_is_explained_and_the_next_zone_asked(world, tpu):
    world.fake.hold("grant")
    tpu.up(queued=True)
    world.fake.fail_request("train", 8, "There is no more capacity in the zone")
    world.fake.release("grant")
    assert (tpu.refresh()["phase"], tpu.need()) == ("failed", "recover")
    assert tpu.up()["zone"] == B
    assert any("stock-out" in warning for warning in world.warnings)
    assert held(world.fake)[1] == {IN_B: "ACTIVE"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"zones": [B]}, ({}, {IN_B: WAITING})), ({"queued": False}, ({}, {}))],
)
def test_a_request_that_is_no_longer_declared_is_withdrawn(world, tpu, change, expected):
    stock_out(world)
    tpu.up(queued=True)
    tpu.up(**change)
    assert held(world.fake) == expected


def test_an_unrecorded_request_for_another_type_is_withdrawn(world, tpu):
    stock_out(world)
    tpu.up(queued=True, type="v6e-16")
    tpu.state = None
    tpu.up(type="v6e-8")
    assert request(world)["tpu"]["nodeSpec"][0]["node"]["acceleratorType"] == "v6e-8"


def test_a_request_that_is_granted_as_it_is_withdrawn_is_kept(world, tpu, monkeypatch):
    stock_out(world)
    tpu.up(queued=True)
    delete = type(world.api).delete_request

    def granted_first(*arguments, **options):
        world.fake.restock(A)
        return delete(*arguments, **options)

    monkeypatch.setattr(type(world.api), "delete_request", granted_first)
    assert tpu.up(queued=False)["phase"] == "ready"
    assert held(world.fake) == ({IN_A: "READY"}, {IN_A: "ACTIVE"})


def test_a_race_keeps_the_first_grant(world, tpu):
    stock_out(world)
    world.on_sleep = lambda: len(held(world.fake)[1]) == 2 and world.fake.restock(B)
    state = tpu.up(race=True, wait=60)
    assert held(world.fake) == ({IN_B: "READY"}, {IN_B: "ACTIVE"})
    assert [each["zone"] for each in state["requests"]] == [B]
    world.fake.restock(A)
    tpu.up(wait=61)
    assert held(world.fake)[0] == {IN_B: "READY"}


def test_a_race_that_times_out_or_fails_leaves_one_request(world, tpu):
    stock_out(world)
    assert tpu.up(race=True, wait=5)["phase"] == "pending"
    assert len(world.fake.requests("queuedResources.create")) == 2
    assert held(world.fake) == ({}, {IN_A: WAITING})

    world.on_sleep = world.waiter.cancel.set
    with pytest.raises(TpustackError) as failure:
        tpu.up()
    assert isinstance(failure.value.__cause__, Cancelled)
    assert len(world.fake.requests("queuedResources.create")) == 3
    assert held(world.fake) == ({}, {IN_A: WAITING})


def test_an_abandoned_race_outlasts_a_request_that_cannot_be_withdrawn_yet(world, tpu):
    stock_out(world)
    tpu.up(queued=True, zones=[A])
    world.fake.hold("accept")

    def interrupt_then_accept():
        if world.waiter.cancel.is_set():
            world.fake.release("accept")
        world.waiter.cancel.set()

    world.on_sleep = interrupt_then_accept
    with pytest.raises(TpustackError, match="Interrupted"):
        tpu.up(race=True, zones=[A, B])
    assert [call["status"] for call in world.fake.requests("queuedResources.delete")] == [400, 200]
    assert held(world.fake) == ({}, {IN_A: WAITING})


def test_a_loser_stays_in_state_until_it_is_gone(world, tpu):
    stock_out(world)
    world.fake.hold("provision")
    world.on_sleep = lambda: [world.fake.restock(zone) for zone in (A, B)]
    state = tpu.up(race=True, wait=5)
    assert [each["zone"] for each in state["requests"]] == [A, B]
    assert any("billed" in warning for warning in world.warnings)
    world.fake.release("provision")
    assert len(held(world.fake)[0]) == 2
    state = tpu.up(race=False, queued=True)
    winner = f"{state['zone']}/train"
    assert held(world.fake) == ({winner: "READY"}, {winner: "ACTIVE"})
    assert len(state["requests"]) == 1


def test_a_second_tpu_that_no_race_explains_is_only_reported(world, tpu):
    first = tpu.up(queued=True)
    twin = DrivenSlice(world, queued=True, zones=[B])
    twin.claim = tpu.claim | {"claimedZones": []}
    twin.up()
    assert tpu.up(zones=[B, A])["workers"] == first["workers"]
    assert len(held(world.fake)[0]) == 2
    assert "second TPU" in world.warnings[-1]


def test_a_multislice_lists_its_workers_by_slice_and_recovers_whole(world, tpu):
    before = tpu.up(slices=11, type="v6e-16")["workers"]
    assert [(each["index"], each["slice"], each["node"]) for each in before] == [
        (index, index // 4, f"train-{index // 4}") for index in range(44)
    ]
    assert len({each["hostKeys"][0] for each in before}) == 44
    assert not tpu.diff().changed
    world.fake.preempt("train-3")
    assert (tpu.need(), tpu.refresh()["phase"]) == ("recover", "preempted")
    after = tpu.up()["workers"]
    assert len(after) == 44
    assert not {each["instance"] for each in before} & {each["instance"] for each in after}
    tpu.declare(slices=2)
    assert tpu.diff().replaces == ["slices"]
    tpu.destroy()
    assert held(world.fake) == ({}, {})


@pytest.mark.parametrize("state", ["HIBERNATING", "STATE_UNSPECIFIED"])
def test_a_request_in_an_unknown_state_is_left_alone(world, tpu, state):
    stock_out(world)
    tpu.up(queued=True)
    world.fake.force_request_state("train", state)
    with pytest.raises(TpustackError, match="left alone"):
        tpu.up()
    assert tpu.need() == "attention"
    assert not world.fake.requests("queuedResources.delete")


@pytest.mark.parametrize("queued", [False, True])
def test_a_foreign_request_of_our_name_is_refused_and_kept(world, tpu, queued):
    world.fake.stockout(B)
    world.fake.add_foreign_request(PROJECT, B, "train")
    with pytest.raises(TpustackError, match="queued request named train"):
        tpu.up(queued=queued)
    tpu.destroy()
    assert held(world.fake) == ({}, {IN_B: WAITING})


def test_our_dead_request_is_cleared_without_the_namesake_of_its_node(world, tpu):
    tpu.up(queued=True)
    world.fake.vanish("train")
    world.fake.add_foreign_node(PROJECT, A, "train")
    with pytest.raises(TpustackError, match="already exists"):
        tpu.up()
    assert tpu.need() == "attention"
    tpu.destroy()
    assert held(world.fake) == ({IN_A: "READY"}, {})


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1), (2, 3)])
def test_a_killed_runs_tpu_is_found_after_slices_is_edited(world, tpu, before, after):
    tpu.up(slices=before)
    tpu.state = None
    with pytest.raises(TpustackError, match="with another slices"):
        tpu.up(slices=after)
    assert len(held(world.fake)[0]) == before
    tpu.up()
    assert len(held(world.fake)[0]) == after


def test_a_stranger_with_the_bare_name_of_a_multislice_is_not_in_its_way(world, tpu):
    world.fake.add_foreign_node(PROJECT, A, "train")
    assert tpu.up(slices=2, zones=[A])["phase"] == "ready"
