"""The files behind the paths that a user gives."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from whyworld.core.errors import WhyworldError
from whyworld.core.paths import PathLike, expanded
from whyworld.data.limits import check_frame_count
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.formats.archives import reader as archives
from whyworld.formats.names import (
    HIDDEN_PREFIXES,
    count_pictures,
    is_arrays,
    is_data_set,
    is_table,
    is_video,
)
from whyworld.formats.video.clips import ClipFinder


def walk(folder: Path, notes: Notes) -> Iterator[Path]:
    """Yield every file that is not hidden, and every folder that is one recording.

    Linked folders are followed, each once. Of an archive, only one split is visited.
    """
    seen = set()
    for root, folders, names in os.walk(folder, followlinks=True, onerror=_reraise):
        check_frame_count(count_pictures(names), root)
        seen.add(Path(root).resolve())
        if archives.layout_of(Path(root)) or is_data_set(Path(root)):
            folders.clear()
            yield Path(root)
            continue
        if split := archives.split_to_read(Path(root), notes):
            folders[:], names = ([split.name], []) if split.is_dir() else ([], [split.name])
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and Path(root, name).resolve() not in seen
        ]
        yield from (Path(root, name) for name in names if not name.startswith(HIDDEN_PREFIXES))


def _reraise(error: OSError) -> None:
    raise error


def paths_read(sources: Iterable[PathLike], options: ReadOptions) -> Iterator[Path]:
    """Yield the sources, the recordings in their folders, and the tables beside videos."""
    clips = ClipFinder(options)
    for path in map(expanded, dict.fromkeys(sources)):
        yield path
        with suppress(OSError, WhyworldError):  # Reading that path says what is wrong.
            if (clip := clips.at(path)) and clip.table:
                yield clip.table
            for file in walk(path, Notes()) if path.is_dir() else ():
                if is_table(file) or is_arrays(file) or is_video(file) or is_data_set(file):
                    yield file
