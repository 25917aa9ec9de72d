"""Rows of delimited text as columns of cells. PyArrow parses them, once their layout is known."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
from jaxtyping import Int, UInt8

from whyworld.data import limits
from whyworld.data.options import WHITESPACE
from whyworld.data.spool import is_mapped
from whyworld.data.tables.batches import PackedText, Stored
from whyworld.data.timing.moments import in_zone_of
from whyworld.formats.text.layout import split
from whyworld.formats.text.lines import Lines

# Its functions are made at run time, where no type checker sees them.
_compute: Any = pyarrow.compute
# What programs write for no value. Rarer words make a column text, which is read more slowly.
_BLANKS = ("", "NaN", "nan", "-NaN", "-nan", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "None")
_BLANKS += ("NULL", "null", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "#N/A N/A")
_TRUE, _FALSE = ["True", "TRUE", "true"], ["False", "FALSE", "false"]
_TEXT = pa.dictionary(pa.int32(), pa.string())
# Threads parse a block each. It holds the longest line, unless most of that is not ASCII.
_BLOCK_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class DelimitedText:
    """Rows of data as UTF-8, with nothing above, among or below them, and all of one width."""

    content: UInt8[np.ndarray, " byte"]
    separator: str
    width: int
    longest: int
    """The bytes of the longest row."""

    @classmethod
    def of(cls, rows: Lines, separator: str, width: int) -> Self:
        """Return the text of rows that are taken to have this many cells."""
        return cls(rows.content, separator, width, int(np.diff(rows.edges).max()))

    def cells(self, decimal: str, texts: set[int]) -> list[Stored]:
        """Return each column as numbers, as dates with times, or else as text.

        Those in `texts` stay text. It gains any that PyArrow would make days or times of day.
        """
        # With the same character for both, decimal commas are inside quotes and are read later.
        is_quoted = decimal == self.separator
        stored = self._parse(range(self.width) if is_quoted else texts, decimal_point=decimal)
        kinds = enumerate(stored.schema.types)
        if partial := {
            at for at, kind in kinds if pa.types.is_date(kind) or pa.types.is_time(kind)
        }:
            texts |= partial
            return self.cells(decimal, texts)
        return [self._cells(column, at) for at, column in enumerate(stored.columns)]

    def column(self, at: int) -> PackedText:
        """Return a column's cells as they are written."""
        if at >= self.width:
            return PackedText.of(np.zeros(len(Lines(self.content)), int), [""])
        # Those of a long file are too many to keep.
        is_long = is_mapped(self.content)
        stored = self._parse([at], include_columns=[str(at)]) if is_long else self._as_written
        return _packed(stored[str(at)], blanks=())

    @cached_property
    def _as_written(self) -> pa.Table:
        return self._parse(range(self.width))

    def _parse(self, texts: Iterable[int], **settings: Any) -> pa.Table:
        block = max(_BLOCK_BYTES, self.longest)
        return pyarrow.csv.read_csv(
            pa.py_buffer(self.content),
            pyarrow.csv.ReadOptions(
                column_names=[*map(str, range(self.width))],
                block_size=block,
                use_threads=len(self.content) > block,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types={str(at): _TEXT for at in texts},
                null_values=_BLANKS,
                true_values=_TRUE,
                false_values=_FALSE,
                auto_dict_encode=True,
                auto_dict_max_cardinality=limits.MAX_ROWS,
                check_utf8=False,
                **settings,
            ),
        )

    def _cells(self, column: pa.ChunkedArray, at: int) -> Stored:
        kind = column.type
        if pa.types.is_null(kind):
            return np.full(len(column), np.nan)
        if pa.types.is_boolean(kind) and column.null_count:
            return _packed(self._parse([at], include_columns=[str(at)])[0], _BLANKS)
        if pa.types.is_dictionary(kind):
            return _packed(column, _BLANKS)
        values = column.to_numpy()
        if not pa.types.is_timestamp(kind):
            return values
        dates = pd.DatetimeIndex(values, tz=kind.tz)
        if kind.tz is None:
            return dates
        # PyArrow keeps the moment, but not the zone that it was written in.
        first = int(dates.notna().argmax())
        start = Lines(self.content[: (first + 1) * self.longest])
        written = split(start[first], self.separator)[at]
        return dates.tz_convert(in_zone_of(cast(pd.Timestamp, dates[first]), written).tz)


def _packed(column: pa.ChunkedArray, blanks: tuple[str, ...]) -> PackedText:
    encoded = column.combine_chunks()
    names = _compute.utf8_ltrim(encoded.dictionary, " ")
    is_blank = _compute.is_in(names, pa.array(blanks, pa.string()))
    return PackedText.of(
        encoded.indices.to_numpy(), _compute.if_else(is_blank, None, names).to_pylist()
    )


def without_padding(rows: Lines, separator: str) -> Lines:
    """Return rows without the spaces that align cells, to which PyArrow would give a meaning."""
    if separator == WHITESPACE:
        cells = _compute.ascii_split_whitespace(_compute.ascii_trim_whitespace(rows.to_arrow()))
        return _joined(_compute.binary_join(cells, _large(WHITESPACE)))
    spaces = np.flatnonzero(rows.content == ord(" "))
    if not np.isin(rows.content[spaces - 1], [ord(separator), ord("\n")]).any():
        return rows
    # A space does no harm before a number, but it hides a quotation mark or a blank.
    mark = f"\\x{ord(separator):02x}"
    blanks = "|".join(map(re.escape, _BLANKS))
    padding, texts = f'(^|{mark}) +("|(?:{blanks})(?:{mark}|\\n))', rows.to_arrow()
    for _ in range(2):  # Neighbouring blanks share a separator, so one pass finds every other.
        texts = _compute.replace_substring_regex(texts, padding, r"\1\2")
    return Lines.from_arrow(texts)


def evened(
    rows: Lines, separator: str, least: int, file: str
) -> tuple[DelimitedText, Int[np.ndarray, " row"]]:
    """Return rows filled up with empty cells to one width, and the width that each had."""
    widths = 1 + rows.counts(separator)
    for at in np.flatnonzero(rows.counts('"')).tolist():
        widths[at] = len(split(rows[at], separator))
    limits.check_width(width := max(int(widths.max()), least), file)
    bare = _compute.utf8_rtrim(rows.to_arrow(), "\n")
    filled = _joined(bare, _compute.binary_repeat(_large(separator), width - widths))
    return DelimitedText.of(filled, separator, width), widths


def _joined(*parts: pa.Array) -> Lines:
    return Lines.from_arrow(_compute.binary_join_element_wise(*parts, _large("\n"), _large("")))


def _large(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
