"""What depends on a resource that failed, under plain `pulumi up`. Only the cause is an error."""

import re

import pytest

from tests.support.raw_stack import raw_stack

pytestmark = pytest.mark.engine

PROGRAM = """
import json
import pulumi
from tpustack.components.resources import Claim, Convergence, Recovery, Slice, WatcherSoftware
from tpustack.components.job import Job

changes, none = json.load(open("changes.json")), pulumi.ResourceOptions()
place = {"project": "my-project", "zones": ["europe-west4-a"]}

def tpu(name, claimed={}, **more):
    claim = Claim(name, place | {"name": name} | claimed, none)
    inputs = place | {"name": name, "key": name, "type": "v6e-8", "capacity": "spot"}
    inputs |= {"access": {"via": "internal", "user": "tpu"}}
    inputs |= {key: claim.output(key) for key in ("ownerId", "claimedZones")}
    return Slice(name, inputs | more, pulumi.ResourceOptions(delete_before_replace=True))

if changes.get("dependents"):
    cause = tpu("cause", runtime="no-such-runtime")
    late = lambda value: cause.output("phase").apply(lambda _: value)
    described = {key: cause.output(key) for key in ("project", "name", "access", "workers")}
    tpu("a", {"name": late("a")})
    tpu("b", dataDisks=[{"source": late("disk"), "mode": "ro"}])
    Recovery("c", {"ownerId": cause.output("ownerId")}, none)
    WatcherSoftware("d", {"bucket": late("bucket")}, none)
    playbooks = [{"source": "host", "variables": "{}"}]
    software = Convergence("e", {"playbooks": playbooks, "base": ".", "tpu": described}, none)
    job = {"name": "f", "command": "true", "bucket": late("bucket"), "tpu": described}
    Job("f", job | {"software": software.output("phase")}, none)
    tpu("train", **{key: late(value) for key, value in changes["late"].items()})
else:
    tpu("train", **changes)
"""


@pytest.fixture
def stack(tmp_path):
    with raw_stack(tmp_path, PROGRAM) as stack:
        yield stack


@pytest.mark.parametrize("late", [{"type": "v6e-16"}, {"slices": 2}])
def test_what_waits_for_a_failure_is_skipped_and_no_tpu_is_replaced_for_it(stack, late):
    stack.declare(slices=2)
    stack.run("up")
    before = stack.node_ids()
    stack.declare(dependents=True, late=late)
    said = stack.run("up", "--continue-on-error", fails=True)
    [error] = set(re.findall(r"(?m)^    error: (?!update failed)(.*)", said))
    assert "no-such-runtime" in error
    assert stack.node_ids() == before


def test_an_input_that_was_forgotten_is_still_refused_and_nothing_is_deleted(stack):
    stack.declare(slices=2)
    stack.run("up")
    before = stack.node_ids()
    stack.declare(type=None, tpye="v6e-8")
    replace = ("--replace", "urn:pulumi:test::raw::tpustack:index:Slice::train")
    for command in (["preview"], ["up"], ["up", *replace]):
        said = stack.run(*command, fails=True)
        assert "The input 'type' is required." in said and "Did you mean 'type'?" in said
    assert stack.node_ids() == before
