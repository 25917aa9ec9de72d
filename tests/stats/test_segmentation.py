"""Each segmentation agrees with a search of every possibility."""

from itertools import combinations_with_replacement, groupby, product

import numpy as np
import pytest

from whyworld.stats.segmentation import (
    best_run,
    cheapest_path,
    ramp_foot,
    run_lengths,
    runs,
    two_state_path,
)

BINS = np.arange(40)


@pytest.mark.parametrize("rows", range(7))
def test_runs_are_the_groups_of_true_flags(rows):
    for flags in product((False, True), repeat=rows):
        groups = [(flag, len([*own])) for flag, own in groupby(flags)]
        stops = np.cumsum([size for _, size in groups])
        spans = [[end - size, end] for (flag, size), end in zip(groups, stops, strict=True) if flag]
        lengths = [flag * size for flag, size in groups for _ in range(size)]
        assert runs(np.array(flags, bool)).tolist() == spans
        assert run_lengths(np.array(flags, bool)).tolist() == lengths


@pytest.mark.parametrize("switch", [0, 0.5, 2, 100])
@pytest.mark.parametrize("rows", [1, 2, 9])
def test_the_two_state_path_is_the_best_of_all_paths(rows, switch):
    paths = np.array([*product((False, True), repeat=rows)])
    for odds in np.random.default_rng(0).normal(size=(30, rows)):
        merits = paths @ odds - switch * np.diff(paths).sum(axis=1)
        assert two_state_path(odds, switch).tolist() == paths[merits.argmax()].tolist()


def test_the_best_run_has_the_largest_sum_and_may_be_empty():
    for odds in np.random.default_rng(0).normal(size=(50, 12)):
        best = max(odds[a:b].sum() for a, b in combinations_with_replacement(range(13), 2))
        flags = best_run(odds)
        assert len(runs(flags)) == 1 and odds[flags].sum() == pytest.approx(best)
    assert not best_run(-np.ones(5)).any()


def foot(means, seed):
    """Bins differ in weight, and one is empty."""
    random = np.random.default_rng(seed)
    weights = random.integers(50, 150, len(BINS)) * (BINS != 25.0)
    return ramp_foot(weights * means + np.sqrt(weights) * random.normal(size=len(BINS)), weights)


@pytest.mark.parametrize("start", [0, 10, 20])
def test_a_ramp_is_traced_to_its_foot(start):
    for seed in range(10):
        assert foot(0.15 * (BINS + 1 - start).clip(0), seed) == pytest.approx(start, abs=2)


@pytest.mark.parametrize(
    "means",
    [0 * BINS, 1 + 0 * BINS, 2 * (BINS >= 10), (BINS - 10).clip(0, 4)],
    ids=["nothing", "constant", "step", "step with a lag"],
)
def test_what_is_no_ramp_has_no_foot(means):
    assert [foot(means, seed) for seed in range(10)] == [None] * 10


def test_the_cheapest_path_agrees_with_the_two_state_path_in_each_sequence():
    odds = np.random.default_rng(0).normal(size=(2, 200))
    costs = np.column_stack([odds.ravel(), np.zeros(odds.size)])
    expected = np.concatenate([two_state_path(sequence, 2.0) for sequence in odds])
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(cheapest_path(costs, np.repeat([0, 1], 200), 2.0), expected)
