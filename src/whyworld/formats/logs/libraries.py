"""Running other people's parsers, which print, log and raise whatever they like."""

import gc
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TypeVar

from whyworld.core.errors import DataError, WhyworldError

Result = TypeVar("Result")


class DamageError(Exception):
    """An adapter raises this for damage that its library passes over."""


def parsed(parse: Callable[[], Result], path: Path, kind: str) -> Result:
    """Return what a parser does, with nothing printed, or refuse the file."""
    with (
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            return parse()
        except (WhyworldError, PermissionError):
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:120].rstrip(".") or type(error).__name__
        # A reader that was only half made complains when it is collected.
        gc.collect()
    raise DataError(
        f"{path} cannot be read as {kind}: it is damaged, cut short or of another kind "
        f"({reason}). Copy it again, or close whatever is still writing it."
    )


@contextmanager
def complaints(library: str) -> Iterator[list[logging.LogRecord]]:
    """Collect the warnings that a library logs inside the block, in place of showing them."""
    records: list[logging.LogRecord] = []

    def collect(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    with ExitStack() as undo:
        for name in [*logging.root.manager.loggerDict]:
            if name.partition(".")[0] == library:
                logger = logging.getLogger(name)
                undo.callback(logger.setLevel, logger.level)
                undo.callback(logger.removeFilter, collect)
                logger.setLevel(logging.WARNING)
                logger.addFilter(collect)
        yield records
