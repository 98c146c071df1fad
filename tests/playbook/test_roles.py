"""Where roles are found, and that their files are part of the playbook."""

import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from tests.playbook.test_loader import USED, USER, problems
from tpustack.playbook.load.loader import load_playbook
from tpustack.reconcile.bundle import Bundle

ROLE = {
    "tasks/main.yml": "- include_vars: '{{ ansible_os_family }}.yml'\n- copy: src=a dest=/a",
    "vars/Debian.yml": "a: 1",
    "defaults/main.yml": "b: 1",
    "handlers/main.yml": "- {name: h, command: ls}",
    "files/a": "",
    "templates/unused.j2": "",
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name, folder in (("HOME", "home"), ("TPUSTACK_CACHE_DIR", "c"), ("TPUSTACK_DATA_DIR", "d")):
        monkeypatch.setenv(name, str(tmp_path / folder))
    for name in ("ANSIBLE_ROLES_PATH", "ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("r", "project/stacks/roles/r"),
        ("r", "project/stacks/r"),
        ("../shared/r", "project/shared/r"),
        ("r", "project/by-config/r"),
        ("r", "by-variable/r"),
        ("r", "home/.ansible/roles/r"),
        ("~/r", "home/r"),
        ("some.where.r", "home/.ansible/collections/ansible_collections/some/where/roles/r"),
    ],
)
def test_the_record_holds_a_role_wherever_it_was_found(write, tmp_path, monkeypatch, name, folder):
    for path, text in ROLE.items():
        write(f"{folder}/{path}", text)
    write("project/Pulumi.yaml", "")
    write("project/stacks/site.yaml", f"- {{hosts: train, roles: ['{name}']}}")
    write("project/stacks/group_vars/train.yml", "b: 2")
    write("project/stacks/host_vars/train/0.yml", "unmentioned: 3")
    if "by-config" in folder:
        write("project/ansible.cfg", "[defaults]\nroles_path = nowhere:by-config ; a comment")
    if "by-variable" in folder:
        monkeypatch.setenv("ANSIBLE_ROLES_PATH", str(tmp_path / "by-variable"))
    base = tmp_path / "project/stacks"
    playbook = load_playbook("site.yaml", base=base)
    record = asdict(Bundle.of([playbook], ["site.yaml"], base).packed())
    digest = playbook.digest
    for gone in ("project", "home", "by-variable", "c", "d"):
        shutil.rmtree(tmp_path / gone, ignore_errors=True)
    [again] = Bundle(**record).load([{}])
    assert again.digest == digest
    assert again.task_names() == playbook.task_names() != []
    assert again.plays[0].variable_files == playbook.plays[0].variable_files != {}


def test_a_role_knows_its_collection(load, write):
    tasks = "- {command: ls, tags: '{{ ansible_collection_name }}'}"
    write("collections/ansible_collections/some/where/roles/r/tasks/main.yml", tasks)
    [task] = load("- {hosts: all, roles: [some.where.r]}").tasks()
    assert task.settings.tags == {"some.where"}


@pytest.mark.slow
def test_plugins_that_the_configuration_names_are_part_of_the_playbook(load, write):
    write("ansible.cfg", "[defaults]\nfilter_plugins = plugins/filter")
    source = "class FilterModule:\n    filters = lambda self: {'loud': str.upper}"
    plugin = write("plugins/filter/own.py", source)
    assert plugin in load("- {hosts: all, tasks: [debug: 'msg={{ a | loud }}']}").files()


def test_editing_any_file_of_a_role_or_a_variable_in_use_is_a_change(load, write):
    paths = [write(f"roles/r/{path}", text) for path, text in ROLE.items()]
    paths.append(write("group_vars/all.yml", "b: 2"))
    digests = {load("- {hosts: all, roles: [r]}").digest}
    for path in paths:
        path.write_text(path.read_text() + "\n# more")
        digests.add(load("- {hosts: all, roles: [r]}").digest)
    write("roles/r/README.md", "")
    digests.add(load("- {hosts: all, roles: [r]}").digest)
    assert len(digests) == len(paths) + 1


