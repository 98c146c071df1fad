import json
import os
import signal
import subprocess
import sys
import time
from importlib import metadata
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from tests.ops.ci.support import SOURCE, git, start_repository, workflow
from tests.support.tools import require_tool
from tpustack.base.errors import BadInput
from tpustack.ops.ci.github import add_workflows
from tpustack.ops.ci.source import install_source
from tpustack.ops.scaffold import start_project

KINDS = ("preview", "up", "watch")


@pytest.fixture(autouse=True)
def own_data_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TPUSTACK_DATA_DIR", str(tmp_path_factory.mktemp("data")))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.judge
def test_the_command_writes_workflows_that_pass_actionlint(tmp_path):
    git(tmp_path, "init", "-q", "-b", "master")
    git(tmp_path, "commit", "-qm", "First", "--allow-empty")
    git(tmp_path, "remote", "add", "origin", "git@github.com:some-one/tpus.v2.git")
    folder = tmp_path / "mes tpus: l'été"
    folder.mkdir()
    init = ["init", "demo", "--project", "my-project", "--ci", "github", "--install-from", SOURCE]
    said = subprocess.check_output([sys.executable, "-m", "tpustack", *init], cwd=folder, text=True)
    assert "gh api repos/some-one/tpus.v2 --jq .id" in said
    assert workflow(tmp_path, "up")[True]["push"] == {"branches": ["master"]}
    assert workflow(tmp_path, "up")["defaults"]["run"]["working-directory"].endswith(folder.name)

    programs = require_tool("actionlint") / "bin"

    def lint():
        env = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run(["actionlint"], cwd=tmp_path, env=env, capture_output=True, text=True)

    clean = lint()
    assert clean.returncode == 0, clean.stdout + clean.stderr
    file = tmp_path / ".github/workflows/tpustack-demo-up.yml"
    file.write_text(file.read_text().replace('"$TPUSTACK_SOURCE"', "$TPUSTACK_SOURCE"))
    assert "SC2086" in lint().stdout


def test_permissions_are_few_and_no_script_holds_an_expression(tmp_path):
    start_repository(tmp_path)
    for kind in KINDS:
        settings = workflow(tmp_path, kind)
        [job] = settings["jobs"].values()
        writes = {name for name, level in job["permissions"].items() if level == "write"}
        assert settings["permissions"] == {}
        assert writes == {"id-token", *(["pull-requests"] if kind == "preview" else [])}
        assert not any("${{" in step.get("run", "") for step in job["steps"])


def test_a_url_is_installed_with_ansible(tmp_path):
    start_repository(tmp_path, install_from=(url := f"{SOURCE}#subdirectory=inner"))
    for kind in KINDS:
        wanted = Requirement(workflow(tmp_path, kind)["env"]["TPUSTACK_SOURCE"])
        assert (wanted.name, wanted.extras, wanted.url) == ("tpustack", {"ansible"}, url)


def test_at_most_one_job_ever_waits_for_a_stack(tmp_path):
    """GitHub drops a waiting job for a second one, so only two may reach a group."""
    start_repository(tmp_path)
    start_project("trc", "my-project", tmp_path)
    second = add_workflows(tmp_path, "trc", install_from=SOURCE)
    assert len(second.files) == 4
    gates, groups = set(), {}
    for stack in ("demo", "trc"):
        for kind in KINDS:
            settings = workflow(tmp_path, kind, stack)
            gates.add(settings["concurrency"]["group"])
            if concurrency := settings["jobs"][kind].get("concurrency"):
                assert list(concurrency) == list(settings["concurrency"]) == ["group"]
                assert settings["jobs"][kind]["steps"][0]["with"]["ref"] == "main"
                groups.setdefault(concurrency["group"], []).append(kind)
    assert list(groups.values()) == [["up", "watch"]] * 2
    assert len(gates - set(groups)) == 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"repository": None}, "--repository OWNER/NAME"),
        ({"repository": "a/b' || true"}, "--repository OWNER/NAME"),
        ({"branch": "a'b"}, "--branch takes"),
        ({"install_from": "tpustack"}, "--install-from takes"),
        ({"install_from": "git+https://me:hunter2@example.com/x"}, "no password"),
        ({"stack": "dmeo"}, "Did you mean 'demo'"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, options, words):
    start_project("demo", "my-project", tmp_path)
    before = contents(tmp_path)
    with pytest.raises(BadInput, match=words) as refusal:
        add_workflows(tmp_path, **{"repository": "a/b", "install_from": SOURCE, **options})
    assert "hunter2" not in str(refusal.value)
    assert contents(tmp_path) == before


