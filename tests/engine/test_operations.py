"""The commands, through the real Pulumi engine and our real provider."""

import json
import os
import signal
import stat

import pytest

from tpustack.base.folders import data_folder
from tpustack.engine.last_good import StateFile

pytestmark = pytest.mark.engine
UP = ("up", "--yes", "--skip-preview")


def state_file():
    return data_folder() / "state/.pulumi/stacks/small/demo.json"


def locks():
    return list((data_folder() / "state/.pulumi/locks").rglob("*.json"))


def recorded_types():
    latest = json.loads(state_file().read_text())["checkpoint"]["latest"]
    return [resource["type"] for resource in latest.get("resources", [])]


def test_a_stack_from_its_first_up_to_its_destroy(project, home):
    first = project.tpustack(*UP, "--json", PROTECT="1")
    assert first.returncode == 0, first.stderr
    assert json.loads(first.stdout)["changes"]["create"] == 2
    passphrase = data_folder() / "passphrase"
    assert str(passphrase) in first.stderr
    assert stat.S_IMODE(passphrase.stat().st_mode) == 0o600
    assert "PRIVATE KEY" not in state_file().read_text()

    protected = project.tpustack("destroy", "--yes")
    assert protected.returncode == 1
    assert "protects:\n  tpustack:index:SshKey key" in protected.stderr

    (home / "team").mkdir()
    login = {"current": f"file://{home / 'team'}"}
    (home / "pulumi-home/credentials.json").write_text(json.dumps(login))
    elsewhere = project.tpustack("destroy", "--yes")
    assert elsewhere.returncode == 1
    assert f"PULUMI_BACKEND_URL=file://{data_folder()}/state" in elsewhere.stderr
    (home / "pulumi-home/credentials.json").unlink()

    again = project.report("up", "--yes", PULUMI_CONFIG_PASSPHRASE="meant for other projects")
    assert not again["changed"]
    assert again["changes"] == {"create": 0, "update": 0, "replace": 0, "delete": 0, "same": 2}

    typo = project.tpustack("destroy", "--yes", "-s", "dmeo")
    assert typo.returncode == 2
    assert "Did you mean 'demo'?" in typo.stderr

    project.file.unlink()
    assert project.report("destroy", "--yes")["changes"]["delete"] == 2
    assert recorded_types() == []


def test_ctrl_c_lets_pulumi_save(project):
    process = project.start_held_up()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130, project.log()
    assert "tpustack:index:SshKey" in recorded_types()
    assert locks() == []


@pytest.mark.long
def test_only_the_lock_of_a_dead_local_process_is_cleared(project):
    process = project.start_held_up()
    [lock] = locks()
    for command in (UP, ["unlock"]):
        refused = project.tpustack(*command)
        assert refused.returncode == 1
        assert "is locked by" in refused.stderr
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    project.release()

    ours = lock.read_text()
    lock.write_text(json.dumps({**json.loads(ours), "hostname": "a-colleague"}))
    assert "tpustack unlock -s demo" in project.tpustack(*UP).stderr
    assert locks() == [lock]
    assert project.tpustack("unlock").returncode == 0
    assert locks() == []

    lock.parent.mkdir(parents=True, exist_ok=True)
    lock.write_text(ours)
    saved = json.loads(state_file().read_text())
    latest = saved["checkpoint"]["latest"]
    half_made = {**latest["resources"][-1], "urn": latest["resources"][-1]["urn"] + "2"}
    latest["pending_operations"] = [{"type": "creating", "resource": half_made}]
    state_file().write_text(json.dumps(saved))
    assert not project.report(*UP)["changed"]
    assert locks() == []
    assert "pending_operations" not in state_file().read_text()


def test_a_secret_is_kept_byte_for_byte_less_one_newline(project):
    value = ' -first "$line" ü\r\n\tsecond \r\r\n\n'
    stored = project.tpustack("secret", "set", "token", stdin=value.encode())
    assert stored.returncode == 0, stored.stderr
    assert "second" not in (project.root / "Pulumi.demo.yaml").read_text()
    read = project.tpustack("pulumi", "--", "config", "get", "token", "-s", "demo", "--json")
    assert json.loads(read.stdout) == {"value": value[:-1], "secret": True}


@pytest.mark.long
def test_plain_pulumi_finds_the_installed_plugin_after_an_upgrade(project, home, pulumi_on_path):
    older = home / "pulumi-home/plugins/resource-tpustack-v0.0.9"
    older.mkdir(parents=True)
    (older / "pulumi-resource-tpustack").write_text("#!/a/virtualenv/that/is/gone\n")
    assert project.tpustack(*UP).returncode == 0
    assert project.tpustack("plugin", "install").returncode == 0

    folders = os.environ["PATH"].split(os.pathsep)
    without_provider = [f for f in folders if not os.path.exists(f"{f}/pulumi-resource-tpustack")]
    destroyed = project.run(
        *("pulumi", "destroy", "--yes", "--skip-preview", "-s", "demo"),
        PATH=os.pathsep.join(without_provider),
        PULUMI_BACKEND_URL=f"file://{data_folder()}/state",
        PULUMI_CONFIG_PASSPHRASE_FILE=str(data_folder() / "passphrase"),
        PULUMI_SKIP_UPDATE_CHECK="true",
        PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION="true",
    )
    assert destroyed.returncode == 0, destroyed.stdout + destroyed.stderr
    assert recorded_types() == []


def test_a_local_state_reads_as_pulumi_exports_it_or_is_left_to_pulumi(project):
    project.report(*UP)
    file = StateFile(data_folder() / "state/.pulumi", "small", "demo")
    exported = json.loads(project.tpustack("pulumi", "--", "stack", "export", "-s", "demo").stdout)
    assert (
        [each.saved for each in file.read().resources] == exported["deployment"]["resources"] != []
    )

    (compressed := file.path.with_suffix(".json.gz")).touch()
    assert file.read() is None
    compressed.unlink()
    for other in ('{"version": 4, "checkpoint": {"latest": {}}}', '{"version": 3, "chec'):
        file.path.write_text(other)
        assert file.read() is None
