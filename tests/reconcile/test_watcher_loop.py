"""The watcher's loop in a thread, with only what the provider left in its bucket."""

import io
import json
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tests.support.fake_time import PROJECT, A, B, FakeTime, MemoryStore, held
from tests.support.waiting import until
from tpustack.google.objects import delete_object, list_objects
from tpustack.ops.heal.copied import CopiedRecords
from tpustack.ops.heal.watcher import Pace, Watcher
from tpustack.provider import watched
from tpustack.provider.claim import Claim
from tpustack.provider.recovery import Recovery
from tpustack.provider.resource import Context, PartialFailure
from tpustack.provider.slice import Slice
from tpustack.provider.watched import Watched
from tpustack.provider.wire import decode, encode
from tpustack.reconcile import content, copies, lease
from tpustack.reconcile.heal import Source, reconcile
from tpustack.reconcile.heartbeat import watcher_status
from tpustack.reconcile.operation import Operation
from tpustack.reconcile.record import Record
from tpustack.reconcile.watcher_software import archive

BUCKET = "watcher"
ACCESS = {"via": "iap", "user": "tpu", "watcherBucket": BUCKET}


@dataclass(frozen=True)
class LocalContext(Context):
    store = property(lambda self: MemoryStore())  # local state, which the watcher never sees


class Saved:
    """One resource, called as the engine calls it."""

    def __init__(self, resource, name):
        token = f"tpustack:index:{type(resource).__name__}"
        self.resource, self.urn = Watched(resource, token), f"urn:pulumi:dev::p::{token}::{name}"
        self.id, self.inputs, self.state = "", {}, None

    def up(self, inputs):
        """Whether it had anything to do."""
        context = LocalContext(urn=self.urn, old_inputs=self.inputs)
        if self.state is None:
            created = self.resource.create(inputs, context)
            self.id, state = created.id, created.state
        elif self.resource.diff(self.id, self.state, inputs, context).changed:
            state = self.resource.update(self.id, self.state, inputs, context)
        else:
            return False
        self.inputs, self.state = inputs, decode(encode(state))
        return True

    def delete(self):
        context = LocalContext(urn=self.urn, old_inputs=self.inputs)
        self.resource.delete(self.id, self.state, context)


class Tpu:
    def __init__(self, name, zone):
        place = {"project": PROJECT, "name": name, "zones": [zone]}
        claim = Claim().create(place, Context()).state
        self.inputs = place | {key: claim[key] for key in ("ownerId", "claimedZones")}
        self.inputs |= {"key": name, "type": "v6e-4", "capacity": "spot", "hasRecovery": True}
        self.inputs |= {"access": ACCESS, "wait": 600}
        self.slice, self.recovery = Saved(Slice(), name), Saved(Recovery(), name)
        self.up()

    def up(self, **changes):
        self.inputs |= changes
        told = {"ownerId": self.inputs["ownerId"], "privateKey": "key"}
        told |= {"watcherBucket": BUCKET} if self.inputs["access"] == ACCESS else {}
        return [self.slice.up(dict(self.inputs)), self.recovery.up(told)]

    def heal(self):
        record = Record(self.slice.state)
        return reconcile(record, Source(lambda _: record, MemoryStore()), Operation())


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(lease, "_SAVING", 0)
    with FakeTime(over_http=False) as world:
        world.fake.add_bucket(PROJECT, BUCKET)
        yield world.fake


@pytest.fixture
def said(fake):
    """What a running watcher has printed."""
    lines = []
    watcher = Watcher(BUCKET, lines.append, Pace(glance=0.05, look=0.2, look_per_worker=0))
    thread = threading.Thread(target=watcher.run)
    thread.start()
    yield lines
    watcher.stop.set()
    thread.join()
    assert "Traceback" not in "".join(lines)


def asks(fake):
    return len(fake.requests("nodes.create"))


def two_more_rounds():
    for _ in range(2):
        note = list_objects(BUCKET, "notes/watcher")
        until(lambda note=note: list_objects(BUCKET, "notes/watcher") != note)


def test_it_heals_one_tpu_while_another_waits_and_gives_way_to_a_destroy(fake, said):
    first, _ = Tpu("first", A), Tpu("second", B)
    fake.stockout(A), fake.preempt("first")
    until(lambda: any("first: no capacity" in line for line in said), said.copy)
    fake.preempt("second")
    until(lambda: held(fake)[0] == {f"{B}/second": "READY"}, said.copy)
    status = watcher_status(BUCKET, time.time())
    assert (status.problem, status.last_look is None) == (None, False)
    assert "has not looked for 60 minutes" in watcher_status(BUCKET, time.time() + 3630).problem

    first.recovery.delete(), first.slice.delete()
    fake.restock(A)
    two_more_rounds()
    assert list(held(fake)[0]) == [f"{B}/second"]


