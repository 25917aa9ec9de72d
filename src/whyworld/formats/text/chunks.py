"""A long text file, some megabytes of lines at a time, each through the usual reader.

Every chunk is read between copies of the file's first rows, so that its header is found and
neither of its ends is taken for a title or a footer.
"""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.long.shards import Chunk
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.formats.text.decoding import LINES_IN_A_CELL, damaged, lines_of, opens_cell
from whyworld.formats.text.parsing import table_of_lines

CHUNK_BYTES = 2**24
_OPENING_BYTES = 2**20
_FEWEST_LINES = 256
_ROWS_COPIED = 3
_LONGEST_LINE = 4 * limits.MAX_LINE_LENGTH


@dataclass(frozen=True)
class LongText:
    path: Path
    options: ReadOptions
    keep_blank_end: bool

    def parts(self) -> list[Callable[[], Iterator[Chunk]]]:
        """Which can be read in any order. None if it must be read whole, as UTF-16 must."""
        opening = self._opening
        if self.options.transpose or b"\0" in opening or opening.count(b"\n") < _FEWEST_LINES:
            return []
        if self._is_packed:
            return [self._in_order]
        starts = range(0, self.path.stat().st_size, CHUNK_BYTES)
        return [partial(self._from, start) for start in starts]

    @cached_property
    def _is_packed(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with gzip.open(self.path) if self._is_packed else self.path.open("rb") as stream:
                yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise damaged(str(self.path)) from None

    @property
    def _opening(self) -> bytes:
        with self._open() as stream:
            return stream.read(_OPENING_BYTES) + _to_a_row(stream)

    @cached_property
    def _head(self) -> tuple[list[str], Notes]:
        """The lines up to the last of the rows that are copied, and what reading them notes."""
        lines = lines_of(self._opening, self.options.encoding, str(self.path))
        table = self._read(lines, False).table
        assert table.lines is not None
        head = lines[: table.lines[:_ROWS_COPIED][-1]]
        # The opening may hold comments of its own further down.
        plain = [lines[number - 1] for number in table.lines[_ROWS_COPIED:_FEWEST_LINES]]
        return head, self._read([*head, *plain, ""], False).notes

    def _from(self, start: int) -> Iterator[Chunk]:
        with self._open() as stream:
            stream.seek(start + CHUNK_BYTES)
            stop = start + CHUNK_BYTES + len(_to_a_row(stream))
            is_last = not stream.read(1)
            stream.seek(start)
            start += len(_to_a_row(stream)) if start else 0
            content = stream.read(max(stop - start, 0))
        if content:
            yield self._chunk(content, start, is_last)

    def _in_order(self) -> Iterator[Chunk]:
        most = max(limits.MAX_GZIP_RATIO * self.path.stat().st_size, limits.ALWAYS_UNPACKED_BYTES)
        with self._open() as stream:
            start = 0
            while content := stream.read(CHUNK_BYTES) + _to_a_row(stream):
                limits.check_size(start + len(content), most, str(self.path))
                yield self._chunk(content, start, not stream.peek(1))
                start += len(content)

    def _chunk(self, content: bytes, start: int, is_last: bool) -> Chunk:
        lines = lines_of(content, self.options.encoding, str(self.path))
        head, repeated = self._head
        before, count = head if start else [], len(lines) - 1
        lines = lines if is_last else [*lines[:-1], head[-1], ""]
        try:
            table, notes, _ = self._read([*before, *lines], is_last)
        except DataError:
            # Empty lines are skipped but counted, so the message then has the file's own numbers.
            blanks = [""] * (self._lines_before(start) - len(before))
            self._read([*before, *blanks, *lines], is_last)
            raise
        assert table.lines is not None
        numbers = table.lines - len(before)
        own = (numbers > 0) & ((numbers <= count) | is_last)
        table = replace(table, lines=numbers).take(np.flatnonzero(own[table.rows]))
        return Chunk(table, notes.without(repeated) if start else notes, count)

    def _read(self, lines: list[str], is_last: bool) -> Chunk:
        notes, blank_end = Notes(), self.keep_blank_end and is_last
        table = table_of_lines(lines, str(self.path), self.options, notes, keep_blank_end=blank_end)
        return Chunk(table, notes)

    def _lines_before(self, start: int) -> int:
        with self._open() as stream:
            sizes = (min(CHUNK_BYTES, start - done) for done in range(0, start, CHUNK_BYTES))
            return sum(stream.read(size).count(b"\n") for size in sizes)


def _to_a_row(stream: Any) -> bytes:
    """Read on to the end of a line that is surely not inside a quoted cell."""
    lines, calm, is_open = [stream.readline(_LONGEST_LINE)], 0, False
    while calm < LINES_IN_A_CELL and lines[-1].endswith(b"\n"):
        lines.append(stream.readline(_LONGEST_LINE))
        if lines[-1].count(b'"') % 2 == 0:
            calm += 1
        elif is_open:
            break
        else:
            calm, is_open = 0, opens_cell(lines[-1].decode("latin-1"))
            if len(lines) > 2 * LINES_IN_A_CELL and not is_open:
                break
    return b"".join(lines)
