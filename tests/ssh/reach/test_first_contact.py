"""IAP's refusals as gcloud words them, and what Windows and macOS need of us."""

import os
import resource
from types import SimpleNamespace

import pytest

from tpustack.base.errors import Unreachable
from tpustack.engine.plugin import write_launcher
from tpustack.google.login import variables_for_pulumi
from tpustack.sandbox.google import FakeGoogle, environment, serve
from tpustack.ssh import connections, openssh
from tpustack.ssh.host import Host, IapTunnel

pytestmark = pytest.mark.usefixtures("clean_machine")


def test_a_refused_tunnel_is_told_at_once_and_without_gclouds_traceback(
    tmp_path, monkeypatch, capsys
):
    start = "from tpustack.sandbox.iap_gcloud import main; main('', *sys.argv[1:])"
    write_launcher(tmp_path / "gcloud", start)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(connections, "GRANT_SECONDS", 0.01)
    host = Host("a", "10.0.0.1", tunnel=IapTunnel("my-project", "us-east1-d", "vm"))
    with serve(FakeGoogle()) as url:
        for name, value in environment(url).items():
            monkeypatch.setenv(name, value)
        with connections.Connections() as opened, pytest.raises(Unreachable) as refusal:
            opened.open(host, patience=10**6)
    assert str(refusal.value).splitlines()[1:] == [
        "  Error while connecting [4033: 'not authorized'].",
        "You need roles/iap.tunnelResourceAccessor, and for a TPU roles/tpu.admin.",
    ]
    assert capsys.readouterr().err.count(str(refusal.value)) == 1


def test_the_limit_of_open_files_is_raised_from_that_of_macos():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
        connections.Connections().close()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == min(10240, before[1])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_on_windows_the_key_and_the_config_inherit_no_rights(tmp_path, monkeypatch):
    write_launcher(tmp_path / "icacls", "print(*sys.argv[1:], file=open('calls', 'a'))")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr(openssh, "sys", SimpleNamespace(platform="win32"))
    host = Host("a", "10.0.0.1", private_key="key")
    config = openssh.write_config([openssh.HostEntry("a", host, [])], tmp_path, share_jumps=False)
    assert (tmp_path / "calls").read_text().splitlines() == [
        f"{file} /inheritance:r /grant:r ada:F"
        for file in (openssh.key_file(host, tmp_path), config)
    ]


@pytest.mark.parametrize(
    ("given", "handed"),
    [
        (
            {"GOOGLE_OAUTH_ACCESS_TOKEN": "t", "GOOGLE_CREDENTIALS": "{}"},
            {"GOOGLE_CREDENTIALS": ""},
        ),
        (
            {"GOOGLE_CREDENTIALS": "/key.json"},
            {"GOOGLE_CREDENTIALS": "", "GOOGLE_APPLICATION_CREDENTIALS": "/key.json"},
        ),
        ({"GCLOUD_KEYFILE_JSON": "{}"}, {"GCLOUD_KEYFILE_JSON": "", "GOOGLE_CREDENTIALS": "{}"}),
    ],
)
def test_pulumis_state_gets_the_credentials_that_we_use(monkeypatch, given, handed):
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert variables_for_pulumi() == handed
