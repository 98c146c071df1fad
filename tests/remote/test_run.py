import io
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tpustack.remote.command import Command
from tpustack.remote.output import LabelledOutput
from tpustack.remote.run import CommandRun
from tpustack.ssh.connections import Connections

pytestmark = pytest.mark.guests


class Screen(io.BytesIO):
    """Calls `then` once it shows `count` lines that say ready."""

    def __init__(self, count=0, then=None):
        super().__init__()
        self.count, self.then = count, then

    def flush(self):
        if self.then and self.getvalue().count(b"ready") >= self.count:
            threading.Thread(target=self.then).start()
            self.then = None


def run(hosts, *words, keep_going=False, screen=None, **options):
    hosts = [replace(host, name=f"w/{index}") for index, host in enumerate(hosts)]
    stdout, stderr = screen or Screen(), Screen()
    with Connections() as connections:
        command, output = Command(words, **options), LabelledOutput(stdout, stderr)
        report = CommandRun(command, hosts, connections, output, keep_going=keep_going).execute()
    out, err = (
        file.getvalue().decode(errors="surrogateescape").splitlines() for file in (stdout, stderr)
    )
    return SimpleNamespace(report=report, code=report.exit_code, out=out, err=err)


@pytest.fixture
def with_one_ending(hosts, shell):
    """Runs `others` on two hosts, and `ending` on w/1 once both have said ready."""

    def start(others, ending, **options):
        wait = "until rm go 2>/dev/null; do sleep 0.05; done"
        line = f"if [ $TPUSTACK_WORKER_INDEX = 1 ]; then {wait}; {ending}; else {others}; fi"
        screen = Screen(2, lambda: shell(hosts[1], "touch go"))
        return run(hosts, line, screen=screen, **options)

    return start


def test_each_host_knows_its_place(hosts):
    line = "echo $TPUSTACK_WORKER_INDEX $TPUSTACK_WORKER_COUNT $TPUSTACK_COORDINATOR_ADDRESS"
    result = run(hosts, line)
    assert sorted(result.out) == [f"[w/{i}] {i} 3 {hosts[0].address}:8482" for i in range(3)]
    assert (result.code, result.err, result.report.summary()) == (0, [], "")
    tpu = {"worker_index": 2, "worker_count": 4, "peers": [f"10.0.0.{i}" for i in range(2, 6)]}
    assert run([replace(hosts[0], tpu=tpu)], line).out == ["[w/0] 2 4 10.0.0.2:8482"]


def test_arguments_and_values_arrive_exactly(hosts):
    odd = "a b'\"$HOME`id`\\n*;}\t€\udcff"
    assert run(hosts[:1], "printf", "%s|", odd, "").out == [f"[w/0] {odd}||"]
    result = run(hosts[:1], "printenv", "marker", environment={"marker": f"{odd}\n#2"})
    assert result.out == [f"[w/0] {odd}", "[w/0] #2"]


def test_values_are_in_no_command_line(hosts):
    result = run(hosts[:1], "cat /proc/[0-9]*/cmdline; echo; echo $T", environment={"T": "hunter2"})
    assert "sshd" in result.out[0]
    assert [line for line in result.out if "hunter2" in line] == ["[w/0] hunter2"]


def test_the_command_gets_no_input_and_ordinary_signals(hosts):
    result = run(hosts[:1], "cat; grep SigIgn /proc/self/status")
    assert int(result.out[0].split()[-1], 16) & 0x7FFF == 0


def test_cwd(hosts, shell):
    home = shell(hosts[0], "mkdir -p 'my code'; pwd")
    for cwd in ("my code", "~/my code", f"{home}/my code"):
        assert run(hosts[:1], "pwd", cwd=cwd).out == [f"[w/0] {home}/my code"]
    result = run(hosts[:1], "echo ran", cwd="missing")
    assert (result.code, result.out) == (1, [])
    assert "cannot enter missing" in result.err[0]


def test_the_default_venv_is_active(hosts, shell):
    home = shell(
        hosts[2],
        "mkdir -p v/bin .tpustack; ln -s /bin/echo v/bin/python3; "
        "ln -s ~/v .tpustack/default-venv; pwd",
    )
    assert run(hosts[2:], "python3 $VIRTUAL_ENV").out == [f"[w/0] {home}/v"]


