"""`project:` on the controller, with locks that the real uv wrote."""

import subprocess

import pytest

from tests.support.projects import ProjectInSandbox
from tests.support.wheels import uv_lock, write_project, write_wheel
from tpustack.base.errors import BadInput
from tpustack.playbook.venv.plan import venv_plans
from tpustack.playbook.venv.project_files import project_files
from tpustack.reconcile.bundle import Bundle
from tpustack.spec import load_environment
from tpustack.spec.lock import update_lock


@pytest.fixture
def index(tmp_path, monkeypatch):
    folder = tmp_path / "index"
    for name in ("pip", "leaf", "other", "pytest"):
        write_wheel(folder, name, "1.0")
    write_wheel(folder, "top", "1.0", ["leaf<2"])
    for version, python in (("0.4.30", ">=3.9"), ("0.6.2", ">=3.10"), ("0.9.2", ">=3.11")):
        write_wheel(folder, "jax", version, python=python)
    monkeypatch.setenv("UV_DEFAULT_INDEX", folder.as_uri())
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("TPUSTACK_INDEX_ONLY", "1")
    return folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine/stacks").mkdir(parents=True)
    return tmp_path / "mine"


def declare(folder, use="jax: {project: ..}", type="v6e-8"):
    tpu = f"type: {type}, zone: europe-west4-a, capacity: spot, playbooks: [{use}]"
    (folder / "stacks/dev.yaml").write_text(f"project: my-project\ntpus: {{t: {{{tpu}}}}}")
    return load_environment(folder / "stacks/dev.yaml")


def plan_of(environment):
    return venv_plans(environment.playbooks["t"])[0]


def lock(environment):
    return update_lock(environment, write=True, upgrade=True, say=lambda text: None)[0].pins


def test_the_lock_of_the_project_decides_every_version(folder, index):
    more = "[project.optional-dependencies]\nall = ['mine[a]']\na = ['other']\n"
    write_project(folder, ["leaf", "jax<0.7"], more=f"{more}[dependency-groups]\ndev = ['pytest']")
    uv_lock(folder, index)
    write_wheel(index, "leaf", "2.0")
    exact = {"jax": "==0.6.2", "leaf": "==1.0", "pip": "==1.0"}
    assert lock(declare(folder)) == exact
    assert lock(declare(folder, "jax: {project: .., extras: [all]}")) == exact | {"other": "==1.0"}
    (folder / "uv.lock").unlink()
    assert lock(declare(folder)) == exact | {"leaf": "==2.0"}


def test_a_lock_that_forks_by_python_gives_one_framework(folder, index):
    write_project(folder, ["jax"])
    uv_lock(folder, index)

    def chosen(*use):
        plan = plan_of(declare(folder, *use))
        return plan.pins["jax"], plan.pythons

    assert chosen() == ("==0.6.2", ("3.10",))
    assert chosen("jax: {project: .., python: '3.11'}") == ("==0.9.2", ("3.11",))
    (folder / ".python-version").write_text("# for uv 0.9\ncpython-3.12.4\n")
    assert chosen() == ("==0.9.2", ("3.12",))


def test_overrides_and_packages_inside_the_project_are_followed(folder, index):
    write_wheel(index, "leaf", "2.0")
    write_project(folder / "part", ["other"], more="[build-system]\nrequires = []")
    part = folder / "part/pyproject.toml"
    part.write_text(part.read_text().replace("mine", "part"))
    uv = "[tool.uv]\noverride-dependencies = ['leaf>=2']\nsources = {part = {path = 'part'}}"
    write_project(folder, ["top", "part", "jax==0.6.2"], more=uv)
    uv_lock(folder, index)
    assert lock(declare(folder)).items() >= {("leaf", "==2.0"), ("other", "==1.0")}

    (folder / "part").rename(folder.parent / "part")
    write_project(folder, ["part"], more="[tool.uv.sources]\npart = {path = '../part'}")
    (folder / "uv.lock").unlink()
    uv_lock(folder, index)
    with pytest.raises(BadInput, match=r"'\.\./part' is outside the project's folder"):
        declare(folder)


