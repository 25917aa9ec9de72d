"""Stages that several fits have in common, such as a codec, worked out once and kept on disk."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import jax

from whyworld.models.parts import MODEL_LAYOUTS
from whyworld.spec.errors import ModelFileError
from whyworld.spec.progress import note
from whyworld.storage.archive import read_archive, write_archive
from whyworld.storage.digests import digest
from whyworld.storage.parts import rebuild, take_apart

_Result = TypeVar("_Result")


@dataclass
class Shelf:
    place: Callable[[str], Path]
    """From a stage's digest to its file, which exists only if it may be used."""
    seconds: float = 0.0
    """What the stages that were taken from it once cost, so that fits stay comparable."""
    cpu_seconds: float = 0.0

    def clocks(self) -> tuple[float, float]:
        return time.perf_counter() + self.seconds, time.process_time() + self.cpu_seconds

    def since(self, started: tuple[float, float]) -> tuple[float, float]:
        """Seconds and CPU seconds, as if nothing had been taken from the shelf."""
        wall, cpu = self.clocks()
        return wall - started[0], cpu - started[1]


_shelf = ContextVar[Shelf | None]("shelf", default=None)


@contextmanager
def sharing(shelf: Shelf) -> Iterator[None]:
    token = _shelf.set(shelf)
    try:
        yield
    finally:
        _shelf.reset(token)


def shared(name: str, inputs: object, make: Callable[[], _Result]) -> _Result:
    """`make()`, which outside `sharing` is all that happens.

    `inputs` is everything that the result depends on, as `digest` takes it. The result is made of
    listed kinds, arrays, numbers and tuples.
    """
    if (shelf := _shelf.get()) is None:
        return make()
    path = shelf.place(digest(name, inputs))
    with suppress(ModelFileError):
        arrays, kept = read_archive(path)
        note(f"Using the {name} of an earlier fit.")
        shelf.seconds += kept["seconds"]
        shelf.cpu_seconds += kept["cpu_seconds"]
        return rebuild(kept["result"], arrays, MODEL_LAYOUTS, jax.device_put)
    started = shelf.clocks()
    result = make()
    cost = dict(zip(("seconds", "cpu_seconds"), shelf.since(started), strict=True))
    description, arrays = take_apart(result, MODEL_LAYOUTS, "result")
    write_archive(path, arrays, {"result": description, **cost})
    return result
