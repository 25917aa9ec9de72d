"""The shift that stands in for fitting a model once per run."""

import numpy as np
import pytest

from whyworld.diagnosis.jackknife import left_out_shift

RUNS, ROWS = 6, 1000
FOLDS = np.arange(RUNS).repeat(ROWS)


def run_means(values):
    return values.reshape(RUNS, ROWS).mean(axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_runs_that_are_alike_gain_next_to_nothing(seed):
    random = np.random.default_rng(seed)
    inputs, noise = random.normal(size=(len(FOLDS), 3)), random.normal(size=len(FOLDS))
    assert left_out_shift(inputs, noise, FOLDS).std() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_run_on_its_own_ground_errs_more_when_left_out(seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(RUNS, 3))[FOLDS] + 0.3 * random.normal(size=(len(FOLDS), 3))
    residuals = 0.3 * random.normal(size=RUNS)[FOLDS] + random.normal(size=len(FOLDS))
    shifted = residuals + left_out_shift(inputs, residuals, FOLDS)
    assert np.linalg.norm(run_means(shifted)) > 1.3 * np.linalg.norm(run_means(residuals))
