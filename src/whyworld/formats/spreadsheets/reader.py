"""Workbooks, through python-calamine. A sheet becomes lines of text, and is read as those are."""

import datetime
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from whyworld.core.errors import DataError
from whyworld.core.silence import STDERR, silenced
from whyworld.data import limits
from whyworld.data.notes import Notes, listed
from whyworld.data.tables.cells import guess_decimal, is_value
from whyworld.data.tables.table import Table
from whyworld.formats.registry import TableRequest
from whyworld.formats.spreadsheets.size import check_workbook
from whyworld.formats.text.layout import PREAMBLE_LINES
from whyworld.formats.text.lines import Lines
from whyworld.formats.text.parser import parse_table

Rows = list[list[Any]]

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_FEWEST_ROWS = 3
_SAMPLED_ROWS = 2 * PREAMBLE_LINES


def read_table(path: Path, request: TableRequest) -> Table:
    """Read the one sheet of a workbook that holds a table."""
    file, options, notes = str(path), request.options, request.notes
    try:
        check_workbook(path, options.transpose)
        # A panic is printed before it is raised.
        with (
            silenced(STDERR),
            path.open("rb") as stream,
            CalamineWorkbook.from_filelike(stream) as book,
        ):
            first_row, rows = _only_table(book, file, notes)
    except BaseException as error:
        # Some damage makes calamine panic, and the class of that error cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise DataError(
            f"{path} cannot be read as a workbook: it is damaged, cut short, locked with a "
            "password or of another kind. Save it again as .xlsx or CSV."
        ) from None
    # Only numbers that were typed as text have a decimal mark. The others are written with it.
    typed = (cell for row in rows[:_SAMPLED_ROWS] for cell in row if isinstance(cell, str))
    decimal = options.decimal or guess_decimal(typed, file)
    lines = ["\t".join(_text(cell, decimal) for cell in row) for row in rows]
    options = replace(options, separator="tab", decimal=decimal)
    request = request._replace(options=options, keep_blank_end=False)
    return parse_table([(Lines.of([""] * first_row + lines), True)], file, request)


def _sheets(book: CalamineWorkbook, file: str) -> Iterator[tuple[str, int, Rows]]:
    """Each visible sheet's name, the number of empty rows above it, and its cells."""
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            limits.check_cells(sheet.height, sheet.width, file)
            if sheet.start is not None:
                yield about.name, sheet.start[0], sheet.to_python()


def _only_table(book: CalamineWorkbook, file: str, notes: Notes) -> tuple[int, Rows]:
    sheets = {name: (above, rows) for name, above, rows in _sheets(book, file)}
    runs = {name: _longest_run(rows) for name, (_, rows) in sheets.items()}
    needed = min(max([1, *runs.values()]), _FEWEST_ROWS)
    tables = {name: sheets[name] for name, run in runs.items() if run >= needed}
    if not tables:
        raise DataError(
            f"{file} has no sheet with rows of numbers. Give a table with a column per signal. If "
            "its cells are formulas, save it from a spreadsheet, so that they have values."
        )
    if len(tables) > 1:
        raise DataError(
            f"{file} has several sheets of numbers: {listed(tables)}. Hide or delete all but one, "
            "or save each as a file of its own."
        )
    ((name, table),) = tables.items()
    if len(book.sheet_names) > 1:
        notes.add(f"Only the sheet {name!r} was read, as the others are hidden or no tables", file)
    return table


def _longest_run(rows: Rows) -> int:
    """The most values that a column has with no word between them. A cover sheet has few."""
    longest = 0
    for column in zip(*rows[:_SAMPLED_ROWS], strict=True):
        marks = (not isinstance(cell, str) or is_value(cell) for cell in column if cell != "")
        longest = max([longest, *(sum(run) for _, run in groupby(marks))])
    return longest


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    text = " ".join(str(cell).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
