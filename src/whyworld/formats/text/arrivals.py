"""Bytes as they arrive, from standard input or from a file that grows."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from io import BufferedIOBase, BufferedReader, FileIO
from pathlib import Path
from typing import cast

from whyworld.core.errors import DataError

# What arrives together is judged together, so this holds a few thousand wide rows.
_CHUNK_BYTES = 2**21
_REMEMBERED_BYTES = 1024
# Too short a delay for a person to notice, and ten looks a second cost next to nothing.
SECONDS_BETWEEN_LOOKS = 0.1


def arrivals(path: Path | None, *, follow: bool) -> Iterator[bytes | None]:
    """Yield the bytes that have arrived, waiting if none has. None means a new start."""
    try:
        if path is None:
            if sys.stdin is None:
                raise DataError("There is no standard input to read. Name a file.")
            yield from _to_the_end(cast(BufferedIOBase, sys.stdin.buffer))
            return
        while True:
            with path.open("rb", buffering=0) as stream:
                # A named pipe has an end of its own, and no past to compare with.
                if not follow or not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                    yield from _to_the_end(BufferedReader(stream))
                    return
                yield from _until_replaced(stream, path)
            yield None
    except OSError as error:
        raise DataError(
            f"{path or 'The input'} cannot be read: {error.strerror}. "
            "Name one file, and check its path and its permissions."
        ) from None


def _to_the_end(stream: BufferedIOBase) -> Iterator[bytes]:
    while chunk := stream.read1(_CHUNK_BYTES):
        yield chunk


def _until_replaced(stream: FileIO, path: Path) -> Iterator[bytes]:
    last, position = b"", 0
    while True:
        # Asked before reading, so that the old file's last rows are not lost.
        is_replaced = _is_replaced(stream, path)
        # A file that was emptied may have grown again since, so its size would not tell.
        stream.seek(position - len(last))
        again = stream.read(len(last) + _CHUNK_BYTES)
        if not again.startswith(last):
            return
        if chunk := again[len(last) :]:
            last, position = again[-_REMEMBERED_BYTES:], position + len(chunk)
            yield chunk
        elif is_replaced:
            return
        else:
            time.sleep(SECONDS_BETWEEN_LOOKS)


def _is_replaced(stream: FileIO, path: Path) -> bool:
    try:
        return not os.path.samestat(path.stat(), os.fstat(stream.fileno()))
    except FileNotFoundError:
        return False
