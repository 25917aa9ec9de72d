"""One marked block of a page: which figures it asks for, and its text."""

import json
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal, Self

from pydantic import Field

from whyworld.core.errors import SettingError
from whyworld.core.settings import Settings
from whyworld.report.text import listing
from whyworld_benchmarks.table import Table, matching, summary

Cell = str | list[float] | None
"""A published figure, or each seed's measured one."""


class Request(Settings):
    files: list[str] = Field(min_length=1, description="results; a later one's cells win")
    rows: list[str] | dict[str, str | list[str]] = Field(
        default=["*"], description="globs, or each label's row; several rows share a cell"
    )
    columns: list[str] | dict[str, str] = Field(
        default=["*"], description="globs, or each label's column or FILE/column"
    )
    matrix: str | None = Field(default=None, description="a detail, whose sides `rows` labels")
    transpose: bool = False
    decimals: int | None = Field(default=None, ge=0, le=9, description="else three digits")
    figure: str | None = Field(default=None, pattern=r"^[\w-]+$", description="replaces the table")
    kind: Literal["bars", "lines"] = "bars"
    x: str = ""
    y: str = ""
    log: bool = False


@dataclass(frozen=True)
class Block:
    request: Request
    cells: Mapping[str, Mapping[str, Sequence[Cell]]]
    """By the labels of the row and of the column."""
    tables: Sequence[Table]
    figure: Path | None

    @classmethod
    def parse(cls, text: str, results: Path) -> Self:
        try:
            request = Request.parse(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise SettingError(f"A block is not valid TOML: {error}. Correct it.") from None
        tables = {name: _load(results / f"{name}.json") for name in request.files}
        if request.matrix is not None:
            return cls(request, _matrix(request, tables.values()), list(tables.values()), None)
        pooled: dict[str, dict[str, Cell]] = {}
        qualified: dict[str, dict[str, Cell]] = {}
        for name, table in tables.items():
            for column, cells in _columns(table).items():
                pooled.setdefault(column, {}).update(cells)
                qualified[f"{name}/{column}"] = cells
        names = dict.fromkeys(row for table in tables.values() for row in table.rows)
        names |= dict.fromkeys(row for cells in pooled.values() for row in cells)
        rows = _labelled("row", request.rows, names, ())
        columns = _labelled("column", request.columns, pooled, qualified)
        every = pooled | qualified
        shown = {
            name: column
            for name, (column,) in columns.items()
            if any(row in every[column] for own in rows.values() for row in own)
        }
        if not shown:
            raise SettingError("Those columns have nothing in those rows. Choose others.")
        picked = {
            label: {name: [every[column].get(row) for row in own] for name, column in shown.items()}
            for label, own in rows.items()
        }
        if request.transpose:
            picked = {name: {label: picked[label][name] for label in rows} for name in shown}
        if request.figure and any(len(own) > 1 for own in rows.values()):
            raise SettingError("A figure has one number in each place. Give each label one row.")
        figure = results / f"{request.figure}.svg" if request.figure else None
        return cls(request, picked, list(tables.values()), figure)

    @property
    def columns(self) -> list[str]:
        return list(next(iter(self.cells.values())))

    def markdown(self, folder: Path) -> str:
        """For a page in this folder."""
        if self.figure is not None:
            link = self.figure.relative_to(folder).as_posix()
            return f"![{self.request.y or self.request.figure}]({link})\n"
        rows = [["", *self.columns]]
        rows += [[label, *map(self._text, own.values())] for label, own in self.cells.items()]
        lines = [f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows]
        lines.insert(1, "|---" * len(rows[0]) + "|")
        commands = ", ".join(dict.fromkeys(f"`{table.command}`" for table in self.tables))
        several = any(len(table.seeds) > 1 for table in self.tables)
        ranges = "" if self.request.matrix else " (lowest to highest)"
        caption = f"{f'Medians{ranges}, from' if several else 'From'} {commands}."
        return "\n".join([*lines, "", caption, ""])

    def _text(self, cells: Sequence[Cell]) -> str:
        if all(cell is None for cell in cells):
            return ""
        return " / ".join(
            summary(cell, self._number) if isinstance(cell, list) else cell or "-" for cell in cells
        )

    def _number(self, figure: float) -> str:
        if self.request.decimals is not None:
            return f"{figure:.{self.request.decimals}f}"
        return f"{figure:,.0f}" if 1e3 <= abs(figure) < 1e7 else f"{figure:.3g}"


def _load(path: Path) -> Table:
    try:
        return Table.from_dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, KeyError):
        raise SettingError(
            f"{path} is missing, or is no benchmark's result. `whyworld benchmark -o` writes one."
        ) from None


def _matrix(request: Request, tables: Iterable[Table]) -> dict[str, dict[str, list[Cell]]]:
    """Each cell is the median over the seeds."""
    runs = (run for table in tables for own in table.details.values() for run in own)
    found = [one for run in runs for name, one in run.items() if name == request.matrix]
    if not found or len(found[0]) != len(request.rows):
        raise SettingError(f"There is no matrix {request.matrix!r} with a row for each of `rows`.")
    return {
        row: {name: [[median(one[i][j] for one in found)]] for j, name in enumerate(request.rows)}
        for i, row in enumerate(request.rows)
    }


def _columns(table: Table) -> dict[str, dict[str, Cell]]:
    result: dict[str, dict[str, Cell]] = {name: {**own} for name, own in table.published.items()}
    for column, runs in table.runs.items():
        known = {row: [x for run in runs if (x := run.get(row)) is not None] for row in table.rows}
        result[column] = {row: figures for row, figures in known.items() if figures}
    return result


def _labelled(
    kind: str,
    asked: list[str] | Mapping[str, str | list[str]],
    names: Collection[str],
    further: Collection[str],
) -> dict[str, list[str]]:
    if isinstance(asked, list):
        return {name: [name] for name in matching(kind, asked, names)}
    result = {label: [own] if isinstance(own, str) else own for label, own in asked.items()}
    for name in (name for own in result.values() for name in own):
        if name not in names and name not in further:
            raise SettingError(f"There is no {kind} {name!r}. Choose from: {listing(names, None)}.")
    return result
