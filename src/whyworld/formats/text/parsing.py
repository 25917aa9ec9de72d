"""From lines of text to a table."""

import csv
import io
import re
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.columns.names import Columns
from whyworld.data.notes import Caution, Notes
from whyworld.data.options import WHITESPACE, ReadOptions
from whyworld.data.tables.cells import (
    DECIMAL_COMMAS,
    doubtful_points,
    guess_decimal,
    is_moment,
    is_number,
    is_value,
)
from whyworld.data.tables.table import Table, column_names, looks_transposed, transposed_error
from whyworld.formats.text.decoding import lines_of, unpacked
from whyworld.formats.text.footer import ends_in_sums, footer_length, is_cut_off
from whyworld.formats.text.head import Head, find_head
from whyworld.formats.text.layout import body_sample, is_comment, separator_of, split

FILLED = re.compile(r"""[^\s,;|"]""")
_WRAPPED = re.compile(r'"((?:[^"]|"")*)"')
_DIVIDED = re.compile(r"[,;\t]|\d +[-+]?\d")
_MARKED_LINES = 20
_SEPARATOR_WORDS = {";": "semicolons", "\t": "tabs", WHITESPACE: "spaces"}


def read_text_table(
    path: Path, options: ReadOptions, notes: Notes, *, keep_blank_end: bool
) -> Table:
    """Empty rows are skipped, unless they end the file, have separators and are asked for."""
    file = str(path)
    every = lines_of(unpacked(path), options.encoding, file)
    return table_of_lines(every, file, options, notes, keep_blank_end=keep_blank_end)


def table_of_lines(
    every: list[str], file: str, options: ReadOptions, notes: Notes, *, keep_blank_end: bool
) -> Table:
    numbers = [number for number, line in enumerate(every, 1) if FILLED.search(line)]
    if not numbers:
        raise DataError(f"{file} is empty. Give a table with a column per signal.")
    lines = [every[number - 1] for number in numbers]
    if not options.transpose and max(map(len, lines)) > limits.MAX_LINE_LENGTH:
        raise DataError(
            f"{file} has a line past the limit of {limits.MAX_LINE_LENGTH:,} characters. "
            "If each line is one signal, add --transpose; otherwise check that it is a table."
        )
    try:
        lines = _unwrapped(lines)
        separator = separator_of(lines, options)
        if len(lines) > 3 and numbers[-1] == len(every) and is_cut_off(lines, separator):
            notes.add(Caution("The last line was cut off, and was left out"), file)
            lines, numbers, every = lines[:-1], numbers[:-1], every[:-1]
        turned = _turn(lines, separator, options.transpose, file, notes)
        if turned is not None:
            lines, separator = turned, "\t"
        table = _parse(lines, None if turned else numbers, separator, options.decimal, file, notes)
    except (csv.Error, pd.errors.ParserError):
        raise DataError(
            f"{file} cannot be split into cells. Look for a quotation mark that is never "
            "closed, or name what divides the cells with --separator."
        ) from None
    if options.separator is None and turned is None:
        note_separator(separator, file, notes)
    blank = sum(separator in line for line in every[numbers[-1] :])
    if keep_blank_end and blank and table.lines is not None and separator != WHITESPACE:
        cells = table.cells.reindex(range(len(table.cells) + blank))
        places = np.append(table.lines, numbers[-1] + 1 + np.arange(blank))
        return replace(table, cells=cells, lines=places, as_written=None)
    return table


def _unwrapped(lines: list[str]) -> list[str]:
    """A spreadsheet that expects another separator takes each row for a cell, and quotes it."""
    sample = [_WRAPPED.fullmatch(line) for line in body_sample(lines)]
    if not all(cell and _DIVIDED.search(cell[1]) and not is_number(cell[1]) for cell in sample):
        return lines
    cells = ((line, _WRAPPED.fullmatch(line)) for line in lines)
    return [cell[1].replace('""', '"') if cell else line for line, cell in cells]


def note_separator(separator: str, file: str, notes: Notes) -> None:
    if separator != ",":
        notes.add(f"Cells are divided by {_SEPARATOR_WORDS.get(separator, separator)}", file)


def _turn(
    lines: list[str], separator: str, asked: bool, file: str, notes: Notes
) -> list[str] | None:
    """The lines of the transposed table, divided by tabs, or None to leave it as it is."""
    width = int(_widths(lines[-2:], separator).max())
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


