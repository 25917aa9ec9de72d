"""Independent pieces of NumPy work, side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Each holds working memory, and more would mostly wait for the interpreter.
_MOST_THREADS = 8
_threads: ContextVar[int] = ContextVar("threads", default=0)


@contextmanager
def small_matrices() -> Iterator[None]:
    """Hand BLAS's threads to `side_by_side`. On small matrices they only spin, and on a busy
    machine they wait for each other."""
    if _threads.get():
        yield
        return
    # NumPy and SciPy each bring a BLAS, and a limit that was set between their imports binds one.
    libraries = ThreadpoolController().select(user_api="blas")
    allowed = min((found["num_threads"] for found in libraries.info()), default=os.cpu_count())
    with libraries.limit(limits=1):
        before = _threads.set(min(allowed or 1, _MOST_THREADS))
        try:
            yield
        finally:
            _threads.reset(before)


def side_by_side(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Map `work` over `items` in threads, with only a few under way at a time.

    Take all of its results, which do not depend on the number of threads. It has as many as BLAS
    had, so OMP_NUM_THREADS limits it.
    """
    with small_matrices():
        threads, waiting = _threads.get(), deque()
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
