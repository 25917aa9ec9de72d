"""Independent pieces of NumPy work, side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from threadpoolctl import threadpool_limits

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Each holds working memory, and more would mostly wait for the interpreter.
_MOST_THREADS = 8


def side_by_side(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """As `map`, with only a few items under way at a time. Take all of its results.

    It takes over BLAS's threads, which on small matrices only spin. So OMP_NUM_THREADS limits it,
    and the results do not depend on the number of cores.
    """
    with threadpool_limits(1, "blas") as limits:
        allowed = limits.get_original_num_threads()["blas"] or os.cpu_count() or 1
        threads, waiting = min(allowed, _MOST_THREADS), deque()
        if threads == 1:
            yield from map(work, items)
            return
        with ThreadPoolExecutor(threads) as pool:
            for item in items:
                waiting.append(pool.submit(copy_context().run, work, item))
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
