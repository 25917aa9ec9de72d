"""Text as it arrives. The first lines show the layout, and no later line is refused."""

import csv
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from whyworld.core.errors import DataError, WhyworldError
from whyworld.data.columns.names import Columns
from whyworld.data.limits import check_width
from whyworld.data.notes import Notes
from whyworld.data.options import WHITESPACE
from whyworld.data.stream.rows import BATCH_ROWS, RowReader
from whyworld.data.tables.cells import (
    DECIMAL_COMMAS,
    guess_decimal,
    is_missing,
    is_number,
    is_value,
    without_unit,
)
from whyworld.data.tables.table import Table, column_names
from whyworld.formats.text.decoding import GZIP_START, UNDECODABLE, LineDecoder
from whyworld.formats.text.footer import SUMMARY
from whyworld.formats.text.head import Head, find_head
from whyworld.formats.text.layout import FILLED, PREAMBLE_LINES, is_comment, separator_of, split
from whyworld.formats.text.parser import header_cells, note_separator

_MOST_WAITING = 2 * PREAMBLE_LINES
_ROWS_UNDER_A_HEADER = 3
_ROWS_WITHOUT_A_HEADER = 16


@dataclass(frozen=True)
class _TextLayout:
    separator: str
    header: list[str] | None
    """As it is written."""
    start: int
    """The first line of data."""
    sample: Table
    may_have_totals: bool


