"""Random edits, faults, interruptions and rivals. The judge is the fake cloud's own list.

The seed comes from the commit, so each commit tries other histories. They take turns between the
Cloud TPU API, Compute Engine, and fallbacks across both. To repeat one that failed:

    TPUSTACK_HISTORY=SEED tests/offline .venv/bin/pytest tests/provider/test_any_history.py
"""

import os
import random
import re
from contextlib import suppress
from unittest import mock

import pytest

from tests.support.fake_time import (
    PROJECT,
    A,
    B,
    DrivenSlice,
    FakeTime,
    held,
    in_compute,
    machines,
    place,
)
from tests.support.tools import ROOT
from tpustack.base.errors import TpustackError
from tpustack.base.git import ask_git
from tpustack.reconcile.findings import Verdict
from tpustack.tpu.backends.compute import backend as compute
from tpustack.tpu.backends.compute import worker_order

STEPS = 10
EDITS = [
    *({"zones": each} for each in ([A], [B], [A, B], [B, A])),
    *({"labels": {"n": each}} for each in "12"),
    *({"type": each} for each in ("v6e-4", "v6e-8")),
    *({"slices": each} for each in (1, 2)),
    *({key: each} for key in ("enabled", "queued", "race", "protect") for each in (True, False)),
]
SLICE = {"type": "v6e-16", "api": "compute", "zones": [A], "capacity": "spot"}
HOST = {"type": "v6e-4", "api": "compute", "zones": [B], "capacity": "on-demand"}
NODE = {"type": "v6e-4", "api": "tpu", "zones": [B, A], "capacity": "spot"}
FLEX = {"capacity": "flex-start", "maxRun": 86400}
ON_COMPUTE = [*(each for each in EDITS if "slices" not in each), {"type": "v6e-16"}]
ACROSS_BOTH = [
    *(each for each in ON_COMPUTE if "race" not in each),
    *({"api": each} for each in ("tpu", "compute")),
    *({"fallbacks": each} for each in (None, [NODE], [HOST, NODE], [SLICE | FLEX], [NODE | FLEX])),
]
FAULTS = [
    *(("stockout", zone) for zone in (A, B)),
    *(("restock", zone) for zone in (A, B)),
    ("quota", A, 0),
    ("request_quota", B, 0),
    *(("lose_reply", method) for method in ("*.create", "*.insert", "*.delete", "*.get")),
    *(("hang_operation", verb) for verb in ("create", "delete")),
    ("fail", "*.get", 503, 3),
    ("fail", "*.get", 403, 1),
    ("fail", "*.create", 503, 30),
    ("fail", "*.insert", 503, 30),
    ("fail", "instanceGroupManagers.insert", 400, 1),
    ("fail", "*.delete", 429, 2),
    ("fail_operation", 13, "an internal error has occurred"),
    *(("hold", verb) for verb in ("create", "provision", "suspend", "delete")),
    ("clear_faults",),
]
ASKS = r"/(nodes|queuedResources|instances|instanceGroupManagers|instanceTemplates)\?"
DEAD = ("PREEMPTED", "TERMINATED", None)
STRANGERS = ({f"{A}/stranger": "READY"}, {f"{A}/stranger": "ACTIVE"})


class Killed(BaseException):
    """Like kill -9: nothing more reaches the cloud, the lease or the state."""


