"""Joining the other processes of a fit, through `jax.distributed`."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from whyworld.core.errors import SettingError
from whyworld.core.progress import note, showing
from whyworld.core.silence import STDOUT, silenced
from whyworld.data.processes import ProcessGroup, reading_in
from whyworld.models.deferred import jax
from whyworld.training.processes import (
    all_agree,
    fitting_together,
    is_first,
    sent,
    wait_for_all,
)

SLURM = "slurm"
_OF_SRUN = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID")
_SECONDS_TO_LEAVE = 30
_PORTS = range(1, 2**16)


@contextmanager
def joining(
    coordinator: str | None, processes: int | None, process_id: int | None
) -> Iterator[None]:
    """Have the processes fit together inside the block, where only the first shows progress."""
    if coordinator is None:
        if processes is not None or process_id is not None:
            raise SettingError("--processes and --process-id need --coordinator HOST:PORT. Add it.")
        # Never unasked, since the tasks may be fits of their own, such as one for each seed.
        if _under_srun() and os.environ["SLURM_NTASKS"] != "1":
            note(f"This task fits alone. To share one fit among all, add --coordinator {SLURM}.")
        yield
        return
    if not jax.distributed.is_initialized():
        choose = _from_slurm if coordinator == SLURM else _by_hand
        _initialize(choose(coordinator, processes, process_id))
    group = ProcessGroup(jax.process_index(), jax.process_count(), sent, all_agree)
    with fitting_together(), reading_in(group), showing(is_first()):
        _connect()
        note(f"Fitting on {jax.device_count()} devices of {jax.process_count()} processes.")
        yield


def _connect() -> None:
    """The first exchange between CPUs is announced on stdout, which is for results."""
    with silenced(STDOUT):
        wait_for_all()


def _under_srun() -> bool:
    return all(name in os.environ for name in _OF_SRUN)


def _from_slurm(coordinator: str, processes: int | None, process_id: int | None) -> dict[str, Any]:
    if not _under_srun() or processes is not None or process_id is not None:
        raise SettingError(
            f"--coordinator {SLURM} takes everything from Slurm. Start the command with srun, "
            "and without --processes or --process-id."
        )
    return {"cluster_detection_method": "slurm"}


def _by_hand(coordinator: str, processes: int | None, process_id: int | None) -> dict[str, Any]:
    address = re.fullmatch(r"([\w.-]+):(\d{1,5})", str(coordinator))
    if address is None or int(address[2]) not in _PORTS:
        raise SettingError(
            f"--coordinator takes the address of process 0 as HOST:PORT, or {SLURM}, "
            f"not {coordinator!r}."
        )
    whole = isinstance(processes, Integral) and isinstance(process_id, Integral)
    if processes is None or process_id is None or not whole or not 0 <= process_id < processes:
        raise SettingError(
            "--coordinator needs --processes N, and in each process another --process-id from 0 "
            "to N - 1."
        )
    if process_id == 0:
        # JAX would crash the process.
        try:
            socket.create_server((address[1], int(address[2]))).close()
        except OSError as error:
            raise SettingError(
                f"Process 0 cannot listen at {coordinator}: {error.strerror or error}. "
                "Give --coordinator an address of its machine, and a free port."
            ) from None
    return {
        "coordinator_address": coordinator,
        # By default it listens on every interface.
        "coordinator_bind_address": coordinator,
        "num_processes": int(processes),
        "process_id": int(process_id),
        "cluster_detection_method": "deactivate",
    }


def _initialize(arguments: dict[str, Any]) -> None:
    # The service would swallow the signal with which a scheduler ends a job.
    jax.config.update("jax_enable_preemption_service", False)
    note("Waiting for the other processes ...")
    try:
        jax.distributed.initialize(**arguments, shutdown_timeout_seconds=_SECONDS_TO_LEAVE)
    except RuntimeError as error:
        raise SettingError(
            f"Cannot join the other processes: {str(error).splitlines()[0]} Start them all within "
            "five minutes, and in Python, fit before any other work with JAX."
        ) from None
