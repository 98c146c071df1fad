import subprocess
import sys
from pathlib import Path

import pytest

from tpustack.base.errors import BadInput
from tpustack.base.yamlfile import TypedFloat
from tpustack.playbook.load.loader import UNKNOWN, builtin_names, load_playbook
from tpustack.playbook.load.variables import parse_extra_variables
from tpustack.playbook.secrets import Secret


def problems(load, *args, **options):
    with pytest.raises(BadInput) as caught:
        load(*args, **options)
    return caught.value.problems


def jax(**variables):
    return load_playbook("jax", variables, base=Path())


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("{comand: ls}", "Did you mean 'command'"),
        ("{community.general.command: ls}", "not a supported task"),
        ("{command: ls, become_method: su}", "Write 'sudo'"),
        ("{command: ls, together: true}", "'together' is not a supported keyword"),
        ("{command: ls, shell: ls}", "both"),
        ("{name: nothing}", "does nothing"),
        ("{command: {cmd: ls, crates: /a}}", "Did you mean 'creates'"),
        ("{command: {cmd: ls, argv: [ls]}}", "exactly one of"),
        ("{command: {cmd: [ls]}}", "must be text"),
        ("{venv: {packages: [six]}}", "'name' is required"),
        ("{venv: {name: ../elsewhere}}", "no venv name"),
        ("{command: ls, become: perhaps}", "true or false"),
        ("{command: ls, timeout: -1}", "negative"),
        ("{command: ls, when: 'a ==' }", "Cannot read"),
        ("{command: ls, when: '{% if a %}b{% endif %}'}", "leave out the braces"),
        ("{command: 'ls {{ a | no_such }}'}", "no_such"),
        ("{command: \"ls {{ lookup('tube', 'A') }}\"}", "lookup 'tube' is not supported"),
        ("{command: ls, when: 'a if b else c is no_such'}", "test 'no_such'"),
        ("{command: ls, connection: winrm}", "tpustack inventory"),
        ("{command: ls, chdir: /}", "If it is an argument, indent it"),
        ("{command: ls, loop: [1], loop_control: {lop_var: a}}", "Did you mean 'loop_var'"),
        ("{import_role: {name: a.b}}", "ansible-galaxy role install a.b"),
        ("{include_tasks: a.yaml, become: true}", "under the argument 'apply'"),
        ("{action: '{{ ansible_system }} a=b'}", "Only a host can tell"),
        ("{setup: {gather_subset: hardwear}}", "no subset 'hardwear'"),
        ("{command: ls, with_nothing: []}", "lookup 'nothing'"),
        ("{debug: {var: '{{ a }}'}}", "leave out the braces"),
        ("{copy: {src: nothing, dest: /a}}", "no file 'nothing'"),
        ("{copy: {content: a, dest: /a, mode: banana}}", "banana"),
        ("{import_tasks: nothing.yaml}", "no file 'nothing.yaml'"),
        ("{import_tasks: '{{ tpu.type }}.yaml'}", "Cannot tell which file"),
        ("{include_tasks: nothing.yaml}", "no file 'nothing.yaml'"),
        ("{meta: refresh_inventory}", "cannot be"),
        ("{fabric: deploy}", "module:function"),
        ("{fabric: 'nothing:deploy'}", "no file 'nothing.py'"),
        ("{fabric: 'nothing:deploy', become: true}", "cannot reach"),
        ("{command: ls, loop: 3}", "must be a list"),
        ("{command: ls, notify: nobody}", "no handler 'nobody'"),
        ("{command: ls, register: a-b}", "no variable name"),
        ("{block: [{command: ls}], loop: [1]}", "'loop' is not supported on a block"),
        ("ls", "must be a mapping"),
    ],
)
def test_a_bad_task_is_refused_with_its_file_and_line(load, task, words):
    [problem] = problems(load, f"- hosts: all\n  tasks:\n    - command: ls\n    - {task}\n")
    assert words in problem.message
    assert (Path(problem.file).suffix, problem.line) == (".yaml", 4)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hosts: all",
        "- 3",
        "- tasks: []",
        "- hosts: '{{ undefined }}'",
        "- hosts: ~(",
        "- {hosts: all, serial: some}",
        "- hosts: 3-1",
        "- {hosts: all, roles: [nothing]}",
    ],
)
def test_a_bad_play_is_refused(load, text):
    assert problems(load, text)[0].file


def test_every_problem_is_reported_at_once(load):
    text = """
    - hosts: all
      serail: 1
      tasks:
        - command:
            cmd: ls
            chdri: /
        - nonsense: 1
        - {copy: {src: nothing, dest: /a}}
        - {command: ls, notify: nobody}
    """
    found = problems(load, text)
    assert [problem.line for problem in found] == [2, 6, 7, 8, 9]
    assert not any("Choose from" in problem.message for problem in found)


@pytest.mark.parametrize(
    ("written", "args"),
    [
        ("shell: echo  a=b 'chdir=x y'", {"cmd": "echo  a=b 'chdir=x y'"}),
        ("shell: make chdir={{ a }}/b", {"cmd": "make", "chdir": "{{ a }}/b"}),
        ("shell: creates='c d' make", {"cmd": "make", "creates": "c d"}),
        ("ansible.builtin.debug: msg='a b'", {"msg": "a b"}),
        ("{command: ls, args: {chdir: /}}", {"cmd": "ls", "chdir": "/"}),
    ],
)
def test_arguments_written_as_text(load, written, args):
    assert load(f"- hosts: all\n  tasks:\n  - {written}").tasks()[0].args == args


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"verison": "0.6.2"}, "Did you mean 'version'"),
        ({"version": "banana"}, "banana"),
        ({"version": "0.10.2", "python": TypedFloat(3.1, "3.10")}, "needs Python >=3.11, not 3.10"),
        ({"packages": {"flax": 1}}, "must be a list"),
        ({"packages": ["--index-url=x"]}, "needs a URL"),
        ({"packages": ["jax==0.4.30"]}, "clashes"),
    ],
)
def test_a_bad_variable_has_no_file_since_the_caller_knows_it(variables, words):
    [problem] = problems(jax, **variables)
    assert words in problem.message
    assert problem.file is None


