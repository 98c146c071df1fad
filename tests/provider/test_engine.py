"""Claim, Slice and SshKey under the real Pulumi engine."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.projects import of_kind
from tests.support.raw_stack import raw_stack

pytestmark = pytest.mark.engine

PLUGIN = Path(sys.executable).with_name("pulumi-resource-tpustack")
SLICE = "urn:pulumi:test::raw::tpustack:index:Slice::train"
PROGRAM = """
import json
import pulumi

def declare(kind, inputs, outputs, **options):
    return pulumi.CustomResource(
        f"tpustack:index:{kind}", "train", inputs | dict.fromkeys(outputs),
        pulumi.ResourceOptions(**options),
    )

place = {"project": "my-project", "name": "train", "zones": ["europe-west4-a"]}
key = declare("SshKey", {}, ["publicKey"], delete_before_replace=True)
claim = declare("Claim", place, ["ownerId", "claimedZones"])
inputs = place | {
    "ownerId": claim.ownerId, "claimedZones": claim.claimedZones, "type": "v6e-8",
    "capacity": "spot", "sshKeys": [key.publicKey.apply("tpu:{}".format)],
    "network": key.publicKey.apply(lambda _: "default"),
}
tpu = declare("Slice", inputs | json.load(open("changes.json")), ["phase", "workers"],
              delete_before_replace=True)
tpu.workers.apply(lambda workers: print(f"{len(workers)} workers are known"))
"""


@pytest.fixture
def stack(tmp_path):
    with raw_stack(tmp_path, PROGRAM) as stack:
        yield stack


def test_a_tpu_is_replaced_only_for_a_valid_declared_change(stack):
    assert "asking for a v6e-8" in stack.run("up")
    first = stack.node_ids()
    assert stack.outputs("Slice")["workers"][0]["hostKeys"]
    assert "ciphertext" in stack.outputs("SshKey")["privateKey"]
    stack.run("preview", "--expect-no-changes")

    stack.declare(labels={"team": "nlp"})
    assert "1 workers are known" in stack.run("preview")
    # The key goes first, so the engine asks the Slice about an unknown network.
    stack.run("up", "--replace", "urn:pulumi:test::raw::tpustack:index:SshKey::train")
    stack.declare(runtime="no-such-runtime")
    assert "was not replaced" in stack.run("up", fails=True)
    assert "was not replaced" in stack.run("up", "--replace", SLICE, fails=True)
    assert stack.node_ids() == first

    stack.declare(type="v6e-16")
    assert "will be lost" in stack.run("up")
    [second] = stack.node_ids()
    assert [second] != first
    stack.run("up", "--replace", SLICE)
    [third] = stack.node_ids()
    assert third != second


WATCHED = """
import pulumi
from tpustack.components.job import Job
from tpustack.components.resources import Convergence

tpu = {"project": "my-project", "name": "train", "key": "train", "type": "v6e-8"}
tpu["access"] = {"via": "internal", "user": "tpu", "watcherBucket": "watcher"}
shared, none = {"tpu": tpu, "privateKey": "key"}, pulumi.ResourceOptions()
playbooks = [{"source": "host", "variables": "{}"}]
software = Convergence("train", shared | {"playbooks": playbooks, "base": "."}, none)
job = {"name": "fit", "command": "true", "bucket": "watcher", "stack": "test"}
Job("train", shared | job | {"software": software.output("phase")}, none)
"""


def test_the_watcher_keeps_its_copy_of_what_is_replaced(tmp_path):
    def copies():
        [bucket] = of_kind(stack.fake.dump(), "bucket")
        return [name for name in bucket["objects"] if name.startswith("applied/")]

    kinds = ("Convergence", "Job")
    with raw_stack(tmp_path, WATCHED) as stack:
        stack.fake.add_bucket("my-project", "watcher")
        stack.run("up")
        replace = [f"--replace={SLICE.replace('Slice', kind)}" for kind in kinds]
        assert "2 replaced" in stack.run("up", *replace)
        assert copies() == [f"applied/{kind}/train.json" for kind in kinds]
        stack.run("destroy")
        assert copies() == []


def test_the_engine_accepts_the_schema(stack):
    schema = json.loads(stack.run("package", "get-schema", str(PLUGIN)))
    key = schema["resources"]["tpustack:index:SshKey"]
    assert key["properties"]["privateKey"]["secret"]
    assert "ownerId" in schema["resources"]["tpustack:index:Slice"]["requiredInputs"]


def test_the_plugin_exits_when_the_engine_is_gone():
    engine = subprocess.Popen(
        [sys.executable, "-c", ENGINE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    assert int(engine.stdout.readline()) > 0
    engine.kill()
    assert engine.communicate(timeout=60)[0] == ""  # ends only once the plugin lets go of the pipe


ENGINE = """
import socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 0))
address = "127.0.0.1:%d" % listener.getsockname()[1]
subprocess.run([sys.executable, "-m", "tpustack.provider.main", address])
"""
