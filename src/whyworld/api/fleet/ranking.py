"""A fleet's results as one table, with the worst machine first."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from whyworld.api.fleet.jobs import Verb
from whyworld.core.storage.files import REPORT_SUFFIXES, PathLike, check_output
from whyworld.core.storage.tables import write_csv
from whyworld.data.columns.names import natural_order
from whyworld.report.diagnosis_text import changed_names
from whyworld.report.html import save_page
from whyworld.report.summaries import fleet_page
from whyworld.report.text import counted, lines, listing, table

Row = dict[str, Any]
FAILED = "failed"
NO_DATA = "no data"
# A known fault is more urgent than a machine that could not be judged.
_WORST_FIRST = ("changed", "wrong", FAILED, "cannot tell", NO_DATA, "fitted", "unchanged", "right")
# A screenful. The files have every machine.
_MOST_SHOWN = 40


@dataclass(frozen=True, repr=False)
class Ranking:
    """A ranking has an entry for each machine, worst first. The fields are `to_dict`'s keys."""

    verb: Verb
    machines: list[Row]
    reused: int
    """How many results were those of an earlier run."""

    def to_dict(self) -> dict[str, Any]:
        """Return the entries as plain values that JSON can hold."""
        return dict(vars(self))

    def to_frame(self) -> pd.DataFrame:
        """Return a table with a line for each machine."""
        return pd.DataFrame(self.machines).convert_dtypes()

    def to_html(self) -> str:
        """Return the table as a page, which needs nothing beside it."""
        return fleet_page(self.verb, self.machines, _VERBS[self.verb].keys)

    def save(self, path: PathLike) -> None:
        """Write the page as .html, or the table as .csv, in which no name passes for a formula."""
        path = check_output(path, [".csv", *REPORT_SUFFIXES])
        if path.suffix.lower() == ".csv":
            write_csv(path, self.to_frame())
        else:
            save_page(path, self.to_html())

    def __str__(self) -> str:
        counts = Counter(row["verdict"] for row in self.machines)
        tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
        shown, keys = self.machines[:_MOST_SHOWN], ("machine", "verdict", *_VERBS[self.verb].keys)
        hidden = len(self.machines) - len(shown)
        errors = [f"{row['machine']}: {row['error']}" for row in shown if row["error"]]
        return lines(
            f"{counted(len(self.machines), 'machine')}: {tally}.",
            "",
            *table([key.replace("_", " ") for key in keys], ([*map(r.get, keys)] for r in shown)),
            *[f"... and {hidden:,} more, which {self.verb}.csv and --json list"] * bool(hidden),
            *[""] * bool(errors),
            *errors,
        )

    __repr__ = __str__


def entry(verb: Verb, machine: str, model: str | None, result: Mapping[str, Any]) -> Row:
    """Return the entry of a machine that has a result."""
    verdict, *figures = _VERBS[verb].figures(result)
    own = dict(zip(_VERBS[verb].keys, figures, strict=True))
    return {"machine": machine, "verdict": verdict, **own, "model": model, "error": None}


def lacking(verb: Verb, machine: str, model: str | None, verdict: str, error: str | None) -> Row:
    """Return the entry of a machine that has none."""
    blanks = dict.fromkeys(_VERBS[verb].keys)
    return {"machine": machine, "verdict": verdict, **blanks, "model": model, "error": error}


def ranked(verb: Verb, rows: Iterable[Row], reused: int) -> Ranking:
    """Return the entries in order of their verdicts, and within one by how bad they are."""

    def place(row: Row) -> tuple[int, float, list[str]]:
        badness = sum(row[key] or 0 for key in _VERBS[verb].bad)
        return _WORST_FIRST.index(row["verdict"]), -badness, natural_order(row["machine"])

    return Ranking(verb, sorted(rows, key=place), reused)


def _of_fit(model: Mapping[str, Any]) -> tuple[Any, ...]:
    return "fitted", model["frames"], len(model["variables"]), len(model["warnings"])


def _of_diagnosis(diagnosis: Mapping[str, Any]) -> tuple[Any, ...]:
    mechanisms = diagnosis["mechanisms"]
    score = max((one["score"] for one in mechanisms if one["score"] is not None), default=None)
    changed = changed_names(mechanisms)
    onset = next((one["onset"] for one in mechanisms if one["changed"]), None)
    return diagnosis["verdict"], score, listing(changed) if changed else None, onset


def _of_backtest(backtest: Mapping[str, Any]) -> tuple[Any, ...]:
    ours = backtest["detectors"][0]
    alarms, missed = ours["false_alarms"], backtest["faulty"] - ours["caught"]
    counts = backtest["healthy"], alarms, backtest["faulty"], missed, ours["culprit_first"]
    return "wrong" if alarms or missed else "right", *counts


class _Summary(NamedTuple):
    figures: Callable[[Mapping[str, Any]], tuple[Any, ...]]
    """From a result to its verdict, and then the value of each key."""
    keys: tuple[str, ...]
    bad: tuple[str, ...]
    """The keys whose sum says how bad a machine is."""


_VERBS = {
    "fit": _Summary(_of_fit, ("frames", "variables", "warnings"), ("warnings",)),
    "diagnose": _Summary(_of_diagnosis, ("score", "changed", "onset"), ("score",)),
    "backtest": _Summary(
        _of_backtest,
        ("healthy", "false_alarms", "faulty", "missed", "culprit_first"),
        ("false_alarms", "missed"),
    ),
}
