"""Signs of life: notes and bars with the time left on stderr, and losses for a user's logger."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

Callback = Callable[[dict[str, Any]], object]
"""Takes a `stage`, the `step` that it has reached of its `steps`, and the `loss`."""

_SECONDS_BETWEEN_LOG_LINES = 15
_shown = ContextVar("progress_shown", default=True)
_warnings = ContextVar[list[str] | None]("warnings", default=None)
_callback = ContextVar[Callback | None]("callback", default=None)
current_callback = _callback.get


@contextmanager
def showing(shown: bool) -> Iterator[None]:
    """Show or hide all progress inside the block. An outer block that hides it wins."""
    token = _shown.set(shown and _shown.get())
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def reporting_to(callback: Callback | None) -> Iterator[None]:
    """Send the losses of every gradient stage inside the block to `callback`."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def note(text: str) -> None:
    """Print a line to stderr, unless progress is hidden."""
    if _shown.get():
        _print(text)


def _print(text: str) -> None:
    Console(stderr=True).print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)


def warn(text: str, keep: str | None = None) -> None:
    """Give a caution, which the model keeps and which hiding the progress does not hide."""
    _print(text)
    if (kept := _warnings.get()) is not None:
        kept.append(keep or text)


@contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """Yield a list that collects the cautions given inside the block."""
    kept: list[str] = []
    token = _warnings.set(kept)
    try:
        yield kept
    finally:
        _warnings.reset(token)


@contextmanager
def bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. A log file gets occasional lines instead."""
    console = Console(stderr=True)
    drawn = _shown.get() and (console.is_terminal or console.is_jupyter)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    started = logged = time.monotonic()
    done = 0
    if not drawn:
        note(f"{label} ...")
    progress = Progress(*columns, console=console, redirect_stdout=False)
    task = progress.add_task(label, total=total)

    def advance(count: int) -> None:
        nonlocal done, logged
        done += count
        progress.advance(task, count)
        now = time.monotonic()
        if not drawn and 0 < done < total and now - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = now
            left = (now - started) * (total - done) / done
            note(f"{label}: {done / total:.0%}, {left:.0f} s left")

    if drawn:
        with progress:
            yield advance
    else:
        yield advance
