"""The formats of tables and of logs. Listing a new one here is all that registers it."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data import limits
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
    TableFormat((".parquet", ".pq"), "whyworld.formats.parquet", packing=4),
    TableFormat(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "whyworld.formats.spreadsheets.reader", "excel"
    ),
)


class LogFormat(NamedTuple):
    """A format of channels that may each keep their own pace, and where its adapter is."""

    name: str
    suffixes: tuple[str, ...]
    module: str
    """It has `read_topics(path, notes)`, which returns a list of `Topic`."""
    extra: str
    most_bytes: int = limits.MAX_ARRAY_BYTES
    starts: tuple[bytes, ...] = ()
    """How such a file begins, where its suffix is that of other files too."""


LOG_FORMATS = (
    LogFormat("a MATLAB file", (".mat",), "whyworld.formats.logs.matlab", "matlab"),
    # These two are parsed in Python, message by message, and take minutes at their limits.
    LogFormat("a PX4 ULog", (".ulg", ".ulog"), "whyworld.formats.logs.ulog", "ulog", 2**31),
    LogFormat(
        "an ArduPilot log",
        (".bin", ".log"),
        "whyworld.formats.logs.ardupilot",
        "ardupilot",
        2**29,
        starts=(b"\xa3\x95\x80", b"FMT,"),
    ),
    LogFormat("a TDMS file", (".tdms",), "whyworld.formats.logs.tdms", "tdms"),
    LogFormat("an MDF file", (".mf4", ".mdf"), "whyworld.formats.logs.mdf", "mdf"),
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


def log_format(path: Path) -> LogFormat | None:
    """Return the format of a file that is a log, or None for any other."""
    found = next((found for found in LOG_FORMATS if path.suffix.lower() in found.suffixes), None)
    # Looking into a pipe would use up its first bytes.
    if found is None or not path.is_file():
        return None
    if not found.starts:
        return found
    with suppress(OSError), path.open("rb") as file:
        return found if file.read(max(map(len, found.starts))).startswith(found.starts) else None
    return None


def read_table(path: Path, request: TableRequest) -> Table:
    """Read a file with the adapter of its format."""
    found = table_format(path)
    if found.extra is not None:
        check_extra(found.extra, f"Reading {path}", DataError)
    return import_module(found.module).read_table(path, request)
