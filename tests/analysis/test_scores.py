import numpy as np
import pytest

from whyworld.analysis.scores.forecasts import column_errors, hits, pixel_error, spreads
from whyworld.analysis.scores.recovery import linear_r2, match, mean_correlation, tally

TRUE = np.random.default_rng(0).normal(size=(2000, 3))


def test_mcc_ignores_order_scale_sign_and_spare_variables():
    learned = np.column_stack([np.ones(2000), -5 * TRUE[:, 2], TRUE[:, 0] + 9, TRUE[:, 1]])
    assert match(TRUE, learned).tolist() == [2, 3, 1]
    assert mean_correlation(TRUE, learned, match(TRUE, learned)) == pytest.approx(1)


def test_a_variable_that_was_not_learned_scores_zero():
    learned = TRUE[:, [2, 0]]
    assert mean_correlation(TRUE, learned, match(TRUE, learned)) == pytest.approx(2 / 3)


def test_a_linear_map_undoes_any_mixture_but_not_a_lost_variable():
    mixed = TRUE @ np.triu(np.ones((3, 3))) + 4
    assert linear_r2(TRUE, mixed) == pytest.approx(1)
    assert linear_r2(TRUE, mixed[:, :2]) == pytest.approx(2 / 3, abs=0.01)


def test_tally():
    found, true = np.array([[1, 0, 0, 1, 1, 1, 0], [1, 1, 1, 0, 0, 0, 0]], bool)
    assert tally(found, true)._asdict() == {"right": 1, "missed": 2, "false": 3}


def test_a_missing_record_is_skipped_and_a_missing_forecast_is_not():
    forecast = np.array([[3.0, np.nan, 0], [9, 0, 0]])
    actual = np.array([[0.0, 0, np.nan], [np.nan, 0, np.nan]])
    np.testing.assert_array_equal(column_errors(forecast, actual), [3, np.inf, np.nan])


def test_a_constant_column_has_no_spread():
    values = np.array([[0.1, -1, np.nan], [0.1, 1, np.nan], [0.1, np.nan, np.nan]])
    np.testing.assert_array_equal(spreads(values), [np.nan, 1, np.nan])


def test_the_mean_frame_has_a_pixel_error_of_one_and_hits_need_the_five_nearest():
    frames = np.uint8([[0, 9], [200, 9]])
    assert pixel_error(np.uint8([[100, 9], [100, 9]]), frames) == pytest.approx(1)
    points = np.arange(100.0)[:, None]
    assert hits(points + 2.4, points) == 1 and hits(points + 2.6, points) < 0.06
    assert hits(0 * points, 0 * points) == hits(np.nan * points, points) == 0
