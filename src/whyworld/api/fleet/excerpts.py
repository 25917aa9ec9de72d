"""One machine's rows of a table that holds many machines."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.tables.table import Table, Words, from_frame
from whyworld.formats.inputs import Inputs
from whyworld.formats.names import is_text
from whyworld.report.text import caution, counted

# Not a comma, which may be the decimal mark.
_SEPARATOR = ";"
LAYOUT = {"separator": _SEPARATOR, "encoding": "utf-8", "transpose": False}
"""The data options that a written excerpt is read with, whatever its table needed."""


class Excerpt(NamedTuple):
    """An excerpt is what a worker gets of a shared table: one machine's rows."""

    path: Path
    """Of the whole table."""
    cells: pd.DataFrame
    units: tuple[str, ...]
    decimal: str

    def write(self, folder: Path) -> Path:
        """Write it as a file of its own, which is then read like any other.

        It keeps the table's path below `folder`, since environments and culprits go by that.
        """
        is_plain = is_text(self.path) and self.path.suffix.lower() != ".gz"
        name = self.path.name if is_plain else f"{self.path.name}.csv"
        path = folder.joinpath(*self.path.parts[1:-1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            head = [self.cells.columns, *[self.units] * any(self.units)]
            csv.writer(file, delimiter=_SEPARATOR).writerows(head)
            style: dict[str, Any] = {"sep": _SEPARATOR, "decimal": self.decimal}
            self.cells.to_csv(file, header=False, index=False, lineterminator="\r\n", **style)
        return path


class Rows(NamedTuple):
    """These are a machine's rows, left in their table until they are needed."""

    table: Table
    positions: Int[np.ndarray, " row"]
    columns: list[int]
    texts: dict[int, tuple[Int[np.ndarray, " every"], np.ndarray]]
    """The codes and the words of each column that is kept as it was written."""
    decimal: str

    def excerpt(self) -> Excerpt:
        """Return a copy of the rows, without the column that names the machine."""
        own = self.table.take(self.positions)

        def column(at: int) -> pd.Series:
            if at in self.texts:
                codes, words = self.texts[at]
                return pd.Series(words[codes[self.positions]], dtype=object)
            return pd.concat(map(pd.Series, own.cells(at)), ignore_index=True)

        names = [own.columns.names[at] for at in self.columns]
        cells = pd.concat(map(column, self.columns), axis=1).set_axis(names, axis=1)
        return Excerpt(Path(own.file), cells, tuple(map(own.unit, self.columns)), self.decimal)


def split_file(
    path: Path, each: str | int, options: ReadOptions, inputs: Inputs
) -> Iterator[tuple[str, Rows]]:
    """Yield each machine of a table with its rows. The file is parsed once for all of them."""
    table = inputs.table(path, Notes(), keep_blank_end=False)
    named, renamed = _machine_column(table, each, options), table.columns.renamed(options.renames())
    columns = [at for at in range(len(renamed.names)) if at != named]
    # As numbers, the runs 1.1 and 1.10 would be one.
    labels = {renamed.find(name) for name in (options.episode, options.environment) if name}
    worded = {at: table.words(at) for at in columns if at in labels or "O" in table.kinds(at)}
    texts = {at: (codes, np.array(words, object)) for at, (codes, words) in worded.items()}
    for machine, positions in _groups(table.words(named), table.file):
        yield machine, Rows(table, positions, columns, texts, options.decimal or table.decimal)


def split_frame(
    frame: pd.DataFrame, each: str | int, options: ReadOptions
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each machine of a DataFrame with its rows. The column may be a level of the index."""
    table = from_frame(frame, "the DataFrame", False)
    named = _machine_column(table, each, options)
    if named < frame.shape[1]:
        rest = frame.iloc[:, np.arange(frame.shape[1]) != named]
    else:
        rest = frame.reset_index(table.columns.names[named], drop=True)
    for machine, positions in _groups(table.words(named), table.file):
        yield machine, rest.iloc[positions]


def _machine_column(table: Table, each: str | int, options: ReadOptions) -> int:
    named = table.columns.renamed(options.renames()).select_one(each, "--each")
    if len(table.columns.names) == 1:
        raise DataError(f"{table.file} only names machines. Give a table with their readings too.")
    return named


def _groups(words: Words, file: str) -> Iterator[tuple[str, Int[np.ndarray, " _row"]]]:
    order = np.argsort(words.codes, kind="stable")
    ends = np.bincount(words.codes, minlength=len(words.names)).cumsum()
    for machine, positions in zip(words.names, np.split(order, ends), strict=False):
        if machine:
            yield machine, positions
        elif len(positions):
            caution(f"Left out of {file}: {counted(len(positions), 'row')} without a machine.")
