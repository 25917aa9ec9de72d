"""Sending standard output or standard error nowhere."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

STDOUT, STDERR = 1, 2


@contextmanager
def silenced(descriptor: int) -> Iterator[None]:
    """Discard what is written to a file descriptor inside the block.

    Compiled libraries write to it directly, so replacing `sys.stderr` would not do.
    """
    with ExitStack() as undo:
        with suppress(OSError):  # A program without a console has none to silence.
            kept = os.dup(descriptor)
            undo.callback(os.close, kept)
            undo.callback(os.dup2, kept, descriptor)
            discard(descriptor)
        yield


def discard(descriptor: int) -> None:
    """Close off a file descriptor for good, lest Python's last flush complain of a closed pipe."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)
