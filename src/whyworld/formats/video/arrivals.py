"""Pictures as they arrive, in a transport stream or in a folder that grows."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL.Image import Image

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data.columns.names import natural_order
from whyworld.data.options import ReadOptions
from whyworld.formats.images.frame_folder import upright
from whyworld.formats.names import is_arrays, is_text, is_video
from whyworld.formats.text.arrivals import SECONDS_BETWEEN_LOOKS, arrivals
from whyworld.formats.video.clips import ClipFinder, frames_in

_TRANSPORT_SUFFIXES = (".ts", ".mts", ".m2ts")


class Arrival(NamedTuple):
    """An arrival is one picture of a stream."""

    picture: Image | None
    """None where it is damaged."""
    time: float = math.nan
    """Seconds since the first."""
    step: float | None = None
    """Between frames, as the stream states it."""


def can_follow(path: Path | None) -> bool:
    """Tell whether a source can be read while it is written, and so can any table beside it."""
    if path is None:
        return True
    if path.is_dir():
        # A folder that holds neither frames nor other recordings is yet to be filled.
        others = (is_video(file) or is_arrays(file) or file.is_dir() for file in path.iterdir())
        if not frames_in(path) and any(others):
            return False
    elif path.suffix.lower() not in _TRANSPORT_SUFFIXES or not path.exists():
        return False
    table = ClipFinder(ReadOptions()).growing(path).table
    return table is None or (is_text(table) and table.suffix.lower() != ".gz")


def pictures_arriving(path: Path | None, *, follow: bool) -> Iterator[Arrival]:
    """Yield the pictures of a folder, of an MPEG-TS file or of standard input, waiting for each."""
    if path is not None and path.is_dir():
        return _in_folder(path, follow)
    name = "standard input" if path is None else str(path)
    check_extra("video", f"Reading {name}", DataError)
    from whyworld.formats.video.video_file import transported

    chunks = unbroken(arrivals(path, follow=follow), name)
    return (Arrival(*found) for found in transported(chunks, name))


def unbroken(chunks: Iterator[bytes | None], name: str) -> Iterator[bytes]:
    """Yield the bytes of a file that must not start again, since its partner would not."""
    for chunk in chunks:
        if chunk is None:
            raise DataError(f"{name} was truncated or replaced. Start watch again.")
        yield chunk


def _in_folder(folder: Path, follow: bool) -> Iterator[Arrival]:
    latest: list[str] = []
    while True:
        fresh = [file for file in frames_in(folder) if natural_order(file.name) > latest]
        waits = True
        for file in fresh:
            try:
                picture = upright(file)
            except DataError:
                # The newest may only be half written.
                if follow and file is fresh[-1]:
                    break
                picture = None
            latest, waits = natural_order(file.name), False
            yield Arrival(picture)
        if not follow:
            if not fresh:
                raise DataError(f"{folder} holds no numbered PNG or JPEG frames. Name another.")
            return
        time.sleep(SECONDS_BETWEEN_LOOKS * waits)
