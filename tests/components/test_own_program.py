"""The manual's programs, and the daily commands on a stack that has no environment file."""

import json
import subprocess
import sys

import pytest

from tests.docs.examples import read_page
from tests.support.projects import EMPTY_CLOUD, ProjectInSandbox, of_kind
from tests.support.tools import ROOT


def example(file):
    blocks = read_page(ROOT / "docs/components.md").blocks
    return next(text for _, _, text in blocks if text.startswith(f"# {file}\n"))


class OwnProgram(ProjectInSandbox):
    def __init__(self, sandbox, folder, program):
        self.sandbox, self.folder = sandbox, folder
        folder.mkdir(exist_ok=True)
        settings = {"name": folder.name, "runtime": "python"}
        settings["config"] = {"gcp:project": {"value": "my-project"}}
        (folder / "Pulumi.yaml").write_text(json.dumps(settings))
        (folder / "Pulumi.prod.yaml").write_text("{}")
        (folder / "__main__.py").write_text(program)

    def pulumi(self, verb, **options):
        return self.run("pulumi", verb, "-s", "prod", "--yes", "--skip-preview", **options)


@pytest.mark.slow
def test_the_manuals_unit_test_passes_with_no_plugin_or_cloud(tmp_path):
    for name in ("infra.py", "test_infra.py"):
        (tmp_path / name).write_text(example(name))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_infra.py"]
    bare = {"PATH": "/nowhere", "HOME": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.engine
@pytest.mark.long
def test_a_team_uses_the_network_of_a_platform_stack(cloud_sandbox, tmp_path):
    platform, team = (
        OwnProgram(cloud_sandbox, tmp_path / name, example(f"{name}/__main__.py"))
        for name in ("platform", "team")
    )
    platform.pulumi("up")
    before = cloud_sandbox.dump()
    assert "warning" not in team.pulumi("up").output.replace("warning: sandbox", "")
    (node,), (subnet,) = cloud_sandbox.dump()["nodes"], of_kind(before, "subnetwork")
    assert subnet["selfLink"].endswith(node["networkConfig"]["subnetwork"])
    assert team.report("status")["tpus"]["train"]["phase"] == "ready"
    team.pulumi("destroy")
    assert cloud_sandbox.dump() == before != EMPTY_CLOUD


DAILY = """
from tpustack.components import Storage, TpuVm
TpuVm(
    "train", type="v4-16", zone="us-central2-b", capacity="spot", access={"via": "internal"},
    storage=Storage("data", buckets={"runs": {"region": "us-central2"}}),
    playbooks=["./setup.yaml"],
    jobs={"fit": {"command": "python -c 'import six; print(six.__version__)'", "bucket": "runs"}},
)
"""


@pytest.mark.engine
@pytest.mark.guests
@pytest.mark.long
def test_the_daily_commands_agree_on_it(sandbox, tmp_path):
    program = OwnProgram(sandbox, tmp_path / "own", DAILY)
    tasks = "[venv: {name: v, packages: [six]}, copy: {content: hi, dest: ~/note}]"
    (program.folder / "setup.yaml").write_text(f"- {{hosts: all, tasks: {tasks}}}")
    program.run("pulumi", "stack", "init", "prod")
    program.tpustack("lock")
    lock = program.folder / "Pulumi.prod.lock"
    (pinned,) = (pin for pin in json.loads(lock.read_text())["venvs"][0]["pins"] if "six" in pin)
    lock.write_text(written := lock.read_text().replace(pinned, "six==1.16.0"))
    program.pulumi("up")
    assert lock.read_text() == written

    workers = program.report("status")["tpus"]["train"]["workers"]
    addresses = program.tpustack("run", "train", "--", "hostname", "-I").stdout
    assert len(workers) == 2
    assert all(worker["internal_ip"] in addresses for worker in workers)
    assert program.tpustack("ssh", "train/1", "--", "cat", "note").stdout == "hi"
    program.tpustack("job", "wait", "fit")
    assert "1.16.0" in program.tpustack("job", "logs", "fit", "train").stdout
    program.tpustack("drift")
    program.tpustack("run", "train/1", "--", "rm", "note")
    assert "train/1" in program.tpustack("drift", code=5).output
