"""The files of one reading: as they are, or through the cache if they are large or shared."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from whyworld.core.errors import DataError, SettingError, WhyworldError
from whyworld.core.extras import check_extra
from whyworld.core.paths import expanded
from whyworld.core.progress import bar
from whyworld.core.schema import Schema
from whyworld.data.columns.names import natural_order
from whyworld.data.columns.roles import renames_for
from whyworld.data.columns.unlabelled import AUTO
from whyworld.data.long.cache import Shard
from whyworld.data.long.shards import Chunk, as_shard
from whyworld.data.long.shares import Part, Shares, current_company, sharing
from whyworld.data.long.stored import stored_table
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.spool import Spool, is_mapped
from whyworld.data.tables.cells import DECIMAL_COMMAS
from whyworld.data.tables.table import Table
from whyworld.formats.arrays.files import holds_images, is_packed, load_arrays
from whyworld.formats.folders import walk
from whyworld.formats.names import (
    PARQUET_SUFFIXES,
    SPREADSHEET_SUFFIXES,
    is_arrays,
    is_data_set,
    is_table,
)
from whyworld.formats.oversize import check_file
from whyworld.formats.registry import read_table
from whyworld.formats.text.chunks import LongText

LARGE_BYTES = 2**26
_UNPACKING = {".gz": 8, **dict.fromkeys(PARQUET_SUFFIXES, 4)}
"""About how many times more text such a file stands for."""
_PARSING = ("transpose", "encoding", "separator", "decimal", "dayfirst")


@dataclass(frozen=True)
class Inputs:
    options: ReadOptions
    like: Schema | None
    spool: Spool
    """For images."""
    shares: Shares | None = None
    """None where files are read as they are."""
    numbers: Spool | None = None
    """For measurements, where there are too many to hold."""
    _turns: dict[Path, int] = field(default_factory=dict)

    def table(self, path: Path, notes: Notes, *, keep_blank_end: bool) -> Table:
        if self.shares is None:
            return read_table(path, self.options, notes, keep_blank_end=keep_blank_end)
        parts, entries = self._table_parts(path, keep_blank_end), []
        with ExitStack() as stack:
            advance = stack.enter_context(bar("Reading rows", len(parts))) if parts[1:] else int
            for part in parts:
                entries.append(self.shares.fetch(part))
                advance(1)
        marks = {facts["decimal"] for entry in entries for facts in entry.facts if facts["rows"]}
        if len(marks) > 1 and self.options.decimal is None:
            # A chunk without decimal commas may have taken the points of thousands for decimals.
            notes.add(DECIMAL_COMMAS, str(path))
            told = replace(self, options=replace(self.options, decimal=","))
            return told.table(path, notes, keep_blank_end=keep_blank_end)
        return stored_table(entries, str(path), notes, self.shares.cache)

    def arrays(self, path: Path) -> dict[str, np.ndarray]:
        if self.shares is None or not self._is_converted(path):
            return self._loaded(path, self.spool)
        entry, spool = self.shares.fetch(self._array_part(path)), self.numbers or self.spool
        return {
            key: spool.held(entry.array(number), str(path))
            for number, key in enumerate(entry.facts)
        }

    def prepare(self, files: Sequence[Path]) -> None:
        """Convert this process's share of the files, while the others convert theirs."""
        self._turns.update({path: turn for turn, path in enumerate(files)})
        if self.shares is None or self.shares.company.size == 1:
            return
        for path in files:
            with suppress(WhyworldError, OSError):
                if is_table(path):
                    self.shares.prepare(self._table_parts(path, False))
                elif self._is_converted(path):
                    self.shares.prepare([self._array_part(path)])

    def on_disk(self, recording: Recording) -> Recording:
        """With whatever had to be mended in memory put away again."""
        if self.numbers is None or recording.image is not None:
            return recording
        episodes = [
            one
            if is_mapped(one.observations)
            else replace(one, observations=self.numbers.kept(one.observations, one.file))
            for one in recording.episodes
        ]
        return replace(recording, episodes=episodes)

    def _turn(self, path: Path) -> int:
        return self._turns.setdefault(path, len(self._turns))

    def _is_converted(self, path: Path) -> bool:
        """Arrays are as good as a cache unless they are packed. Many images are only mapped."""
        if self.shares is None:
            return False
        is_shared = self.shares.company.size > 1
        if is_shared and (_weight(path) < LARGE_BYTES or not holds_images(path)):
            return True
        return is_packed(path)

    def _loaded(self, path: Path, spool: Spool) -> dict[str, np.ndarray]:
        check_file(path, self.options)
        return load_arrays(path, spool, numbers=self.numbers)

    def _array_part(self, path: Path) -> Part:
        def convert() -> Iterator[Shard]:
            yield from self._loaded(path, self.numbers or Spool()).items()

        return Part(self._turn(path), [path], (), convert)

    def _table_parts(self, path: Path, keep_blank_end: bool) -> list[Part]:
        options, like = self.options, self.like
        asked = [
            getattr(like, f"{role}_column", None) if own in (None, AUTO) else own
            for role, own in (("episode", options.episode), ("environment", options.environment))
        ]
        asked = [str(one).strip() for one in asked if one is not None]
        renames = renames_for(options, like) if asked else {}

        def whole() -> Iterator[Chunk]:
            notes = Notes()
            yield Chunk(read_table(path, options, notes, keep_blank_end=keep_blank_end), notes)

        def convert(chunks: Callable[[], Iterator[Chunk]]) -> Iterator[Shard]:
            for chunk in chunks():
                labelling = []
                for selector in asked:
                    with suppress(WhyworldError):  # Choosing the roles says what is wrong.
                        labelling += chunk.table.columns.renamed(renames).select(selector, "")
                yield as_shard(chunk, labelling, options.dayfirst)

        readers = _in_parts(path, options, keep_blank_end) or [whole]
        settings = [getattr(options, name) for name in _PARSING], asked, renames, len(readers)
        return [
            Part(
                self._turn(path) + at,
                [path],
                (settings, at, keep_blank_end and at >= len(readers) - 2),
                partial(convert, chunks),
            )
            for at, chunks in enumerate(readers)
        ]


