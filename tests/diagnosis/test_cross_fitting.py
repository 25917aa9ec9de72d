"""The splines that mend a law's misfit, and the shift that stands in for a fit per run."""

import numpy as np
import pytest

from whyworld.diagnosis.cross_fitting import fit_curves, left_out_shift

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


@pytest.mark.parametrize("depth", [0, 1])
def test_a_curve_is_kept_only_for_a_kink_and_follows_it(depth):
    random = np.random.default_rng(0)
    features = random.uniform(-1, 1, (len(FOLDS), 2))
    errors = depth * np.abs(features[:, 1]) + 0.5 * random.normal(size=len(FOLDS))
    curves, rest = fit_curves(
        features, np.array([False, True]), errors, np.ones(len(FOLDS)), FOLDS, 0.3
    )
    assert rest.std() == pytest.approx(0.5, abs=0.02)
    assert curves.shape[-1] == 12 * depth and not curves[0, 1].any()
    np.testing.assert_allclose(curves[1, 1], np.abs(curves[1, 0]), atol=0.15)
