"""The rule for destructive edits, with the real components on a model of the engine."""

from random import Random

import pytest
from tpustack.components import Storage, TpuVm, ssh_access

from tests.components.edits import (
    OTHER_PROJECT,
    PROJECT,
    THEIR_BUCKET,
    bucket,
    disk,
    edited,
    file_of,
    random_file,
    tpu,
)
from tests.components.model_engine import ACCOUNT, NETWORK, ModelEngine
from tpustack.engine.losses import BUCKET, DISK, loss_of
from tpustack.engine.state import SLICE, Resource

pytestmark = pytest.mark.slow


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setattr(ssh_access, "read_public_keys", lambda entry, base: [entry])
    return ModelEngine()


def named(warnings, verb, name):
    return any(text.startswith(verb) and f" {name} " in text.replace(":", " ") for text in warnings)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(each, marks=pytest.mark.long) for each in range(8, 100))]
)
def test_any_edit_loses_exactly_what_its_preview_named(engine, seed):
    random = Random(seed)
    before = random_file(random, 2)
    assert engine.run(before).refusal is None
    after = edited(random, before, engine.names(), risky=0.12)
    preview, up = engine.run(after, preview=True), engine.run(after)
    assert up.has_failure or preview.refusal == up.refusal
    if up.has_failure or up.refusal:
        assert not [each for each in up.deleted if each["type"] in (SLICE, BUCKET, DISK)]
        left = [each["outputs"]["name"] for each in up.left_behind if up.refusal]
        assert all(named(up.warnings, "This leaves", name) for name in left)
        return
    assert preview.warnings == up.warnings
    still_used = {(each["type"], each["id"]) for each in engine.state}
    lost = [each for each in up.deleted if each["type"] in (SLICE, BUCKET, DISK)]
    untracked = [each for each in up.left_behind if (each["type"], each["id"]) not in still_used]
    for verb, resources in (("This deletes", lost), ("This leaves", untracked)):
        assert all(named(preview.warnings, verb, each["outputs"]["name"]) for each in resources)
        assert len([text for text in preview.warnings if text.startswith(verb)]) == len(resources)
    assert not [each for each in lost if (each["type"], each["id"]) in still_used]
    for kept in engine.outputs(SLICE):
        for gone in up.deleted:
            outputs = gone["outputs"]
            assert gone["type"] != ACCOUNT or outputs["email"] != kept["serviceAccount"]
            if gone["type"] == NETWORK and outputs["project"] == kept["project"]:
                assert outputs["name"] != kept["network"]


def test_another_user_is_refused_while_a_job_has_run_and_else_named(engine):
    def declared(user, **keys):
        access = {"via": "internal", "user": user}
        return file_of(access=access, buckets={"runs": bucket(True)}, tpus={"train": tpu(**keys)})

    jobs = {"fit": {"command": "python train.py", "bucket": "runs"}}
    engine.run(declared("ada", jobs=jobs))
    assert "a second time: fit" in engine.run(declared("bob", jobs=jobs), preview=True).refusal
    assert engine.run(declared("bob", jobs=jobs, enabled=False), preview=True).refusal is None
    engine.outputs(SLICE)[0].update(phase="pending", workers=[])
    engine.outputs("tpustack:index:Job")[0].update(hasRun=False)
    assert "a second time: fit" in engine.run(declared("bob", jobs=jobs), preview=True).refusal
    engine.run(declared("ada"))
    [warning] = engine.run(declared("bob")).warnings
    assert "dev-train in us-west4-a changes from ada to bob" in warning


def test_kept_data_in_the_former_project_is_named_with_how_to_use_it(engine):
    before = file_of(tpus={"train": tpu()}, buckets={"b": bucket(True)}, disks={"d": disk(True)})
    engine.run(before)
    made = engine.names()
    warnings = engine.run({**before, "project": OTHER_PROJECT}, preview=True).warnings
    for key in ("b", "d"):
        [warning] = [text for text in warnings if f"`existing: {made[key]}`" in text]
        assert f"in project {PROJECT}, where it is still billed" in warning


def test_components_in_any_program_are_guarded_as_one(engine):
    def program(*keys, entry):
        def declare():
            for key in keys:
                TpuVm(key, tpu(), project=PROJECT, access={"via": "internal"})
            Storage("data", project=PROJECT, buckets={"runs": entry})

        return declare

    assert engine.run(program("a", "b", entry=bucket(False))).warnings == []
    assert engine.run(program("b", "a", entry=bucket(False)), preview=True).warnings == []
    run = engine.run(program("a", "c", entry={"existing": THEIR_BUCKET}), preview=True)
    assert sorted(text.split()[2] for text in run.warnings) == ["TPU", "the"]
    assert named(run.warnings, "This deletes", "dev-b")


def test_what_a_refused_program_never_reached_is_not_called_lost(engine):
    engine.run(file_of(tpus={"train": tpu()}))
    run = engine.run(file_of(tpus={"train": tpu()}, buckets={"b": {"existing": "no-such"}}))
    assert "There is no bucket" in run.refusal
    assert run.warnings == []


def test_a_released_tpu_and_a_tpu_under_a_new_key_are_no_loss(engine):
    engine.run(file_of(tpus={"off": tpu(enabled=False), "on": tpu(name="pod")}))
    run = engine.run(file_of(tpus={"renamed": tpu(name="pod")}))
    assert (run.warnings, run.refusal) == ([], None)


def test_a_tpu_that_a_killed_run_never_recorded_is_named_by_its_claim(engine):
    engine.run(file_of(tpus={"a": tpu(), "b": tpu()}))
    engine.state = [each for each in engine.state if not each["urn"].endswith("Slice::dev-b")]
    assert named(engine.run(file_of(tpus={"a": tpu()})).warnings, "This deletes", "dev-b")


def test_a_tpu_that_a_heal_may_have_brought_back_for_its_jobs_is_a_loss():
    def loss(**outputs):
        urn, outputs = f"urn:pulumi:dev::p::{SLICE}::a", {"phase": "released", **outputs}
        return loss_of(Resource({"type": SLICE, "urn": urn, "outputs": outputs}))

    when_done = {"jobs": [{"name": "fit"}]}
    assert "will be lost" in loss(release=when_done)
    assert loss(release=when_done, enabled=False) is loss(release={"whenIdle": 60}) is None
