"""Every real recording: held-out errors against the best simple forecaster's, and coverage."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

import whyworld
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.forecasts.ett import CONTEXT, DAY, ett_split
from whyworld_benchmarks.forecasts.identification import read_run
from whyworld_benchmarks.forecasts.simple import Cases, best_periods, last_cycle, ridge
from whyworld_benchmarks.forecasts.windows import (
    Ahead,
    Forecast,
    blinded,
    outcomes,
    predicted,
    windows_of,
)
from whyworld_benchmarks.pendulum import forecast_split
from whyworld_benchmarks.recordings.crazypad import AIRBORNE
from whyworld_benchmarks.recordings.faults import OPTIONS
from whyworld_benchmarks.recordings.pendulum import PENDULUM_COLUMNS
from whyworld_benchmarks.recordings.tclab import tclab_split
from whyworld_benchmarks.recordings.tep import TEP_COLUMNS, normal_run
from whyworld_benchmarks.runs import by_file, episodes_of, subset
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

Split = tuple[list[Trajectories], list[Trajectories]]
"""It has the runs to fit on, and then those to forecast."""

_TEST_WINDOWS = 1024
# Over ten for each of the most features that the ridge may have.
_TRAINING_WINDOWS = 10_000
_HOLD_OUT_ONE_IN = 4


class RecordingSet(NamedTuple):
    """A set says where its recordings lie, how they are split, and how far they are forecast."""

    folder: str
    split: Callable[[Path], Split]
    context: int
    """Every forecaster gets this many frames, which span a cycle where a run has several."""
    horizon: int


def _normal(folder: Path, **options: Any) -> Split:
    """Every fourth run is held out, from the last. Of a single run, the last quarter is."""
    runs = by_file(whyworld.read(folder / "normal", **options), "normal")
    if len(runs) > 1:
        unseen = runs[::-_HOLD_OUT_ONE_IN]
        return [run for run in runs if run not in unseen], unseen
    (run,) = runs
    cut = run.frames - run.frames // _HOLD_OUT_ONE_IN
    starts = np.cumsum([0, *map(len, run.episodes)]).tolist()
    pairs = [(one, max(cut - start, 0)) for one, start in zip(run.episodes, starts, strict=False)]
    before = (one.cut(0, at) for one, at in pairs if at)
    after = (one.cut(at, len(one)) for one, at in pairs if at < len(one))
    return [subset(run, before)], [subset(run, after)]


def _fault_set(name: str, context: int, horizon: int) -> RecordingSet:
    split = partial(_normal, **OPTIONS[name])
    return RecordingSet(f"faults/{name}", split, context, horizon)


def _tep(folder: Path) -> Split:
    return [normal_run(folder)], [whyworld.read(folder / "d00_te.dat", **TEP_COLUMNS)]


def _pendulum(folder: Path) -> Split:
    return forecast_split(whyworld.read(folder / "builds/A0", **PENDULUM_COLUMNS))


def _official(test: str, folder: Path) -> Split:
    return [read_run(folder, "train")], [read_run(folder, test)]


SETS = {
    "air_handler": _fault_set("air_handler", 120, 30),
    "alfa": _fault_set("alfa", 60, 20),
    "hydraulic": _fault_set("hydraulic", 120, 30),
    "petshop": _fault_set("petshop", 24, 12),
    "tep": RecordingSet("tep", _tep, 50, 10),
    "tclab": RecordingSet("tclab", tclab_split, 120, 60),
    "crazypad": RecordingSet("crazypad/flights", partial(_normal, **AIRBORNE), 100, 50),
    "pendulum": RecordingSet("double_pendulum", _pendulum, 100, 250),
    "ett": RecordingSet("forecasts/ett", ett_split, CONTEXT, DAY),
    "emps": RecordingSet("forecasts/emps", partial(_official, "test"), 100, 100),
    "tanks": RecordingSet("forecasts/tanks", partial(_official, "test"), 50, 50),
    "silverbox": RecordingSet("forecasts/silverbox", partial(_official, "test_multisine"), 50, 50),
}


def held_out(recordings: RecordingSet, folder: Path, trial: Trial) -> Columns:
    """Return each forecaster's error at one step and at the horizon, and our intervals' coverage.

    An error is the mean over the columns of the RMSE, in the column's sd over all the runs.
    """
    (training, unseen), (_, _, context, horizon) = recordings.split(folder), recordings
    windows = windows_of(unseen, context + horizon, _TEST_WINDOWS)
    model = trial.fit(recordings.folder, training[0] if len(training) == 1 else training)
    ours, actual = predicted(model, windows, context), outcomes(windows, context)
    schema = windows.schema
    rows = np.concatenate([one.observations for one in episodes_of([*training, *unseen])])
    spreads = np.ma.masked_invalid(rows).std(axis=0).filled(0)
    # The code of a label has no error to speak of.
    scored = (spreads > 0) & ~np.isin(schema.observations, list(schema.labels))
    actual[:, :, ~scored] = np.nan
    columns: Columns = {OURS: {}}
    for step in (1, horizon):
        forecasts = _simple_forecasts(training, windows, context, step)
        errors = {
            name: mean_error(misses(one, actual[:, [step - 1]], schema.periods), spreads)
            for name, one in {OURS: ours.centre[:, [step - 1]], **forecasts}.items()
        }
        for name, error in errors.items():
            columns.setdefault(name, {})[f"error (sd), {step} ahead"] = error
        best = min(errors[name] for name in forecasts)
        columns[OURS][f"ratio to the best of the others, {step} ahead"] = errors[OURS] / best
    columns[OURS] |= coverage(ours, actual, schema.periods)
    return columns


def misses(forecast: Ahead, actual: Ahead, periods: Float[np.ndarray, " column"] | None) -> Ahead:
    """Return the errors, of angles the short way round.

    They are blank where nothing was recorded, and infinite where nothing was forecast.
    """
    errors = forecast - actual
    if periods is not None:
        turns = np.round(errors / np.where(periods > 0, periods, np.inf))
        errors = errors - turns * periods
    return np.where(np.isnan(errors) & np.isfinite(actual), np.inf, errors)


def mean_error(errors: Ahead, spreads: Float[np.ndarray, " column"]) -> float:
    """Return the mean RMSE in sd, over the columns that have any error."""
    known = ~np.isnan(errors).all(axis=(0, 1))
    return float(np.mean(np.sqrt(np.nanmean(errors[..., known] ** 2, (0, 1))) / spreads[known]))


def coverage(
    forecast: Forecast, actual: Ahead, periods: Float[np.ndarray, " column"] | None
) -> Figures:
    """Return how often the intervals hold what was recorded, pooled over windows and columns."""
    nearest = forecast.centre - misses(forecast.centre, actual, periods)
    inside = (forecast.lower <= nearest) & (nearest <= forecast.upper)
    inside, horizon = np.where(np.isfinite(actual), inside, np.nan), actual.shape[1]
    parts = {f"1 to {horizon}": inside, "1": inside[:, 0], f"{horizon}": inside[:, -1]}
    return {
        f"90% intervals cover (%), {ahead} ahead": 100 * float(np.nanmean(part))
        for ahead, part in parts.items()
    }


def _simple_forecasts(
    training: Sequence[Trajectories], windows: Trajectories, context: int, step: int
) -> dict[str, Ahead]:
    rows = np.concatenate([one.observations for one in episodes_of(training)])
    usual = np.ma.masked_invalid(rows).mean(axis=0).filled(0)
    examples = Cases.of(windows_of(training, context + step, _TRAINING_WINDOWS), context, usual)
    cases = Cases.of(blinded(windows, context), context, usual)
    lags = sorted({*(2**power for power in range(context.bit_length() - 1)), context})
    return {
        "persistence": last_cycle(cases, [step], np.ones(len(usual), int)),
        "last cycle": last_cycle(cases, [step], best_periods(examples, step)),
        "ridge": ridge(examples, cases, [step], lags),
    }
