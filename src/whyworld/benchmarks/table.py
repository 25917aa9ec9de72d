"""What a suite is asked for, and what it gives back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from whyworld.api.text import lines, table
from whyworld.spec.settings import Effort

REPORTED_SEEDS = (101, 102, 103)
"""Defaults were chosen on seeds below 100."""

Figures = dict[str, float | None]
"""One column of one seed, by the name of the row."""


class Plan(NamedTuple):
    path: Path | None
    seeds: Sequence[int]
    methods: Sequence[str] | None
    effort: Effort
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    seeds: Sequence[int]
    runs: Mapping[str, Sequence[Mapping[str, float | None]]]
    """Per column, each seed's figures by name. None is a figure that does not apply."""
    published: Mapping[str, Mapping[str, str]]
    """Other people's figures, as further columns."""
    notes: Sequence[str] = ()
    """What was left out, and why."""

    def to_dict(self) -> dict[str, Any]:
        runs = {
            column: [{row: _finite(figure) for row, figure in run.items()} for run in own]
            for column, own in self.runs.items()
        }
        return {**vars(self), "runs": runs}

    def __str__(self) -> str:
        names = dict.fromkeys(name for runs in self.runs.values() for name in runs[0])
        rows = [
            (
                name,
                *(figures.get(name) for figures in self.published.values()),
                *(_summary([run.get(name) for run in runs]) for runs in self.runs.values()),
            )
            for name in names
        ]
        seeds = ", ".join(map(str, self.seeds))
        return lines(
            self.title,
            f"Median (lowest to highest) over seeds {seeds}.",
            "",
            *table(("", *self.published, *self.runs), rows),
            *(["", *self.notes] if self.notes else []),
        )


def _finite(figure: float | None) -> float | None:
    """JSON has no infinity."""
    return figure if figure is not None and math.isfinite(figure) else None


def _summary(figures: Sequence[float | None]) -> str:
    known = [figure for figure in figures if figure is not None]
    if not known:
        return "not applicable"
    middle, lowest, highest = (_digits(pick(known)) for pick in (median, min, max))
    return middle if lowest == highest else f"{middle} ({lowest} to {highest})"


def _digits(figure: float) -> str:
    return f"{figure:,.0f}" if 1e4 <= abs(figure) < 1e7 else f"{figure:.4g}"
