"""A chunk of a table as one array of numbers, and what JSON can hold of its words."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyworld.core.errors import DataError
from whyworld.data.long.cache import Shard
from whyworld.data.notes import Notes
from whyworld.data.tables.cells import to_number, to_numbers
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import holds_moments, read_times

MOST_WORDS = 5000
_EXAMPLES = 100


class Chunk(NamedTuple):
    table: Table
    notes: Notes
    lines: int = 0
    """Of the file's text that it stands for."""


def as_shard(chunk: Chunk, labelling: Collection[int], dayfirst: bool) -> Shard:
    """Each row of the array is a column's numbers, or else is named in the facts.

    The columns in `labelling` keep their spelling, as 01 and NA need to.
    """
    table, arrays, columns = chunk.table, [], []

    def placed(values: np.ndarray) -> int:
        arrays.append(values)
        return len(arrays) - 1

    for at in range(len(table.columns.names)):
        column, facts = table.column(at), dict[str, Any]()
        if column.dtype.kind in "mM" and at not in labelling:
            facts["dtype"] = str(column.dtype)
            numbers = column.astype("int64").to_numpy().view(float)
        elif column.dtype.kind in "iuf" and column.count() and at not in labelling:
            facts["whole"] = column.dtype.kind != "f"
            numbers = to_numbers(column, table.decimal)[0]
        else:
            numbers, codes, facts = _worded(table, at, at in labelling)
            facts["codes"] = placed(codes)
            if holds_moments(column):
                numbers, facts["clock"] = _clock(table, at, dayfirst)
        columns.append(facts | {"numbers": placed(numbers)})
    facts = {
        "names": table.columns.names,
        "columns": columns,
        "rows": len(table.cells),
        "decimal": table.decimal,
        "units": list(table.units.items()),
        "notes": chunk.notes.entries(),
        "lines": None if table.lines is None else placed(table.lines[table.rows]),
        "line count": chunk.lines,
    }
    return facts, np.array(arrays, float)


def _worded(table: Table, at: int, is_label: bool) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Each cell's number, and its place among the words, which is -1 if the number says it all."""
    column = table.column(at)
    # Parsing has left the spelling of plain text alone, and asking for it parses everything again.
    is_plain = isinstance(column.dtype, pd.StringDtype) and not column.hasnans
    codes, words = pd.factorize((replace(table, as_written=None) if is_plain else table).labels(at))
    if is_label or len(words) <= MOST_WORDS:
        numbers = to_numbers(pd.Series(words), table.decimal)[0][codes]
        return numbers, codes, {"words": words.tolist(), "spelt": True}
    if holds_moments(column):
        numbers, spoilt = np.full(len(codes), np.nan), column.notna().to_numpy()
    else:
        numbers, spoilt = to_numbers(column, table.decimal)
    places, examples = pd.factorize(codes[spoilt])
    spelling, codes = codes, np.full(len(codes), -1)
    codes[spoilt] = np.where(places < _EXAMPLES, places, 0)
    first = str(words[spelling[np.isnan(numbers).argmin()]])
    unit = "" if spoilt.any() else to_number(first, table.decimal)[1]
    kept = [str(words[one]) for one in examples[:_EXAMPLES].tolist()]
    return numbers, codes, {"words": kept, "unit": unit}


def _clock(table: Table, at: int, dayfirst: bool) -> tuple[np.ndarray, dict[str, Any]]:
    """Seconds, and two rows by which the time between one chunk and the next can be told."""
    notes, cells = Notes(), table.cells.reset_index(drop=True)
    try:
        seconds = _seconds(replace(table, cells=cells, lines=None), at, dayfirst, notes)
    except DataError as error:
        # It may never be asked for as the clock.
        found = re.fullmatch(rf"In {re.escape(table.file)}, row (\d+)(.*)", str(error), re.DOTALL)
        fault = [int(found[1]), found[2]] if found else [None, str(error)]
        return np.full(len(cells), np.nan), {"fault": fault}
    ends = np.flatnonzero(table.column(at).notna())[[0, -1]]
    rows = cells.iloc[ends].astype("string").fillna("").to_numpy().tolist()
    return seconds, {"rows": rows, "seconds": seconds[ends].tolist(), "notes": notes.entries()}


def _seconds(table: Table, at: int, dayfirst: bool, notes: Notes) -> np.ndarray:
    try:
        return read_times(table, at, dayfirst, notes).seconds
    except DataError:
        # Another chunk may show that the day comes first. Joining them checks the order.
        with suppress(DataError):
            return read_times(table, at, True, notes).seconds
        raise
