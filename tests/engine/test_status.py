import signal
import subprocess
import sys

import pytest

from tpustack.base.errors import TpustackError
from tpustack.engine.state import CONVERGENCE, ENVIRONMENT, PLAYBOOK, SLICE, State
from tpustack.google.data import find_bucket
from tpustack.google.objects import read_object
from tpustack.ops.bill import stack_per_hour, tpu_per_hour
from tpustack.ops.display.status import status_text
from tpustack.ops.status import StackStatus, TpuStatus, tpus_in
from tpustack.sandbox.google import FakeGoogle, environment, serve

DECLARED = {
    "project": "my-project",
    "name": "demo-train",
    "key": "train",
    "type": "v6e-4",
    "ownerId": "0123456789abcdef",
    "zones": ["europe-west4-a"],
    "claimedZones": ["europe-west4-a"],
}


@pytest.fixture
def fake(monkeypatch):
    google = FakeGoogle()
    google.prepare_project("my-project")
    with serve(google) as url:
        for name, value in environment(url).items():
            monkeypatch.setenv(name, value)
        yield google
    google.close()


def test_a_refused_query_shows_the_recorded_phase_and_says_so(fake):
    recorded = {"phase": "ready", "zone": "europe-west4-a", "workers": [{"internalIp": "10.0.0.2"}]}
    slice_ = {"urn": "train", "type": SLICE, "outputs": {**DECLARED, **recorded}}
    state = State({"deployment": {"resources": [slice_]}})
    warnings = []
    live = tpus_in(state, warnings.append)["train"]
    assert (live.phase, live.live, warnings) == ("missing", True, [])

    fake.fail("nodes.*", status=403, times=None)
    stale = tpus_in(state, warnings.append)["train"]
    assert (stale.phase, stale.live, stale.workers[0].internal_ip) == ("ready", False, "10.0.0.2")
    assert "as last recorded" in warnings[0]


OWN_PRICES = {
    "prices": {"tpu/v6e/spot": 1, "tpu/v6e/on-demand": 2, "tpu/v6e/spot/us-east1": 3},
    "cost": {"items": [{"name": "TPU train", "per_hour": 99}, {"name": "NAT", "per_hour": 0.5}]},
}
RUNNING = {**DECLARED, "phase": "ready", "zone": "europe-west4-a", "capacity": "spot"}


@pytest.mark.parametrize(
    ("now", "per_hour"),
    [
        ({}, 4),
        ({"slices": 2}, 8),
        ({"capacity": "preemptible"}, 4),
        ({"zones": ["europe-west4-a", "us-east1-d"]}, 4),
        ({"resolvedType": "v6e-8", "capacity": "on-demand"}, 16),
        ({"phase": "pending", "zone": None}, 0),
        ({"phase": "preempted"}, 0),
        ({"phase": "unknown", "zone": None}, 4),
        ({"grantEnd": "2999-01-01T00:00:00+00:00"}, 0),
        ({"grantEnd": "2020-01-01T00:00:00+00:00"}, 4),
        ({"capacity": "reserved"}, None),
    ],
)
def test_a_tpu_is_priced_as_it_runs_now(now, per_hour):
    state = State.of_outputs({ENVIRONMENT: [OWN_PRICES]})
    assert tpu_per_hour(RUNNING | now, state) == per_hour
    assert stack_per_hour([per_hour], state) == (per_hour or 0) + 0.5


@pytest.mark.parametrize("phase", ["failed", "converged", None])
def test_a_set_up_that_failed_or_never_ended_is_reported(fake, phase):
    resources = [
        {"urn": "train", "type": SLICE, "parent": "vm", "outputs": RUNNING},
        {"urn": "playbook", "type": PLAYBOOK, "parent": "vm"},
    ]
    for name, each in [("another", "failed"), *([("demo-train", phase)] if phase else [])]:
        convergence = {"inputs": {"tpu": {"name": name}}, "outputs": {"phase": each}}
        resources.append({"urn": name, "type": CONVERGENCE, **convergence})
    found = tpus_in(State({"deployment": {"resources": resources}}), pytest.fail)["train"]
    assert found.software == (phase or "unfinished")


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ({}, "All is well."),
        ({"phase": "released", "expires": "2020-01-01T00:00:00Z"}, "All is well."),
        ({"expires": "2999-01-01T00:00:00Z"}, "All is well."),
        ({"expires": "2020-01-01T00:00:00Z"}, "Not all is well: train has expired."),
        ({"phase": "preempted"}, "Not all is well: train is preempted."),
        ({"software": "failed"}, "Not all is well: train is not set up."),
        ({"health": "It does not respond."}, "Not all is well: train is unhealthy."),
        ({"live": False}, "Not all is well: train could not be looked up."),
    ],
)
def test_the_last_lines_say_whether_all_is_well(differences, verdict):
    well = {
        "phase": "ready",
        "name": "t",
        "type": "v6e-4",
        "zone": "z",
        "workers": [],
        "live": True,
    }
    text = status_text(StackStatus("dev", {"train": TpuStatus(**well | differences)}, per_hour=0.5))
    said, price = text.splitlines()[-2:]
    assert said == verdict
    assert "$0.50 an hour" in price and "leaves out train" in price


HUNG = """
import sys, threading
from tpustack.base.parallel import parallel_map
from tpustack.cli.main import main
from tpustack.ops import status

hang = lambda _: (print("asked", flush=True), threading.Event().wait())
status.status = lambda stack: parallel_map(hang, [1])
sys.argv[1:] = ["status"]
main()
"""


def test_one_ctrl_c_ends_a_status_whose_call_hangs():
    with subprocess.Popen([sys.executable, "-c", HUNG], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"asked\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 130
        finally:
            process.kill()


@pytest.mark.parametrize("ask", [find_bucket, lambda bucket: read_object(bucket, "record.json")])
def test_a_bucket_that_refuses_advises_a_storage_role(fake, ask):
    fake.fail("*", status=403, times=None)
    with pytest.raises(TpustackError, match=r"roles/storage\.admin") as refusal:
        ask("runs")
    assert "tpu.admin" not in str(refusal.value)
