"""What a suite is asked for, and what it gives back."""

import json
import math
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, Self

from whyworld.core.errors import SettingError
from whyworld.core.settings import Effort
from whyworld.core.storage.files import PathLike, check_output, replacing
from whyworld.report.text import lines, listing, table
from whyworld_benchmarks.workspace import Workspace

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
    suite: str
    workspace: Workspace

    def refuse_a_path(self) -> None:
        if self.path is not None:
            raise SettingError("This benchmark simulates its data. Leave out the path.")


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

    details: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    """Like `runs`, for what is more than one number, such as a matrix."""
    suite: str = ""
    effort: Effort = "normal"
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that differ from the defaults."""
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> list[str]:
        every = (row for runs in self.runs.values() for run in runs for row in run)
        return list(dict.fromkeys(every))

    def to_dict(self) -> dict[str, Any]:
        # JSON has no infinity, and a run that blew up must not pass for one that was not made.
        infinite = [
            [column, place, row, int(math.copysign(1, figure))]
            for column, runs in self.runs.items()
            for place, run in enumerate(runs)
            for row, figure in run.items()
            if figure is not None and math.isinf(figure)
        ]
        return _finite({**vars(self), "infinite": infinite})

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        runs = {column: [*map(dict, own)] for column, own in content["runs"].items()}
        for column, place, row, sign in content.get("infinite", ()):
            runs[column][place][row] = sign * math.inf
        known = {one.name: content[one.name] for one in fields(cls) if one.name in content}
        return replace(cls(**known), runs=runs)

    def save(self, path: PathLike) -> None:
        """Write `to_dict` as a .json file."""
        text = json.dumps(self.to_dict(), indent=1, ensure_ascii=False, allow_nan=False)
        with replacing(check_output(path, [".json"])) as file:
            file.write(f"{text}\n".encode())

    def __str__(self) -> str:
        rows = [
            (
                name,
                *(figures.get(name) for figures in self.published.values()),
                *(summary([run.get(name) for run in runs]) for runs in self.runs.values()),
            )
            for name in self.rows
        ]
        seeds = ", ".join(map(str, self.seeds))
        return lines(
            self.title,
            f"Median (lowest to highest) over seeds {seeds}.",
            "",
            *table(("", *self.published, *self.runs), rows),
            *(["", *self.notes] if self.notes else []),
        )


def command(plan: Plan, settings: Mapping[str, Any]) -> str:
    """What to type to measure it again."""
    # One seed needs a comma, or it is taken for a count.
    seeds = ",".join(map(str, plan.seeds)) + "," * (len(plan.seeds) == 1)
    words = ["whyworld", "benchmark", plan.suite, *["PATH"] * bool(plan.path), "--seeds", seeds]
    words += ["--methods", ",".join(plan.methods)] if plan.methods else []
    words += ["--effort", plan.effort] if plan.effort != "normal" else []
    words += [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    return shlex.join(words)


def matching(kind: str, patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    """The names that any of these names or globs stand for, in the order of the patterns."""
    names, result = list(names), []
    for pattern in patterns:
        found = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not found:
            known = listing(filter(None, names), None)
            raise SettingError(f"There is no {kind} {pattern!r}. Choose from: {known}.")
        result += found
    return list(dict.fromkeys(result))


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(one) for one in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _digits(figure: float) -> str:
    return f"{figure:,.0f}" if 1e4 <= abs(figure) < 1e7 else f"{figure:.4g}"


def summary(figures: Sequence[float | None], digits: Callable[[float], str] = _digits) -> str:
    known = [figure for figure in figures if figure is not None]
    if not known:
        return "not applicable"
    middle, lowest, highest = (digits(pick(known)) for pick in (median, min, max))
    return middle if lowest == highest else f"{middle} ({lowest} to {highest})"
