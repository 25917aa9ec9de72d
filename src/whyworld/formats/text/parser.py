"""From lines of text to batches of cells, by finding their layout."""

import csv
import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Int

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.columns.names import Columns
from whyworld.data.notes import Caution, Notes
from whyworld.data.options import WHITESPACE
from whyworld.data.tables.batches import Batch
from whyworld.data.tables.cells import (
    DECIMAL_COMMAS,
    doubtful_points,
    guess_decimal,
    is_moment,
    is_number,
    is_value,
)
from whyworld.data.tables.table import (
    Table,
    column_names,
    gather,
    looks_transposed,
    transposed_error,
)
from whyworld.formats.registry import TableRequest
from whyworld.formats.text.delimited import DelimitedText, evened, without_padding
from whyworld.formats.text.footer import ends_in_sums, footer_length, is_cut_off
from whyworld.formats.text.head import Head, find_head
from whyworld.formats.text.layout import (
    body_sample,
    comment_lines,
    filled_lines,
    is_comment,
    separator_of,
    split,
)
from whyworld.formats.text.lines import Lines

_WRAPPED = re.compile(r'"((?:[^"]|"")*)"')
_DIVIDED = re.compile(r"[,;\t]|\d +[-+]?\d")
_MARKED_LINES = 20
_SEPARATOR_WORDS = {";": "semicolons", "\t": "tabs", WHITESPACE: "spaces"}


class LateDecimalCommas(Exception):
    """A batch has decimal commas, though those before it were read with points."""


def parse_table(batches: Iterable[tuple[Lines, bool]], file: str, request: TableRequest) -> Table:
    """Return the table in these batches of lines, each given with whether it is the last."""
    parser = _Parser(file, request)
    try:
        source = (table for lines, is_last in batches for table in parser.parse(lines, is_last))
        table = gather(source, request.spool)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise DataError(
            f"{file} cannot be split into cells. Look for a quotation mark that is never "
            "closed, or name what divides the cells with --separator."
        ) from error
    width = len(parser.header)
    while width > 1 and not parser.header[width - 1].strip() and not table.filled(width - 1).any():
        width -= 1
    table = replace(table, columns=Columns(table.columns.names[:width], file))
    if ends_in_sums(table):
        request.notes.add("The last row holds the sums of the others, and was left out", file)
        return table.take(slice(-1))
    return table


