"""Named columns of cells: what every tabular format is turned into first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from whyworld.core.errors import DataError
from whyworld.data.columns.names import Columns, numbered, plain_label, tidy
from whyworld.data.limits import check_width
from whyworld.data.notes import listed
from whyworld.data.spool import Spool
from whyworld.data.tables.batches import Batch, cells_of
from whyworld.data.tables.cells import (
    Cells,
    Quantities,
    is_missing,
    is_moment,
    is_number,
    may_be_number,
)
from whyworld.data.timing.units import is_time_name

_FEW_VALUES = 12
_FIRST_ROWS = 1000
_SPOILT_CELLS_SAMPLED = 1000
_MOMENTS_SAMPLED = 5


class Words(NamedTuple):
    """A column as text, dictionary-encoded: `names[codes]` are its cells. A blank one is ""."""

    codes: Int[np.ndarray, " row"]
    names: list[str]
    """In the order in which they first appear."""


@dataclass(frozen=True, eq=False)
class Table:
    """Rows under named columns, in one batch or many.

    Columns are read a batch at a time, so a table whose batches lie on disk needs little memory.
    `at` is always the position of a column, from 0.
    """

    batches: tuple[Batch, ...]
    columns: Columns
    decimal: str = "."
    """Empty while a stream has yet to show its decimal mark."""
    units: tuple[str, ...] = ()
    """The line under the header, if there is one."""
    kept: Int[np.ndarray, " row"] | None = None
    """The increasing positions of the rows in use, or None for all."""
    numbering: Int[np.ndarray, " every"] | None = None
    """What the user calls each row, unless that is its position."""
    clock: int | None = None
    """The column that the format itself says is the clock. Any numbers there are seconds."""
    from_path: tuple[int, ...] = ()
    """The columns that the file's folders stand for, which are used only where they are named."""

    @classmethod
    def of(cls, cells: Iterable[Cells], columns: Columns, decimal: str = ".") -> Self:
        """Return the table of these columns, as one batch."""
        cells = tuple(cells)
        return cls((Batch(cells, len(cells[0]) if cells else 0),), columns, decimal)

    def __len__(self) -> int:
        return sum(batch.size for batch in self.batches) if self.kept is None else len(self.kept)

    @property
    def file(self) -> str:
        return self.columns.file

    @property
    def _positions(self) -> Int[np.ndarray, " row"]:
        return np.arange(len(self)) if self.kept is None else self.kept

    @cached_property
    def rows(self) -> Int[np.ndarray, " row"]:
        """Return the number of each row among the data rows of its file."""
        return self._positions if self.numbering is None else self.numbering[self._positions]

    def take(self, kept: slice | np.ndarray) -> Self:
        """Return the table of a slice, a mask or increasing positions of rows, copying no cell."""
        positions = self._positions[kept]
        return self if len(positions) == len(self) else replace(self, kept=positions)

    @cached_property
    def start(self) -> Self:
        """The first rows, which rule out most guesses about a column."""
        return next(self.in_batches(), self).take(slice(_FIRST_ROWS))

    def in_batches(self) -> Iterator[Self]:
        """Yield a table for each batch that has rows in use."""
        for batch, kept in self._parts():
            yield replace(self, batches=(batch,), kept=kept, numbering=None)

    def _parts(self) -> Iterator[tuple[Batch, Int[np.ndarray, " row"] | None]]:
        start = 0
        for batch in self.batches:
            kept, stop = self.kept, start + batch.size
            if kept is not None:
                kept = kept[slice(*np.searchsorted(kept, (start, stop)))] - start
            if count := batch.size if kept is None else len(kept):
                yield batch, None if count == batch.size else kept
            start = stop

    def cells(self, at: int) -> Iterator[Cells]:
        """Yield a column's cells, batch by batch."""
        for batch, kept in self._parts():
            yield batch.column(at) if kept is None else batch.column(at)[kept]

    def cell(self, position: int, at: int) -> object:
        """Return one cell."""
        return next(self.take(slice(position, position + 1)).cells(at))[0]

    def kinds(self, at: int) -> set[str]:
        """Return NumPy's kinds of a column's cells, of which "O" is text."""
        return {batch.kind(at) for batch in self.batches}

    def unit(self, at: int) -> str:
        """Return what stands under a column's name."""
        return self.units[at] if at < len(self.units) else ""

    def place(self, position: int) -> str:
        """Return the start of a message about one row."""
        batch, kept = next(self.take(slice(position, position + 1))._parts())
        line = (
            "" if batch.lines is None else f" (line {batch.lines[0 if kept is None else kept[0]]})"
        )
        return f"In {self.file}, row {self.rows[position]}{line}"

    def filled(self, at: int) -> Bool[np.ndarray, " row"]:
        """Flag the cells of a column that are not blank."""
        blank = (
            batch.blank(at)[slice(None) if kept is None else kept] for batch, kept in self._parts()
        )
        return ~np.concatenate([np.zeros(0, bool), *blank])

    def words(self, at: int, *, as_written: bool = True) -> Words:
        """Return a column as trimmed text. Only `as_written` tells 01 from 1, or NA from blank."""
        places: dict[str, int] = {}
        parts = [np.zeros(0, np.int32)]
        for batch, kept in self._parts():
            codes, names = batch.words(at, as_written)
            if kept is not None:
                codes, used = pd.factorize(codes[kept])
                names = [names[code] for code in used.tolist()]
            recoded = [places.setdefault(plain_label(name), len(places)) for name in names]
            parts.append(np.array(recoded, np.int32)[codes])
        return Words(np.concatenate(parts), list(places))

    def quantities(self, at: int) -> Quantities:
        """Return the number in each cell of a column, and the unit that is written after it."""
        parts = []
        for batch, kept in self._parts():
            parts.append(batch.quantities(at, self.decimal, slice(None) if kept is None else kept))
        return Quantities.joined(parts)

    def read_numbers(self, at: int) -> tuple[Float[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
        """Return a column's numbers, and which cells hold something else. Those are NaN."""
        quantities = self.quantities(at)
        return quantities.in_unit(quantities.shared_unit())

    def numbers(self, at: int) -> Float[np.ndarray, " row"]:
        """Return a column as finite numbers, with NaN for blank cells, or refuse it."""
        numbers, spoilt = self.read_numbers(at)
        if (wrong := spoilt | np.isinf(numbers)).any():
            raise self._not_a_number(int(wrong.argmax()), at, bool(spoilt[wrong.argmax()]))
        return numbers

    def _not_a_number(self, position: int, at: int, is_spoilt: bool) -> DataError:
        name, cell = self.columns.names[at], str(self.cell(position, at)).strip()[:60]
        remedy = "Correct or empty that cell, or choose other columns with --observations."
        if cell == name:
            remedy = "The header seems to repeat there: save each run in a file of its own."
        elif is_spoilt and is_number(cell):
            remedy = (
                f"The decimal mark was taken to be {self.decimal!r}; --decimal sets it. "
                "If the file has both marks, replace one with the other."
            )
        elif len(units := self.quantities(at).units_of_numbers()) > 1 and "" not in units:
            remedy = f"{name!r} has numbers in several units: {listed(units)}. Convert them to one."
        elif len({*self.words(at, as_written=False).names} - {""}) <= _FEW_VALUES < len(self):
            remedy += f' If it holds labels, fit with --kinds "{name}=category".'
        return DataError(
            f"{self.place(position)}, column {name!r} holds {cell!r}, which is not a "
            f"{'number' if is_spoilt else 'finite number'}. {remedy}"
        )

    def holds_numbers(self, at: int) -> bool:
        """Tell whether a column is meant as numbers, even if some cells are spoilt."""
        if self.kinds(at) <= set("biuf"):
            return any(not pd.isna(cells).all() for cells in self.cells(at))
        if self.kinds(at) == {"O"} and self._has_only_words(at):
            return False
        numbers, spoilt = self.read_numbers(at)
        sample = self.take(np.flatnonzero(spoilt)[:_SPOILT_CELLS_SAMPLED])
        nearly = sum(
            is_number(str(cell).strip("$€£%() ")) for cells in sample.cells(at) for cell in cells
        )
        count = np.count_nonzero(~np.isnan(numbers)) + nearly * spoilt.sum() / max(len(sample), 1)
        return bool(count and count >= spoilt.sum() / 4)

    def _has_only_words(self, at: int) -> bool:
        """Whether no cell has a digit or is a switch, which the distinct cells show quickly."""
        names = (name for batch in self.batches for name in batch.words(at, False)[1])
        return not any(map(may_be_number, names))

    def holds_moments(self, at: int) -> bool:
        """Tell whether a column holds dates, times of day or durations."""
        if "O" not in (kinds := self.kinds(at)):
            return bool(kinds & set("mM") and self.filled(at).any())
        filled = (str(cell) for cells in self.cells(at) for cell in cells[~pd.isna(cells)])
        sample = [*islice((cell for cell in filled if not is_missing(cell)), _MOMENTS_SAMPLED)]
        return bool(sample) and all(map(is_moment, sample))


Source = Iterable[Table]
"""A source yields the rows of one table in order, a batch at a time.

A short file is one batch, a long file many, and a stream whatever has arrived. `gather` makes one
table of a source that ends, and `stream.rows.RowReader` follows one that may not.
"""


def gather(source: Source, spool: Spool | None) -> Table:
    """Return a source as one table. With a `spool`, its batches go there and not into memory."""
    batches, whole = [], None
    for table in source:
        if whole is None or not batches:
            whole = replace(table, batches=())
        elif len(table) and table.columns.names != whole.columns.names:
            raise DataError(
                f"{table.file} starts with the columns {listed(whole.columns.names)}, and later "
                f"has {listed(table.columns.names)}. Save each layout in a file of its own."
            )
        elif table.decimal == ",":
            whole = replace(whole, decimal=",")
        filled = (batch for batch in table.batches if batch.size)
        batches += (batch.on_disk(spool, table.file) if spool else batch for batch in filled)
    assert whole is not None, "a source yields a batch, or refuses its file"
    return replace(whole, batches=tuple(batches))


def column_names(header: Sequence[str]) -> tuple[str, ...]:
    """Return trimmed names. A column without one is called after its position."""
    fallback = numbered("c", len(header))
    return tuple(tidy(name) or other for name, other in zip(header, fallback, strict=True))


def looks_transposed(rows: int, columns: int) -> bool:
    """Tell whether a table is so wide and short that each row is likely a signal."""
    return columns > max(2 * rows, 20) and rows > 1


def transposed_error(file: str, rows: int, columns: int) -> DataError:
    """Return the refusal of a table that looks transposed."""
    return DataError(
        f"{file} has {rows} rows and {columns} columns, so it looks transposed: each row should "
        "be one moment in time. Add --transpose, or give a longer recording."
    )


def is_clock_index(values: pd.Index, header: Sequence[str]) -> bool:
    """Tell whether an index with no name is times: moments, or rising floats with no rival."""
    if values.dtype.kind in "mM" or isinstance(values.dtype, pd.PeriodDtype):
        return True
    if values.dtype.kind != "f" or np.isinf(values).any() or any(map(is_time_name, header)):
        return False
    # Each run may start again.
    return bool(2 * np.count_nonzero(np.diff(values) > 0) >= len(values) - 1)


def from_frame(frame: pd.DataFrame, file: str, transpose: bool) -> Table:
    """Return a DataFrame as a table. An index with a name, or of times, is a column too."""
    frame = frame.T.infer_objects() if transpose else frame
    check_width(frame.shape[1], file)
    header = [
        ".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns
    ]
    if header == [str(at) for at in range(len(header))]:
        header = [""] * len(header)
    cells = [cells_of(column) for _, column in frame.items()]
    # The index goes last, so that positions count the columns that the user sees.
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        name = "time" if name is None and is_clock_index(values, header) else name
        if name is not None and str(name) not in header:
            cells.append(cells_of(values))
            header.append(str(name))
    return Table.of(cells, Columns(column_names(header), file))
