"""Run for real, by agents on this machine, in the test's own folder."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.playbook.test_loader import problems
from tpustack.base.errors import BadInput
from tpustack.playbook.load.spellings import without_braces
from tpustack.playbook.run.runner import run_playbooks
from tpustack.reconcile.software import Work
from tpustack.worker.system import facts, hardware_facts, network_facts

LOCAL = "- {hosts: localhost, tasks: [command: touch made creates=made]}"


def test_a_batch_ends_before_the_next_starts_and_one_that_fails_is_the_last(play_here, tmp_path):
    report = play_here(
        """
        - hosts: all
          serial: 1
          tasks:
            - {shell: "echo {{ inventory_hostname }} >> log", notify: done}
            - {fail: , when: inventory_hostname == 'h1'}
          handlers: [{name: done, shell: echo done >> log}]
        - {hosts: all, tasks: [shell: echo later >> log]}
        """
    )
    assert (tmp_path / "log").read_text().split() == ["h0", "done", "h1"]
    assert [host.failed for host in report.hosts.values()] == [0, 1, 0]
    assert "a whole batch failed: h1" in report.notes[0]


def test_a_fatal_error_stops_every_host_but_handlers_can_be_forced(play_here):
    report = play_here(
        """
        - hosts: h0:h1
          force_handlers: true
          tasks:
            - {debug: msg=first, changed_when: true, notify: second}
            - {fail: , when: inventory_hostname == 'h1', any_errors_fatal: true}
            - debug: msg=unreached
          handlers: [{name: second, debug: msg=forced}]
        - {hosts: h2, tasks: [debug: msg=unreached]}
        """
    )
    assert report.said == {"h0": ["first", "forced"], "h1": ["first", "forced"]}
    assert [host.failed for host in report.hosts.values()] == [0, 1, 0]


def test_throttle_delegated_facts_and_the_end_of_a_play(play_here):
    report = play_here(
        """
        - hosts: all
          tasks:
            - {shell: mkdir turn && sleep 0.05 && rmdir turn, throttle: 1}
            - {set_fact: {gift: 1}, delegate_to: h2, delegate_facts: true, run_once: true}
            - debug: {var: gift}
              when: hostvars[inventory_hostname].gift is defined
            - {meta: end_play, when: inventory_hostname == 'h0'}
            - debug: msg=unreached
        """
    )
    assert (report.exit_code, report.said) == (0, {"h2": ['{"gift": 1}']})


def test_a_task_can_be_left_running_and_is_stopped_at_its_limit(play_here):
    report = play_here(
        """
        - hosts: h0
          tasks:
            - shell: until test -e go; do sleep 0.02; done; echo went
              async: 300
              poll: 0
              register: job
            - {async_status: "jid={{ job.ansible_job_id }}", register: early}
            - command: touch go
            - async_status: jid={{ job.ansible_job_id }}
              register: late
              until: late.finished == 1
              retries: 3000
              delay: 0.05
            - debug: msg="{{ early.finished }} {{ late.stdout }}"
            - {command: sleep 300, async: 1, poll: 5}
        """
    )
    assert report.said == {"h0": ["0 went"]}
    assert "did not finish within 1 s" in report.hosts["h0"].error


def test_an_added_host_is_reached_by_the_first_play_that_is_for_it(play_here):
    report = play_here(
        """
        - hosts: h0:h1
          tasks:
            - add_host: name={{ item }} groups=new ansible_connection=local word={{ item }}!
              loop: [n1, n2]
            - add_host: {name: h2, groups: [new], word: old}
            - add_host: {name: unused.invalid}
        - {hosts: h0, tasks: [debug: msg=between]}
        - {hosts: new, tasks: [debug: var=word]}
        """
    )
    words = {"n1": "n1!", "n2": "n2!", "h2": "old"}
    said = {name: [json.dumps({"word": word})] for name, word in words.items()}
    assert (report.exit_code, report.said) == (0, {"h0": ["between"], **said})


def test_old_spellings(play_here, write):
    write("more.yml", "- action: {module: debug, msg: '{{ a }}'}")
    report = play_here(
        """
        - hosts: h0
          user: nobody
          sudo: no
          vars: [{a: one}, {b: "{{ a }} two"}]
          tasks:
            - include: more.yml
            - {local_action: "command echo {{ b }}", register: out, when: "{{ a == 'one' }}"}
            - assert: {that: ["'{{ a }}' in out.stdout"]}
            - debug: msg={{ out.stdout }}
        """
    )
    assert (report.exit_code, report.said) == (0, {"h0": ["one", "one two"]})


def test_braces_in_a_condition_never_run_what_a_host_said():
    assert without_braces("'{{ a['x'] }}/b' in {{ c }}") == "('' ~ ( a['x'] ) ~ '/b') in ( c )"


def test_a_failure_shows_both_streams_and_verbose_shows_every_result(play_here):
    text = """
    - hosts: h0
      tasks:
        - command: echo shown
        - {command: echo hidden, no_log: "{{ ansible_system is defined }}"}
        - shell: seq 100; echo why >&2; false
    """
    plain, verbose = play_here(text), play_here(text, verbosity=1)
    assert plain.hosts["h0"].error.endswith("\n100\nstderr:\nwhy")
    assert "\n1\n" not in plain.hosts["h0"].error and "\n1\n" in verbose.hosts["h0"].error
    assert not plain.said
    assert [json.loads(line)["stdout"] for line in verbose.said["h0"]] == ["shown"]


def test_facts_by_subset_and_the_hosts_own(play_here, write, tmp_path):
    write("facts/site.fact", "[rack]\nrow = 7")
    report = play_here(
        f"""
        - hosts: h0
          gather_subset: "!hardware"
          fact_path: {tmp_path}/facts
          vars: {{ansible_system: written}}
          tasks:
            - debug:
                msg: >-
                  {{{{ ansible_local.site.rack.row }}}} {{{{ ansible_lo.ipv4.address }}}}
                  {{{{ ansible_memtotal_mb is defined }}}} {{{{ ansible_system }}}}
            - setup: {{gather_subset: ["!all", hardware]}}
            - debug: msg={{{{ ansible_facts['memory_mb'].real.total > 0 }}}}
        """
    )
    assert report.said == {"h0": ["7 127.0.0.1 False written", "true"]}
    readable = {*hardware_facts.FACTS, *network_facts.FACTS, *facts.SUBSETS["min"]}
    assert readable == set(facts.FACTS)


@pytest.mark.parametrize(
    ("variables", "from_record", "is_made"),
    [
        ({"TPUSTACK_ALLOW_LOCALHOST": "1"}, False, True),
        ({"TPUSTACK_ALLOW_LOCALHOST": "1"}, True, False),
        ({"TPUSTACK_ALLOW_LOCALHOST": "1", "TPUSTACK_SANDBOX_GOOGLE": "any"}, False, False),
    ],
    ids=["up", "heal", "sandbox"],
)
def test_only_an_up_that_is_allowed_runs_on_localhost(
    load, tmp_path, monkeypatch, variables, from_record, is_made
):
    work = replace(Work("w", [load(LOCAL)]), is_from_record=from_record)
    notes, connections = [], SimpleNamespace(drop=None)
    operation = SimpleNamespace(status=len, info=notes.append, cancel=threading.Event())
    monkeypatch.delenv("TPUSTACK_ALLOW_LOCALHOST", raising=False)
    if is_made:
        with pytest.raises(BadInput, match="TPUSTACK_ALLOW_LOCALHOST"):
            work.apply([], connections, operation, False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert not work.check([], connections, operation.cancel).hosts
    assert not (tmp_path / "made").exists()
    work.apply([], connections, operation, False)
    assert (tmp_path / "made").exists() == is_made == (not notes)


@pytest.mark.guests
def test_from_a_worker(play, ssh_hosts, sh, tmp_path):
    [host] = ssh_hosts(1)
    text = """
    - hosts: all
      become_method: sudo
      tasks:
        - {group: name=joined, become: true}
        - {user: "name={{ ansible_user }} groups=joined append=true", become: true}
        - meta: reset_connection
        - {command: id -Gn, register: own}
        - {command: id -un, remote_user: root, register: other}
        - debug: msg="{{ 'joined' in own.stdout }} {{ other.stdout }}"
        - {command: touch made, delegate_to: localhost}
    """
    refused, skipped = play([host], text), play([host], text, on_localhost="skip")
    assert refused.said(host) == ["True root"]
    assert "TPUSTACK_ALLOW_LOCALHOST" in refused.hosts[host.name].error
    assert skipped.exit_code == 0 and skipped.notes and not (tmp_path / "made").exists()
    assert play([host], text, on_localhost="run").exit_code == 0
    assert (tmp_path / "made").exists()
    sh(host, "test ! -e made")


def test_a_prompt_needs_an_answer_before_anything_runs(load):
    text = "- {hosts: all, vars_prompt: [{name: word}]}"
    assert "asks for word" in problems(run_playbooks, [load(text)], [], None)[0].message
    assert not load(text, {"word": "given"}).prompts


@pytest.mark.slow
def test_a_prompt_hashes_its_answer(load):
    prompt = "{name: word, default: secret, encrypt: md5_crypt, salt: foo}"
    playbook = load(f"- {{hosts: all, vars_prompt: [{prompt}]}}")
    by_openssl = "$1$foo$ygQElgzdVoe51UiGBN5TV/"
    assert playbook.plays[0].vars["word"] == by_openssl
    assert playbook.prompts["word"].encrypt("secret") == by_openssl


@pytest.mark.guests
def test_a_task_can_ignore_that_its_host_is_lost(play, ssh_hosts):
    [host] = ssh_hosts(1)
    down = replace(host, name="down", port=23)
    report = play(
        [host, down],
        """
        - hosts: all
          tasks:
            - {command: "true", ignore_unreachable: true, register: first, notify: after}
            - {command: "true", ignore_unreachable: true, register: sent, delegate_to: down}
            - debug: msg="{{ first.unreachable is defined }} {{ sent.unreachable }}"
            - {meta: end_host, when: first.unreachable is defined}
            - {shell: kill -9 $PPID, ignore_unreachable: true, register: killed}
            - {command: echo back, register: again}
            - debug: msg="{{ killed.unreachable }} {{ again.stdout }}"
          handlers: [{name: after, command: "true"}]
        - {hosts: down, tasks: [command: "true"]}
        """,
    )
    assert report.said(host) == ["False True", "True back"]
    assert report.said(down) == ["True True"]
    assert [each.unreachable for each in report.hosts.values()] == [0, 1]


def test_adding_a_host_is_a_change_only_if_something_is_new(play_here):
    report = play_here(
        """
        - hosts: h0
          tasks:
            - {add_host: "{{ item }}", register: added, loop: "{{ items }}"}
            - debug: msg="{{ added.results | map(attribute='changed') | map('int') | join }}"
        """,
        {"items": [{"name": "a:23", **more} for more in ({}, {}, {"x": 1}, *[{"group": "g"}] * 2)]},
    )
    assert report.said == {"h0": ["10110"]}


def test_an_action_and_a_way_to_become_may_be_templates(play_here):
    report = play_here(
        """
        - hosts: h0
          vars: {tell: debug}
          tasks:
            - action: "{{ tell | lower }} msg=told"
            - {set_fact: {"{{ item }}": su}, loop: [method]}
            - {command: id, become: true, become_method: "{{ method }}"}
        """
    )
    assert report.said == {"h0": ["told"]}
    assert "'become_method: su' is not supported" in report.hosts["h0"].error


def test_a_faulty_task_that_need_not_stop_the_play_fails_only_when_it_runs(play_here, write, load):
    write("roles/r/tasks/main.yml", "[{package: name=a(b), when: other}, {pause: a, when: other}]")
    text = """
    - hosts: h0
      roles: [r]
      tasks:
        - {reboot: {typo: 1}, ignore_errors: true, register: refused}
        - debug: msg={{ refused.msg }}
    """
    assert [each.level for each in load(text).warnings] == ["warning"] * 3
    assert "'typo' is not supported" in play_here(text, {"other": False}).said["h0"][0]
    assert "is no package" in play_here(text, {"other": True}).hosts["h0"].error
    assert "'typo'" in problems(load, text.replace("errors: true", "errors: no"))[0].message


def test_service_and_package_take_the_defaults_of_what_they_stand_for(load):
    defaults = "{apt: {name: a, state: absent}, package: {state: latest}, systemd: {name: b}}"
    tasks = "[package: , service: state=started]"
    loaded = load(f"- {{hosts: all, module_defaults: {defaults}, tasks: {tasks}}}")
    assert [task.args for task in loaded.tasks()] == [
        {"name": "a", "state": "latest"},
        {"name": "b", "state": "started"},
    ]


@pytest.mark.slow
def test_vaults_are_opened_and_masked(play_here, write, load, monkeypatch):
    password = write("password", "open sesame")
    files = [write("group_vars/all.yml", "whole: hunter2"), write("value", "swordfish")]
    encrypt = [sys.executable, "-m", "ansible.cli.vault", "encrypt", "--vault-pass-file", password]
    environment = {**os.environ, "LC_ALL": "C.UTF-8"}
    subprocess.run([*encrypt, *files], check=True, input="", capture_output=True, env=environment)
    text = f"""
    - hosts: h0
      vars: {{inline: !vault {json.dumps(files[1].read_text())} }}
      tasks:
        - debug: msg="{{{{ whole }}}} {{{{ inline }}}} {{{{ (whole ~ inline) | length }}}}"
        - copy: src=value dest=copied
    """
    monkeypatch.delenv("ANSIBLE_VAULT_PASSWORD_FILE", raising=False)
    assert "ANSIBLE_VAULT_PASSWORD_FILE" in load(text).warnings[0].message
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(password))
    assert play_here(text).said == {"h0": ["[secret] [secret] 16"]}
    assert (password.parent / "copied").read_text() == "swordfish"


def test_the_command_line(play_here, write, tmp_path, monkeypatch):
    from tpustack.cli.main import app

    monkeypatch.chdir(tmp_path)
    write("a.yml", "- {hosts: trio, tasks: [command: echo a, {command: touch made, tags: slow}]}")

    def play(*words):
        done = CliRunner().invoke(app, ["play", "a.yml", *words], catch_exceptions=False)
        assert done.exit_code == 0
        return done

    assert "no errors" in play("--syntax-check").stdout
    done = play("-i", "three", "--limit", "h1", "--skip-tags", "slow", "-v", "--json")
    assert list(json.loads(done.stdout)["hosts"]) == ["h1"] and '"stdout": "a"' in done.stderr
    assert not (tmp_path / "made").exists()
