"""Telling videos, frames and their tables from logs and the plots that lie among them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from whyworld.data.columns.names import natural_order
from whyworld.data.limits import check_frame_count
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.formats.names import (
    HIDDEN_PREFIXES,
    bare_name,
    count_pictures,
    in_full,
    is_arrays,
    is_picture,
    is_table,
    is_text,
    is_video,
)
from whyworld.formats.registry import TableRequest, read_table

_MOST_PLOTS = 20
_MOST_STRAYS_PER_RECORDING = 3
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class Clip:
    """The files of one episode."""

    path: Path
    """A video, or the folder of `frames`."""
    table: Path | None
    frames: tuple[Path, ...] = ()


@dataclass(frozen=True)
class ClipFinder:
    """A clip finder lists each folder once, however many clips it holds."""

    options: ReadOptions
    _tables: dict[Path, dict[str, Path]] = field(default_factory=dict)

    def at(self, path: Path) -> Clip | None:
        """Return the clip that a video or a folder of frames is, or None."""
        if path.is_dir():
            return self._frame_folder(path)
        return Clip(path, self._table_named(path.stem, path.parent)) if is_video(path) else None

    def among(self, files: list[Path]) -> list[Clip]:
        """Return the clips that these files make up, be they recordings or strays."""
        folders = dict.fromkeys(file.parent for file in files if is_picture(file))
        clips = {clip.path: clip for clip in map(self.at, folders) if clip}
        # A video among frames is a preview of them.
        videos = (file for file in files if is_video(file) and file.parent not in clips)
        clips |= {clip.path: clip for clip in map(self.at, videos) if clip}
        return [clips[path] for path in sorted(clips, key=natural_order)]

    def growing(self, path: Path) -> Clip:
        """Return a video, or a folder that may have no frames yet, with its table."""
        if not path.is_dir():
            return Clip(path, self._table_named(path.stem, path.parent))
        tables = self._tables_of(path, _files_in(path))
        return Clip(path, tables[0] if len(tables) == 1 else None)

    def _tables_of(self, folder: Path, files: list[Path]) -> list[Path]:
        named = in_full(folder) if folder.name in ("", "..") else folder
        beside = self._table_named(named.name, named.parent)
        return [beside] if beside else [*filter(is_text, files)] or [*filter(is_table, files)]

    def _frame_folder(self, folder: Path) -> Clip | None:
        files = _files_in(folder)
        frames = _longest_series(filter(is_picture, files))
        if len(frames) < 2:
            return None
        tables = self._tables_of(folder, files)
        others = sum(is_video(file) or is_arrays(file) for file in files)
        if len(tables) > 1 or 2 * others >= len(frames):
            return None
        table = tables[0] if tables else None
        if table and len(frames) <= _MOST_PLOTS and self._count_rows(table) > 2 * len(frames):
            return None
        return Clip(folder, table, frames)

    def _count_rows(self, table: Path) -> int:
        return len(read_table(table, TableRequest(self.options, Notes())))

    def _table_named(self, stem: str, folder: Path) -> Path | None:
        if folder not in self._tables:
            # The last wins: run1.csv over run1.txt, and that over run1.parquet.
            tables = sorted(filter(is_table, reversed(_files_in(folder))), key=is_text)
            self._tables[folder] = {bare_name(table): table for table in tables}
        return self._tables[folder].get(stem.casefold())


def frames_in(folder: Path) -> tuple[Path, ...]:
    """Return the numbered pictures of a folder, in order."""
    return _longest_series(filter(is_picture, _files_in(folder)))


def files_of(clips: Iterable[Clip]) -> set[Path]:
    """Return every file that belongs to one of these clips."""
    return {file for clip in clips for file in (clip.path, clip.table, *clip.frames) if file}


def outweigh(clips: list[Clip], others: int) -> bool:
    """Tell whether clips are a folder's recordings, rather than strays among so many others."""
    paired = sum(clip.table is not None for clip in clips)
    return paired > others or len(clips) > _MOST_STRAYS_PER_RECORDING * others


def _files_in(folder: Path) -> list[Path]:
    names = os.listdir(folder)  # noqa: PTH208
    check_frame_count(count_pictures(names), str(folder))
    visible = (folder / name for name in names if not name.startswith(HIDDEN_PREFIXES))
    return sorted(filter(Path.is_file, visible), key=natural_order)


def _longest_series(pictures: Iterable[Path]) -> tuple[Path, ...]:
    """The most pictures whose names differ only in their numbers."""
    series = defaultdict(list)
    for picture in pictures:
        if _NUMBER.search(picture.stem):
            series[_NUMBER.sub("0", picture.stem.casefold())].append(picture)
    return tuple(max(series.values(), key=len, default=()))