@pytest.mark.parametrize("edit", [{"enabled": False}, {"access": {"via": "iap", "user": "tpu"}}])
def test_it_never_acts_on_what_an_up_has_taken_back(fake, said, edit):
    tpu = Tpu("train", A)
    until(lambda: "train: ready" in said, said.copy)
    tpu.up(**edit)
    if "access" in edit:
        fake.vanish("train")
    two_more_rounds()
    assert (held(fake)[0], asks(fake)) == ({}, 1)


def test_the_watcher_a_heal_and_an_up_make_one_tpu(fake, said):
    tpu = Tpu("train", A)
    until(lambda: "train: ready" in said, said.copy)
    fake.hold("delete"), fake.preempt("train")
    until(lambda: fake.requests("nodes.delete"), said.copy)
    assert "`heal` on" in tpu.heal().detail, "the lease is in the watcher's bucket"
    with ThreadPoolExecutor() as pool:
        up = pool.submit(tpu.up)
        until(lambda: any("took over" in line for line in said), said.copy)
        fake.release("delete")
        assert up.result()[0]
    assert (tpu.heal().verdict.value, asks(fake)) == ("well", 2)


def test_up_mends_a_lost_copy_and_says_when_it_cannot(fake):
    tpu, records = Tpu("train", A), CopiedRecords(BUCKET)
    assert tpu.up() == [False, False]
    delete_object(BUCKET, "applied/Slice/train.json")
    assert tpu.up() == [True, False]
    records.refresh()
    [record] = records.by_owner.values()
    assert (record.private_key, record.tpu["access"]["via"]) == ("key", "internal")

    fake.fail("objects.insert", 403, None)
    with pytest.raises(PartialFailure, match="the watcher was not told"):
        tpu.up(enabled=False)
    assert records.reread(record) is None, "an old copy would bring the TPU back"


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_deleting_what_was_replaced_leaves_its_successors_copy(fake, monkeypatch, is_interrupted):
    tpu, records = Tpu("train", A), CopiedRecords(BUCKET)
    replaced, tpu.recovery = tpu.recovery, Saved(Recovery(), "train")
    tpu.up()
    if is_interrupted:  # and the next run deletes it
        monkeypatch.setattr(watched, "_kept", {})
        assert tpu.up() == [False, False]
    replaced.delete()
    assert records.reread(Record(tpu.slice.state)).standing == "applied"
    tpu.recovery.delete()
    assert records.reread(Record(tpu.slice.state)).standing == "withdrawn"


def test_a_file_too_large_for_a_record_gets_to_the_watcher(fake, tmp_path, monkeypatch):
    content.kept().keep("digest", b"weights")
    bundle = {"files": {"own/weights": ["digest", 0o644, 7]}, "inline": {}}
    copy = {"urn": "urn:pulumi:dev::p::a:b:Convergence::train"}
    copies.write_copy(BUCKET, copy | {"outputs": {"applied": json.dumps({"files": bundle})}})
    monkeypatch.setenv("TPUSTACK_DATA_DIR", str(tmp_path))
    copies.fetch_copy(BUCKET, "applied/Convergence/train.json")
    assert content.kept().find("digest").read_bytes() == b"weights"


IMPORT_ALL = """
import importlib, pkgutil, sys
from importlib.metadata import packages_distributions
before = set(sys.modules)
import tpustack.ops.heal.watcher
for top in ("reconcile", "jobs", "tpu", "playbook.run", "playbook.task_hooks", "playbook.template"):
    package = importlib.import_module(f"tpustack.{top}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
new = {name: getattr(sys.modules[name], "__file__", None) for name in set(sys.modules) - before}
assert all(not f or f.startswith(sys.argv[1]) for n, f in new.items() if n.startswith("tpustack"))
tops, owners = {name.partition(".")[0] for name in new}, packages_distributions()
print(*(owners[top][0] for top in tops - {"tpustack", "google"} if top in owners))
"""


@pytest.mark.slow
def test_its_software_has_all_that_a_heal_imports_and_no_pulumi(tmp_path):
    with zipfile.ZipFile(io.BytesIO(archive([]))) as files:
        files.extractall(tmp_path)
    pins = json.loads((tmp_path / "needs.json").read_text())["packages"]
    command = [sys.executable, "-B", "-c", IMPORT_ALL, tmp_path]
    imported = subprocess.check_output(command, cwd=tmp_path, text=True).lower().replace("_", "-")
    pinned = {pin.partition("==")[0] for pin in pins}
    optional = {"brotli", "chardet", "pyparsing", "setuptools", "simplejson", "zstandard"}
    assert set(imported.split()) - optional <= pinned
    assert "paramiko" in imported and not pinned & {"pulumi", "grpcio", "ansible-core"}
    with zipfile.ZipFile(io.BytesIO(archive(["ansible"]))) as files:
        assert "ansible-core==" in files.read("needs.json").decode()
