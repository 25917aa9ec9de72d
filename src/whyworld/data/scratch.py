"""Room on disk for large data, in files that have no name and so cannot outlive the process."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from whyworld.core.errors import DataError

_OLD_COPY = re.compile(r"[0-9a-f]{32}|tmp\w{8}\.part")


def scratch_folder() -> Path:
    """Return the folder for large data. The system's own for temporary files may lie in memory."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "whyworld", "data")


def scratch_file() -> IO[bytes]:
    """Open a nameless file there. Its room is freed with its last map, or when the process ends."""
    folder = scratch_folder()
    # The folder above also holds compiled programs, and is not used if others can write there.
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    return tempfile.TemporaryFile(dir=folder)


@contextmanager
def writing_scratch() -> Iterator[None]:
    """Turn a failure to write there into advice."""
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Large data is unpacked to {scratch_folder()}, which cannot be written: "
            f"{error.strerror or 'there is no room'}. Make room there, or set XDG_CACHE_HOME to "
            "another folder."
        ) from None


def remove_old_copies() -> None:
    """Delete the copies of recordings that earlier releases kept in the folder."""
    with suppress(OSError):
        for entry in scratch_folder().iterdir():
            if _OLD_COPY.fullmatch(entry.name):
                # This follows no link, and leaves a file alone.
                shutil.rmtree(entry, ignore_errors=True)
