"""What `watcher`, `alerts`, `release` and `expires` declare, on Pulumi's mocks."""

import json
import subprocess
import sys

import pytest

from tpustack.base.errors import BadInput
from tpustack.spec import load_environment
from tpustack.spec.cost import estimate
from tpustack.spec.environment import EnvironmentSpec

TPU = {"type": "v6e-8", "zone": "europe-west4-a", "capacity": "spot"}
ON_COMPUTE = {"type": "tpu7x-8", "zone": "us-central1-c", "capacity": "spot"}
FOR_THE_TPU_API = {"roles/tpu.admin", "roles/compute.viewer"}
FOR_COMPUTE = {"roles/compute.instanceAdmin.v1", "roles/tpu.viewer"}


@pytest.mark.parametrize(
    ("tpu", "roles"),
    [
        (TPU, FOR_THE_TPU_API),
        (ON_COMPUTE, FOR_COMPUTE),
        (TPU | {"fallbacks": [{"api": "compute"}]}, FOR_THE_TPU_API | FOR_COMPUTE),
    ],
)
def test_its_roles_cover_the_back_ends_in_use_and_no_more(program, tpu, roles):
    program.preview(watcher=True, tpus={"a": tpu})
    granted = {
        each.inputs["role"]
        for each in program.declared
        if each.typ.startswith("gcp:projects/iAM") and each.name.startswith("watcher")
    }
    assert granted - {"roles/logging.logWriter", "roles/monitoring.metricWriter"} == roles


@pytest.mark.parametrize("via", ["iap", "external"])
def test_no_rule_leads_to_it_and_it_goes_out_as_the_workers_do(program, via):
    access = {"via": via} | ({"allow_from": "203.0.113.7"} if via == "external" else {})
    program.preview(watcher={"zone": "us-east1-d"}, access=access, tpus={"a": TPU})
    [template], rules = program.of_type("InstanceTemplate"), program.of_type("Firewall")
    assert not any(set(template["tags"]) & set(rule.get("targetTags", ())) for rule in rules)
    [own] = [rule for rule in rules if rule.get("sourceTags") == template["tags"]]
    assert own["allows"] == [{"protocol": "tcp", "ports": ["22"]}]
    has_nat = "us-east1" in {nat["region"] for nat in program.of_type("RouterNat")}
    has_address = "accessConfigs" in template["networkInterfaces"][0]
    assert (has_nat, has_address) == (via == "iap", via == "external")


def test_it_gets_ansible_only_for_a_playbook_that_needs_it(program, tmp_path):
    (tmp_path / "real.yaml").write_text("- hosts: all\n  tasks: [{getent: {database: passwd}}]")
    for playbook, extras in (("host", []), (str(tmp_path / "real.yaml"), ["ansible"])):
        program.preview(watcher=True, tpus={"a": TPU | {"playbooks": [playbook]}})
        assert program.of_type("WatcherSoftware")[0]["extras"] == extras


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["include_vars: vault.yaml", "debug: {msg: \"{{ lookup('unvault', 'vault.yaml') }}\"}"]
)
def test_a_playbook_with_a_vault_is_refused_since_it_has_no_password(
    program, tmp_path, monkeypatch, task
):
    password, vault, stack = (tmp_path / name for name in ("password", "vault.yaml", "dev.yaml"))
    password.write_text("right"), vault.write_text("token: abcd")
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(password))
    command = [sys.executable, "-m", "ansible", "vault", "encrypt", vault]
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    playbook = tmp_path / "site.yaml"
    playbook.write_text(f"- hosts: all\n  tasks:\n    - {task}")
    keys = {"tpus": {"a": TPU | {"playbooks": [str(playbook)]}}}
    stack.write_text(json.dumps({"project": "my-project", **keys}))
    assert load_environment(stack).problems == []

    stack.write_text(json.dumps({"project": "my-project", "watcher": True, **keys}))
    for declare in (lambda: load_environment(stack), lambda: program.preview(watcher=True, **keys)):
        with pytest.raises(BadInput, match="site uses a vault, and the watcher has no password"):
            declare()
    assert program.of_type("Slice") == []


def test_it_is_refused_under_os_login(program, monkeypatch):
    call = program.call
    monkeypatch.setattr(program, "call", lambda args: call(args) | {"enforced": True})
    with pytest.raises(BadInput, match="enforces OS Login"):
        program.preview(watcher=True, tpus={"a": TPU})
    assert program.of_type("Slice") == []


@pytest.mark.parametrize("keys", [{"release": {"when_idle": "30m"}}, {"expires": "12h"}])
def test_a_release_that_nothing_would_carry_out_is_a_warning(program, keys):
    assert "Add `watcher: true`" in program.preview(tpus={"a": TPU | keys})
    assert program.preview(watcher=True, tpus={"a": TPU | keys}) == ""


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"tpus": {"a": TPU | {"release": {"when_done": True}}}}, "declares no job"),
        ({"tpus": {"a": TPU | {"release": {"when_idle": 30}}}}, "no duration with a unit"),
        ({"tpus": {"a": TPU | {"expires": "0s"}}}, "enabled: false"),
        ({"tpus": {"a": TPU}, "alerts": {"webhook": "https://example.com"}}, "secret: NAME"),
        ({"watcher": True}, "no TPU to watch"),
    ],
)
def test_what_cannot_work_is_refused(program, keys, said):
    with pytest.raises(BadInput, match=said):
        program.preview(**keys)


def test_its_price_is_in_the_estimate():
    def a_month(**keys):
        return (
            estimate(EnvironmentSpec(project="my-project", tpus={"a": TPU}, **keys)).per_hour * 730
        )

    assert round(a_month(watcher=True) - a_month(watcher=False)) == 14
