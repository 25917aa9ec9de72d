"""One CSV log and one ten times as long, each with a change in its last hundredth."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import whyworld
from whyworld_benchmarks.scale.commands import Run, fit_options, run_verb, scratch
from whyworld_benchmarks.scale.plant import ACTIONS, CHANGED_SHARE, Plant
from whyworld_benchmarks.scale.settings import ScaleSettings
from whyworld_benchmarks.suite import Columns, Trial
from whyworld_benchmarks.table import Figures

_VARIABLES = 8
_TIMES = 10
_FRESH_ROWS = 20_000
_HORIZON = 10


class _Log(NamedTuple):
    plant: Plant
    onset: int
    path: Path
    model: Path
    trial: Trial

    @property
    def worn(self) -> str:
        return self.plant.names[self.plant.worn]

    def run(self, *words: object) -> Run:
        """Run a verb. The first finds no compiled programs in its cache."""
        return run_verb(*words, cache=self.path.with_name("cache"))

    def fit(self, *options: str) -> Run:
        usual = f"--actions={','.join(ACTIONS)}", "--json", *fit_options(self.trial)
        return self.run("fit", self.path, "-o", self.model, *usual, *options)


@contextmanager
def _logged(trial: Trial, rows: int) -> Iterator[_Log]:
    plant = Plant.draw(_VARIABLES, np.random.default_rng(trial.seed))
    with scratch(trial) as folder:
        onset = round((1 - CHANGED_SHARE) * rows)
        plant.write(folder / "log.csv", rows, onset, np.random.default_rng([trial.seed, rows]))
        yield _Log(plant, onset, folder / "log.csv", folder / "model.safetensors", trial)


def rows(own: ScaleSettings, trial: Trial) -> Columns:
    """The fit is not told of the change, and the same log is then diagnosed."""
    sizes = own.rows // _TIMES, own.rows
    short, long = (trial.remembered(f"{n} rows", partial(_measure, trial, n)) for n in sizes)
    ratios = {row: round(long[row] / short[row], 1) for row in long if row.endswith("seconds")}
    return {f"{sizes[0]:,} rows": short, f"{sizes[1]:,} rows": long, "ratio": ratios}


def _measure(trial: Trial, rows: int) -> dict[str, Any]:
    with _logged(trial, rows) as log:
        figures = log.fit().figures("fit")
        diagnosis = log.run("diagnose", log.model, log.path, "--json")
        figures |= diagnosis.figures("diagnose")
        figures |= log.run("evaluate", log.model, log.path).figures("evaluate")
        codes = log.path.with_suffix(".npz")
        figures |= log.run("encode", log.model, log.path, "-o", codes).figures("encode")
        figures |= log.run("inspect", log.path).figures("inspect")
        return figures | _accuracy(log) | _found(log, diagnosis.json()["mechanisms"])


def _accuracy(log: _Log) -> Figures:
    model, true = whyworld.load(log.model), log.plant.edges
    found = {(one["from"], one["to"]) for one in model.graph().edges if one["from"] != one["to"]}
    fresh = log.path.with_name("fresh.csv")
    log.plant.write(fresh, _FRESH_ROWS, _FRESH_ROWS, np.random.default_rng([log.trial.seed, 0]))
    return {
        "edge F1": 2 * len(found & true) / (len(found) + len(true)),
        "forecast error": model.evaluate(fresh, horizon=_HORIZON).forecasts[0]["model"],
    }


def _found(log: _Log, mechanisms: list[dict[str, Any]]) -> Figures:
    onsets = {one["variable"]: one["onset"] for one in mechanisms if one["changed"]}
    onset = onsets.pop(log.worn, None)
    return {
        "changed mechanism named": float(onset is not None),
        "others named": len(onsets),
        "onset, rows off": None if onset is None else abs(onset - log.onset),
    }


def phases(own: ScaleSettings, trial: Trial) -> Columns:
    """The last hundredth as an environment: named by a column, or left for `fit` to find."""
    with _logged(trial, own.rows) as log:
        figures = log.fit("--environment=phase").figures("fit with labels")
        changes = whyworld.load(log.model).graph().changes["worn"]
        figures |= {"with labels, only the changed mechanism differs": float(changes == [log.worn])}
        figures |= (fit := log.fit("--environment=auto")).figures("fit without")
        _, *rare = fit.json()["regimes"]
        starts = [stretch["start"] for one in rare for stretch in one["stretches"]]
        figures |= {
            "without, regimes found, of 2": 1 + len(rare),
            "without, onset, rows off": abs(min(starts) - log.onset) if starts else None,
        }
    return {f"{own.rows:,} rows": figures}
