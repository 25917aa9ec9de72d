"""The processes that read one input together: each parses a share, and sends it to the others."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from whyworld.core.errors import WhyworldError
from whyworld.core.storage.parts import Layout, rebuild, take_apart
from whyworld.data.spool import Spool

# Messages are padded to the next power of two.
_BYTES_AT_ONCE = 2**24 - 64


class ProcessGroup(NamedTuple):
    """The processes of one fit. All make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    broadcast: Callable[[bytes, int], bytes] = lambda content, sender: content
    """Gives everyone the content that the sender has."""
    agree: Callable[[object], bool] = lambda value: True

    def share(
        self, jobs: Sequence[Callable[[], Any]], spool: Spool, parts: Sequence[type] = ()
    ) -> list[Any]:
        """Run each job in one process, and return all the results in every process.

        A result is made of arrays, tuples and the dataclasses in `parts`. It is None where the job
        failed or the process is alone. Each process then runs the job itself, and so meets any
        error itself.
        """
        results: list[Any] = [None] * len(jobs)
        if self.size == 1:
            return results
        for turn in range(self.rank, len(jobs), self.size):
            with suppress(WhyworldError, OSError):
                results[turn] = jobs[turn]()
        layouts = {part.__name__: Layout.as_declared(part) for part in parts}
        for turn, result in enumerate(results):
            sender = turn % self.size
            description, arrays = take_apart(result, layouts, "")
            shapes = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
            header = self.broadcast(json.dumps([description, shapes]).encode(), sender)
            description, shapes = json.loads(header)
            for name, (dtype, shape) in shapes.items():
                count = int(np.prod(shape))
                pieces = self._pieces(arrays.get(name), np.dtype(dtype), count, sender)
                if sender == self.rank:
                    sum(1 for _ in pieces)
                else:
                    arrays[name] = spool.array(pieces, tuple(shape), dtype, "the data")
            results[turn] = rebuild(description, arrays, layouts, np.asarray)
        return results

    def _pieces(
        self, array: np.ndarray | None, dtype: np.dtype, count: int, sender: int
    ) -> Iterator[np.ndarray]:
        """Broadcast the array that the sender has, and yield it piece by piece."""
        values = np.zeros(0) if array is None else array.reshape(-1)
        step = max(_BYTES_AT_ONCE // dtype.itemsize, 1)
        for start in range(0, count, step):
            yield np.frombuffer(
                self.broadcast(values[start : start + step].tobytes(), sender), dtype
            )


_ALONE = ProcessGroup()
_group = ContextVar("group", default=_ALONE)
current_group = _group.get


@contextmanager
def reading_in(group: ProcessGroup) -> Iterator[None]:
    """Share all reading inside the block among the group."""
    token = _group.set(group)
    try:
        yield
    finally:
        _group.reset(token)
