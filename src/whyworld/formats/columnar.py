"""Arrow's tables, from a Parquet file or from a library such as Polars."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyworld.data import limits
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.tables.cells import guess_decimal
from whyworld.data.tables.table import Table, from_frame, is_clock_index

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_SAMPLED_ROWS = 60


def is_arrow_table(source: object) -> bool:
    """Tell whether an object offers named columns through Arrow's interface, as Polars does."""
    is_stream = hasattr(source, "__arrow_c_stream__")
    return is_stream and (hasattr(source, "schema") or hasattr(source, "columns"))


def from_arrow(
    source: Any, file: str, options: ReadOptions, notes: Notes, *, keep_blank_end: bool = True
) -> Table:
    """Return the table of anything that `pyarrow.table` takes, without its empty rows."""
    frame = frame_of(source, file).replace(r"^\s*$", None, regex=True)
    filled = np.array(frame.notna().any(axis="columns"))
    if keep_blank_end and filled.any():
        filled[np.flatnonzero(filled)[-1] :] = True
    notes.add("Empty rows skipped", file, count=int((~filled).sum()))
    table = from_frame(frame if filled.all() else frame.loc[filled], file, options.transpose)
    sample, columns = table.take(slice(_SAMPLED_ROWS)), range(len(table.columns.names))
    written = (word for at in columns if "O" in table.kinds(at) for word in sample.words(at).names)
    return replace(table, decimal=options.decimal or guess_decimal(written, file))


def is_list(kind: pa.DataType) -> bool:
    """Tell whether an Arrow type is a list of any kind."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def plain(column: Any) -> Any:
    """Return one array, without the encodings and the wrappers that writers add."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return plain(column.dictionary).take(column.indices)
    # Few of PyArrow's functions take the views in which Polars keeps text.
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def frame_of(source: Any, file: str) -> pd.DataFrame:
    """Return a table as a DataFrame. A list or a struct becomes a column for each of its parts."""
    stored, names, columns = source if isinstance(source, pa.Table) else pa.table(source), [], []
    for name, whole in zip(stored.column_names, stored.columns, strict=True):
        if _UNNAMED_INDEX.fullmatch(name):
            index = pd.Index(whole.to_pandas())
            if "time" in stored.column_names or not (
                pa.types.is_temporal(whole.type) or is_clock_index(index, stored.column_names)
            ):
                continue
            name = "time"
        for leaf, column in _leaves(name, whole, file):
            names.append(leaf)
            columns.append(column)
            limits.check_width(len(names), file)
    return pa.table(columns, names=names).to_pandas(use_threads=False)


def _leaves(name: str, column: Any, file: str) -> Iterator[tuple[str, Any]]:
    """A column for each field of a struct, and for each place in lists of one length."""
    if isinstance(getattr(column.type, "freq", None), str):
        # pandas stores periods as counts, and knows how to undo that.
        column = pa.array(pd.PeriodIndex(column.to_pandas()).to_timestamp())
    column = plain(column)
    kind = column.type
    if pa.types.is_struct(kind):
        for field, part in zip(kind, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", part, file)
    elif is_list(kind) and len(widths := column.value_lengths().drop_null().unique()) == 1:
        width, values = widths[0].as_py(), column.flatten()
        limits.check_width(width, file)
        absent = column.is_null().to_numpy(zero_copy_only=False)
        starts = width * (np.cumsum(~absent) - 1)
        for at in range(width):
            yield from _leaves(
                f"{name}.{at}", values.take(pa.array(starts + at, mask=absent)), file
            )
    elif pa.types.is_decimal(kind):
        yield name, column.cast(pa.float64())
    elif pa.types.is_nested(kind) or "binary" in str(kind):
        yield name, pa.nulls(len(column))
    else:
        yield name, column
