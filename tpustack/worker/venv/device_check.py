"""What the frameworks' checks share: run a program as `run` would, and judge its report."""

from __future__ import annotations

import json
import os

from ..agent.declare import Args, Argument, Context, Controller, Failure, Result, TaskType
from ..agent.programs import run_program
from ..agent.state import state_path
from ..system.chips import holders
from .activation import SCRIPT

_MARKER = "tpustack-check "
_PRELUDE = f"""
import atexit, gc, json, os, sys

# Nearly all of a check is imports, which make no garbage and need no pool of threads.
gc.disable()
atexit.register(gc.freeze)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
tpu = json.loads(sys.argv[1])
cpu_variable, cpu_value = sys.argv[2].split("=")
on_purpose = os.environ.get(cpu_variable, "").strip() == cpu_value

def report(**facts):
    print("\\n" + {_MARKER!r} + json.dumps(dict(facts, on_purpose=on_purpose)), flush=True)

def use_only_this_worker():
    if tpu.get("worker_count", 1) > 1:  # such a worker has 2x2 chips
        os.environ.update(TPU_PROCESS_BOUNDS="1,1,1", TPU_CHIPS_PER_PROCESS_BOUNDS="2,2,1")
        os.environ.update(TPU_HOST_BOUNDS="1,1,1", TPU_CHIPS_PER_HOST_BOUNDS="2,2,1")
        for name in [name for name in os.environ if name.startswith("MEGASCALE_")]:
            del os.environ[name]
"""


class DeviceCheck:
    """`program` reports version, platform and local_devices, then the sum of 1 to that count.

    One that sums across workers also reports `devices`, and sums 1 to that. One that cannot run
    on this TPU reports only `unfit`, the reason. `cpu_setting` asks for CPU on purpose.
    """

    def __init__(self, label: str, cpu_setting: str, program: str) -> None:
        self._label = label
        self._cpu_setting = cpu_setting
        self._program = program

    def task(self, description: str) -> TaskType:
        return TaskType(
            f"{description} It checks the platform, the device count and the result. Use it in a "
            "handler with `together: true`, a `timeout` and a `when` on `tpu_holders`. Check mode "
            f"reports it as a change and never starts {self._label}.",
            {"venv": Argument("str", f"The venv that holds {self._label}.", required=True)},
            prepare=_with_tpu,
            run=self._run,
            collection="tpustack",
        )

    def _run(self, args: Args, context: Context) -> Result:
        if not context.change():
            return {}
        if busy := holders()[0]:
            raise Failure(f"The TPU is in use by {busy[0]}, so {self._label} was not started.")
        tpu = args["tpu"]
        seen, stderr, code = self._observe(args["venv"], tpu)
        if "unfit" in seen:
            return {"note": f"{self._label} was imported, but not checked: {seen['unfit']}"}
        mistake = self._mistake_in_devices(seen, tpu) if seen else None
        if not mistake and (code or "sum" not in seen):
            mistake = f"{self._label} could not compute a sum: it exited with code {code}."
        if mistake:
            raise Failure(mistake, stderr=stderr, **seen)
        count: int = seen.get("devices") or seen["local_devices"]
        if seen["sum"] != (expected := sum(range(1, count + 1))):
            message = f"{self._label} summed 1 to {count} as {seen['sum']}, not {expected}."
            raise Failure(message, **seen)
        return {**seen, "note": self._verdict(seen, tpu, count)}

    def _observe(self, name: str, tpu: Args) -> tuple[Result, str, int]:
        venv = state_path("venvs", name)
        python = [os.path.join(venv, "bin", "python"), "-", json.dumps(tpu), self._cpu_setting]
        finished = run_program(
            ["sh", "-c", f'{SCRIPT}exec "$@"', "sh", *python],
            cwd=venv,
            stdin=(_PRELUDE + self._program).encode(),
            environment={"TPUSTACK_VENV": name},
        )
        seen: Result = {}
        for line in finished.stdout.splitlines():
            if line.startswith(_MARKER):
                seen.update(json.loads(line[len(_MARKER) :]))
        return seen, finished.stderr, finished.code

    def _mistake_in_devices(self, seen: Result, tpu: Args) -> str | None:
        if seen["platform"] != "tpu" and not (seen["on_purpose"] and seen["platform"] == "cpu"):
            return (
                f"{self._label} fell back to {seen['platform'].upper()}: it found no TPU that it "
                "could use. Check the TPU's runtime version, and that no other process holds the "
                f"chips. To run on CPU on purpose, set {self._cpu_setting}."
            )
        if not tpu or seen.get("uncounted"):
            return None
        local, whole = seen["local_devices"], seen.get("devices", tpu["total_devices"])
        if (whole, local) == (tpu["total_devices"], tpu["devices"]):
            return None
        sees = f"{whole} devices, {local}" if "devices" in seen else f"{local} devices"
        return (
            f"{self._label} sees {sees} on this worker, but a {tpu['type']} has "
            f"{tpu['total_devices']}, {tpu['devices']} on each worker."
        )

    def _verdict(self, seen: Result, tpu: Args, count: int) -> str:
        workers = len(tpu.get("peers", ()))
        how = "across" if "devices" in seen else "on each of"
        where = f" {how} {workers} worker{'s' * (workers > 1)} of {tpu['key']}" if tpu else ""
        summed = f", and summed 1 to {count} as {seen['sum']}" if count > 1 else ""
        verdict = (
            f"{self._label} {seen['version']} ran on {count} device{'s' * (count > 1)} "
            f"({seen['platform'].upper()}){where}{summed}."
        )
        if seen["platform"] == "cpu":
            verdict += f" That was on CPU, not a TPU, since {self._cpu_setting} is set."
        if not tpu:
            verdict += " These hosts are of no known TPU type, so the device count was not checked."
        return verdict


def _with_tpu(args: Args, controller: Controller) -> Args:
    return {**args, "tpu": controller.tpu}
