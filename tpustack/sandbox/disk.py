"""What makes one guest differ from the image: the first files of its own, writable layer."""

from __future__ import annotations

import re
import uuid
from pathlib import Path
from urllib.parse import quote

from tpustack.sandbox.machines import Machine
from tpustack.sandbox.mirror import MIRROR_HOST, MIRROR_URL, apt_folder
from tpustack.sandbox.network import GOOGLE_PORT, MIRROR_ADDRESS
from tpustack.sandbox.system import SYSTEM_PATH, call

_STAND_INS = {"mount.gcsfuse": "usr/sbin", "runc": "usr/local/sbin", "fake-libtpu": "usr/local/bin"}
# In a container, systemd skips the lines of fstab that name a device.
_MOUNT_DISKS = "[Service]\nType=oneshot\nExecStart=-mount --all --types ext2,ext3,ext4,xfs\n"
_STARTUP = (
    "[Service]\nType=oneshot\nKillMode=process\nEnvironmentFile=/etc/environment\n"
    "ExecStart=/usr/local/sbin/startup-script\n"
)
_MASKED_UNITS = (
    "apt-daily.timer",
    "apt-daily-upgrade.timer",
    "dpkg-db-backup.timer",
    "e2scrub_all.timer",
    "e2scrub_reap.service",
    "getty.target",
)


def write_disk(disk: Path, image: Path, machine: Machine) -> list[str]:
    """Returns the new public host keys, each `TYPE BASE64`."""
    for name, text in {**_identity(machine), **_package_sources(), **_login(image)}.items():
        (disk / name).parent.mkdir(parents=True, exist_ok=True)
        (disk / name).write_text(text)
    (disk / "etc/sudoers.d/google_sudoers").chmod(0o440)
    for name, folder in _STAND_INS.items():
        (disk / folder).mkdir(parents=True, exist_ok=True)
        (disk / folder / name).write_text((Path(__file__).parent / "stand_ins" / name).read_text())
        (disk / folder / name).chmod(0o755)
    (disk / "etc/systemd/system/fstab-disks.service").write_text(_MOUNT_DISKS)
    if script := machine.metadata.get("startup-script"):
        _run_at_each_boot(disk, script)
    for unit in _MASKED_UNITS:
        (disk / "etc/systemd/system" / unit).symlink_to("/dev/null")
    return [_host_key(disk, kind) for kind in ("ed25519", "ecdsa")]


def _run_at_each_boot(disk: Path, script: str) -> None:
    program, units = disk / "usr/local/sbin/startup-script", disk / "etc/systemd/system"
    program.write_text(script if script.startswith("#!") else f"#!/bin/bash\n{script}")
    program.chmod(0o700)
    (units / "google-startup-scripts.service").write_text(_STARTUP)
    (units / "multi-user.target.wants").mkdir()
    (units / "multi-user.target.wants/google-startup-scripts.service").symlink_to(
        "../google-startup-scripts.service"
    )


def _identity(machine: Machine) -> dict[str, str]:
    environment = f'PATH="{SYSTEM_PATH}"\nJAX_PLATFORMS=cpu\nPJRT_DEVICE=CPU\n'
    environment += _google_settings(machine)
    if machine.jax_devices:
        environment += f"JAX_NUM_CPU_DEVICES={machine.jax_devices}\n"
        environment += f"CPU_NUM_DEVICES={machine.jax_devices}\n"
    return {
        "etc/hostname": f"{machine.hostname}\n",
        # JAX's collectives listen on the address that the hostname resolves to.
        "etc/hosts": f"127.0.0.1 localhost\n{machine.internal_ip} {machine.hostname}\n",
        "etc/resolv.conf": "",
        "etc/machine-id": f"{uuid.uuid4().hex}\n",
        "etc/environment": environment,
        "etc/default/locale": "LANG=C.UTF-8\n",
    }


def _package_sources() -> dict[str, str]:
    index = f"{MIRROR_URL}/simple/"
    files = {
        "etc/pip.conf": (
            f"[global]\nindex-url = {index}\ntrusted-host = {MIRROR_ADDRESS}\n"
            "disable-pip-version-check = true\n"
        ),
        "etc/uv/uv.toml": f'[[index]]\nurl = "{index}"\ndefault = true\n',
        "etc/apt/sources.list": f"deb [trusted=yes] {MIRROR_URL}/apt ./\n",
    }
    # A cloud image comes with package lists, so installing works before any `apt-get update`.
    if (packages := apt_folder() / "Packages").exists():
        files[f"var/lib/apt/lists/{MIRROR_HOST}_apt_._Packages"] = packages.read_text()
    return files


def _login(image: Path) -> dict[str, str]:
    files = {
        "etc/sudoers.d/google_sudoers": "%google-sudoers ALL=(ALL:ALL) NOPASSWD:ALL\n",
        "etc/ssh/sshd_config.d/50-cloud.conf": "PasswordAuthentication no\n",
        # So that an open port means that logging in works.
        "etc/systemd/system/ssh.service.d/order.conf": (
            "[Unit]\nAfter=systemd-user-sessions.service systemd-logind.service\n"
            "Wants=fstab-disks.service\nAfter=fstab-disks.service\n"
        ),
    }
    # The audit id belongs to whoever started the sandbox, and a guest may not change it.
    # Nor may it always raise a limit, and failing to would refuse the login.
    for name in (f"etc/pam.d/{each}" for each in ("sshd", "cron", "sudo", "sudo-i", "su")):
        text = re.sub(r"(?m)^.*pam_loginuid.*\n", "", (image / name).read_text())
        files[name] = re.sub(r"required(?=\s+pam_limits)", "optional", text)
    return files


def _host_key(disk: Path, kind: str) -> str:
    path = disk / f"etc/ssh/ssh_host_{kind}_key"
    call("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", path)
    return path.with_suffix(".pub").read_text().strip()


def _google_settings(machine: Machine) -> str:
    """Lines of /etc/environment. Guests share one NAT address, so the path says who is asking."""
    place = f"{MIRROR_ADDRESS}:{GOOGLE_PORT}"
    return (
        f"GCE_METADATA_HOST={place}/machines/{quote(machine.id, safe='')}\n"
        f"GCE_METADATA_IP={place}/machines/{quote(machine.id, safe='')}\n"
        f"STORAGE_EMULATOR_HOST=http://{place}\n"
        f"TPUSTACK_GOOGLE_ENDPOINT=http://{place}\n"
        f"TPUSTACK_TPU_ENDPOINT=http://{place}\n"
    )
