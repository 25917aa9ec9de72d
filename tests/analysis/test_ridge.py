import numpy as np
import pytest

from whyworld.analysis.cases import cut_cases, persistence
from whyworld.analysis.intervals import Intervals, _unevenness
from whyworld.analysis.ridge import Ridge, fit_ridges
from whyworld.data.windows import Series


def lagging(seed, gain, environment=0):
    """The action shows two frames later than is usual."""
    actions = np.random.default_rng(seed).normal(size=(300, 1))
    values = np.zeros((300, 1))
    for t in range(2, 299):
        values[t + 1] = 0.8 * values[t] + gain * actions[t - 2]
    return Series(values, actions, environment)


def worst_error(ridge, series):
    cases, future = cut_cases([series], ridge.context, 20, most=50)
    return np.abs(ridge.forecast(cases) - future).max()


def test_ridge_finds_its_lags_and_each_environments_law():
    ridges = fit_ridges([lagging(0, 1), lagging(1, -1, 1)], [lagging(2, 1), lagging(3, -1, 1)], 2)
    ridge = ridges[-1].extend([lagging(4, 3, 2)])
    for environment, gain in enumerate((1, -1, 3)):
        assert worst_error(ridge, lagging(9, gain, environment)) < 1e-3


def test_a_coarse_ridge_forecasts_every_frame():
    actions = np.random.default_rng(0).normal(size=(100, 1))
    integral = Series(np.cumsum(actions, axis=0) - actions, actions, 0)
    ridge = Ridge(np.array([[[0.0], [0], [0], [3], [0]]]), step=3, lags=2, penalty=0, horizon=9)
    assert worst_error(ridge, integral) < 1e-9


def test_no_case_crosses_an_episode():
    series = [Series(np.full((n, 1), float(n)), np.zeros((n, 0)), 0) for n in (4, 7, 9)]
    cases, future = cut_cases(series, 2, 3, most=100)
    assert len(future) == 3 + 5
    np.testing.assert_array_equal(persistence(cases), future)


def test_intervals_grow_past_what_was_measured_but_not_for_ever():
    widths = Intervals(np.array([1, 5]), np.array([[[0.1], [0.5]]])).half_widths(0, 1000)[:, 0]
    assert widths[[0, 2, 4, 9]] == pytest.approx([0.1, 0.3, 0.5, 1.0])
    assert 2 < widths[-1] < 3


def test_coverage_is_less_sure_where_some_runs_are_much_harder():
    errors = np.abs(np.random.default_rng(0).normal(size=(256, 1, 4)))
    hardness = np.repeat([1, 1, 1, 1, 1, 1, 4, 4], 32)[:, None, None]
    assert _unevenness(errors) < 0.015 < 0.04 < _unevenness(errors * hardness)
