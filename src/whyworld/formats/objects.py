"""From Python's rows and tables to cells."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from whyworld.core.errors import DataError
from whyworld.data.notes import listed
from whyworld.data.stream.rows import RowReader
from whyworld.data.tables.table import from_frame, index_columns

_ROWS_AT_ONCE = 1024


class ObjectReader:
    """Building a table takes far longer than reading a row, so it is done only for new columns."""

    def __init__(self, rows: RowReader) -> None:
        self._rows = rows
        self._columns: Hashable = None
        """What the row reader was last set up for."""
        self._keys: tuple[Hashable, ...] | None = None
        """Those of the first mapping. A later one may leave out the cells that are missing."""

    def feed(self, rows: Any) -> None:
        if isinstance(rows, pd.DataFrame):
            self._frame(rows)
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
                self.feed(row)
        else:
            raise DataError(
                f"Rows of the type {type(rows).__name__} cannot be read. Give a DataFrame, a "
                "mapping or Series for one row, a list of those, or an array."
            )

    def _use(self, columns: Hashable, sample: Callable[[], pd.DataFrame]) -> None:
        if columns != self._columns:
            table = from_frame(sample(), self._rows.file, transpose=False)
            self._rows.use_columns(table, self._rows.options.decimal or ".")
            self._columns = columns

    def _frame(self, frame: pd.DataFrame) -> None:
        if len(frame) == 0:
            return
        names = frame.columns.tolist()
        levels = index_columns(frame.index, [str(name) for name in names])
        self._use((*names, *levels.items()), lambda: frame.iloc[:_ROWS_AT_ONCE])
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            part = frame if len(frame) <= _ROWS_AT_ONCE else frame.iloc[start:][:_ROWS_AT_ONCE]
            indices = [part.index.get_level_values(level).tolist() for level in levels]
            for cells, *index in zip(part.to_numpy(object).tolist(), *indices, strict=True):
                self._rows.add(cells + index)

    def _mapping(self, row: Mapping[Any, Any]) -> None:
        if self._keys is None and any(np.ndim(cell) for cell in row.values()):
            raise DataError(
                "A mapping is one row, with one value per column. Give several rows as a "
                "DataFrame or as a list of mappings."
            )
        keys = self._keys or tuple(row)
        cells = [row.get(key) for key in keys]
        self._use(keys, lambda: pd.DataFrame([cells], columns=pd.Index(keys)))
        self._keys = keys
        self._rows.add(cells)

    def _array(self, rows: Any) -> None:
        names = (*self._rows.like.observations, *self._rows.like.actions)
        if isinstance(rows, np.ma.MaskedArray):
            rows = np.ma.filled(rows.astype(float), np.nan)
        array = np.atleast_2d(rows)
        if array.ndim != 2 or array.shape[1] != len(names):
            raise DataError(
                f"The rows have the shape {np.shape(rows)}, but the model takes {len(names)} "
                f"columns. Give them in this order: {listed(names)}."
            )
        if self._columns != "array":
            self._rows.use_model_order()
            self._columns = "array"
        for row in array:
            self._rows.add(row.tolist())


def _is_bare_row(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and any(isinstance(cell, Real) for cell in rows[:2])
