"""A table from a file, by the reader that its name calls for."""

from pathlib import Path

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.tables.table import Table
from whyworld.formats.names import PARQUET_SUFFIXES, SPREADSHEET_SUFFIXES
from whyworld.formats.oversize import check_file
from whyworld.formats.text.parsing import read_text_table


def read_table(path: Path, options: ReadOptions, notes: Notes, *, keep_blank_end: bool) -> Table:
    check_file(path, options)
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        check_extra("parquet", f"Reading {path}", DataError)
        from whyworld.formats.parquet import read_parquet_table

        return read_parquet_table(path, options, notes, keep_blank_end=keep_blank_end)
    if suffix in SPREADSHEET_SUFFIXES:
        check_extra("excel", f"Reading {path}", DataError)
        from whyworld.formats.spreadsheets.reader import read_spreadsheet

        return read_spreadsheet(path, options, notes)
    return read_text_table(path, options, notes, keep_blank_end=keep_blank_end)
