"""The entry point of `pulumi-resource-tpustack`."""

from __future__ import annotations

import threading
from importlib import import_module

from tpustack.base.startup import collect_less
from tpustack.base.version import __version__
from tpustack.provider.package import Package
from tpustack.ssh import inventory_cache

RESOURCES = {
    "tpustack:index:Claim": "tpustack.provider.claim:Claim",
    "tpustack:index:Convergence": "tpustack.provider.convergence:Convergence",
    "tpustack:index:Expiry": "tpustack.provider.expiry:Expiry",
    "tpustack:index:Job": "tpustack.provider.job:Job",
    "tpustack:index:Recovery": "tpustack.provider.recovery:Recovery",
    "tpustack:index:Slice": "tpustack.provider.slice:Slice",
    "tpustack:index:SshKey": "tpustack.provider.ssh_key:SshKey",
    "tpustack:index:WatcherSoftware": "tpustack.provider.watcher_software:WatcherSoftware",
}
FUNCTIONS = {
    "tpustack:index:checkHosts": "tpustack.provider.convergence:check_hosts",
    "tpustack:index:findData": "tpustack.provider.data:find_data",
    "tpustack:index:findOsLogin": "tpustack.provider.os_login:find_os_login",
    "tpustack:index:getVersion": "tpustack.provider.main:get_version",
}
_NEEDED_BY_EVERY_RUN = (
    *("provider.slice", "google.os_login", "tpu.backends.tpu_api.calls"),
    *("provider.convergence", "playbook.run.runner", "playbook.template.jinja"),
    "ssh.connections",
)


def get_version(arguments: object, context: object) -> dict[str, str]:
    """The version of tpustack that this plugin belongs to."""
    return {"version": __version__}


def _import_ahead() -> None:
    """The program is busy loading pulumi-gcp for a while before it needs these."""
    for module in _NEEDED_BY_EVERY_RUN:
        import_module(f"tpustack.{module}")


def main() -> None:
    collect_less()
    inventory_cache.forget_all()  # also under plain `pulumi up`, machines may now change
    from tpustack.provider.server import serve

    threading.Thread(target=_import_ahead, daemon=True).start()
    serve(Package("tpustack", __version__, RESOURCES, FUNCTIONS))


if __name__ == "__main__":
    main()
