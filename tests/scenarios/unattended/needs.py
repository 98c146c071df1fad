from tpustack.reconcile.watcher_software import requirements
from tpustack.sandbox.prepare import prepare as fill_caches
from tpustack.worker.venv.uv import REQUIREMENT


def prepare():
    fill_caches([], [[REQUIREMENT], requirements(), requirements(["ansible"])], [])
