"""A stack's life as a person sees it: the real engine, and a terminal to be asked on."""

import re
import sys

import pytest

from scripts import terminal
from tests.support.projects import ProjectInSandbox
from tpustack.sandbox import Sandbox

pytestmark = pytest.mark.engine
STACK = """
tpus:
  train: {type: %s, zone: europe-west4-a, capacity: spot, playbooks: [jax]}
"""
SHARED = """
x-small: &small {type: v6e-1, zone: europe-west4-a, capacity: spot, playbooks: [jax]}
tpus: {train: {<<: *small, type: v6e-8}, eval: *small}
"""
FIRST = """
extends: shared/common.yaml
disks: {corpus: {zone: europe-west4-a, size_gb: 100, type: pd-balanced}}
tpus: {train: {type: v6e-1}, eval: null}
"""
OWN_LINES = "print('printed by the program')\npulumi.export('mine', 3)\n"


def converse(project, *arguments, **options):
    command = [sys.executable, "-m", "tpustack", *arguments]
    code, screen = terminal.converse(project.sandbox, command, project.folder, **options)
    return code, screen.plain


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    with Sandbox(guests=False) as sandbox:
        project = ProjectInSandbox(sandbox, tmp_path_factory.mktemp("display"))
        with (project.folder / "stacks/__main__.py").open("a") as program:
            program.write(OWN_LINES)
        project.declare(FIRST)
        project.write("shared/common.yaml", SHARED.replace("capacity: spot", "spot: true"))
        seen = {"gcloud's key": project.tpustack("up", "--yes", code=2).output}
        project.write("shared/common.yaml", SHARED)
        seen["first"] = converse(project, "up", answer="y")
        seen["down"] = project.tpustack("down", "--yes", code=2).output
        seen["status"] = project.tpustack("status").stdout
        sandbox.controls.fail("nodes.create", 403, times=None)
        project.declare(FIRST.replace(", eval: null", ""))
        seen["failed"] = project.tpustack("up", "--yes", "--skip-preview", code=1).output
        sandbox.controls.add_bucket("their-project", "theirs")
        sandbox.controls.deny("storage.buckets.get")
        project.declare(FIRST + "buckets: {data: {existing: theirs}}")
        seen["bucket"] = project.tpustack("preview", code=1).output
        seen["declined"] = converse(project, "destroy", answer="")
        seen["after declining"] = sandbox.dump()["nodes"]
        seen["destroy"] = project.tpustack("destroy", "--yes").stdout
    return seen


def test_a_first_up_is_one_screen_of_what_a_person_decides_on(life):
    code, screen = life["first"]
    assert code == 0, screen
    plan, _, rest = screen.partition("Go ahead? [y/N] y")
    assert "create   TPU train: v6e-1, spot, in europe-west4-a" in plan
    assert re.search(r"create   disk \S+: 100 GB, in europe-west4-a", plan)
    assert "eval" not in screen
    assert re.search(r"software on train: jax \(\d+ tasks\)", plan)
    assert re.search(r"Estimate: \$\d+\.\d\d an hour", plan)
    assert "train: ready in europe-west4-a, 1 worker" in rest
    assert "tpustack ssh train" in rest
    assert len(screen.splitlines()) <= 40
    assert not re.search("gcp:|pulumi:|previewing|asking for", screen)


def test_what_the_program_and_the_provider_say_is_shown_once(life):
    _, screen = life["first"]
    assert screen.count("printed by the program") == 1
    assert screen.count("validated but not applied") == 1
    assert "mine: 3" in screen


def test_status_has_the_price_that_the_plan_had(life):
    [planned] = re.findall(r"Estimate: (\S+) an hour", life["first"][1])
    assert f"All is well.\nThe stack costs about {planned} an hour" in life["status"]


def test_a_failed_tpu_is_one_error(life):
    [error] = re.findall("error: .*", life["failed"])
    assert "Could not create TPU dev-eval" in error
    assert "is required" not in life["failed"]
    assert "eval: failed\ntrain: ready in" in life["failed"]


