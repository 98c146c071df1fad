"""Environments that share a key, on the real engine, beginning with the last release's state."""

import re

import pytest

from tests.components.test_own_program import OwnProgram
from tests.support.projects import EMPTY_CLOUD
from tests.upgrades.release import install_release, provider_of

pytestmark = pytest.mark.engine

PROGRAM = """
import os
import pulumi, pulumi_gcp
from tpustack.components import *

if budget := os.environ.get("BUDGET"):
    limit_spending(budget={"per_hour": float(budget)})
stack = {"tpus": {"train": {"type": "v6e-1", "zone": "europe-west4-a", "capacity": "spot"}}}
for name in os.environ["DECLARED"].split():
    if name == "first":
        Environment(name, {"project": "my-project", **stack})
    elif name == "configured":
        own = Environment(name, stack)
        member = own.tpus["train"].account.email.apply("serviceAccount:{}".format)
        pulumi_gcp.projects.IAMMember("own", project="my-project", role="roles/own", member=member)
    else:
        provider = pulumi_gcp.Provider(name, project="their-project")
        Environment(name, stack, pulumi.ResourceOptions(providers=[provider]))
"""


class Program(OwnProgram):
    def up_with(self, declared, **variables):
        """Each TPU's project, network and id, by its name."""
        self.pulumi("up", env={"DECLARED": declared, **variables})
        return {
            path[-1]: (path[1], node["networkConfig"]["network"].split("-")[-2], node["id"])
            for node in self.sandbox.dump()["nodes"]
            for path in [node["name"].split("/")]
        }


@pytest.fixture
def program(cloud_sandbox, tmp_path):
    program = Program(cloud_sandbox, tmp_path / "own", PROGRAM)
    program.run("pulumi", "stack", "init", "prod")
    return program


def test_others_are_declared_before_and_after_it_each_in_its_own_project(program):
    first = program.up_with("first")
    tpus = program.up_with("configured first provided")
    assert first.items() < tpus.items()
    assert {name: tpu[:2] for name, tpu in tpus.items()} == {
        "prod-train": ("my-project", "first"),
        "prod-configured-train": ("my-project", "configured"),
        "prod-provided-train": ("their-project", "provided"),
    }
    granted = str(program.sandbox.controls.requests("*etIamPolicy"))
    assert re.search(r"roles/own', 'members': \['serviceAccount:prod-configured-", granted)
    tight = {"DECLARED": "configured first provided", "BUDGET": "2"}
    assert "over $2.00" in program.pulumi("up", env=tight, code=255).output
    assert len(program.sandbox.dump()["nodes"]) == 3


@pytest.mark.long
def test_the_releases_tpu_and_its_successors_stay_whichever_come_and_go(program, tmp_path):
    release = install_release(tmp_path / "release")
    with provider_of(release, program.sandbox):
        first = program.up_with("first", PULUMI_PYTHON_CMD=str(release))
    assert "release/venv" in program.run("pulumi", "stack", "export", "-s", "prod").stdout
    tpus = program.up_with("configured first")
    assert first.items() < tpus.items()
    assert program.up_with("first configured") == tpus
    assert program.report("status")["tpus"].keys() == {"train", "configured-train"}

    second = {"prod-configured-train": tpus["prod-configured-train"]}
    assert program.up_with("configured") == second
    again = program.up_with("first configured")
    assert second.items() < again.items() and again["prod-train"][1] == "first"
    program.pulumi("destroy")
    assert program.sandbox.dump() == EMPTY_CLOUD
