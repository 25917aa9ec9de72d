"""The device that JAX computes on, and how fast it multiplies matrices."""

import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path

import jax
import jax.numpy as jnp

_CPU_SIDE = 1024
_GPU_SIDE = 8192
_PRODUCTS = 4


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def clock() -> float:
    """CPU seconds, which other programs hardly change. They would miss the work of a GPU."""
    return time.process_time() if on_cpu() else time.perf_counter()


def multiplying_rate() -> float:
    """Operations a second in the quickest of a few large products, on one device."""
    side = _CPU_SIDE if on_cpu() else _GPU_SIDE
    matrix, seconds = jnp.ones((side, side), jnp.float32), []
    for _ in range(_PRODUCTS):
        started = clock()
        (matrix @ matrix).block_until_ready()
        seconds.append(clock() - started)
    return 2 * side**3 / min(seconds)


def cores() -> int:
    """Those that this process may use, and so as many threads as XLA has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def describe_machine() -> str:
    device, count = jax.local_devices()[0], cores()
    host = f"{count} core{'s' * (count > 1)} of {_processor()}"
    if on_cpu():
        return f"Measured on {host}, with no GPU."
    return f"Measured on {device.device_kind}, beside {host}."


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
