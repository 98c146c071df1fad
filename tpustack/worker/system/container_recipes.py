"""A container that has the TPU, described once, as a Compose service."""

from __future__ import annotations

import json
import os

from ..agent.declare import Args, Failure
from .chips import device_nodes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

    Service = Dict[str, Any]

_SOCKETS = ("/run/docker.sock", "/var/run/docker.sock")
_LEGACY_FILES = ("/lib/libtpu.so", "/usr/share/tpu")
_LEGACY_VARIABLES = {
    "TPU_NAME": "local",
    "XRT_TPU_CONFIG": "localservice;0;localhost:51011",
    "TF_XLA_FLAGS": "--tf_xla_enable_xla_devices",
    "TF_CPP_MIN_LOG_LEVEL": "0",
}


def refuse_socket(source: str) -> None:
    folder = source.rstrip("/") + "/"
    if source.startswith("/") and any(f"{socket}/".startswith(folder) for socket in _SOCKETS):
        raise Failure(f"Mounting {source} would hand over Docker's socket, and with it the worker.")


def describe(args: Args, image: str) -> Service:
    for volume in args["volumes"]:
        if volume.startswith("/"):
            refuse_socket(os.path.realpath(volume.split(":")[0]))
    recipe = _RECIPES[args["recipe"]]()
    service = {
        **recipe,
        "container_name": args["name"],
        "image": image,
        "network_mode": "host",  # the workers of a pod must reach each other
        "init": True,
        "shm_size": args["shm_size"],
        "restart": args["restart"],
        "ulimits": {"memlock": -1},
        "logging": {"driver": "json-file", "options": {"max-size": "50m", "max-file": "2"}},
        "environment": {**recipe["environment"], **args["env"]},
        "volumes": [*recipe.get("volumes", ()), *args["volumes"]],
        "command": args["command"],
    }
    return {key: value for key, value in service.items() if value}


def _privileged() -> Service:
    return {"privileged": True, "environment": {"PJRT_DEVICE": "TPU"}}


def _devices() -> Service:
    chips = device_nodes()
    if not chips:
        raise Failure("This host has no /dev/vfio/N or /dev/accelN to give to a container.")
    control = ["/dev/vfio/vfio"] if chips[-1].startswith("/dev/vfio/") else []
    devices = [f"{node}:{node}" for node in chips + control]
    return {"devices": devices, "environment": {"PJRT_DEVICE": "TPU"}}


def _legacy() -> Service:
    for path in _LEGACY_FILES:
        if not os.path.exists(path):  # Docker would make an empty folder in its place
            raise Failure(f"`recipe: legacy` needs {path}, which only the old runtimes have.")
    volumes = [f"{path}:{path}:ro" for path in _LEGACY_FILES]
    return {"privileged": True, "environment": _LEGACY_VARIABLES, "volumes": volumes}


_RECIPES = {"privileged": _privileged, "devices": _devices, "legacy": _legacy}
RECIPE_NAMES = tuple(_RECIPES)


def create_options(service: Service) -> list[str]:
    """For `docker create`: all but the name, the environment, the image and the command."""
    return [
        *(f"--{flag}" for flag in ("privileged", "init") if service.get(flag)),
        f"--network={service['network_mode']}",
        f"--shm-size={service['shm_size']}",
        f"--restart={service['restart']}",
        f"--log-driver={service['logging']['driver']}",
        *(f"--log-opt={name}={value}" for name, value in service["logging"]["options"].items()),
        *(f"--ulimit={name}={value}:{value}" for name, value in service["ulimits"].items()),
        *(f"--device={device}" for device in service.get("devices", ())),
        *(f"--volume={volume}" for volume in service.get("volumes", ())),
    ]


def compose_text(service: Service) -> str:
    """JSON, which is YAML too. Compose would expand a single `$`."""
    sources = [volume.split(":")[0] for volume in service.get("volumes", ())]
    named = {source: {"name": source} for source in sources if not source.startswith("/")}
    document = {"services": {service["container_name"]: service}, "volumes": named}
    return json.dumps(document, indent=2, ensure_ascii=False).replace("$", "$$") + "\n"
