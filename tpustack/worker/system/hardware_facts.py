"""Facts about processors, memory, disks and the hypervisor, in Ansible's shape."""

from __future__ import annotations

import os

from .reading import lines, settings, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_DMI = {
    **{name: name for name in ("bios_date", "bios_vendor", "bios_version", "board_name")},
    **{name: name for name in ("board_vendor", "chassis_vendor", "product_name")},
    **{name: name for name in ("product_serial", "product_uuid", "product_version")},
    "system_vendor": "sys_vendor",
}
_HYPERVISORS = {
    **dict.fromkeys(("Google", "QEMU", "KVM", "Amazon EC2", "DigitalOcean", "Hetzner"), "kvm"),
    "VMware, Inc.": "VMware",
    "innotek GmbH": "virtualbox",
    "Xen": "xen",
    "Microsoft Corporation": "VirtualPC",
    "OpenStack Foundation": "openstack",
}


def _megabytes(*keys: str) -> int:
    sizes = settings("/proc/meminfo", ":")
    return sum(int(sizes.get(key, "0").split()[0]) // 1024 for key in keys)


def _memory() -> dict[str, Any]:
    def share(total: str, *free: str) -> dict[str, int]:
        whole, left = _megabytes(total), _megabytes(*free)
        return {"total": whole, "free": left, "used": whole - left}

    uncached = share("MemTotal", "MemFree", "Cached", "Buffers")
    return {
        "real": share("MemTotal", "MemFree"),
        "nocache": {"free": uncached["free"], "used": uncached["used"]},
        "swap": {**share("SwapTotal", "SwapFree"), "cached": _megabytes("SwapCached")},
    }


def _cpu(*keys: str) -> list[str]:
    pairs = (line.partition(":") for line in lines("/proc/cpuinfo"))
    return [value.strip() for name, _, value in pairs if name.strip() in keys]


def _first_cpu(key: str) -> int:
    return int([*_cpu(key), "1"][0])


def _mounts() -> list[dict[str, Any]]:
    by_uuid = "/dev/disk/by-uuid"
    uuids = {os.path.realpath(f"{by_uuid}/{name}"): name for name in _listed(by_uuid)}
    found = []
    for line in lines("/proc/mounts"):
        device, mount, kind, options, dump, passno = (
            part.replace("\\040", " ") for part in line.split()
        )
        if (device.startswith("/") or ":/" in device) and kind != "none":
            found.append({"mount": mount, "device": device, "fstype": kind, "options": options})
            numbers = {"dump": int(dump), "passno": int(passno), **_space(mount, device)}
            found[-1].update(numbers, uuid=uuids.get(device, "N/A"))  # type: ignore[arg-type]
    return found


def _space(mount: str, device: str) -> dict[str, int]:
    if not device.startswith("/"):  # a server that has gone would never answer
        return {}
    try:
        space = os.statvfs(mount)
    except OSError:
        return {}
    return {
        "size_total": space.f_frsize * space.f_blocks,
        "size_available": space.f_frsize * space.f_bavail,
        "block_size": space.f_bsize,
        "block_total": space.f_blocks,
        "block_available": space.f_bavail,
        "block_used": space.f_blocks - space.f_bavail,
        "inode_total": space.f_files,
        "inode_available": space.f_favail,
        "inode_used": space.f_files - space.f_favail,
    }


def _listed(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def _extent(folder: str) -> dict[str, Any]:
    sectors = int(text(f"{folder}/size") or 0)
    power = min(max((sectors * 512).bit_length() - 1, 0) // 10, 5)
    size = f"{sectors * 512 / 1024**power:.2f} {('Bytes', 'KB', 'MB', 'GB', 'TB', 'PB')[power]}"
    return {"sectors": sectors, "size": size, "holders": _listed(f"{folder}/holders")}


def _device(name: str) -> dict[str, Any]:
    folder = f"/sys/block/{name}"
    parts = [part for part in _listed(folder) if part.startswith(name)]
    return {
        **_extent(folder),
        "model": text(f"{folder}/device/model") or None,
        "vendor": text(f"{folder}/device/vendor") or None,
        "removable": text(f"{folder}/removable"),
        "rotational": text(f"{folder}/queue/rotational"),
        "sectorsize": text(f"{folder}/queue/logical_block_size"),
        "partitions": {part: _extent(f"{folder}/{part}") for part in parts},
    }


def _dmi(file: str) -> Callable[[], str]:
    return lambda: text(f"/sys/devices/virtual/dmi/id/{file}") or "NA"


def _virtualization() -> str:
    if container := text("/run/systemd/container"):
        return container if container in ("docker", "lxc", "podman") else "container"
    if os.path.exists("/.dockerenv"):
        return "docker"
    return _HYPERVISORS.get(_dmi("sys_vendor")(), "NA")


FACTS: dict[str, Callable[[], Any]] = {
    **{name: _dmi(file) for name, file in _DMI.items()},
    "devices": lambda: {name: _device(name) for name in _listed("/sys/block")},
    "loadavg": lambda: dict(zip(("1m", "5m", "15m"), os.getloadavg())),
    "memfree_mb": lambda: _megabytes("MemFree"),
    "memory_mb": _memory,
    "memtotal_mb": lambda: _megabytes("MemTotal"),
    "mounts": _mounts,
    "processor": lambda: _cpu("processor", "vendor_id", "model name"),
    "processor_cores": lambda: _first_cpu("cpu cores"),
    "processor_count": lambda: len(set(_cpu("physical id"))) or os.cpu_count(),
    "processor_nproc": lambda: len(getattr(os, "sched_getaffinity", lambda _: [0])(0)),
    "processor_threads_per_core": lambda: _first_cpu("siblings") // _first_cpu("cpu cores"),
    "processor_vcpus": os.cpu_count,
    "swapfree_mb": lambda: _megabytes("SwapFree"),
    "swaptotal_mb": lambda: _megabytes("SwapTotal"),
    "uptime_seconds": lambda: int(float(text("/proc/uptime").partition(" ")[0] or 0)),
    "virtualization_role": lambda: "NA" if _virtualization() == "NA" else "guest",
    "virtualization_tech_guest": lambda: list({_virtualization()} - {"NA"}),
    "virtualization_type": _virtualization,
}