class History:
    def __init__(self, world, seed):
        self.world, self.fake, self.random = world, world.fake, random.Random(seed)
        self.kind = int(seed.rpartition("-")[2]) % 3
        self.edits = [EDITS, ON_COMPUTE, ACROSS_BOTH][self.kind]
        self.fake.add_foreign_request(PROJECT, A, "stranger")
        self.fake.dump()
        self.fake.set_timing(creation_seconds=2, deletion_seconds=1)
        self.tpu = DrivenSlice(world, timeout=12, wait=6)
        self.kept = set()  # ids of the nodes that were handed over, and not given up since
        self.told = []
        self.calls_left, self.then, self.is_killed, self.asks = None, None, False, 0
        self._serve, self.fake.handle = self.fake.handle, self._handle
        self._write, world.store.write = world.store.write, self._write_unless_killed

    def _handle(self, request):
        if self.is_killed:
            raise Killed
        reply = self._serve(request)
        self.asks += request.verb == "POST" and bool(re.search(ASKS, request.url))
        if self.calls_left is not None:
            self.calls_left -= 1
            if not self.calls_left:
                self.calls_left = None
                self.then()
        return reply

    def _write_unless_killed(self, *arguments):
        return self.is_killed or self._write(*arguments)

    def _kill(self):
        self.is_killed = True
        raise Killed

    def _ctrl_c(self):
        self.world.waiter.cancel.set()

    def _run(self, command, meanwhile=()):
        """One of `meanwhile` may happen just after the cloud has acted on some call."""
        if meanwhile and self.random.random() < 0.6:
            self.calls_left, self.then = self.random.randint(1, 24), self.random.choice(meanwhile)
            self.told.append(f"  after call {self.calls_left}: {self.then.__name__}")
        try:
            with suppress(TpustackError, Killed):
                return command() or True
            return False
        finally:
            self.calls_left, self.is_killed = None, False
            self.world.waiter.cancel.clear()

    def _ours(self, kind):
        found = machines(self.fake) if kind == "nodes" else self.fake.dump()[kind]
        return [each for each in found if "stranger" not in each["name"]]

    def _is_empty(self):
        return held(self.fake) == STRANGERS and not in_compute(self.fake)

    def _is_declared(self, node):
        """Whether it is of the kind of the first choice, or of a fallback."""
        new, tier = self.tpu.inputs, node.get("schedulingConfig") or node.get("scheduling", {})
        is_spot = bool(tier.get("spot")) or tier.get("provisioningModel") == "SPOT"
        is_flex = "tpustack-flex-start" in node["metadata"]
        capacity = "spot" if is_spot else "flex-start" if is_flex else "on-demand"
        kind = (node["acceleratorType"], "compute" if "vms" in node else "tpu", capacity)
        choices = [new, *new.get("fallbacks", ())]
        return kind in [
            (each["type"], each.get("api", "tpu"), each["capacity"]) for each in choices
        ]

    def _is_protected(self):
        return self.tpu.state and self.tpu.state.get("protect")

    def _up(self, edit, meanwhile=()):
        self.told.append(f"  up {edit}")
        self.tpu.declare(**edit)
        old, new = self.tpu.state or {}, self.tpu.inputs
        if not self._is_protected():
            self.kept -= {n["id"] for n in self._ours("nodes") if not self._is_declared(n)}
            if old.get("slices", 1) != new.get("slices", 1) or new.get("enabled") is False:
                self.kept.clear()
        if self._run(self.tpu.up, meanwhile) and self.tpu.state["phase"] == "ready":
            nodes = [n for n in self._ours("nodes") if f"/{self.tpu.state['zone']}/" in n["name"]]
            found = [(node["state"], node["acceleratorType"]) for node in nodes]
            got = self.tpu.state.get("resolvedType") or new["type"]
            assert found == [("READY", got)] * new.get("slices", 1)
            assert all(map(self._is_declared, nodes))
            self.kept |= {node["id"] for node in nodes}

    def _destroy(self, meanwhile=()):
        if not self._is_protected():
            self.kept.clear()
        if self._run(self.tpu.destroy, meanwhile):
            assert self._is_empty()

    def _heal(self, meanwhile=()):
        if not (record := self.tpu.record()):
            return
        asks = self.asks
        found = self._run(lambda: self.tpu.heal(record), meanwhile)
        self.told.append(f"  heal: {found}")
        if record.standing != "applied" or record.tpu.get("enabled") is False:
            assert self.asks == asks, "heal revived what was given up"
        elif found and found.verdict is Verdict.HEALED and self.tpu.record() == record:
            assert any(node["state"] == "READY" for node in self._ours("nodes"))

    def _befall(self, state):
        self.told.append(f"  {state}")
        nodes = [n for n in self._ours("nodes") if n["state"] in ("READY", "REPAIRING", "NEW")]
        for node in nodes[-1:]:
            if state == "TERMINATED" and "vms" in node:
                state = "PREEMPTED"  # there, the word means that it was stopped
            if state in DEAD:
                zone = place(node).partition("/")[0]
                self.kept -= {n["id"] for n in self._ours("nodes") if zone in n["name"]}
            if state:
                self.fake.force_state(place(node), state)
            else:
                self.fake.vanish(place(node))

    # While one of these three runs, the healer that it interrupts is as if asleep.
    def second_healer(self):
        self.world.sleep(self.random.choice([1, 120]))
        self._heal()

    def rival_up(self):
        asks = self.asks  # its own are not the healer's
        self._up(self.random.choice(self.edits))
        self.asks = asks

    def rival_destroy(self):
        self._destroy()

    def up(self):
        edit = self.random.choice([{}, self.random.choice(self.edits)])
        self._up(edit, [self._ctrl_c, self._kill])

    def destroy(self):
        self._destroy([self._ctrl_c, self._kill, self.healer_meanwhile])

    def healer_meanwhile(self):
        self._heal()

    def heal(self):
        self._befall(self.random.choice([*DEAD, "READY"]))
        self._heal([self._kill, self.second_healer, self.rival_up, self.rival_destroy])

    def refresh(self):
        if self.tpu.state:
            self._run(self.tpu.refresh)

    def fault(self):
        name, *arguments = self.random.choice(FAULTS)
        self.told.append(f"  {name} {arguments}")
        getattr(self.fake, name)(*arguments)
        self.random.choice([self.up, self.heal])()

    def befall(self):
        self._befall(self.random.choice([*DEAD, "REPAIRING", "NEW", "READY"]))

    def one_calm_up_mends_everything(self):
        self.fake.clear_faults()
        self._befall("READY")
        self.world.sleep(5)
        self._up({})
        if (self.tpu.state or {}).get("phase") == "ready" and self._run(self.tpu.up):
            state = self.tpu.state
            here = [state["zone"] in each["name"] for each in self._ours("nodes")]
            assert all(here) or state["phase"] != "ready"
            assert len(self._ours("queuedResources")) <= 1

    def check(self):
        dump, claim = self.fake.dump(), self.tpu.claim or {"claimedZones": []}
        requests = dump["queuedResources"]
        wanted = [each["tpu"]["nodeSpec"][0]["node"] | {"name": each["name"]} for each in requests]
        for each in (*dump["nodes"], *wanted):
            if "stranger" not in each["name"]:
                assert place(each).partition("/")[0] in claim["claimedZones"], "it is untracked"
                assert each["labels"]["tpustack-owner"] == claim["ownerId"]
        for kind, each in in_compute(self.fake):
            assert "compute" in claim.get("claimedApis", ()), f"the {kind} is untracked"
            assert claim["ownerId"] in each["description"]
        up = [node for node in machines(self.fake) if node["state"] != "DELETING"]
        billed = {place(n) for n in up if n["state"] not in DEAD and "stranger" not in n["name"]}
        assert self.kind < 2 or len(billed) <= 1, "two choices are billed"
        assert self.kept <= {node["id"] for node in up}, "a healthy TPU was deleted unasked"
        assert [n["state"] for n in dump["nodes"] if "stranger" in n["name"]] == ["READY"]

    def play(self):
        for zone in self.random.sample([A, B], self.random.choice([0, 0, 1, 2])):
            self.fake.stockout(zone)
        queued, race = self.random.choice([(False, False), (True, False), (True, True)])
        first = {"queued": queued, "race": race}
        if self.kind:
            first |= {"api": "compute", "type": self.random.choice(["v6e-8", "v6e-16"])}
        if self.kind == 2:
            first |= {"race": False, "zones": [A], "fallbacks": [NODE]}
        self._up(first, [self._ctrl_c, self._kill])
        actors = [self.up, self.heal, self.heal, self.fault, self.fault, self.destroy]
        actors += [self.refresh, self.befall, self.one_calm_up_mends_everything]
        for actor in self.random.choices(actors, k=STEPS):
            self.told.append(actor.__name__)
            actor()
            self.check()
        self.fake.clear_faults()
        if self.tpu.state:
            self.tpu.state["protect"] = False
        self.tpu.destroy()
        assert self._is_empty()


def play(seed):
    with FakeTime(over_http=False) as world:
        for module in (compute, worker_order):  # with threads, a seed could give other histories
            world.enter_context(
                mock.patch.object(module, "parallel_map", lambda *given: list(map(*given)))
            )
        history = History(world, seed)
        try:
            history.play()
        except BaseException:
            print(f"TPUSTACK_HISTORY={seed}", *history.told, sep="\n")
            raise


def play_many(first, count, capsys):
    if chosen := os.environ.get("TPUSTACK_HISTORY"):
        return play(chosen)
    commit = ask_git(ROOT, "rev-parse", "--short=12", "HEAD") or "no-commit"
    with capsys.disabled():
        print(f"\nRandom histories: seeds {commit}-{first} to {commit}-{first + count - 1}")
    for number in range(first, first + count):
        play(f"{commit}-{number}")
    return None


@pytest.mark.slow
def test_no_history_leaks_loses_or_revives_a_tpu(capsys):
    play_many(0, 60, capsys)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 10_000, 500))
def test_nor_does_any_of_ten_thousand(first, capsys):
    play_many(first, 500, capsys)