def _parse(
    lines: list[str],
    numbers: list[int] | None,
    separator: str,
    decimal: str | None,
    file: str,
    notes: Notes,
) -> Table:
    head = find_head(lines, separator, file)
    kept = [at for at in range(head.start, len(lines)) if not is_comment(lines[at])]
    del kept[len(kept) - footer_length([lines[at] for at in kept], separator) :]
    skipped = head.titles + len(lines) - head.start - len(kept)
    notes.add("Title, comment and footer lines skipped", file, count=skipped)
    body = [lines[at] for at in kept]
    places = np.array([at + 1 if numbers is None else numbers[at] for at in kept])
    sample = [split(line, separator) for line in [*body[:5], *body_sample(body)]]
    widths = _widths(body, separator)
    header = _header(head, widths, sample, places, separator, file, notes)
    if decimal is None:
        decimal = _decimal(body, sample, separator, file, notes)
    content = "\n".join(body).encode(errors="replace")
    width = max(len(header), int(widths.max()))

    def load(**settings: object) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if separator == WHITESPACE else separator,
            names=range(width),
            skipinitialspace=True,
            low_memory=False,
            **settings,  # type: ignore[arg-type]
        )

    # With the same character for both, decimal commas are inside quotes and are read later.
    cells = load(
        decimal="." if decimal == separator else decimal,
        dtype=str if decimal == separator else None,
    )
    if len(cells) != len(body):
        raise csv.Error
    beyond = cells.iloc[:, len(header) :].notna().to_numpy().any(axis=1)
    if beyond.any():
        raise _uneven(file, int(places[beyond.argmax()]), "more", len(header))
    while (
        not header[-1].strip() and len(header) > 1 and cells.iloc[:, len(header) - 1].count() == 0
    ):
        header.pop()
    if ends_in_sums(cells, decimal):
        notes.add("The last row holds the sums of the others, and was left out", file)
        cells = cells.iloc[:-1]
    written = cache(partial(load, dtype=str, na_filter=False))
    return Table(
        cells.iloc[:, : len(header)],
        Columns(column_names(header), file),
        decimal,
        dict(enumerate(head.units)),
        None if numbers is None else places,
        lambda at: written().iloc[:, at],
    )


def _widths(body: list[str], separator: str) -> Int[np.ndarray, " row"]:
    def width(line: str) -> int:
        is_plain = separator != WHITESPACE and '"' not in line
        return line.count(separator) + 1 if is_plain else len(split(line, separator))

    return np.array([width(line) for line in body])


def _decimal(
    body: list[str], sample: list[list[str]], separator: str, file: str, notes: Notes
) -> str:
    # Where most numbers are whole, the sample may have none with a comma.
    mark = '"' if separator == "," else ","
    marked = islice((line for line in body if mark in line), _MARKED_LINES)
    cells = [cell for row in [*sample, *(split(one, separator) for one in marked)] for cell in row]
    decimal = guess_decimal(cells, file)
    if decimal == ",":
        notes.add(DECIMAL_COMMAS, file)
    elif any("," in cell and is_number(cell) for cell in cells):
        notes.add("Commas in numbers were read as thousands marks", file)
    if (decimal == "," or separator == ";") and doubtful_points(cells):
        how = "thousands" if decimal == "," else "decimals; --decimal , makes them thousands"
        notes.add(f"Points as in 1.234 were taken to mark {how}", file)
    return decimal


def _header(
    head: Head,
    widths: Int[np.ndarray, " row"],
    sample: list[list[str]],
    places: Int[np.ndarray, " row"],
    separator: str,
    file: str,
    notes: Notes,
) -> list[str]:
    """A name, perhaps empty, for each column, once the rows are known to line up under them."""
    width = int(np.bincount(widths).argmax())
    limits.check_width(int(widths.max()), file)
    header = head.names
    if (header is None or sum(map(is_value, header)) > width / 2) and looks_transposed(
        len(widths), width
    ):
        raise transposed_error(file, len(widths) + (header is not None), width)
    header = header_cells(head, width, sample, separator, file, notes)
    # Without separators to hold its place, a missing cell would shift its neighbours.
    short = widths < (len(header) if separator == WHITESPACE else min(width, len(header)))
    if separator == WHITESPACE and short.any():
        raise _uneven(file, places[short.argmax()], "fewer", len(header))
    notes.add(
        Caution("Rows that end early, taken to lack their last cells"), file, count=int(short.sum())
    )
    return header


def header_cells(
    head: Head, width: int, sample: list[list[str]], separator: str, file: str, notes: Notes
) -> list[str]:
    """A name, perhaps empty, for each column of rows that are mostly `width` cells wide."""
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
