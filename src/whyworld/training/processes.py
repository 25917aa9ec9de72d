"""Processes that run one fit side by side, and keep in step. Alone, nothing here does anything."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import safetensors.numpy

from whyworld.core.storage.digests import digest
from whyworld.models.deferred import jax, jax_is_imported

_LEAST_BYTES = 2**12
_together = ContextVar("together", default=False)
together = _together.get


@contextmanager
def fitting_together() -> Iterator[None]:
    """Have the processes keep in step inside the block, if there are several."""
    token = _together.set(jax.process_count() > 1)
    try:
        yield
    finally:
        _together.reset(token)


def process_index() -> int:
    """Return this process's number, which is 0 unless it has joined others."""
    return jax.process_index() if jax_is_imported() else 0


def is_first() -> bool:
    """Return whether this is the process that reports and writes files."""
    return not together() or jax.process_index() == 0


def all_agree(value: object) -> bool:
    """Return whether every process has the same value, which `digest` must take."""
    if not together():
        return True
    from jax.experimental.multihost_utils import process_allgather

    each = process_allgather(np.frombuffer(digest(value).encode(), np.uint8))
    return bool((each == each[0]).all())


def wait_for_all() -> None:
    """Block until every process has come here."""
    all_agree(None)


def arrays_of_first(arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """Return the first process's arrays, in every process."""
    if not together():
        return arrays
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.load(sent(safetensors.numpy.save(arrays)))


def value_of_first(value: Any) -> Any:
    """Return the first process's value, which JSON must be able to hold."""
    return json.loads(sent(json.dumps(value).encode())) if together() else value


def sent(content: bytes, sender: int = 0) -> bytes:
    """Return the sender's content, in every process."""
    from jax.experimental.multihost_utils import broadcast_one_to_all

    is_sender = jax.process_index() == sender
    size = int(broadcast_one_to_all(np.int32(len(content)), is_sender))
    # Each length is compiled anew, so there are few.
    padded = content[:size].ljust(max(1 << size.bit_length(), _LEAST_BYTES), b"\0")
    return broadcast_one_to_all(np.frombuffer(padded, np.int32), is_sender).tobytes()[:size]
