"""A look at each gradient stage as a fit sets it up, so that a benchmark can time the real one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_observer = ContextVar[Callable[[Any], None]]("observer", default=lambda stage: None)


@contextmanager
def observing(observer: Callable[[Any], None]) -> Iterator[None]:
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def show(stage: Any) -> None:
    _observer.get()(stage)