def test_the_digest_is_the_first_releases_even_beside_group_vars(load, write):
    for name, text in USED.items():
        write(name, text)
    write("group_vars/all.yml", "unmentioned: 1")
    write("group_vars/other.yml", "not: [yaml")
    digest = load(USER).digest
    assert digest == "f9ac82f3fa324e740cb96d0c686c4a17a7c27d9c55d7070b80ec1de3d62ce500"


def test_a_file_that_a_groups_variable_chooses_is_foreseen(load, write):
    write("group_vars/a.yml", "conf: deep/a.ini")
    write("roles/r/defaults/main.yml", "conf: usual.ini")
    write("roles/r/tasks/main.yml", "- copy: {src: '{{ conf }}', dest: /a}")
    chosen, other = write("deep/a.ini", ""), write("deep/b.ini", "")
    files = load("- {hosts: all, roles: [r]}").files()
    assert chosen in files and other not in files


def test_a_guess_takes_nothing_from_elsewhere_on_the_machine(load, write, tmp_path_factory):
    private = write(tmp_path_factory.mktemp("elsewhere") / "key", "")
    write("roles/r/defaults/main.yml", f"top: {private.parent}")
    write("roles/r/tasks/main.yml", "- copy: {src: '{{ top }}/{{ tpu.name }}', dest: /a}")
    assert private not in load("- {hosts: all, roles: [r]}").files()


def test_another_systems_tasks_fail_only_where_they_are_reached(write, play_here):
    write(
        "roles/r/tasks/main.yml", "- {include_tasks: other.yml, when: inventory_hostname == 'h1'}"
    )
    write("roles/r/tasks/other.yml", "- no.such.module: {}")
    report = play_here("- {hosts: all, roles: [r]}")
    assert [host.failed for host in report.hosts.values()] == [0, 1, 0]
    assert "other.yml:1" in report.hosts["h1"].error


def test_roles_that_depend_on_each_other_are_refused(load, write):
    write("roles/a/meta/main.yml", "dependencies: [b]")
    write("roles/b/meta/main.yml", "dependencies:\n- a")
    [problem] = problems(load, "- {hosts: all, roles: [a]}")
    assert (Path(problem.file).parts[-3], problem.line) == ("b", 2)


def test_a_missing_role_is_one_problem(load, write):
    write("roles/docker/tasks/main.yml", "")
    [problem] = problems(load, "- {hosts: all, roles: [dockr], tasks: [{fail: , notify: its}]}")
    assert "Did you mean 'docker'" in problem.message


def test_a_file_that_the_user_must_supply_stops_a_run_before_it_starts(load, write, play_here):
    write("roles/r/tasks/main.yml", "- command: touch made\n- copy: src=licence dest=got")
    tasks = "[include_vars: b.yml, include_role: name=c]"
    text = f"- {{hosts: all, roles: [r], vars_files: [a.yml], tasks: {tasks}}}"
    missing = [problem.message.split("'")[1] for problem in problems(play_here, text)]
    assert missing == ["a.yml", "b.yml", "c", "licence"]
    assert not (load(text).folder / "made").exists()


def test_a_role_checks_the_variables_that_it_declares(write, play_here):
    spec = "argument_specs: {main: {options: {port: {type: int, required: true}}}}"
    write("roles/r/meta/argument_specs.yml", spec)
    write("roles/r/tasks/main.yml", "- debug: msg=ran")
    write("host_vars/h0", "port: 80")
    write("host_vars/h1", "port: eighty")
    report = play_here("- {hosts: all, roles: [r]}")
    assert report.said == {"h0": ["ran"]}
    assert "whole number" in report.hosts["h1"].error
    assert "needs a value" in report.hosts["h2"].error
