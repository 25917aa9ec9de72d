"""A batch of a table's rows, column by column, in memory or on disk."""

import json
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped, UInt8

from whyworld.data.spool import Spool
from whyworld.data.tables.cells import Cells, Quantities


def cells_of(column: pd.Series | pd.Index) -> Cells:
    """Return a column of pandas as numbers, as moments, or else as text."""
    kind, values = column.dtype.kind, column.array
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(values).to_timestamp()
    if kind == "m":
        return pd.TimedeltaIndex(values)
    if kind == "M":
        # Outside Python's years, a date cannot even be printed. It is a count in the wrong unit.
        days = in_utc(dates := pd.DatetimeIndex(values)).astype("M8[D]")
        return dates.where((days > np.datetime64(date.min)) & (days < np.datetime64(date.max)))
    if kind == "f":
        return column.to_numpy(getattr(column.dtype, "type", float), na_value=np.nan)
    if kind in "biu" and not column.hasnans:
        return np.asarray(column.to_numpy(getattr(column.dtype, "numpy_dtype", None)))
    text = column if isinstance(column.dtype, pd.StringDtype) else column.astype("string")
    return text.to_numpy(object, na_value=None)


def in_utc(moments: Any) -> Shaped[np.ndarray, " row"]:
    """Return an index of dates or durations as NumPy's, which have no zone."""
    return (moments.tz_convert(None) if getattr(moments, "tz", None) else moments).to_numpy()


class Spelling(Protocol):
    """The text that a batch was parsed from, since parsing loses labels such as 01 and NA."""

    def column(self, at: int) -> "PackedText":
        """Return a column's cells as they are written."""
        ...


@dataclass(frozen=True, eq=False)
class PackedText:
    """A column of text as plain arrays, dictionary-encoded."""

    codes: Int[np.ndarray, " row"]
    names: UInt8[np.ndarray, " byte"]
    """A list in JSON."""

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def of(cls, codes: Int[np.ndarray, " row"], names: list[str | None]) -> Self:
        """Return the column whose cells are `names[codes]`."""
        text = np.frombuffer(json.dumps(names).encode(), np.uint8)
        return cls(codes.astype(np.int32, copy=False), text)

    def words(self) -> tuple[Int[np.ndarray, " row"], list[str | None]]:
        """Return the codes and what they stand for, with None for a blank."""
        return self.codes, json.loads(self.names.tobytes())

    def unpacked(self) -> Cells:
        """Return the cells."""
        codes, names = self.words()
        return np.array(names, object)[codes]


@dataclass(frozen=True, eq=False)
class PackedMoments:
    """A column of dates or durations as a plain array."""

    values: Shaped[np.ndarray, " row"]
    """In UTC, if they have a zone."""
    zone: str | None

    def __len__(self) -> int:
        return len(self.values)

    def unpacked(self) -> Cells:
        """Return the cells."""
        if self.zone is None:
            return pd.Index(self.values)
        return pd.DatetimeIndex(self.values, tz="UTC").tz_convert(self.zone)


Stored = Cells | PackedText | PackedMoments
"""One column of a batch, in any form."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a table, as the cells of each column."""

    cells: tuple[Stored, ...]
    size: int
    lines: Int[np.ndarray, " row"] | None = None
    """Each row's line in a text file, from 1."""
    spelling: Spelling | None = None

    def column(self, at: int) -> Cells:
        """Return the cells of one column."""
        cells = self.cells[at]
        return cells.unpacked() if isinstance(cells, PackedText | PackedMoments) else cells

    def blank(self, at: int) -> Bool[np.ndarray, " row"]:
        """Flag the blank cells of one column."""
        if isinstance(cells := self.cells[at], PackedText):
            codes, names = cells.words()
            return np.array([name is None for name in names])[codes]
        return np.asarray(pd.isna(self.column(at)))

    def quantities(
        self, at: int, decimal: str, rows: slice | Int[np.ndarray, " row"]
    ) -> Quantities:
        """Return the numbers in these rows of one column."""
        if isinstance(cells := self.cells[at], PackedText) and isinstance(rows, slice):
            codes, names = cells.words()
            return Quantities.of_words(codes[rows], names, decimal)
        return Quantities.of(self.column(at)[rows], decimal)

    def kind(self, at: int) -> str:
        """Return NumPy's kind of one column, without unpacking it."""
        cells = self.cells[at]
        if isinstance(cells, PackedText):
            return "O"
        return (cells.values if isinstance(cells, PackedMoments) else cells).dtype.kind

    def words(self, at: int, as_written: bool) -> tuple[Int[np.ndarray, " row"], list[str]]:
        """Return a code for each cell of one column, and the text that each code stands for."""
        cells, spelling = self.cells[at], self.spelling if as_written else None
        if spelling is not None and self.kind(at) != "O":
            cells = spelling.column(at)
        codes, names = _encoded(cells)
        if spelling is not None and None in names:
            codes, names = _encoded(spelling.column(at))
        return codes, [name or "" for name in names]

    def on_disk(self, spool: Spool, file: str) -> Self:
        """Return the same batch as plain arrays in the spool."""

        def packed(cells: Any) -> Stored:
            if isinstance(cells, pd.Index):
                zone = getattr(cells, "tz", None)
                return PackedMoments(spool.kept(in_utc(cells), file), zone and str(zone))
            if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
                return spool.kept(cells, file)
            text = cells if isinstance(cells, PackedText) else PackedText.of(*_encoded(cells))
            return PackedText(spool.kept(text.codes, file), spool.kept(text.names, file))

        lines = None if self.lines is None else spool.kept(self.lines, file)
        return replace(self, cells=tuple(map(packed, self.cells)), lines=lines)


def _encoded(cells: Stored) -> tuple[Int[np.ndarray, " row"], list[str | None]]:
    if isinstance(cells, PackedText):
        return cells.words()
    cells = cells.unpacked() if isinstance(cells, PackedMoments) else cells
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    names = (values if values.dtype.kind == "O" else values.astype(str)).tolist()
    for blank in np.flatnonzero(pd.isna(values)).tolist():
        names[blank] = None
    return codes, names
