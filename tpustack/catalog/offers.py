"""What each of Google's two APIs for TPUs does not offer."""

from __future__ import annotations

from tpustack.catalog.hardware import Accelerator

API_NAMES = {"tpu": "The Cloud TPU API", "compute": "Compute Engine"}
_RUN_SECONDS = range(600, 7 * 86400 + 1)
_BOOT_DISK_GB = range(10, 65536 + 1)
_WITHOUT_FLEX_START = ("v2", "v3", "v4")


def refusals_of(
    accelerator: Accelerator,
    api: str,
    slices: int,
    capacity: str | None,
    reservation: str | None,
    max_run: int | None,
    boot_disk_gb: int | None,
) -> dict[str, str]:
    """Why this cannot be had, by the environment file's key that is at fault."""
    if api not in API_NAMES:
        return {"api": f"There is no API '{api}'. Choose from: {', '.join(API_NAMES)}."}
    generation, is_flex = accelerator.generation, capacity == "flex-start"
    found = {}  # of two reasons for one key, the later is given
    if api not in accelerator.runtimes:
        found["api"] = f"{API_NAMES[api]} has no {generation}. Set `api: {accelerator.api}`."
    if api == "compute" and slices > 1:
        found["slices"] = (
            "Compute Engine has no multislice. Use one larger slice, or a type with `api: tpu`."
        )
    if api == "compute" and capacity == "preemptible":
        found["capacity"] = "Compute Engine has no preemptible TPUs. Use spot."
    if api == "compute" and capacity == "reserved" and reservation is None:
        found["capacity"] = "Compute Engine needs the reservation's name. Set `reservation`."
    if is_flex and max_run is None:
        found["capacity"] = "A flex-start run needs a length. Set `max_run`, such as 3d."
    if is_flex and generation in _WITHOUT_FLEX_START:
        found["capacity"] = f"There is no flex-start for {generation}. It needs v5e or later."
    if max_run is not None and max_run not in _RUN_SECONDS:
        found["max_run"] = "A flex-start run lasts from 10m to 7d."
    if max_run is not None and not is_flex:
        found["max_run"] = (
            "`max_run` is only for `capacity: flex-start`. Any other TPU takes `expires`."
        )
    if boot_disk_gb is not None and boot_disk_gb not in _BOOT_DISK_GB:
        least, most = _BOOT_DISK_GB[0], _BOOT_DISK_GB[-1]
        found["boot_disk_gb"] = f"A boot disk has from {least} to {most} GB."
    if boot_disk_gb is not None and api != "compute":
        found["boot_disk_gb"] = (
            "The Cloud TPU API gives every worker the same boot disk. This needs `api: compute`."
        )
    return found
