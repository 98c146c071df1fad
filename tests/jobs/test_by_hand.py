"""`tpustack job`, on real hosts."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from tpustack.base.errors import TpustackError
from tpustack.jobs.launch import Launch
from tpustack.jobs.survey import describe, stop_job, survey
from tpustack.remote.command import Command
from tpustack.ssh.channels import read_output, start_command
from tpustack.ssh.connections import Connections

pytestmark = pytest.mark.guests

PIDS = "'#{pid} #{pane_pid}'"
# It prints as it saves, which fails on a terminal that has gone.
SAVER = (
    "trap 'echo saving && sleep 0.5 && touch saved-$TPUSTACK_JOB; exit 0' TERM; "
    "touch ready-$TPUSTACK_JOB; sleep 9999 & wait"
)


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return result


class Pod:
    def __init__(self, hosts, connections):
        self.hosts, self.connections = hosts, connections

    def shell(self, index, command):
        host = self.hosts[index]
        channel = start_command(host, self.connections.open(host), command)
        return b"".join(data for _, data in read_output(channel)).decode().strip()

    def everywhere(self, command):
        return [self.shell(index, command) for index in range(len(self.hosts))]

    def start(self, name, line, **options):
        Launch(name, Command([line]), self.hosts, self.connections, **options).start()

    def start_saver(self, name):
        self.start(name, SAVER)
        self.everywhere(f"until [ -e ready-{name} ]; do sleep 0.1; done")

    def tmux_and_keeper(self, index, name):
        return self.shell(index, f"tmux -S .tpustack/jobs/{name}/tmux display -p {PIDS}")

    def statuses(self, name):
        return survey(self.hosts, self.connections).jobs[name]

    def ended(self, name):
        self.everywhere(f"flock -s -w 100 .tpustack/jobs/{name}/keeper.lock true")
        (job,) = describe(name, self.statuses(name))
        return job, [(each["state"], each["exit_code"]) for each in job["workers"].values()]

    def sleepers(self, seconds):
        return self.everywhere(f"pgrep -cfx 'sleep {seconds}'")


@pytest.fixture(scope="module")
def pod(ssh_hosts):
    with Connections() as connections:
        yield Pod(ssh_hosts(3), connections)


@pytest.fixture
def job(pod, tmp_path):
    def words(verb, *arguments):
        names = ",".join(host.address for host in pod.hosts[:2])
        place = ["-H", names, "-u", "tpu", "--key", pod.hosts[0].key_file]
        return [sys.executable, "-m", "tpustack", "job", verb, *place, *arguments]

    def run(*arguments, code=0):
        done = subprocess.run(
            words(*arguments), env=run.env, input="", capture_output=True, text=True
        )
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done

    run.words = words
    run.env = {**os.environ, "HOME": str(tmp_path), "TPUSTACK_DATA_DIR": str(tmp_path)}
    return run


def test_a_job_outlives_its_command_line_and_keeps_logs_and_codes(pod, job):
    line = "echo $PWD $A $TPUSTACK_WORKER_INDEX; until [ -e ~/go ]; do sleep 0.1; done; printf end"
    started = job("start", "one", "--cwd", "/etc", "--env", "A=hush", "--json", "--", line)
    assert json.loads(started.stdout)["jobs"][0]["state"] == "running"
    assert "still running" in job("start", "one", "--", "true", code=1).stderr

    with subprocess.Popen(job.words("logs", "one", "-f"), env=job.env, stdout=-1, text=True) as log:
        first = sorted(log.stdout.readline() for _ in range(2))
        pod.everywhere("touch go")
        assert log.stdout.read().count("] end\n") == 2
    assert first == [f"[{pod.hosts[i].address}] /etc hush {i}\n" for i in range(2)]
    assert job("logs", "one", "-n", "1").stdout.split()[1::2] == ["end", "end"]
    assert "Job 'one' finished" in job("wait", "one").stderr
    assert "finished, exit code 0" in job("list").stdout
    assert pod.shell(0, "grep -rl A=hush .tpustack/jobs/one") == ""
    assert "Did you mean 'one'" in job("stop", "onee", code=2).stderr


def test_what_one_worker_refuses_starts_on_none(pod):
    pod.shell(0, "mkdir only-here")
    launch = Launch("picky", Command(["touch ~/ran"], "only-here"), pod.hosts, pod.connections)
    with pytest.raises(TpustackError, match="cannot enter only-here"):
        launch.check()

    Launch("picky", Command(["sleep 7771"]), pod.hosts[2:], pod.connections).start()
    with pytest.raises(TpustackError, match="still running"):  # as if both had passed the check
        replace(launch, command=Command(["touch ran"])).start()
    assert pod.everywhere("ls | grep -cx ran") == ["0", "0", "0"]
    assert pod.sleepers(7771) == ["0", "0", "1"]


def test_workers_fail_together_with_no_controller(pod):
    line = "if [ $TPUSTACK_WORKER_INDEX = 2 ]; then sleep 1; exit 7; fi; sleep 7772"
    with Connections() as own:
        Launch("crash", Command([line]), pod.hosts, own).start()
    job, workers = pod.ended("crash")
    assert (job["state"], job["reason"]) == ("failed", "host2 failed with exit code 7")
    assert workers == [("stopped", 143), ("stopped", 143), ("failed", 7)]
    assert pod.sleepers(7772) == ["0", "0", "0"]


def test_a_worker_that_finishes_first_or_keeps_going_stops_nobody(pod):
    pod.start("early", "[ $TPUSTACK_WORKER_INDEX = 0 ] || sleep 1")
    pod.start("apart", "[ $TPUSTACK_WORKER_INDEX = 1 ] && exit 3; sleep 1", keep_going=True)
    assert pod.ended("early")[1] == [("finished", 0)] * 3
    assert pod.ended("apart")[1] == [("finished", 0), ("failed", 3), ("finished", 0)]


def test_stop_waits_for_a_checkpoint_and_ends_only_that_job(pod, job):
    pod.start("other", "trap '' TERM; (setsid env -i sleep 7773 &); sleep 7773")
    pod.start_saver("main")
    assert json.loads(job("stop", "main", "--json").stdout)["jobs"][0]["state"] == "stopped"
    assert pod.ended("main")[0]["state"] == "stopped"  # the third was not named, and follows
    assert pod.everywhere("ls saved-main") == ["saved-main"] * 3
    assert pod.sleepers(7773) == ["2", "2", "2"]
    stop_job("other", pod.hosts, pod.connections, 0, "stopped")
    assert pod.sleepers(7773) == ["0", "0", "0"]


def test_a_shutdown_that_ends_tmux_costs_no_checkpoint_and_is_no_finish(pod):
    pod.start_saver("down")
    pod.shell(1, f"kill {pod.tmux_and_keeper(1, 'down')}")
    job, workers = pod.ended("down")
    assert job["state"] == "interrupted" and [code for _, code in workers] == [0, 0, 0]
    assert pod.everywhere("ls saved-down") == ["saved-down"] * 3


@pytest.mark.parametrize("lost", [0, 2])
def test_a_failure_beside_a_lost_peer_is_no_crash_and_orphans_still_count(pod, lost):
    name = f"lost{lost}"
    pod.start(name, f"until [ -e {name} ]; do sleep 0.1; done; exit 1")
    both = pod.tmux_and_keeper(lost, name)
    pod.shell(lost, f"kill -STOP {both}")  # silent, as after a power cut
    pod.shell(1, f"touch {name}")
    until(lambda: pod.statuses(name)[pod.hosts[1]]["state"] == "failed")
    tmux, keeper = both.split()
    pod.shell(lost, f"kill -KILL {keeper} {tmux}")  # the end of tmux would wake the keeper
    pod.ended(name)
    statuses = pod.statuses(name)
    assert statuses[pod.hosts[1]]["outcome"] == "interrupted"
    assert statuses[pod.hosts[lost]]["alive"]
    stop_job(name, pod.hosts, pod.connections, 10, "stopped")
    assert pod.shell(lost, f"pgrep -cf 'e {name[:-1]}[{lost}] '") == "0"


def test_attach_to_a_lasting_shell_in_a_real_terminal(pod, job, tmp_path):
    def terminal(*words):
        command = ["tmux", "-f", os.devnull, "-S", tmp_path / "t", *words]
        return subprocess.run(command, env=job.env, capture_output=True, text=True).stdout

    def see(text):
        return until(lambda: text in (screen := terminal("capture-pane", "-p")) and screen)

    # A host from -H is checked by the user's own OpenSSH, whose known_hosts is not ours to touch.
    (tmp_path / "known").write_text(f"{pod.hosts[0].address} {pod.hosts[0].host_keys[0]}\n")
    ssh = f"{shutil.which('ssh')} -F none -oUserKnownHostsFile={tmp_path}/known"
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {ssh} "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    job.env["PATH"] = f"{tmp_path}:{job.env['PATH']}"
    job("start", "desk", "--env", "A=6")
    assert "needs a terminal" in job("attach", "desk", code=1).stderr
    line = f"{shlex.join(job.words('attach', 'desk'))}; echo left with $?; sleep 100"
    terminal("new-session", "-d", "-x", "110", "-y", "20", line)
    try:
        see("Ctrl-b d")
        terminal("send-keys", "echo $((A * 7)) in $(stty size); sleep 7774", "Enter")
        see("42 in 19 110")
        terminal("send-keys", "C-b", "d")
        see("left with 0")
    finally:
        terminal("kill-server")
    assert pod.sleepers(7774)[0] == "1"
    stop_job("desk", pod.hosts[:2], pod.connections, 100, "stopped")
    assert pod.sleepers(7774)[0] == "0"


def released_keeper(name):
    """The keeper of the first release, packed as that release packed it."""
    program = 'import sys\nsys.modules["job"] = type(sys)("job")\n'
    for module in ("processes", "folder", "google", "peers", "terminal", "keeper"):
        show = ["git", "show", f"6db3845:tpustack/jobs/worker/{module}.py"]
        shown = subprocess.run(show, cwd=os.path.dirname(__file__), capture_output=True, text=True)
        if shown.returncode:
            pytest.skip("this clone lacks the first release")
        program += (
            f'module = sys.modules["job.{module}"] = type(sys)("job.{module}")\n'
            f'module.__package__ = "job"\nexec({shown.stdout!r}, vars(module))\n'
        )
    return f"{program}module.keep({name!r})\n"


def test_a_job_of_the_released_keeper_is_seen_followed_and_stopped(pod, job, monkeypatch):
    program = released_keeper("old")
    monkeypatch.setattr("tpustack.jobs.launch.keeper_program", lambda name: program)
    part_of = Launch._part_of
    monkeypatch.setattr(Launch, "_part_of", lambda *given: {**part_of(*given), "run": {}})
    pod.start_saver("old")
    assert "old: running" in job("list").stdout
    with subprocess.Popen(job.words("logs", "old", "-f"), env=job.env, stdout=-1, text=True) as log:
        stop_job("old", pod.hosts, pod.connections, 60, "stopped")
        assert log.stdout.read().count("] saving\n") == 2
    assert pod.ended("old")[0]["state"] == "stopped"
    assert pod.everywhere("ls saved-old") == ["saved-old"] * 3