def test_what_is_there_stays(tmp_path):
    start_project("demo", "my-project", tmp_path)
    (tmp_path / "Pulumi.demo.yaml").write_text("encryptionsalt: v1:abc\n")
    before = contents(tmp_path)
    written = add_workflows(tmp_path, repository="a/b", install_from=SOURCE)
    assert before.items() <= contents(tmp_path).items()
    assert any("change-secrets-provider" in step for step in written.steps)
    assert "via: external" in written.warnings[0]
    with pytest.raises(BadInput, match="here already"):
        add_workflows(tmp_path, install_from=SOURCE)
    with pytest.raises(BadInput, match="set up for the repository 'a/b'"):
        add_workflows(tmp_path, repository="c/d", install_from=SOURCE)


def recorded_source(monkeypatch, record, folder):
    installed = SimpleNamespace(read_text=lambda name: record and json.dumps(record))
    monkeypatch.setattr(metadata, "distribution", lambda name: installed)
    return install_source(None, folder, folder)


def test_the_source_is_the_one_that_the_installation_recorded(monkeypatch, tmp_path):
    url = "https://example.com/x"
    from_git = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    assert recorded_source(monkeypatch, from_git, tmp_path) == f"git+{url}@abc"
    archive = {"url": f"{url}.whl", "archive_info": {"hashes": {"sha256": "def"}}}
    assert recorded_source(monkeypatch, archive, tmp_path) == f"{url}.whl#sha256=def"

    clone = {"url": tmp_path.as_uri(), "dir_info": {}}
    git(tmp_path, "init", "-q")
    git(tmp_path, "remote", "add", "origin", url)
    git(tmp_path, "commit", "-qm", "Unpublished", "--allow-empty")
    for record in (None, clone):
        with pytest.raises(BadInput, match="--install-from"):
            recorded_source(monkeypatch, record, tmp_path)
    git(tmp_path, "update-ref", "refs/remotes/origin/main", "HEAD")
    commit = git(tmp_path, "rev-parse", "HEAD")
    assert recorded_source(monkeypatch, clone, tmp_path) == f"git+{url}@{commit}"


def test_a_runner_installs_the_versions_that_init_ran_with(tmp_path):
    start_repository(tmp_path)
    for kind in KINDS:
        settings = workflow(tmp_path, kind)
        [line] = [s["run"] for s in settings["jobs"][kind]["steps"] if "pip" in s.get("run", "")]
        words = subprocess.check_output(f"echo {line}", shell=True, env=settings["env"], text=True)
        pins = [f"{name}=={metadata.version(name)}" for name in ("pulumi", "pulumi-gcp")]
        assert words.split()[-3:] == [SOURCE, *pins]


STOPS_WHEN_TOLD = """#!/bin/sh
if [ "$1" = unlock ]; then echo unlock; exit; fi
trap 'echo stopping' TERM
echo started
until [ -e saved ]; do sleep 0.02; done
"""


@pytest.mark.parametrize("kind", ["up", "watch"])
@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_cancelled_job_stops_tpustack_once_and_unlocks_only_after_a_kill(
    tmp_path, kind, is_in_time
):
    start_repository(tmp_path)
    steps = {s.get("name"): s.get("run") for s in workflow(tmp_path, kind)["jobs"][kind]["steps"]}
    (tmp_path / "tpustack").write_text(STOPS_WHEN_TOLD)
    (tmp_path / "tpustack").chmod(0o755)

    def start(script):
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RUNNER_TEMP": str(tmp_path)}
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        return subprocess.Popen(["bash", "-ec", script], cwd=tmp_path, env=env, **options)

    with start(steps.get("Up") or steps["Heal"]) as shell:
        assert shell.stdout.readline() == "started\n"
        time.sleep(0.1)  # for the shell to reach its `wait`
        shell.send_signal(signal.SIGINT)
        assert shell.stdout.readline() == "stopping\n"
        shell.terminate()
        if is_in_time:
            (tmp_path / "saved").touch()
        else:
            os.killpg(shell.pid, signal.SIGKILL)
        assert shell.stdout.read() == ""
    assert start(steps["Unlock"]).communicate()[0] == ("" if is_in_time else "unlock\n")
