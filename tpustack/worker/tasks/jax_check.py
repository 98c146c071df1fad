from ..venv.device_check import DeviceCheck

PROGRAM = """
import contextlib, socket, time

import jax
import numpy as np

peers = tpu.get("peers", ())
if len(peers) > 1:
    try:
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
    except AttributeError:  # an old release, which sums across hosts only on TPUs
        pass
    port = 8499  # not JAX's own, which a user's job may be listening on
    # JAX sleeps for a second or more whenever the first worker is not listening yet.
    deadline = time.monotonic() + 30
    while tpu["worker_index"] and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((peers[0], port), 1):
            break
        time.sleep(0.02)
    jax.distributed.initialize(f"{peers[0]}:{port}", len(peers), tpu["worker_index"])
devices = jax.devices()
report(version=jax.__version__, platform=devices[0].platform, devices=len(devices),
       local_devices=jax.local_device_count())

mesh = jax.sharding.Mesh(np.array(devices), ("all",))
split = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("all"))
whole = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
numbers = np.arange(1, len(devices) + 1, dtype=np.int32)
one_each = jax.make_array_from_callback(numbers.shape, split, lambda part: numbers[part])
total = jax.jit(lambda array: array.sum(), out_shardings=whole)(one_each)
report(sum=int(total.addressable_data(0)))
"""

TASK = DeviceCheck("JAX", "JAX_PLATFORMS=cpu", PROGRAM).task("Sum across all workers with JAX.")