class _Parser:
    """Takes a file's lines in order. The first batch shows the layout, and the last the footer."""

    def __init__(self, file: str, request: TableRequest) -> None:
        self._file, self._request = file, request
        self._options, self._notes = request.options, request.notes
        self._lines_before = 0
        self._decimal, self._first_cells = request.options.decimal, list[str]()
        self._texts: set[int] = set()
        self.header: list[str] = []
        """A name, perhaps empty, for each column, once the first batch has been seen."""

    def parse(self, every: Lines, is_last: bool) -> Iterator[Table]:
        """Yield the rows of data among the next lines, if there are any."""
        file, notes, is_first = self._file, self._notes, not self.header
        is_filled = filled_lines(every)
        numbers = self._lines_before + 1 + np.flatnonzero(is_filled)
        lines, before = every.take(is_filled), self._lines_before
        self._lines_before += len(every)
        if not lines:
            if is_first and is_last:
                raise DataError(f"{file} is empty. Give a table with a column per signal.")
            return
        self._is_wrapped = _is_wrapped(lines) if is_first else self._is_wrapped
        lines = Lines.of(map(_unwrapped, lines)) if self._is_wrapped else lines
        self._separator = separator_of(lines, self._options) if is_first else self._separator
        end = every[numbers[-1] - before :] if is_last else None
        if end == [] and len(lines) > 3 and is_cut_off(lines, self._separator):
            notes.add(Caution("The last line was cut off, and was left out"), file)
            lines, numbers = lines.span(0, len(lines) - 1), numbers[:-1]
        turned = is_first and _turn(lines, self._separator, self._options.transpose, file, notes)
        if turned:
            lines, numbers, self._separator = Lines.of(turned), 1 + np.arange(len(turned)), "\t"
        head = find_head(lines, self._separator, file) if is_first else Head(0, None, [], 0)
        body, kept = self._body(lines, head, is_last)
        if body:
            batch = self._batch(body, numbers[kept], head)
            yield self._table(replace(batch, lines=None) if turned else batch)
        if is_first and self._options.separator is None and not turned:
            note_separator(self._separator, file, notes)
        if end and self._request.keep_blank_end and not turned and self._separator != WHITESPACE:
            blank = sum(self._separator in line for line in end)
            cells = (np.full(blank, np.nan),) * len(self.header)
            yield self._table(Batch(cells, blank, numbers[-1] + 1 + np.arange(blank)))

    def _table(self, batch: Batch) -> Table:
        columns = Columns(column_names(self.header), self._file)
        return Table((batch,), columns, self._decimal or ".", self._units)

    def _body(
        self, lines: Lines, head: Head, is_last: bool
    ) -> tuple[Lines, Int[np.ndarray, " row"]]:
        """Return the rows of data, and their positions among the lines."""
        is_data = ~comment_lines(lines)
        is_data[: head.start] = False
        body = lines.take(is_data)
        if is_last and body:
            body = body.span(0, len(body) - footer_length(body, self._separator))
        skipped = head.titles + len(lines) - head.start - len(body)
        self._notes.add("Title, comment and footer lines skipped", self._file, count=skipped)
        return body, np.flatnonzero(is_data)[: len(body)]

    def _batch(self, body: Lines, numbers: Int[np.ndarray, " row"], head: Head) -> Batch:
        file, separator = self._file, self._separator
        sample = [split(line, separator) for line in [*body[:5], *body_sample(body)]]
        body, usual = without_padding(body, separator), statistics.mode(map(len, sample))
        limits.check_width(usual, file)
        if not self.header:
            self._use_head(head, len(body), usual, sample)
        decimal, columns = self._decimal_mark(body, sample), len(self.header)
        written, widths = DelimitedText.of(body, separator, usual), np.full(len(body), usual)
        try:
            cells = written.cells(decimal, self._texts)
        except pa.ArrowInvalid:
            # Rows differ in width. Counting every row's cells first would slow all other files.
            written, widths = evened(body, separator, usual, file)
            cells = written.cells(decimal, self._texts)
        batch = Batch(tuple(cells), len(body))
        if len(cells[0]) != len(body):
            raise csv.Error
        self._check_widths(batch, widths, numbers)
        if self._request.spool is not None:
            written = replace(written, content=self._request.spool.kept(written.content, file))
        blank = [np.full(len(body), np.nan)] * (columns - len(cells))
        return Batch((*cells[:columns], *blank), len(body), numbers, written)

    def _check_widths(
        self, batch: Batch, widths: Int[np.ndarray, " row"], numbers: Int[np.ndarray, " row"]
    ) -> None:
        file, columns, is_aligned = self._file, len(self.header), self._separator == WHITESPACE
        # Without separators to hold its place, a missing cell would shift its neighbours.
        short = widths < (columns if is_aligned else min(self._width, columns))
        if is_aligned and short.any():
            raise _uneven(file, numbers[short.argmax()], "fewer", columns)
        ended_early = Caution("Rows that end early, taken to lack their last cells")
        self._notes.add(ended_early, file, count=int(short.sum()))
        beyond = [~pd.isna(batch.column(at)) for at in range(columns, len(batch.cells))]
        if np.any(beyond):
            raise _uneven(file, int(numbers[np.any(beyond, axis=0).argmax()]), "more", columns)

    def _use_head(self, head: Head, rows: int, width: int, sample: list[list[str]]) -> None:
        self._width, self._units = width, tuple(head.units)
        is_named = head.names is not None and sum(map(is_value, head.names)) <= self._width / 2
        if not is_named and looks_transposed(rows, self._width):
            raise transposed_error(self._file, rows + (head.names is not None), self._width)
        self.header = header_cells(
            head, self._width, sample, self._separator, self._file, self._notes
        )

    def _decimal_mark(self, body: Lines, sample: list[list[str]]) -> str:
        """Guess it from the first batch, and hold a point against the commas of each later one."""
        file, separator, notes = self._file, self._separator, self._notes
        mark = '"' if separator == "," else ","
        is_settled = self._options.decimal or self._decimal == "," or not body.holds(mark)
        if self._decimal is not None and is_settled:
            return self._decimal
        # Where most numbers are whole, the sample may have none with a comma.
        marked = body.take(body.counts(mark) > 0)[:_MARKED_LINES] if body.holds(mark) else []
        rows = [*sample, *(split(line, separator) for line in marked)]
        cells = [*self._first_cells, *(cell for row in rows for cell in row)]
        decimal = guess_decimal(cells, file)
        if self._decimal not in (None, decimal):
            raise LateDecimalCommas
        self._decimal, self._first_cells = decimal, self._first_cells or cells
        if decimal == ",":
            notes.add(DECIMAL_COMMAS, file)
        elif any("," in cell and is_number(cell) for cell in cells):
            notes.add("Commas in numbers were read as thousands marks", file)
        if (decimal == "," or separator == ";") and doubtful_points(cells):
            how = "thousands" if decimal == "," else "decimals; --decimal , makes them thousands"
            notes.add(f"Points as in 1.234 were taken to mark {how}", file)
        return decimal