class TextStream:
    """A text stream hands the rows of one text to a row reader, as its bytes arrive.

    An `earlier` one lends its names to a file that starts again without a header.
    """

    def __init__(self, reader: RowReader, earlier: "TextStream | None" = None) -> None:
        self._reader, self._options, self._file = reader, reader.options, reader.file
        self._decoder = LineDecoder(self._options.encoding, self._file, strict=False)
        self._is_empty = True
        self._waiting: list[str] = []
        self._next_try = _ROWS_UNDER_A_HEADER + 1
        self._layout: _TextLayout | None = None
        self._names: tuple[str, ...] = earlier._names if earlier else ()
        self._decimal = self._options.decimal or ""
        """Empty while only whole numbers have been seen."""

    def feed(self, content: bytes) -> None:
        """Read the next bytes. A half-written line waits for its end."""
        if self._is_empty and content.startswith(GZIP_START):
            raise DataError(f"{self._file} is gzipped. Unpack it, or pipe it in through zcat.")
        self._is_empty &= not content
        self._take(self._decoder.feed(content), is_last=False)

    def finish(self) -> None:
        """Read what is left, since the last line needs no line break."""
        self._take(self._decoder.feed(b"", is_last=True), is_last=True)

    def abandon(self) -> None:
        """Read the whole lines that still wait, if they make a table."""
        try:
            self._take([], is_last=True)
        except DataError:
            self._waiting = []

    def _take(self, every: Sequence[str], is_last: bool) -> None:
        lines = [*filter(FILLED.search, every)]
        if self._layout is None:
            self._waiting += lines
            # The same first lines are tried, however many have arrived.
            while self._next_try <= len(self._waiting) and not self._is_plain():
                self._next_try = min(self._next_try * 9 // 8 + 1, _MOST_WAITING)
            if self._next_try > len(self._waiting) and not is_last:
                return
            self._layout = self._find_layout(self._reader.notes)
            self._names = self._layout.sample.columns.names
            self._use_decimal(self._layout.sample.decimal)
            self._reader.use_columns(self._layout.sample)
            lines, self._waiting = self._waiting[self._layout.start :], []
        self._read(lines, self._layout)

    def _is_plain(self) -> bool:
        """Tell whether the first lines show the table itself, rather than only what is above it."""
        if self._next_try == _MOST_WAITING:
            return True
        try:
            layout = self._find_layout(Notes())
        except WhyworldError:
            return False
        rows, columns = len(layout.sample), len(layout.sample.columns.names)
        if rows <= layout.start:
            return False
        if layout.header is not None and self._recognises(layout.header):
            return rows >= _ROWS_UNDER_A_HEADER
        # A title can look like a table, with lines such as "rate,10".
        needed = len(self._reader.like.observations) + len(self._reader.like.actions)
        filled = sum(bool(layout.sample.filled(at).any()) for at in range(columns))
        return rows >= _ROWS_WITHOUT_A_HEADER and (filled > 2 or columns >= needed == filled)

    def _find_layout(self, notes: Notes) -> _TextLayout:
        lines, options, file = self._waiting[: self._next_try], self._options, self._file
        if not lines:
            raise DataError(f"{file} is empty. Give a table with a column per signal.")
        try:
            separator = separator_of(lines, options)
            head = self._find_head(lines, separator)
        except (DataError, csv.Error) as error:
            if _is_undecodable(lines[0]) or isinstance(error, csv.Error):
                raise self._decoder.refusal() from None
            raise
        if _is_undecodable("".join(head.names or ())) or all(map(_is_undecodable, lines)):
            raise self._decoder.refusal()
        if options.separator is None:
            note_separator(separator, file, notes)
        rows = [_cells(line, separator) for line in lines[head.start :] if not is_comment(line)]
        width = statistics.mode(map(len, rows))
        check_width(width, file)
        rows = [row for row in rows if len(row) == width]
        if head.names is None and len(self._names) == width:
            names = self._names
        else:
            names = column_names(header_cells(head, width, rows, separator, file, notes))
        check_width(len(names), file)
        cells = [[None if is_missing(cell) else cell for cell in row] for row in rows]
        decimal = options.decimal or _decimal_mark([cell for row in rows for cell in row], file)
        sample = replace(_table(cells, Columns(names, file), decimal), units=tuple(head.units))
        return _TextLayout(separator, head.names, head.start, sample, is_value(rows[0][0]))

    def _find_head(self, lines: list[str], separator: str) -> Head:
        """A garbled first row would pass for the header, or cut it off from the data."""
        head = find_head(lines, separator, self._file)
        if head.start < 2 or self._recognises(head.names or []):
            return head
        above = _cells(lines[head.start - 2], separator)
        if len(above) >= len(split(lines[head.start], separator)) and self._recognises(above):
            return Head(head.start - 1, above, [], head.start - 2)
        return head

    def _recognises(self, header: list[str]) -> bool:
        return self._reader.recognises(Columns(column_names(header), self._file))

    def _use_decimal(self, decimal: str) -> None:
        if decimal == "," and not self._decimal:
            self._reader.notes.add(DECIMAL_COMMAS)
        self._decimal = decimal

    def _read(self, lines: list[str], layout: _TextLayout) -> None:
        reader, columns, rows = self._reader, layout.sample.columns, list[list[str]]()
        width = len(columns.names)
        # Without separators to hold its place, a missing cell would shift its neighbours.
        needed = width if layout.separator == WHITESPACE else reader.cells_needed

        def pass_on() -> None:
            if rows:
                reader.add(_table(rows, columns, self._decimal))
                rows.clear()

        for cells in (_cells(line, layout.separator) for line in lines if not is_comment(line)):
            if cells == layout.header:
                pass_on()
                text = "Repeats of the header, each taken to begin a run"
                reader.notes.add_rows(text, [reader.count])
                reader.end_run()
            elif layout.may_have_totals and cells and SUMMARY.fullmatch(cells[0].strip()):
                reader.notes.add_rows("Lines of totals skipped", [reader.count + len(rows)])
            elif len(cells) < needed or "".join(cells[width:]).strip():
                pass_on()
                reader.add_garbled()
            else:
                if not self._decimal:
                    with suppress(DataError):
                        if decimal := _decimal_mark(cells, self._file):
                            pass_on()
                            self._use_decimal(decimal)
                rows.append(cells)
                if len(rows) == BATCH_ROWS:
                    pass_on()
        pass_on()


def _decimal_mark(cells: list[str], file: str) -> str:
    """Return the mark that these cells show, or none where their numbers are all whole."""
    numbers = (without_unit(cell) for cell in cells if "." in cell or "," in cell)
    marked = [*filter(is_number, numbers)]
    return guess_decimal(marked, file) if marked else ""


def _table(rows: Sequence[Sequence[str | None]], columns: Columns, decimal: str) -> Table:
    """Cells stay text, so that how one is read does not depend on the others in its batch."""
    width = len(columns.names)
    even = [row if len(row) == width else [*row, *[None] * width][:width] for row in rows]
    return Table.of(np.array(even, object).T, columns, decimal)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return split(line, separator)
    except csv.Error:
        return []


def _is_undecodable(text: str) -> bool:
    return UNDECODABLE in text
