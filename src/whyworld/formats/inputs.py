"""The files of one reading: where their numbers are kept, and which process parses each."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.core.paths import expanded
from whyworld.data.columns.names import Columns, natural_order
from whyworld.data.notes import Entry, Notes
from whyworld.data.options import ReadOptions
from whyworld.data.processes import current_group
from whyworld.data.spool import Spool
from whyworld.data.tables.batches import Batch, PackedMoments, PackedText
from whyworld.data.tables.table import Table
from whyworld.formats.arrays.files import check_arrays, holds_images, is_packed, load_arrays
from whyworld.formats.folders import walk
from whyworld.formats.names import is_arrays, is_data_set, is_table
from whyworld.formats.partitions import with_partition_columns
from whyworld.formats.registry import TableRequest, read_table, table_format
from whyworld.formats.text.delimited import DelimitedText

LARGE_BYTES = 2**26
_GZIP_PACKING = 8
_PARTS_OF_A_TABLE = (Table, Columns, Batch, PackedText, PackedMoments, DelimitedText)


class Inputs:
    """The tables and arrays among the sources of one reading.

    Where they are large together, their numbers go to a spool, and not into memory. Where several
    processes read them, each parses its share at once and sends it to the others.
    """

    def __init__(self, sources: Any, options: ReadOptions) -> None:
        files, group = list(dict.fromkeys(_files(sources))), current_group()
        sizes = [_unpacked_size(path) for path in files]
        if not group.agree([[path.name for path in files], sizes]):
            raise SettingError(
                "The processes differ in their data. Give each the same command and recordings."
            )
        self._options = options
        self.images = Spool()
        self.numbers = Spool(in_scratch=True) if sum(sizes) >= LARGE_BYTES else None
        jobs = [partial(self._to_share, path) for path in files]
        results = group.share(jobs, self.numbers or self.images, _PARTS_OF_A_TABLE)
        self._shared = dict(zip(files, results, strict=True))

    def table(self, path: Path, notes: Notes, *, keep_blank_end: bool) -> Table:
        """Return the table in a file."""
        if keep_blank_end or (shared := self._shared.get(path)) is None:
            request = TableRequest(self._options, notes, self.numbers, keep_blank_end)
            return with_partition_columns(read_table(path, request), path)
        table, entries = shared
        # The process that parsed it may know the file by another path.
        notes.add_entries((*note, file and str(path), count) for *note, file, count in entries)  # pyright: ignore[reportArgumentType]
        table = replace(table, columns=Columns(table.columns.names, str(path)))
        return with_partition_columns(table, path)

    def arrays(self, path: Path) -> dict[str, np.ndarray]:
        """Return the arrays in a NumPy file."""
        shared = self._shared.get(path)
        return self._loaded(path) if shared is None else dict(shared)

    def _loaded(self, path: Path) -> dict[str, np.ndarray]:
        check_arrays(path, self._options.transpose)
        return load_arrays(path, self.images, numbers=self.numbers)

    def _to_share(self, path: Path) -> tuple[Table, tuple[Entry, ...]] | tuple[Any, ...] | None:
        if is_table(path):
            notes = Notes()
            request = TableRequest(self._options, notes, self.numbers or self.images)
            return read_table(path, request), notes.entries()
        # Mapping many images is quicker than sending them.
        is_mapped = (
            _unpacked_size(path) >= LARGE_BYTES and holds_images(path) and not is_packed(path)
        )
        return tuple(self._loaded(path).items()) if is_arrays(path) and not is_mapped else None


def _unpacked_size(path: Path) -> int:
    packing = _GZIP_PACKING if path.suffix.lower() == ".gz" else table_format(path).packing
    return path.stat().st_size * packing


def _files(source: Any) -> Iterator[Path]:
    """Yield the tables and arrays among the sources. Reading them says what is wrong with any."""
    if isinstance(source, list | tuple):
        yield from (path for inner in source for path in _files(inner))
    elif isinstance(source, Mapping) and "observations" not in source:
        yield from _files(list(source.values()))
    elif isinstance(source, str | os.PathLike) and source != "":
        path = expanded(source)
        with suppress(OSError, ValueError):
            found = [path] if path.is_file() else _recordings_in(path)
            yield from (file for file in found if file.is_file() and not is_data_set(file))


def _recordings_in(folder: Path) -> list[Path]:
    found = (path for path in walk(folder, Notes()) if is_table(path) or is_arrays(path))
    return sorted(found, key=natural_order)
