"""Arrow's nested columns as arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from whyworld.data import limits
from whyworld.formats.columnar import is_list, plain
from whyworld.formats.datasets.dataset import Signals
from whyworld.formats.parquet import decoding, load_parquet


def load_signals(path: Path, columns: list[str] | None = None) -> Signals:
    """Return the columns of an Arrow or Parquet file as arrays.

    The fields of a struct are named as in `observations.speed`. Ragged lists are left out.
    """
    if path.suffix == ".arrow":
        limits.check_size(path.stat().st_size, limits.MAX_ARRAY_BYTES, str(path))
        with path.open("rb") as stream, decoding(path, "Arrow"):
            table = pa.ipc.open_file(stream).read_all()
            table.validate(full=True)
    else:
        table = load_parquet(path, columns)
    signals: Signals = {}
    with decoding(path, "a table"):
        for name, column in zip(table.column_names, table.columns, strict=True):
            signals |= _arrays(name, column)
    return signals


def _arrays(name: str, column: Any) -> Signals:
    column = plain(column)
    if pa.types.is_struct(column.type):
        fields = zip(column.type, column.flatten(), strict=True)
        parts = (_arrays(f"{name}.{field.name}", part) for field, part in fields)
        return {key: values for part in parts for key, values in part.items()}
    if not is_list(column.type):
        return {name: column.to_numpy(zero_copy_only=False)}
    widths = column.value_lengths().unique().to_pylist()
    if len(widths) != 1 or not widths[0]:
        return {}
    inner = _arrays(name, column.flatten())
    return {
        key: np.reshape(values, (len(column), widths[0], *values.shape[1:]))
        for key, values in inner.items()
    }
