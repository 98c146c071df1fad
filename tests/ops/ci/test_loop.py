"""The workflows' own `run:` lines, from a git remote, through the real engine."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest

from tests.ops.ci.support import GitHub, start_repository
from tests.support.projects import ProjectInSandbox, of_kind
from tests.support.tools import require_tool
from tests.support.wheels import write_wheel
from tpustack.spec.lock_file import LockEntry, write_lock

pytestmark = [pytest.mark.engine, pytest.mark.judge]

LOCK = "Check that the versions are committed"
ZONE = "us-central2-b"
POD = """\
project: my-project
tpus:
  train:
    type: v4-16
    zone: us-central2-b
    capacity: spot
    queued: true
    wait: 0
    env: {TOKEN: {secret: token}}
    playbooks: [demo/site.yaml]
"""
PLAYBOOK = """\
- hosts: all
  gather_facts: false
  tasks:
    - name: Greet
      copy: {content: hello, dest: ~/greeting}
"""
ON_ONE_WORKER = """\
    - name: Tell @everyone <b>now</b>
      copy: {content: applied, dest: ~/news}
      when: tpu.worker_index == 1
"""
SMALL = """\
project: my-project
access: {via: internal}
tpus:
  train: {type: v6e-4, zone: europe-west4-a, capacity: spot}
