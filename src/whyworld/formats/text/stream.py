"""From lines to cells: the layout is worked out from the first lines, and then kept."""

import csv
import statistics
from dataclasses import dataclass

import pandas as pd

from whyworld.core.errors import DataError, WhyworldError
from whyworld.data.columns.names import Columns
from whyworld.data.limits import check_width
from whyworld.data.notes import Notes
from whyworld.data.options import WHITESPACE
from whyworld.data.stream.rows import RowReader
from whyworld.data.tables.cells import guess_decimal, is_missing, is_number, is_value, without_unit
from whyworld.data.tables.table import Table, column_names
from whyworld.formats.text.decoding import not_text
from whyworld.formats.text.footer import SUMMARY
from whyworld.formats.text.head import Head, find_head
from whyworld.formats.text.layout import PREAMBLE_LINES, is_comment, separator_of, split
from whyworld.formats.text.lines import Lines
from whyworld.formats.text.parsing import header_cells, note_separator

_MOST_WAITING = 2 * PREAMBLE_LINES
_ROWS_UNDER_A_HEADER = 3
_ROWS_WITHOUT_A_HEADER = 16


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str] | None
    """As it is written."""
    start: int
    """The first line of data."""
    sample: Table
    may_have_totals: bool


class TextReader:
    """Reads one text. `earlier` lends its names to a file that starts again without a header."""

    def __init__(self, rows: RowReader, earlier: "TextReader | None" = None) -> None:
        self._rows, self._options, self._file = rows, rows.options, rows.file
        self._lines = Lines(self._options.encoding, self._file)
        self._waiting: list[str] = []
        self._next_try = _ROWS_UNDER_A_HEADER + 1
        self._layout: _Layout | None = None
        self._names: tuple[str, ...] = earlier._names if earlier else ()

    def feed(self, content: bytes) -> None:
        self._take(self._lines.feed(content), is_last=False)

    def finish(self) -> None:
        self._take(self._lines.finish(), is_last=True)

    def abandon(self) -> None:
        """Read the whole lines that still wait, if they make a table."""
        try:
            self._take([], is_last=True)
        except DataError:
            self._waiting = []

    def _take(self, lines: list[str], is_last: bool) -> None:
        if self._layout is None:
            self._waiting += lines
            is_last |= len(self._waiting) >= _MOST_WAITING
            if not (is_last or (len(self._waiting) >= self._next_try and self._is_plain())):
                return
            self._layout = self._find_layout(self._rows.notes)
            self._names = self._layout.sample.columns.names
            self._rows.use_columns(self._layout.sample, self._decimal(self._layout.sample))
            lines, self._waiting = self._waiting[self._layout.start :], []
        for line in lines:
            self._read(line, self._layout)

    def _is_plain(self) -> bool:
        """Whether the waiting lines show the table itself, rather than only what is above it."""
        self._next_try = len(self._waiting) * 9 // 8 + 1
        try:
            layout = self._find_layout(Notes())
            self._decimal(layout.sample)
        except WhyworldError:
            return False
        rows, columns = layout.sample.cells.shape
        if rows <= layout.start:
            return False
        if layout.header is not None and self._recognises(layout.header):
            return rows >= _ROWS_UNDER_A_HEADER
        # A title can look like a table, with lines such as "rate,10".
        needed = len(self._rows.like.observations) + len(self._rows.like.actions)
        filled = int(layout.sample.cells.notna().any().sum())
        return rows >= _ROWS_WITHOUT_A_HEADER and (filled > 2 or columns >= needed == filled)

    def _find_layout(self, notes: Notes) -> _Layout:
        lines, options, file = self._waiting[:_MOST_WAITING], self._options, self._file
        if not lines:
            raise DataError(f"{file} is empty. Give a table with a column per signal.")
        try:
            separator = separator_of(lines, options)
            head = self._find_head(lines, separator)
        except (DataError, csv.Error) as error:
            if _is_undecodable(lines[0]) or isinstance(error, csv.Error):
                raise not_text(file, options.encoding) from None
            raise
        if _is_undecodable("".join(head.names or ())) or all(map(_is_undecodable, lines)):
            raise not_text(file, options.encoding)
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
        sample = Table(
            pd.DataFrame(cells, dtype=object).reindex(columns=range(len(names))),
            Columns(names, file),
            options.decimal or ".",
            dict(enumerate(head.units)),
        )
        return _Layout(separator, head.names, head.start, sample, is_value(rows[0][0]))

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
        return self._rows.recognises(Columns(column_names(header), self._file))

    def _decimal(self, sample: Table) -> str | None:
        """None while only whole numbers have been seen."""
        if self._options.decimal is not None:
            return self._options.decimal
        written = sample.cells.to_numpy().ravel()
        cells = [without_unit(cell) for cell in written if isinstance(cell, str)]
        marked = [cell for cell in cells if ("." in cell or "," in cell) and is_number(cell)]
        return guess_decimal(marked, self._file) if marked else None

    def _read(self, line: str, layout: _Layout) -> None:
        if is_comment(line):
            return
        cells, width = _cells(line, layout.separator), len(layout.sample.columns.names)
        if cells == layout.header:
            self._rows.notes.add("Repeats of the header, each taken to begin a run", count=1)
            self._rows.end_run()
        elif layout.may_have_totals and cells and SUMMARY.fullmatch(cells[0].strip()):
            self._rows.notes.add("Lines of totals skipped", count=1)
        elif any(map(str.strip, cells[width:])) or len(cells) < (
            # Without separators to hold its place, a missing cell would shift its neighbours.
            width if layout.separator == WHITESPACE else self._rows.cells_needed
        ):
            self._rows.add_garbled()
        else:
            self._rows.add(cells)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return split(line, separator)
    except csv.Error:
        return []


def _is_undecodable(text: str) -> bool:
    return "\ufffd" in text or "\0" in text
