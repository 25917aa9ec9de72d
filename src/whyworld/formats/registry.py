"""The formats that hold one table. Listing a new one here is all that registers it."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.spool import Spool
from whyworld.data.tables.table import Table


class TableFormat(NamedTuple):
    """A format of tables, and where its adapter is."""

    suffixes: tuple[str, ...]
    module: str
    """It has `read_table(path, request)`, which checks the limits and gathers a `Source`."""
    extra: str | None = None
    """What has to be installed, by its name in `core.extras`."""
    packing: int = 1
    """About how many bytes of text one byte of such a file stands for."""


TEXT = TableFormat((".csv", ".tsv", ".tab", ".txt", ".dat"), "whyworld.formats.text.reader")
TABLE_FORMATS = (
    TEXT,
    TableFormat((".lvm",), "whyworld.formats.labview"),
    TableFormat((".parquet", ".pq"), "whyworld.formats.parquet", "parquet", packing=4),
    TableFormat(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "whyworld.formats.spreadsheets.reader", "excel"
    ),
)


class TableRequest(NamedTuple):
    """What an adapter is given beside the path."""

    options: ReadOptions
    notes: Notes
    spool: Spool | None = None
    """Where the batches go, if there are too many to hold."""
    keep_blank_end: bool = False
    """Whether empty rows at the end count, as they do for a forecast. Others never do."""


def table_format(path: Path) -> TableFormat:
    """Return the format that a file's name calls for. Any other name is taken for text."""
    return next((found for found in TABLE_FORMATS if path.suffix.lower() in found.suffixes), TEXT)


def read_table(path: Path, request: TableRequest) -> Table:
    """Read a file with the adapter of its format."""
    found = table_format(path)
    if found.extra is not None:
        check_extra(found.extra, f"Reading {path}", DataError)
    return import_module(found.module).read_table(path, request)
