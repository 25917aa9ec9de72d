"""Python's rows and tables as the batches of a stream."""

import math
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from whyworld.core.errors import DataError
from whyworld.data.columns.names import Columns
from whyworld.data.notes import listed
from whyworld.data.stream.rows import BATCH_ROWS, RowReader
from whyworld.data.tables.batches import cells_of
from whyworld.data.tables.cells import Cells
from whyworld.data.tables.table import Table, from_frame
from whyworld.formats.columnar import frame_of, is_arrow_table

# A batch of any size takes some tenths of a millisecond.
_SECONDS_BETWEEN_BATCHES = 0.005


class ObjectStream:
    """An object stream hands DataFrames, mappings and arrays to a row reader."""

    def __init__(self, reader: RowReader) -> None:
        self._reader, self._decimal = reader, reader.options.decimal or "."
        self._in_model_order = Columns(reader.like.observations + reader.like.actions, reader.file)
        self._columns: Columns | None = None
        """What the row reader was last set up for."""
        self._keys: tuple[tuple[Hashable, ...], Columns] | None = None
        """Those of the first mapping. A later one may leave out the cells that are missing."""
        self._waiting: list[Sequence[Any]] = []
        """Single rows, which are quicker to read together."""
        self._rested = -math.inf

    def feed(self, rows: Any) -> None:
        """Read whatever `Monitor.update` takes. A lone row may wait, if calls come in a rush."""
        waited = len(self._waiting)
        self._take(rows)
        if len(self._waiting) != waited + 1 or time.monotonic() >= self._rested:
            self.flush()

    def _take(self, rows: Any) -> None:
        if isinstance(rows, pd.DataFrame):
            self.flush()
            for start in range(0, len(rows), BATCH_ROWS):
                frame = rows if len(rows) <= BATCH_ROWS else rows.iloc[start : start + BATCH_ROWS]
                batch = replace(from_frame(frame, self._reader.file, False), decimal=self._decimal)
                self._use(batch)
                self._reader.add(batch)
        elif is_arrow_table(rows):
            self._take(frame_of(rows, self._reader.file))
        elif isinstance(rows, pd.Series):
            row: dict[Any, Any] = dict(zip(rows.index.tolist(), rows.tolist(), strict=True))
            # A row taken from a DataFrame carries the index as its name.
            is_timed = isinstance(rows.name, pd.Timestamp | pd.Timedelta)
            self._mapping({**row, "time": row.get("time", rows.name)} if is_timed else row)
        elif isinstance(rows, Mapping):
            self._mapping(rows)
        elif isinstance(rows, tuple) and hasattr(rows, "_asdict"):
            self._mapping(cast(Any, rows)._asdict())
        elif hasattr(rows, "__array__") or _is_bare_row(rows):
            self._array(rows)
        elif isinstance(rows, list | tuple | Iterator):
            for row in rows:
                self._take(row)
        else:
            raise DataError(
                f"Rows of the type {type(rows).__name__} cannot be read. Give a DataFrame, a "
                "mapping or Series for one row, a list of those, or an array."
            )

    def _use(self, sample: Table) -> None:
        if sample.columns != self._columns or self._columns is self._in_model_order:
            self.flush()
            self._reader.use_columns(sample)
            self._columns = sample.columns

    def _mapping(self, row: Mapping[Any, Any]) -> None:
        if self._keys is None and any(np.ndim(cell) for cell in row.values()):
            raise DataError(
                "A mapping is one row, with one value per column. Give several rows as a "
                "DataFrame or as a list of mappings."
            )
        keys, columns = self._keys or (tuple(row), None)
        cells = [row.get(key) for key in keys]
        if columns is None or columns != self._columns or self._columns is self._in_model_order:
            frame = pd.DataFrame([cells], columns=pd.Index(keys))
            sample = replace(from_frame(frame, self._reader.file, False), decimal=self._decimal)
            self._use(sample)
            self._keys = keys, sample.columns
        self._queue(cells)

    def _array(self, rows: Any) -> None:
        names = self._in_model_order.names
        if isinstance(rows, np.ma.MaskedArray):
            rows = np.ma.filled(rows.astype(float), np.nan)
        array = np.atleast_2d(rows)
        if array.ndim != 2 or array.shape[1] != len(names):
            raise DataError(
                f"The rows have the shape {np.shape(rows)}, but the model takes {len(names)} "
                f"columns. Give them in this order: {listed(names)}."
            )
        if self._columns is not self._in_model_order:
            self.flush()
            self._reader.use_model_order()
            self._columns = self._in_model_order
        if len(array) == 1 or array.dtype.kind not in "biuf":
            for row in array:
                self._queue(row.tolist())
            return
        self.flush()
        for start in range(0, len(array), BATCH_ROWS):
            cells = array[start : start + BATCH_ROWS].astype(float).T
            self._reader.add(Table.of(cells, self._in_model_order))

    def _queue(self, cells: Sequence[Any]) -> None:
        self._waiting.append(cells)
        if len(self._waiting) == BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        """Read the rows that wait."""
        rows, self._waiting = self._waiting, []
        if rows and self._columns is not None:
            cells = map(_cells, zip(*rows, strict=True))
            self._reader.add(Table.of(cells, self._columns, self._decimal))
            self._rested = time.monotonic() + _SECONDS_BETWEEN_BATCHES


def count_rows(rows: Any) -> int:
    """Count the rows in whatever `ObjectStream.feed` takes, but for an iterator."""
    if isinstance(rows, pd.DataFrame) or is_arrow_table(rows):
        return len(rows)
    if isinstance(rows, pd.Series | Mapping) or hasattr(rows, "_asdict") or _is_bare_row(rows):
        return 1
    if isinstance(rows, list | tuple):
        return sum(map(count_rows, rows))
    return len(np.atleast_2d(rows))


def _cells(values: Sequence[Any]) -> Cells:
    kinds = set(map(type, values))
    return np.array(values) if kinds == {float} else cells_of(pd.Series(values))


def _is_bare_row(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and any(isinstance(cell, Real) for cell in rows[:2])