def test_the_jax_playbook_says_what_it_installs():
    playbook = jax(version="~=0.6.0", packages=["flax"])
    assert playbook.pins() == {"jax": "==0.6.2", "libtpu": "==0.0.17.*"}
    assert ["flax", "jax[tpu]==0.6.2", "pip"] in playbook.packages().pip
    assert any(group[0].startswith("uv==") for group in playbook.packages().pip)


def test_an_unknown_value_is_not_judged():
    assert jax(version=UNKNOWN, packages=[UNKNOWN]).pins() == {}


def test_an_unknown_playbook_gets_a_suggestion():
    assert "jax" in builtin_names()
    assert "Did you mean 'jax'" in problems(load_playbook, "jaxx", base=Path())[0].message


def test_the_digest_follows_content_and_variables_but_not_place_or_secrets(load, tmp_path):
    text = "- {hosts: all, tasks: [{command: 'echo {{ a }}'}]}"
    (tmp_path / "clone").mkdir()
    (tmp_path / "clone/p.yaml").write_text(f"# a comment\r\n{text}")
    digest = load(text, {"a": 1}).digest
    assert load_playbook("clone/p.yaml", {"a": 1}, base=tmp_path).digest == digest
    assert load(text, {"a": 2}).digest != digest
    assert load(text.replace("echo", "ls"), {"a": 1}).digest != digest
    assert load(text, {"a": Secret("x1")}).digest == load(text, {"a": Secret("y2")}).digest


USED = {
    "vars/v.yaml": "name: one",
    "parts/imported.yaml": "- copy: {src: 'by-{{ name }}', dest: /a}",
    "parts/by-one": "",
    "parts/for-v4.yaml": "- command: ls",
    "files/tree/deep/leaf": "",
    "files/worker-0.ini": "",
    "templates/t.j2": "{% include 'inner.j2' %}",
    "templates/inner.j2": "{{ tpu.type ~ lookup('file', 'key.pub') }}",
    "key.pub": "",
    "fabfile.py": "",
}
USER = """
- hosts: all
  vars_files: [v.yaml]
  tasks:
    - import_tasks: parts/imported.yaml
    - include_tasks: parts/for-{{ tpu.generation }}.yaml
    - {copy: {src: "{{ item }}", dest: "{{ tpu.name }}"}, loop: [tree]}
    - copy: {src: "worker-{{ tpu.worker_index }}.ini", dest: /a}
    - copy: {src: unused, dest: /a, remote_src: true}
    - template: {src: t.j2, dest: /a}
    - fabric: fabfile:deploy
"""


def test_every_file_that_it_uses_is_listed_and_in_its_digest(load, write, tmp_path):
    paths = [write(name, text) for name, text in USED.items()]
    write("unused", "")
    playbook = load(USER)
    assert playbook.files() == sorted([*paths, tmp_path / f"{playbook.name}.yaml"])
    digests = {playbook.digest}
    for path in paths:
        more = "\nother: 1" if path.name == "v.yaml" else "\n- command: id"
        path.write_text(path.read_text() + more)
        digests.add(load(USER).digest)
    assert len(digests) == len(paths) + 1


def test_a_mistake_in_another_file_is_placed_there(load, write):
    write("a.yaml", "- command: ls\n- import_tasks: a.yaml\n")
    [problem] = problems(load, "- {hosts: all, tasks: [include_tasks: a.yaml]}")
    assert (Path(problem.file).name, problem.line) == ("a.yaml", 2)
    assert "itself" in problem.message


def test_only_the_facts_in_use_are_gathered(load):
    text = "- {hosts: all, tasks: [command: 'echo {{ WORD }}']}"
    assert load(text).plays[0].gathering is None
    gathering = load(text.replace("WORD", "ansible_kernel")).plays[0].gathering
    assert gathering.args == {"filter": ["kernel"]}


def test_a_built_in_can_be_imported(load):
    assert load("- {import_playbook: jax, vars: {version: 0.6.2}}").pins()["jax"] == "==0.6.2"


def test_a_problem_shows_no_secret():
    [problem] = problems(jax, packages=[Secret("not valid hunter2")])
    assert "hunter2" not in problem.message


def test_a_misspelt_tag_is_refused(load):
    playbook = load("- {hosts: all, tasks: [{command: ls, tags: setup}]}")
    assert "Did you mean 'setup'" in problems(playbook.checked_tags, ["setpu"])[0].message


def test_extra_variables():
    options = ["a=1 b='x y'", '{"c": [1]}', "a=~=0.6"]
    assert parse_extra_variables(options) == {"a": "~=0.6", "b": "x y", "c": [1]}
    assert problems(parse_extra_variables, ["word"])


def test_loading_imports_neither_fabric_nor_pulumi():
    program = (
        "import sys, pathlib; from tpustack.playbook.load.loader import load_playbook;"
        "load_playbook('jax', base=pathlib.Path());"
        "print({'fabric', 'paramiko', 'pulumi'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