def test_habits_are_met_with_our_words_and_change_nothing(life):
    said = life["gcloud's key"]
    assert re.match(r"stacks/shared/common.yaml:2: error: .* 'capacity: spot'", said)
    assert "`tpustack destroy`" in life["down"] and "train: ready" in life["status"]


def test_a_buckets_403_is_one_error_that_names_a_storage_role(life):
    assert life["bucket"].count("error:") == 1
    assert "roles/storage.admin" in life["bucket"] and "tpu.admin" not in life["bucket"]


def test_only_a_yes_destroys(life):
    code, screen = life["declined"]
    assert (code, len(life["after declining"])) == (1, 1)
    assert "will be lost" in screen.partition("[y/N]")[0]


def test_destroy_ends_with_what_is_still_billed(life):
    assert "\x1b" not in life["destroy"]
    assert "existing:" not in life["destroy"], "the next `up` takes it back by itself"
    assert "train: deleted" in life["destroy"]
    kept = life["destroy"].partition("Kept, and still billed:")[2]
    assert re.search(r"disk \S*corpus\S* in europe-west4-a, 100 GB: about \$10.00 a month", kept)


@pytest.mark.long
def test_a_yes_applies_only_what_was_shown(cloud_sandbox, tmp_path):
    project = ProjectInSandbox(cloud_sandbox, tmp_path)
    project.declare(STACK % "v6e-1")
    edit = lambda: project.declare(STACK % "v6e-8")  # noqa: E731
    code, screen = converse(project, "up", answer="y", meanwhile=edit)
    assert (code, cloud_sandbox.dump()["nodes"]) == (1, [])
    assert screen.count("error:") == 1 and "was edited after the preview" in screen

    code, screen = converse(project, "up", answer="y", meanwhile=project.up)
    assert code == 1 and "another run has changed stack 'dev'" in screen


FAILING = """
buckets: {runs: {region: europe-west4}}
tpus:
  train: &tpu
    type: v6e-1
    zone: europe-west4-a
    capacity: spot
    playbooks: [./fail.yaml]
    jobs: {fit: {command: sleep 1000, bucket: runs}}
  eval: {<<: *tpu, zone: europe-west4-b}
"""


@pytest.mark.long
@pytest.mark.guests
def test_what_a_failure_holds_up_adds_no_error_even_in_pulumis_own_output(sandbox, tmp_path):
    project = ProjectInSandbox(sandbox, tmp_path)
    project.write("fail.yaml", "- {hosts: all, tasks: [{name: Break, command: 'false'}]}")
    project.declare(FAILING)
    sandbox.controls.refuse("no-permission", "europe-west4-b")
    ours = project.tpustack("up", "--yes", code=1).output
    assert len(re.findall("(?m)^error: ", ours)) == 2, ours
    assert "'Break' (stacks/fail.yaml:1)" in ours
    assert "Not reached: job fit on eval, job fit on train, software on eval." in ours
    assert re.search(r"train: ready in .*, but its set-up did not finish", ours)
    assert "train is not set up" in project.tpustack("status").stdout

    pulumis = project.tpustack("up", "--yes", "--skip-preview", "--verbose", code=1).output
    assert "tpustack:index:Slice" in pulumis and "'Break'" in pulumis
    assert "is required" not in pulumis


@pytest.mark.long
@pytest.mark.parametrize("call", ["networks.insert", "serviceAccounts.create"])
def test_a_failure_in_the_plumbing_is_one_error(sandbox, tmp_path, call):
    project = ProjectInSandbox(sandbox, tmp_path)
    project.declare(STACK % "v6e-8")
    sandbox.controls.fail(call, 400, None, "Not today.")
    output = project.tpustack("up", "--yes", code=1).output
    assert len(re.findall("(?m)^error: ", output)) == 1, output
    assert "Not today." in output and "Not reached: " in output
