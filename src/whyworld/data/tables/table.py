"""Named columns of cells: what every tabular format is turned into first."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.core.errors import DataError
from whyworld.data.columns.names import Columns, numbered, tidy
from whyworld.data.limits import check_width
from whyworld.data.tables.cells import is_number, to_numbers

_FEW_VALUES = 12


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` is indexed by data row, from 0, and its columns are in the order of `columns`."""

    cells: pd.DataFrame
    columns: Columns
    decimal: str = "."
    units: Mapping[int, str] = field(default_factory=dict)
    lines: Int[np.ndarray, " row"] | None = None
    """Each data row's line in a text file, from 1."""
    as_written: Callable[[int], pd.Series] | None = None
    """A column's own spelling, where parsing has lost it: the labels 01 and NA, say."""

    @property
    def file(self) -> str:
        return self.columns.file

    @property
    def rows(self) -> Int[np.ndarray, " row"]:
        return self.cells.index.to_numpy()

    def take(self, kept: slice | np.ndarray) -> "Table":
        return replace(self, cells=self.cells.iloc[kept])

    def column(self, at: int) -> pd.Series:
        return self.cells.iloc[:, at]

    def place(self, position: int) -> str:
        """The start of a message about one row."""
        row = self.rows[position]
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        return f"In {self.file}, row {row}{line}"

    def labels(self, at: int) -> np.ndarray:
        column = self.column(at) if self.as_written is None else self.as_written(at).loc[self.rows]
        return column.astype("string").fillna("").str.strip().to_numpy(str)

    def numbers(self, at: int) -> Float[np.ndarray, " row"]:
        """The column as finite numbers, with NaN for empty cells."""
        numbers, spoilt = to_numbers(self.column(at), self.decimal)
        wrong = spoilt | np.isinf(numbers)
        if not wrong.any():
            return numbers
        position, name = int(wrong.argmax()), self.columns.names[at]
        cell = str(self.column(at).iloc[position]).strip()[:60]
        remedy = "Correct or empty that cell, or choose other columns with --observations."
        if cell == name:
            remedy = "The header seems to repeat there: save each run in a file of its own."
        elif spoilt[position] and is_number(cell):
            remedy = (
                f"The decimal mark was taken to be {self.decimal!r}; --decimal sets it. "
                "If the file has both marks, replace one with the other."
            )
        elif self.column(at).nunique() <= _FEW_VALUES < len(numbers):
            remedy += f' If it holds labels, fit with --kinds "{name}=category".'
        raise DataError(
            f"{self.place(position)}, column {name!r} holds {cell!r}, which is not a "
            f"{'number' if spoilt[position] else 'finite number'}. {remedy}"
        )


def column_names(header: list[str]) -> tuple[str, ...]:
    """Trimmed names. A column without one is called after its position."""
    fallback = numbered("c", len(header))
    return tuple(tidy(name) or other for name, other in zip(header, fallback, strict=True))


def looks_transposed(rows: int, columns: int) -> bool:
    return columns > max(2 * rows, 20) and rows > 1


def transposed_error(file: str, rows: int, columns: int) -> DataError:
    return DataError(
        f"{file} has {rows} rows and {columns} columns, so it looks transposed: each row should "
        "be one moment in time. Add --transpose, or give a longer recording."
    )


def from_frame(frame: pd.DataFrame, file: str, transpose: bool) -> Table:
    frame = frame.T.infer_objects() if transpose else frame
    check_width(frame.shape[1], file)
    header = [
        ".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns
    ]
    if header == [str(at) for at in range(len(header))]:
        header = [""] * len(header)
    cells = frame.set_axis(range(len(header)), axis="columns").reset_index(drop=True)
    # The index goes last, so that positions count the columns that the user sees.
    for level, name in index_columns(frame.index, header).items():
        cells[len(header)] = frame.index.get_level_values(level)
        header.append(name)
    return Table(cells, Columns(column_names(header), file))


def index_columns(index: pd.Index, header: list[str]) -> dict[int, str]:
    """The levels of an index that count as columns, and their names."""
    names: dict[int, str] = {}
    for level, name in enumerate(index.names):
        if name is None and index.get_level_values(level).dtype.kind in "mM":
            name = "time"
        if name is not None and str(name) not in [*header, *names.values()]:
            names[level] = str(name)
    return names
