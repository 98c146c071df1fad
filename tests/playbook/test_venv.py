from dataclasses import replace

import pytest

from tpustack.catalog.pins import release

pytestmark = pytest.mark.guests

VENV = "- {hosts: all, tasks: [venv: {name: small, packages: '{{ packages }}'}]}"
PYTHON = ".tpustack/venvs/small/bin/python"
# Without libtpu, which would ask for cloud metadata on a host that has no chips.
JAX = f"""
- hosts: all
  tasks:
    - {{venv: {{name: cpu, packages: [jax=={release("jax").version}]}}, notify: Check}}
  handlers:
    - {{name: Check, jax_check: {{venv: cpu}}, together: true, timeout: 300}}
"""


@pytest.fixture(scope="module")
def host(ssh_hosts):
    return ssh_hosts(1)[0]


def test_a_venv_is_made_left_alone_and_repaired(play, ssh_hosts, sh):
    [host] = ssh_hosts(1)  # of its own, so that this venv is the first

    def run(packages=("idna",), **options):
        report = play([host], VENV, {"packages": list(packages)}, diff=True, **options)
        return report.hosts[host.name], "".join(event.diff for event in report.events)

    def changes():
        results = [run(check=check)[0] for check in (True, False, True, False)]
        assert not [result.error for result in results if result.error]
        return [result.changed for result in results]

    assert "+idna" in run(check=True)[1]
    sh(host, "test ! -e .tpustack/venvs/small")
    assert changes() == [1, 1, 0, 0]
    sh(host, f"{PYTHON} -c 'import idna' && .tpustack/default-venv/bin/pip --version")

    sh(host, "mv .tpustack/uv uv-aside")
    assert run()[0].changed == 0
    sh(host, "test ! -e .tpustack/uv && mv uv-aside .tpustack/uv")

    sh(host, f"{PYTHON} -m pip uninstall -y idna")
    assert "+idna==" in run(check=True)[1]
    assert changes() == [1, 1, 0, 0]

    assert "no-such-package" in run(["no-such-package"])[0].error
    sh(host, "rm .tpustack/venvs/small/lib/*/site-packages/idna/core.py")  # as a kill leaves it
    assert changes() == [1, 1, 0, 0]
    sh(host, f"{PYTHON} -c 'import idna.core' && rm {PYTHON}")
    assert changes() == [1, 1, 0, 0]
    sh(host, f"{PYTHON} -c 'import idna'")


def test_a_venv_survives_when_the_python_to_replace_it_cannot_be_had(play, host, sh):
    text = "- {hosts: all, tasks: [venv: {name: kept, python: '{{ python }}'}]}"
    offline = {"UV_PYTHON_DOWNLOADS": "never"}
    assert play([host], text, {"python": None}).exit_code == 0
    report = play([host], text, {"python": "3.9"}, environment=offline)
    assert "Could not make a venv with Python 3.9" in report.hosts[host.name].error
    assert play([host], text, {"python": None}, check=True).hosts[host.name].changed == 0
    sh(host, ".tpustack/venvs/kept/bin/pip --version")


def test_the_jax_check_is_repeated_until_it_passes(play, host):
    def run(devices, **options):
        tpu = {"key": "t", "name": "t", "type": "v6e-4", "worker_index": 0, "worker_count": 1}
        tpu |= {"peers": [host.address], "devices": devices, "total_devices": devices}
        report = play([replace(host, tpu=tpu)], JAX, **options)
        return report.hosts[host.name], report.notes

    assert run(4, check=True)[0].changed_tasks == ["venv", "Check"]
    assert "fell back to CPU" in run(4, environment={"JAX_PLATFORMS": ""})[0].error
    checked, notes = run(4, check=True)
    assert (checked.changed_tasks, notes) == (["Check"], [])
    assert "JAX sees 4 devices" in run(8)[0].error
    passed, [verdict] = run(4)
    assert passed.changed_tasks == ["Check"]
    assert "4 devices" in verdict and "as 10" in verdict and "on CPU, not a TPU" in verdict
    assert (run(4)[0].changed, run(4, check=True)[0].changed) == (0, 0)
