import numpy as np
import pytest
from scipy.special import expit

from whyworld.stats.curvature import pairwise_gain, smooth_gain
from whyworld.stats.significance import (
    discovery_threshold,
    log_odds_of_effect,
    surprisal,
    variance_inflation,
)


def mixture(seed, tests=4000):
    random = np.random.default_rng(seed)
    is_real = random.random(tests) < 0.1
    statistics = (random.normal(size=tests) + is_real * random.normal(0, 4, tests)) ** 2
    return surprisal(statistics, 1.0), is_real


def test_surprisal_is_exact_where_it_can_be_and_keeps_rising_beyond():
    assert surprisal(np.array(3.841), 1.0) == pytest.approx(-np.log(0.05), abs=1e-3)
    assert (np.diff(surprisal(np.geomspace(1, 1e7, 200), 3.0)) >= 0).all()
    assert np.isfinite(surprisal(np.array(1e7), 3.0))


def test_the_share_of_false_discoveries_is_about_the_rate_asked_for():
    shares = []
    for seed in range(10):
        surprisals, is_real = mixture(seed)
        shares.append(np.mean(~is_real[surprisals >= discovery_threshold(surprisals, 0.1)]))
    assert 0.06 < np.mean(shares) < 0.11


@pytest.mark.parametrize(("low", "high"), [(0.2, 0.5), (0.5, 0.9), (0.9, 1)])
def test_the_odds_of_an_effect_are_calibrated(low, high):
    surprisals, is_real = mixture(0, 40_000)
    chances = expit(log_odds_of_effect(surprisals))
    among = (low < chances) & (chances <= high)
    assert is_real[among].mean() == pytest.approx(chances[among].mean(), abs=0.1)


def test_scores_that_last_vary_more_than_independent_ones():
    white = np.random.default_rng(0).normal(size=(4800, 20))
    expected = np.full(20, 4800.0)
    assert variance_inflation(white, expected).mean() < 1.1
    assert 6 < variance_inflation(white[:480].repeat(10, axis=0), expected).mean() < 11


@pytest.mark.parametrize("gain", [smooth_gain, pairwise_gain])
def test_a_curve_in_the_errors_shows_and_noise_does_not(gain):
    random = np.random.default_rng(0)
    inputs, noise = random.normal(size=(4000, 4)), random.normal(size=4000)
    assert gain(inputs, noise, 0.0) < 0.005
    assert gain(inputs, noise + np.abs(inputs[:, 1] - inputs[:, 2]) - 1.13, 0.0) > 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_curve_shows_though_only_one_row_in_400_is_on_it(seed):
    random = np.random.default_rng(seed)
    inputs, noise = random.normal(size=(100_000, 4)), random.normal(0, 1e-4, 100_000)
    bounces = np.maximum(inputs[:, 0] + inputs[:, 1] - 4, 0)
    assert smooth_gain(inputs, noise + bounces, 0.0) > 0.02


def test_a_line_in_the_errors_is_no_curve():
    random = np.random.default_rng(0)
    inputs, noise = random.normal(size=(4000, 12)), random.normal(size=4000)
    assert smooth_gain(inputs, noise + 0.2 * inputs.sum(axis=1), 0.0) == 0