"""


def github_with(sandbox, tmp_path, stack):
    start_repository(tmp_path / "mine", "my tpus")
    stacks = tmp_path / "mine/my tpus/stacks"
    (stacks / "demo.yaml").write_text(stack)
    jq = require_tool("actionlint") / "bin/jq"
    return GitHub(sandbox, tmp_path / "mine", tmp_path / "github", jq), stacks


def state_files(sandbox):
    url = sandbox.run(["sh", "-c", "echo $PULUMI_BACKEND_URL"]).stdout.strip()
    files = Path(url.removeprefix("file://")).rglob("*")
    return {file: file.read_bytes() for file in files if file.is_file()}


@pytest.mark.guests
@pytest.mark.long
def test_review_merge_wait_heal_and_drift(sandbox, tmp_path):
    github, stacks = github_with(sandbox, tmp_path, POD)
    (stacks / "demo").mkdir()
    (stacks / "demo/site.yaml").write_text(PLAYBOOK)
    github.push("proposal")
    github.run("preview", "Preview", "Comment", LOCK)
    [comment] = github.comments
    assert "- Create TPU `demo-train`" in comment
    assert "- Every host of `train` runs all tasks: `" in comment and "Greet" in comment
    assert "**`+$" in comment and "`$0.00` before" in comment
    assert sandbox.dump()["nodes"] == []

    github.push("main")
    sandbox.controls.stockout(ZONE)
    assert "Still waiting for capacity" in github.run("up", "Up")
    assert "train: pending" in github.run("watch", "Heal", "Drift")
    sandbox.controls.restock(ZONE)
    github.run("watch", "Heal")

    (stacks / "demo/site.yaml").write_text(PLAYBOOK + ON_ONE_WORKER)
    github.push("proposal")
    before = state_files(sandbox)
    github.run("preview", "Preview", "Comment")
    assert state_files(sandbox) == before
    [comment] = github.comments
    assert "### Software\n\n- `train/1`: `Tell @everyone <b>now</b>`\n\n" in comment
    assert "No TPU or data is lost." in comment and "**No change**" in comment
    # The heal wrote no state, so the next `up` has the granted TPU to record.
    assert "### Cloud\n\n- Update TPU `demo-train`, for `phase, workers`\n\n" in comment
    assert "sandbox-placeholder" not in comment

    github.push("main")
    github.run("up", "Up")
    (stacks / "demo.yaml").write_text(POD.replace("v4-16", "v4-8"))
    github.push("main")  # merged, and its `up` has not run
    sandbox.controls.preempt("demo-train")
    assert "It was preempted" in github.run("watch", "Heal")
    [node] = sandbox.dump()["nodes"]
    assert (node["state"], node["acceleratorType"]) == ("READY", "v4-16")
    assert "0 host(s) differ; 2 of 2" in github.run("watch", "Drift")

    sandbox.run(["tpustack", "run", "train/0", "--", "rm", "greeting"], stacks).check_returncode()
    assert "train/0:\n    Greet" in github.run("watch", "Drift", code=5)


@pytest.mark.long
def test_two_ups_at_once_and_then_a_review_of_losses(cloud_sandbox, tmp_path):
    data = (
        "buckets:\n  scratch: {region: europe-west4, keep: false}\n  runs: {region: europe-west4}\n"
        "disks:\n  corpus: {zone: europe-west4-a, size_gb: 10, keep: false}\n"
    )
    others = "".join(
        f"  {key}: {{type: v6e-4, zone: europe-west4-a, capacity: spot}}\n" for key in ("a", "b")
    )
    waiting = (SMALL + others).replace("spot", "spot, queued: true, wait: 5m")
    github, stacks = github_with(cloud_sandbox, tmp_path, waiting + data)
    github.push("main")
    cloud = cloud_sandbox.controls
    cloud.stockout("europe-west4-a")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(github.run, "up", "Up")
        try:
            while not cloud_sandbox.dump()["queuedResources"] and not first.done():
                time.sleep(0.2)
            assert "is locked by" in github.run("up", "Up", code=1)
        finally:
            cloud.restock("europe-west4-a")
        first.result()
    assert [node["state"] for node in cloud_sandbox.dump()["nodes"]] == ["READY"] * 3
    assert len(cloud_sandbox.dump()["queuedResources"]) == 3

    released = waiting.splitlines()[-2].replace("spot", "spot, enabled: false")
    (stacks / "demo.yaml").write_text(f"{SMALL.replace('v6e-4', 'v6e-8')}{released}\n")
    github.push("proposal")
    github.run("preview", "Preview", "Comment")
    top, _, rest = github.comments[0].partition("### Cloud")
    assert [line.split("**")[1] for line in top.splitlines() if line.startswith("- ")] == [
        "Delete TPU `demo-b`",
        "Replace TPU `demo-train`",
        "Delete Bucket `tpustack-scratch`",
        "Delete Disk `tpustack-corpus`",
        "Update TPU `demo-a`",
    ]
    assert "untracked: Bucket `tpustack-runs`" in rest and "**`-$" in rest


def test_what_a_clone_lacks_or_gets_wrong_is_red(cloud_sandbox, tmp_path):
    github, stacks = github_with(cloud_sandbox, tmp_path, SMALL)
    write_lock(stacks / "demo.lock", [LockEntry("old", ("0",), "3.12", {"six": "==1.0"})])
    github.push("main")
    assert "commit the lock file" in github.run("up", LOCK, code=1)
    (stacks / "demo.yaml").write_text(SMALL + "tpsu: 1\n")
    github.push("proposal")
    github.run("preview", "Comment")
    assert "did not run" in github.comments[0]
    github.run("preview", "Preview", "Comment", code=2)
    [comment] = github.comments
    assert "The preview failed" in comment and "tpsu" in comment


def test_the_install_step_installs_a_wheel_of_the_repository(cloud_sandbox, tmp_path):
    write_wheel(tmp_path / "mine", "tpustack", "0.0.7", extras={"ansible": "ansible-core"})
    write_wheel(tmp_path / "index", "ansible-core", "2.19.0")
    [wheel] = (tmp_path / "mine").rglob("*.whl")
    start_repository(tmp_path / "mine", "infra", install_from=str(wheel))
    github = GitHub(cloud_sandbox, tmp_path / "mine", tmp_path / "github", None)
    github.push("main")
    target = {"PIP_TARGET": str(tmp_path / "site"), "PIP_NO_INDEX": "1"}
    for pinned in ("pulumi", "pulumi_gcp"):
        write_wheel(tmp_path / "index", pinned, metadata.version(pinned))
    target["PIP_FIND_LINKS"] = " ".join(str(w) for w in (tmp_path / "index").rglob("*.whl"))
    github.run("up", "Install tpustack", env=target)
    assert metadata.version("pulumi_gcp") in (tmp_path / "site/pulumi_gcp.py").read_text()
    assert "0.0.7" in (tmp_path / "site/tpustack.py").read_text()
    assert "2.19.0" in (tmp_path / "site/ansible_core.py").read_text()


@pytest.mark.long
def test_a_renamed_stack_keeps_its_tpu_and_its_preview_has_the_cost(cloud_sandbox, tmp_path):
    project = ProjectInSandbox(cloud_sandbox, tmp_path)
    file = project.write("dev.yaml", SMALL)
    project.up()
    project.run("pulumi", "stack", "rename", "prod", "-s", "dev")
    file = file.rename(file.with_stem("prod"))
    assert "add `name: dev-train`" in project.tpustack("up", "--yes", code=1).output
    file.write_text(SMALL.replace("spot", "spot, name: dev-train"))
    report = project.report("preview")
    assert report["cost"]["per_hour"] > 0
    assert "will be lost" not in report["shown"]


def test_the_one_time_stack_makes_what_the_workflows_name(cloud_sandbox, tmp_path):
    start_repository(tmp_path)
    texts = {file.stem: file.read_text() for file in tmp_path.glob(".github/workflows/*")}

    def pulumi(*arguments):
        done = cloud_sandbox.run(["tpustack", "pulumi", "--", *arguments], cwd=tmp_path / "ci")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pulumi("stack", "select", "--create", "setup")
    pulumi("up", "-c", "repositoryId=42", "--yes", "--skip-preview")
    resources = json.loads(pulumi("stack", "export"))["deployment"]["resources"]
    made = {(r["type"], r["urn"].rpartition("::")[2]): r.get("outputs") for r in resources}
    [outputs] = [r["outputs"] for r in resources if r["type"] == "pulumi:pulumi:Stack"]
    assert outputs["secretsProvider"] in (tmp_path / "Pulumi.demo.yaml").read_text()
    assert all(f'"{outputs["backend"]}"' in text for text in texts.values())
    login = made["gcp:iam/workloadIdentityPoolProvider:WorkloadIdentityPoolProvider", "github"]
    assert login["attributeCondition"].startswith("assertion.repository_id == '42' && ")
    pool = f"principalSet://iam.googleapis.com/{outputs['login'].partition('/providers')[0]}"
    [bucket] = of_kind(cloud_sandbox.dump(), "bucket")
    on_state = {binding["role"]: binding["members"] for binding in bucket["bindings"]}
    for kind, use, who, role in [
        ("up", "deploy", "ref/refs/heads/main", "objectAdmin"),
        ("watch", "deploy", "ref/refs/heads/main", "objectAdmin"),
        ("preview", "review", "event_name/pull_request", "objectViewer"),
    ]:
        account = made["gcp:serviceaccount/account:Account", use]
        assert f'service_account: "{account["email"]}"' in texts[f"tpustack-demo-{kind}"]
        grant = made["gcp:serviceaccount/iAMMember:IAMMember", use]
        assert grant["member"] == f"{pool}/attribute.{who}"
        assert on_state[f"roles/storage.{role}"] == [account["member"]]
