"""LabVIEW measurement files. Their headers give the clock, and their rows are read as text is."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.columns.names import Columns
from whyworld.data.tables.batches import Batch
from whyworld.data.tables.cells import Cells
from whyworld.data.tables.table import Table, column_names
from whyworld.formats.registry import TableRequest
from whyworld.formats.text.delimited import evened
from whyworld.formats.text.layout import filled_lines
from whyworld.formats.text.lines import Lines
from whyworld.formats.text.parser import parse_table
from whyworld.formats.text.reader import lines_of

_END, _X, _COMMENT = "***End_of_Header***", "X_Value", "Comment"
_DATA_STARTS = np.frombuffer(b"0123456789+-.,\t", np.uint8)


class _Segment(NamedTuple):
    """A segment is the rows of one write, under a header with a cell for each column."""

    header: dict[str, list[str]]
    lines: range

    def cell(self, key: str, at: int) -> str:
        """Return what the header says of a column. A blank cell repeats the one before."""
        cells = self.header.get(key, [])[1:][: at + 1]
        return next((cell for cell in reversed(cells) if cell.strip()), "").replace(",", ".")

    def number(self, key: str, at: int) -> float:
        with suppress(ValueError):
            return float(self.cell(key, at))
        return np.nan

    def start(self, at: int) -> float:
        """Return the date of a column's first row, in seconds."""
        date = pd.to_datetime(
            f"{self.cell('Date', at)} {self.cell('Time', at)[:15]}", errors="coerce"
        )
        return date.timestamp() if isinstance(date, pd.Timestamp) else np.nan


def read_table(path: Path, request: TableRequest) -> Table:
    """Read an .lvm file. Channels on different clocks come as a row per reading."""
    file = str(path)
    limits.check_size(path.stat().st_size, limits.MAX_TEXT_BYTES, file)
    with closing(lines_of(path, replace(request.options, transpose=False))) as batches:
        lines = Lines(np.concatenate([batch.content for batch, _ in batches]))
    separator = "," if "Separator,Comma" in (line.rstrip(",") for line in lines[:8]) else "\t"
    segments = [*_segments(lines, separator, file)]
    if not segments:
        # LabVIEW can be told to write no headers.
        return parse_table([(lines, True)], file, request)
    table = _rows(lines, segments, separator, file, request)
    names = table.columns.names
    channels = [at for at, name in enumerate(names) if name not in (_X, _COMMENT)]
    if segments[0].cell("X_Dimension", 0).strip().casefold() not in ("time", ""):
        raise DataError(
            f"The X axis of {file} is {segments[0].cell('X_Dimension', 0)}, not time. Give a "
            "recording of signals over time."
        )
    clocks = {at: _times(table, segments, at) for at in channels if table.filled(at).any()}
    if not clocks:
        raise DataError(f"{file} has no channel with values. Give a file that holds data.")
    longest = max(clocks.values(), key=lambda times: np.isfinite(times).sum())
    if not all((times == longest)[np.isfinite(times)].all() for times in clocks.values()):
        return _as_readings(table, clocks)
    kept = [
        at
        for at, name in enumerate(names)
        if name != _X and (name != _COMMENT or table.filled(at).any())
    ]
    cells = chain([longest], (next(table.cells(at)) for at in kept))
    columns = Columns((_X, *(names[at] for at in kept)), file)
    return replace(Table.of(cells, columns, table.decimal), clock=0).take(np.isfinite(longest))


def _segments(lines: Lines, separator: str, file: str) -> Iterator[_Segment]:
    """Yield each stretch of data. A header that leaves something out keeps the one before."""
    is_filled = filled_lines(lines)
    worded = np.flatnonzero(is_filled & ~np.isin(lines.first_bytes, _DATA_STARTS)).tolist()
    header: dict[str, list[str]] = {}
    for at, following in zip(worded, [*worded[1:], len(lines)], strict=True):
        cells = lines[at].split(separator)
        if cells[0] == _X and header.get(_X, cells) != cells:
            raise DataError(
                f"In {file}, the channels change at line {at + 1}. Save each set of channels in a "
                "file of its own."
            )
        header = header | {cells[0]: cells}
        if _X in header and cells[0] in (_X, _END) and is_filled[at + 1 : following].any():
            yield _Segment(header, range(at + 1, following))


def _rows(
    lines: Lines, segments: list[_Segment], separator: str, file: str, request: TableRequest
) -> Table:
    """Return the rows of all segments as one batch, under their names."""
    header, is_data = segments[0].header, np.zeros(len(lines), bool)
    for segment in segments:
        is_data[segment.lines.start : segment.lines.stop] = True
    is_data &= filled_lines(lines)
    first = lines[int(is_data.argmax())]
    stated = "".join(header.get("Decimal_Separator", [])[1:2])
    guessed = "," if separator != "," and re.search(r"\d,\d", first) else "."
    decimal = request.options.decimal or (stated if stated in (".", ",") else guessed)
    rows, names = lines.take(is_data), column_names(header[_X])
    limits.check_width(len(names), file)
    try:
        cells = evened(rows, separator, len(names), file)[0].cells(decimal, set())
    except pa.ArrowInvalid:
        raise DataError(
            f"{file} cannot be split into cells. Look for a quotation mark that is never closed."
        ) from None
    batch = Batch(tuple(cells[: len(names)]), int(is_data.sum()), 1 + np.flatnonzero(is_data))
    return Table((batch,), Columns(names, file), decimal)


def _times(table: Table, segments: list[_Segment], at: int) -> Float[np.ndarray, " row"]:
    """Return a channel's seconds: its X column's, or else those that each header implies."""
    names, lines = table.columns.names, table.batches[0].lines
    assert lines is not None
    x = max(place for place in range(at) if names[place] == _X)
    # A header's line starts with its key, where a row has its first X.
    place, first = at - 1, segments[0]
    is_own = names.count(_X) > 1 or first.number("Delta_X", place) == first.number("Delta_X", 0)
    written = table.numbers(x) if is_own else np.full(len(table), np.nan)
    times, is_filled, latest = np.full(len(table), np.nan), table.filled(at), -np.inf
    for segment in segments:
        rows = slice(*np.searchsorted(lines - 1, (segment.lines.start, segment.lines.stop)))
        step, own = segment.number("Delta_X", place), written[rows]
        if np.isnan(own).all():
            own = np.nan_to_num(segment.number("X0", place)) + step * np.arange(len(own))
        if np.isnan(own).all():
            raise DataError(
                f"{table.file} states no time and no Delta_X. Save it with an X column."
            )
        if np.nanmin(own) <= latest:
            # Each write counts from 0, so its date says where it belongs.
            shift = segment.start(place) - first.start(place)
            follows = latest + step - np.nanmin(own)
            own = own + (shift if shift > follows + step / 2 else follows)
        times[rows] = own
        latest = np.max(own, where=is_filled[rows] & np.isfinite(own), initial=latest)
    return times


def _as_readings(table: Table, clocks: dict[int, Float[np.ndarray, " row"]]) -> Table:
    parts: list[tuple[Cells, ...]] = []
    for at, times in clocks.items():
        kept = table.filled(at) & np.isfinite(times)
        tag = np.full(kept.sum(), table.columns.names[at], object)
        parts.append((times[kept], tag, table.numbers(at)[kept]))
    columns = Columns((_X, "Channel", "Value"), table.file)
    return replace(Table.of(map(np.concatenate, zip(*parts, strict=True)), columns), clock=0)
