import json

import pytest

from tests.playbook.test_loader import problems
from tpustack.playbook.inventory import Inventory
from tpustack.playbook.load.loader import load_playbook
from tpustack.playbook.run.logins import inventory_hosts, with_remote_user
from tpustack.playbook.run.roster import Roster
from tpustack.ssh.host import Host
from tpustack.ssh.inventory import worker_hosts

INI = """\
alone:2222  # a comment
[web]
w[08:09] ansible_host="{{ inventory_hostname }}.example" ansible_user=www
[web:vars]
ansible_ssh_private_key_file = /keys/web
[site:children]
web
"""
YAML = """\
all:
  hosts: {alone: {ansible_port: 2222}}
  children:
    site:
      children:
        web:
          vars: {ansible_ssh_private_key_file: /keys/web, ansible_user: www}
          hosts:
            w[08:09]: {ansible_host: "{{ inventory_hostname }}.example"}
"""


@pytest.fixture
def read(write, tmp_path):
    def read(name, content):
        write("site.yml", "- {hosts: all, remote_user: deploy}")
        return load_playbook("site.yml", base=tmp_path, inventory=[str(write(name, content))])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("a.ini", INI), ("a.yml", YAML), ("hosts", YAML)])
def test_both_formats_give_the_same_logins(read, name, text, encoding):
    playbook = read(name, text.replace("\n", "\r\n").encode(encoding))
    hosts = with_remote_user(inventory_hosts(playbook, None, None), [playbook])
    assert hosts == [
        Host("alone", "alone", "deploy", 2222),
        *(Host(name, f"{name}.example", "www", key_file="/keys/web") for name in ("w08", "w09")),
    ]
    groups = Roster(hosts, playbook.inventory, None).groups
    assert (groups["site"], groups["ungrouped"]) == (["w08", "w09"], ["alone"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[a]\nb port 22", "NAME=VALUE"),
        ("a b=1\xa0c=2", "no-break space"),
        ("a:ssh", "NAME:PORT"),
        ("all: {hosts: {a b: }}", "is no host"),
        ("[a:var]", "[a:vars]"),
        ("[a:children]\nb\n[b:children]\na", "hold itself"),
        ("a[1:99999999999]", "at most 10000"),
        ("all: {host: [a]}", "only the mappings"),
        ("a ansible_connection=winrm", "Use ssh or local"),
        ("a ansible_password=hunter2", "Give a key"),
        ("a ansible_ssh_common_args='-J b'", "jump host"),
    ],
)
def test_a_bad_inventory_is_refused(read, text, words):
    [problem] = problems(lambda: inventory_hosts(read("hosts", text), None, None))
    assert words in problem.message and problem.file.endswith("hosts")


@pytest.mark.slow
def test_a_script_or_a_plugin_lists_hosts_and_gives_no_template(play_here, write):
    listed = {
        "web": {"hosts": ["a"], "vars": {"ansible_connection": "local"}},
        "site": {"children": ["web"]},
        "_meta": {"hostvars": {"a": {"word": "{{ 6 * 7 }}"}}},
    }
    write("made", f"#!/bin/sh\necho '{json.dumps(listed)}'").chmod(0o755)
    text = "- {hosts: site, tasks: [debug: 'msg={{ word }}']}"
    assert play_here(text, inventory="made").said == {"a": ["{{ 6 * 7 }}"]}

    parents = [{"name": "site", "vars": {"word": "hi", "ansible_connection": "local"}}]
    hosts = {"name": "{{ n }}", "parents": parents}
    write("made.yml", json.dumps({"plugin": "generator", "hosts": hosts, "layers": {"n": ["b"]}}))
    assert play_here(text, inventory="made.yml").said == {"b": ["hi"]}

    write("made", "#!/bin/sh\necho no credentials >&2; exit 1")
    [problem] = problems(play_here, text, None, "made")
    assert "exit code 1" in problem.message and problem.file.endswith("made")


WORKERS = [Host(f"train/{i}", "", tpu={"key": "train", "worker_index": i}) for i in (2, 3, 4)]


@pytest.mark.parametrize(
    ("pattern", "indexes"),
    [
        ("train", "234"),
        ("eval", ""),
        (3, "3"),
        ("0,3-7", "34"),
        (["train", "!3"], "24"),
        ("train/2-3:&tr*:!train/2", "3"),
        ("train[0]", "2"),
        ("train[-1]", "4"),
        ("train[1:]", "34"),
        ("~.*/[24]", "24"),
    ],
)
def test_a_tpus_key_is_a_group(pattern, indexes):
    matched = Roster(WORKERS, Inventory(), None).matching(pattern)
    assert "".join(host.name[-1] for host in matched) == indexes


def test_a_copy_of_a_tpu_is_in_its_entrys_group():
    worker = {"internalIp": "10.0.0.2", "instance": "i", "node": "n"}
    tpu = {"key": "train-1", "name": "n", "type": "v6e-1", "project": "p", "zone": "z"}
    tpu |= {"access": {"via": "internal", "user": "tpu"}, "workers": [worker]}
    for outputs, groups in ((tpu, ["train-1"]), (tpu | {"copyOf": "train"}, ["train", "train-1"])):
        [host] = worker_hosts(outputs, "key")
        assert Roster([host], Inventory(), None).groups_of(host) == groups


def test_a_limit_narrows_plays_and_leaves_groups_whole(play_here):
    text = "- {hosts: all, tasks: [debug: {msg: '{{ groups.trio | length }}'}]}"
    report = play_here(text, limit="trio:!h1")
    assert report.said == {"h0": ["3"], "h2": ["3"]} and list(report.hosts) == ["h0", "h2"]
    assert "matches none" in problems(play_here, text, limit="h9")[0].message


def test_a_play_for_nobody_says_so(play_here):
    assert "no host matches 'web'" in play_here("- {hosts: web}").notes[0]


def test_an_unreadable_file_stops_only_a_run_that_needs_it(play_here, write):
    write("group_vars/others.yml", "a: [")
    assert play_here("- {hosts: h0}").exit_code == 0
    write("host_vars/h2.yml", "a: [")
    assert problems(play_here, "- {hosts: all}")[0].file.endswith("h2.yml")