def test_a_noisy_profile_is_not_shown_unless_it_blocks_the_login(hosts, shell):
    def prepend(line):
        shell(hosts[0], f"touch .bashrc; (echo '{line}'; cat .bashrc) > rc; mv rc .bashrc")

    prepend("printf Welcome; printf Warning >&2")
    try:
        result = run(hosts[:1], "echo out; printf err >&2")
        prepend("mv .bashrc rc; echo Account expired; exit")
        blocked = run(hosts[:1], "true")
    finally:
        shell(hosts[0], "rm -f .bashrc")
    assert (result.out, result.err) == (["[w/0] out"], ["[w/0] err"])
    assert blocked.code == 1
    assert "Account expired" in blocked.report.summary()


@pytest.mark.parametrize(
    ("words", "code"), [(["exit 255"], 255), (["nope", "x"], 127), (["kill -9 $$"], 137)]
)
def test_exit_codes(hosts, words, code):
    assert run(hosts[:1], *words).code == code


def test_the_first_failure_stops_all_that_is_ours_and_nothing_else(
    hosts, shell, sleepers, with_one_ending
):
    bystander = shell(hosts[0], "sleep 9999 >/dev/null 2>&1 & echo $!")
    others = (
        "trap '' TERM; (sleep 9999 &); setsid sleep 9999 & timeout 1h sleep 9999 & "
        "sudo sh -c 'trap \"\" TERM; echo ready; sleep 9999'"
    )
    result = with_one_ending(others, "sleep 9999 & echo the cause >&2; exit 7", grace_seconds=0)
    left = [sleepers(host) for host in hosts]
    shell(hosts[0], f"kill {bystander}")
    assert left == [1, 0, 0]
    assert result.code == 7
    assert result.report.summary().splitlines() == [
        "w/1 failed with exit code 7.",
        "  the cause",
        "Stopped on w/0, w/2.",
    ]


def test_a_stopped_command_may_save_its_work(with_one_ending):
    others = "trap 'sleep 0.5 && echo saved; exit 9' TERM; sleep 9999 & echo ready; wait"
    result = with_one_ending(others, "exit 3")
    assert result.code == 3
    assert {"[w/0] saved", "[w/2] saved"} <= set(result.out)


def test_keep_going(with_one_ending):
    result = with_one_ending("echo ready; sleep 1; echo done", "exit 3", keep_going=True)
    assert (result.code, result.report.stopped) == (3, [])
    assert {"[w/0] done", "[w/2] done"} <= set(result.out)


def test_a_lost_host_is_unreachable(hosts, sleepers, with_one_ending):
    kill_our_sshd = "read -r _ _ _ _ _ s _ </proc/$$/stat; kill -9 $(cut -d' ' -f4 /proc/$s/stat)"
    result = with_one_ending("echo ready; sleep 9999", f"{kill_our_sshd}; sleep 60")
    assert result.code == 4
    assert result.report.summary().startswith("Lost w/1")
    assert sleepers(hosts[0]) == 0


def test_nothing_starts_while_a_host_is_missing(hosts):
    pod = [hosts[0], replace(hosts[1], port=2)]
    result = run(pod, "echo ran")
    assert (result.code, result.out, result.report.not_started) == (4, [], ["w/0"])
    result = run(pod, "echo ran", keep_going=True)
    assert (result.code, result.out) == (4, ["[w/0] ran"])


def test_a_failure_at_the_very_start_leaves_nothing(hosts, sleepers):
    result = run(hosts, "[ $TPUSTACK_WORKER_INDEX != 0 ] && sleep 9999")
    assert (result.code, result.report.unconfirmed) == (1, [])
    assert not [line for line in result.err if line.startswith("[")]
    assert [sleepers(host) for host in hosts] == [0, 0, 0]


def test_what_is_sent_to_the_background_outlives_a_success(hosts, shell, sleepers):
    result = run(hosts[:1], "nohup sleep 9999 >/dev/null 2>&1 & echo $!; (sleep 0.2; echo late) &")
    assert result.out[1] == "[w/0] late"
    assert sleepers(hosts[0]) == 1
    shell(hosts[0], f"kill {result.out[0].split()[1]}")


def test_a_host_without_python_is_stopped_too(hosts, shell, sleepers, with_one_ending):
    shell(hosts[0], "sudo mv /usr/bin/python3 /usr/bin/python3.away")
    try:
        result = with_one_ending("trap '' TERM; echo ready; sleep 9999", "exit 3", grace_seconds=0)
    finally:
        shell(hosts[0], "sudo mv /usr/bin/python3.away /usr/bin/python3")
    assert (result.code, result.report.unconfirmed, sleepers(hosts[0])) == (3, [], 0)