def _is_wrapped(lines: Lines) -> bool:
    """A spreadsheet that expects another separator takes each row for a cell, and quotes it."""
    sample = [_WRAPPED.fullmatch(line) for line in body_sample(lines)]
    return all(cell and _DIVIDED.search(cell[1]) and not is_number(cell[1]) for cell in sample)


def _unwrapped(line: str) -> str:
    return cell[1].replace('""', '"') if (cell := _WRAPPED.fullmatch(line)) else line


def _turn(lines: Lines, separator: str, asked: bool, file: str, notes: Notes) -> list[str] | None:
    """The lines of the transposed table, divided by tabs, or None to leave it as it is."""
    width = max(len(split(line, separator)) for line in lines[-2:])
    if not asked:
        limits.check_width(width, file)
        return None
    if looks_transposed(width, len(lines)):
        notes.add("Not transposed, since each row already is a moment in time", file)
        limits.check_width(width, file)
        return None
    limits.check_width(len(lines), file)
    rows = [split(line, separator) for line in lines if not is_comment(line)]
    rows = [row for row in rows if sum(bool(cell.strip()) for cell in row) > min(width / 2, 2)]
    if len({len(row) for row in rows}) != 1:
        raise DataError(
            f"The rows of {file} differ in length, so --transpose cannot turn it. "
            "Give every signal the same number of values."
        )
    return ["\t".join(cell.strip() or "nan" for cell in row) for row in zip(*rows, strict=True)]


def note_separator(separator: str, file: str, notes: Notes) -> None:
    """Note any separator but the comma."""
    if separator != ",":
        notes.add(f"Cells are divided by {_SEPARATOR_WORDS.get(separator, separator)}", file)


def header_cells(
    head: Head, width: int, sample: list[list[str]], separator: str, file: str, notes: Notes
) -> list[str]:
    """Return a name, perhaps empty, for each column of rows that are mostly this wide."""
    header = head.names
    if head.units:
        notes.add("The line under the header was taken for units", file)
    if header is None:
        whole = all(re.fullmatch(r"-?\d+", cell) for row in sample for cell in row)
        if head.titles and separator == "," and width == 2 and whole:
            raise DataError(
                f"{file} could be one column with decimal commas or two with no header. "
                "Add --decimal , for the first, or name both columns in a header."
            )
        notes.add("There is no header, so the columns are named c1, c2 and so on", file)
        header = [""] * width
    elif len(header) == width - 1 and (_counts_rows(sample[:5]) or _is_date_and_time(sample[0])):
        header = ["", *header]
    return list(header)


def _counts_rows(rows: list[list[str]]) -> bool:
    """Whether the first column is row numbers, which R writes with no name above them."""
    first = [row[0] for row in rows]
    numeric = all(is_number(row[-1]) for row in rows)
    return numeric and first == [str(row + 1) for row in range(len(first))]


def _is_date_and_time(row: list[str]) -> bool:
    """Divided by spaces, they are two cells under one name."""
    return len(row) > 1 and is_moment(row[0]) and is_moment(row[1]) and ":" not in row[0]


def _uneven(file: str, line: int, how: str, expected: int) -> DataError:
    return DataError(
        f"In {file}, line {line} has {how} cells than the {expected} columns of the table. "
        "Mend that line, or set --separator and --decimal if the cells were split wrongly."
    )