def test_validate_checks_the_locked_pins(folder, index):
    write_project(folder, ["jax<0.5"])
    uv_lock(folder, index)
    with pytest.raises(BadInput, match=r"jax 0\.4\.30 does not know v6e"):
        declare(folder)
    with pytest.raises(BadInput, match=r"uv\.lock: 'jax==0\.4\.30' clashes with jax 0\.6\.2"):
        declare(folder, "jax: {project: .., version: 0.6.2}")
    write_project(folder, ["jax>=0.6"])
    with pytest.raises(BadInput, match=r"out of date: it lacks 'jax>=0\.6'\. Run `uv lock`"):
        declare(folder)


@pytest.mark.parametrize(
    ("text", "use", "words"),
    [
        (None, "project: ..", "There is no pyproject.toml in '..'"),
        ("", "project: ..", "../pyproject.toml is empty"),
        ("[project", "project: ..", "../pyproject.toml: Expected"),
        ("project = 3", "project: ..", "wrong kind"),
        ("[project]\ndependencies = 'flax'", "project: ..", "must be a list"),
        ("[project]\ndependencies = ['a b']", "project: ..", "../pyproject.toml: Expected"),
        ("[project.optional-dependencies]\ntrain = []", "project: .., extras: trian", "'train'"),
        ("[project]\nrequires-python = '>=3.12'", "project: .., python: '3.11'", "not 3.11"),
        ("[project]\nrequires-python = '<3.11'", "project: ..", "jax 0.10.2 needs Python"),
        ("[tool.uv.sources]\na = {git = 'x'}", "project: ..", "Run `uv lock`"),
        ("", "project: .., editable: ..", "not both"),
        ("", "extras: [a]", "there is none"),
    ],
)
def test_a_faulty_project_is_named(folder, text, use, words):
    if text is not None:
        (folder / "pyproject.toml").write_text(text)
    with pytest.raises(BadInput) as refusal:
        declare(folder, f"jax: {{{use}}}")
    assert words in str(refusal.value)


def test_a_recovery_has_the_same_files_without_the_folder(folder, tmp_path):
    write_project(folder, [])
    kept = [".gitignore", "pyproject.toml", "src/a.py", "stacks/dev.yaml", "tracked.bin"]
    left_out = ["data.bin", "env/pyvenv.cfg", "Pulumi.dev.yaml", "src/__pycache__/a.pyc"]
    for name in [*kept[2:], *left_out, "stacks/dev.lock"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("")
    (folder / ".gitignore").write_text("*.bin")
    subprocess.run("git init -q && git add -f tracked.bin", shell=True, cwd=folder, check=True)
    environment = declare(folder, "jax: {editable: ..}")
    assert project_files(folder) == kept
    bundle = Bundle.of(environment.playbooks["t"][-1:], ["jax"], folder / "stacks").packed()
    folder.rename(tmp_path / "gone")
    (playbook,) = bundle.load([{"editable": ".."}])
    (copy,) = (file.parent for file in playbook.used_files if file.name == "pyproject.toml")
    assert project_files(copy) == kept


@pytest.mark.engine
@pytest.mark.guests
@pytest.mark.long
def test_a_stack_comes_up_from_nothing_and_again_after_a_preemption(sandbox, tmp_path):
    project = ProjectInSandbox(sandbox, tmp_path)
    tpu = "{type: v4-8, zone: us-central2-b, capacity: spot, playbooks: ./setup.yaml}"
    project.declare(f"access: {{via: internal}}\ntpus: {{train: {tpu}}}")
    project.write("setup.yaml", "- {hosts: all, tasks: [venv: {name: v, project: ..}]}")
    write_project(tmp_path, ["six==1.16.0"])
    (tmp_path / "show.py").write_text("import six; print('applied', six.__version__)")
    project.up()
    (tmp_path / "show.py").write_text("print('never applied')")
    sandbox.controls.preempt("dev-train")
    project.tpustack("heal")
    shown = project.tpustack("run", "train", "--", "python", ".tpustack/projects/v/mine/show.py")
    assert "applied 1.16.0" in shown.stdout


def test_maxtext_gets_its_lowest_versions_and_vllm_one_worker(folder, index):
    write_wheel(index, "pip", "24.0")
    write_wheel(index, "maxtext", "0.2.7", ["jax>=0.6"])
    assert lock(declare(folder, "maxtext"))["jax"] == "==0.6.2"
    with pytest.raises(BadInput, match="'leaf' would get its oldest release"):
        declare(folder, "maxtext: {packages: [leaf]}")
    with pytest.raises(BadInput, match="vllm serves from one worker"):
        declare(folder, "vllm: {model: a/b}", "v6e-16")
