"""ETTh1 (Zhou et al., 2021): the next day of a transformer's loads and oil temperature."""

from pathlib import Path

import numpy as np

import whyworld
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.forecasts.simple import Cases, last_cycle, ridge
from whyworld_benchmarks.forecasts.windows import blinded, outcomes, predicted, windows_of
from whyworld_benchmarks.suite import OURS, Columns, Trial

CONTEXT = 96
DAY = 24
# The usual split: twelve months to fit on, four that are left out here, and four to test on.
_ROWS = ("0:8640", "11520:14400")
_RIDGE = f"ridge on {CONTEXT} lags"


def ett_split(folder: Path) -> tuple[list[Trajectories], list[Trajectories]]:
    """Return the training rows and the test rows."""
    training, test = (whyworld.read(folder / "ETTh1.csv", rows=rows) for rows in _ROWS)
    return [training], [test]


def ett(folder: Path, trial: Trial) -> Columns:
    """Return the MSE over every test window, hour and column, in the training rows' variances."""
    (training,), (test,) = ett_split(folder)
    rows = np.concatenate([one.observations for one in training.episodes])
    usual, steps = np.nanmean(rows, axis=0), range(1, DAY + 1)
    examples, windows = (windows_of([one], CONTEXT + DAY, one.frames) for one in (training, test))
    cases = Cases.of(blinded(windows, CONTEXT), CONTEXT, usual)
    forecasts = {
        OURS: predicted(trial.fit("ETTh1", training), windows, CONTEXT).centre,
        _RIDGE: ridge(Cases.of(examples, CONTEXT, usual), cases, steps, [CONTEXT]),
        "same hour yesterday": last_cycle(cases, steps, np.full(len(usual), DAY)),
    }
    actual, variances = outcomes(windows, CONTEXT), np.nanvar(rows, axis=0)
    errors = {
        name: float(((forecast - actual) ** 2 / variances)[np.isfinite(actual)].mean())
        for name, forecast in forecasts.items()
    }
    return {
        name: {f"MSE, next {DAY} h": error, "ratio to ridge": error / errors[_RIDGE]}
        for name, error in errors.items()
    }
