"""Against a real sshd."""

import io
import subprocess
import threading
from collections import Counter
from dataclasses import replace

import pytest

from tpustack.base.errors import BadInput, Cancelled, Unreachable
from tpustack.ssh import connections as connections_module
from tpustack.ssh import heartbeat
from tpustack.ssh.channels import lost, read_output, start_command
from tpustack.ssh.connections import Connections, HostKeyChanged
from tpustack.ssh.keys import fingerprint, generate_key_pair, without_comment
from tpustack.ssh.parallel import on_each
from tpustack.ssh.pins import Pin

pytestmark = pytest.mark.guests

STRANGER = generate_key_pair()


@pytest.fixture(scope="module")
def host(ssh_hosts):
    return ssh_hosts(1)[0]


@pytest.fixture
def connections():
    with Connections() as opened:
        yield opened


def shell(connection, command):
    return connection.run(command, hide=True).stdout.strip()


def authorize(connections, host, public_key):
    shell(connections.open(host), f"echo '{public_key.strip()}' >> ~/.ssh/authorized_keys")


def openssh_key(connections, host, path, *options):
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-f", path, *options], check=True)
    authorize(connections, host, path.with_suffix(".pub").read_text())
    return replace(host, private_key=None, key_file=str(path))


def test_threads_share_one_connection_that_fabric_can_use(host, connections):
    transports = on_each([host] * 6, lambda each: connections.open(each).transport)
    assert len(set(transports)) == 1
    connection = connections.open(host)
    connection.put(io.BytesIO(b"hello"), "greeting")
    assert shell(connection, "whoami; cat greeting") == "tpu\nhello"
    assert connections.seen_key(host) in map(without_comment, host.host_keys)
    connections.close()
    assert not connection.is_connected
    with pytest.raises(Cancelled):
        connections.open(host)


def test_fabric_reconnects_only_through_the_pin(host, connections):
    unpinned = replace(host, host_keys=())
    connection = connections.open(unpinned)
    connections.drop(unpinned)
    assert shell(connection, "echo again") == "again"
    connections.drop(unpinned)
    Pin(unpinned).write(STRANGER.public, replace=True)
    with pytest.raises(HostKeyChanged, match="delete") as caught:
        shell(connection, "true")
    assert str(Pin(unpinned).path) in str(caught.value)
    Pin(unpinned).path.unlink()
    assert shell(connection, "echo trusted") == "trusted"


def test_a_changed_key_is_refused_before_our_key_is_offered(host, connections, monkeypatch):
    monkeypatch.delattr("paramiko.Transport.auth_publickey")
    with pytest.raises(HostKeyChanged) as caught:
        connections.open(replace(host, host_keys=(STRANGER.public,)), patience=3600)
    assert fingerprint(STRANGER.public) in str(caught.value)


def test_any_one_of_the_hosts_keys_is_enough_to_pin_it(host, connections):
    assert len(host.host_keys) > 1
    for key in host.host_keys:
        assert connections.seen_key(replace(host, host_keys=(key,))) == without_comment(key)


def test_the_cloud_can_confirm_a_changed_key(host):
    with Connections(lambda _: host.host_keys) as connections:
        assert connections.open(replace(host, host_keys=(STRANGER.public,))).is_connected


def test_patience_outlasts_a_key_that_has_not_arrived(host, connections, monkeypatch):
    late = generate_key_pair()
    waiting = replace(host, private_key=late.private, host_keys=())
    with pytest.raises(Unreachable, match="not accepted for user tpu"):
        connections.open(waiting)
    assert Pin(waiting).read() is None

    def deliver_during_the_pause(*_):
        authorize(connections, host, late.public)
        return 0

    monkeypatch.setattr(connections_module.random, "uniform", deliver_during_the_pause)
    assert connections.open(waiting, patience=60).is_connected


@pytest.mark.parametrize(
    "options",
    [["-t", "ecdsa"], ["-t", "rsa", "-b", "2048"], ["-t", "rsa", "-b", "2048", "-m", "PEM"]],
)
def test_key_files_made_by_openssh(host, connections, tmp_path, options):
    assert connections.open(openssh_key(connections, host, tmp_path / "k", *options)).is_connected


def test_default_keys_are_tried_in_turn_but_not_when_a_key_is_given(host, connections, tmp_path):
    keyless = replace(host, private_key=None, key_file=None)
    with pytest.raises(BadInput, match="--key"):
        connections.open(keyless)
    (tmp_path / ".ssh/id_ed25519").write_text(STRANGER.private)
    openssh_key(connections, host, tmp_path / ".ssh/id_ecdsa", "-t", "ecdsa")
    assert connections.open(keyless).is_connected
    with pytest.raises(Unreachable, match="not accepted"):
        connections.open(replace(host, private_key=STRANGER.private))


def test_a_key_with_a_passphrase_needs_the_agent(host, connections, tmp_path, monkeypatch):
    path, agent_socket = tmp_path / "k", tmp_path / "s"
    locked = openssh_key(connections, host, path, "-t", "ed25519")
    with subprocess.Popen(["ssh-agent", "-D", "-a", agent_socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", path], env={"SSH_AUTH_SOCK": agent_socket}, check=True)
            subprocess.run(["ssh-keygen", "-qp", "-a1", "-P", "", "-N", "sesame", "-f", path])
            with pytest.raises(BadInput, match="ssh-add"):
                connections.open(locked)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(agent_socket))
            assert connections.open(locked).is_connected
        finally:
            agent.terminate()


def test_both_streams_are_drained_past_the_window(host, connections):
    command = "head -c 3000000 /dev/zero >&2; head -c 3000001 /dev/zero; exit 7"
    channel = start_command(host, connections.open(host), command)
    sizes = Counter()
    for name, data in read_output(channel):
        sizes[name] += len(data)
    assert sizes == {"stderr": 3000000, "stdout": 3000001}
    assert channel.recv_exit_status() == 7


def test_a_quiet_host_is_kept_and_a_silent_one_is_lost(host, connections, monkeypatch):
    monkeypatch.setattr(heartbeat, "TICK_SECONDS", 0.08)
    connection = connections.open(host)
    command = "sleep 2.5; echo $PPID; sleep 0.2; kill -STOP $PPID"
    output = b"".join(data for _, data in read_output(start_command(host, connection, command)))
    assert "stopped answering" in str(lost(host, connection.transport))
    assert not connection.is_connected
    shell(connections.open(host), f"kill -KILL {int(output)}")


def test_closing_wakes_a_reader(host, connections):
    channel = start_command(host, connections.open(host), "cat")
    threading.Timer(0.05, connections.drop, [host]).start()
    assert list(read_output(channel)) == []
    assert not channel.eof_received


def test_a_bad_key_is_bad_input_whether_or_not_the_host_answers(connections, host):
    for port in (host.port, host.port + 1):
        with pytest.raises(BadInput, match="is not an Ed25519"):
            connections.open(replace(host, port=port, key_file=None, private_key="no key"))