@contextmanager
def opening(sources: Any, options: ReadOptions, like: Schema | None) -> Iterator[Inputs]:
    files, company = list(dict.fromkeys(_files(sources))), current_company()
    weights = [_weight(path) for path in files]
    if not company.agree([[path.name for path in files], weights]):
        raise SettingError(
            "The processes differ in their data. Give each the same command and recordings."
        )
    is_large = sum(weights) >= LARGE_BYTES
    with sharing(is_large) as shares:
        inputs = Inputs(
            options, like, Spool(), shares, shares.cache.spool() if shares and is_large else None
        )
        inputs.prepare(files)
        yield inputs


def _in_parts(
    path: Path, options: ReadOptions, keep_blank_end: bool
) -> list[Callable[[], Iterator[Chunk]]]:
    """None, and with the file unopened, if it is best read whole."""
    suffix = path.suffix.lower()
    if _weight(path) < LARGE_BYTES or suffix in SPREADSHEET_SUFFIXES:
        return []
    check_file(path, options)
    if suffix not in PARQUET_SUFFIXES:
        return LongText(path, options, keep_blank_end).parts()
    check_extra("parquet", f"Reading {path}", DataError)
    from whyworld.formats.parquet_chunks import parquet_parts

    return parquet_parts(path, options, keep_blank_end)


def _weight(path: Path) -> int:
    return path.stat().st_size * _UNPACKING.get(path.suffix.lower(), 1)


def _files(source: Any) -> Iterator[Path]:
    """The tables and arrays among the sources. Reading them says what is wrong with any."""
    if isinstance(source, list | tuple):
        yield from (path for inner in source for path in _files(inner))
    elif isinstance(source, Mapping) and "observations" not in source:
        yield from _files(list(source.values()))
    elif isinstance(source, str | os.PathLike) and source != "":
        path = expanded(source)
        with suppress(OSError, ValueError):
            found = [path] if path.is_file() else _recordings_in(path)
            yield from (one for one in found if one.is_file() and not is_data_set(one))


def _recordings_in(folder: Path) -> list[Path]:
    found = (one for one in walk(folder, Notes()) if is_table(one) or is_arrays(one))
    return sorted(found, key=natural_order)
