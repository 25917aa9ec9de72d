"""Forward selection finds the inputs that matter on rows that it was not fitted to."""

import numpy as np
import pytest

from whyworld.stats.selection import (
    Moments,
    fold_grams,
    forward_selection,
    left_out_coefficients,
    stepwise,
)

ROWS = 500
FOLDS = np.arange(ROWS) // 100


@pytest.fixture
def columns():
    """These are twenty inputs and a column of noise, all independent."""
    table = np.random.default_rng(0).normal(size=(ROWS, 21))
    return table[:, :-1], table[:, -1]


def select(inputs, target, folds=FOLDS, most=10, least_gain=0.02):
    return forward_selection(inputs, target, folds, most=most, least_gain=least_gain)


def test_left_out_coefficients_are_those_of_least_squares_without_the_fold(columns):
    inputs, noise = columns
    table = np.column_stack([np.ones(ROWS), inputs[:, :3], 2 + inputs[:, 0] + noise])
    folds = np.random.default_rng(1).choice([7, 2, 40], ROWS)
    expected = [
        np.linalg.lstsq(table[folds != fold, :-1], table[folds != fold, -1])[0]
        for fold in (2, 7, 40)
    ]
    np.testing.assert_allclose(left_out_coefficients(fold_grams(table, folds)), expected, atol=1e-4)


def test_the_true_inputs_are_chosen_strongest_first_up_to_the_limit(columns):
    inputs, noise = columns
    target = 5 + inputs[:, [3, 17, 8]] @ [4, -2, 0.5] + noise
    assert select(inputs, target) == [3, 17, 8]
    assert select(inputs, target, most=2) == [3, 17]
    assert select(inputs, target, most=0) == []
    assert select(inputs, target, least_gain=0.5) == [3, 17]


def test_noise_and_a_constant_need_no_inputs(columns):
    inputs, noise = columns
    assert select(inputs, noise) == []
    assert select(inputs, np.ones(ROWS)) == []


def test_an_exact_fit_takes_no_copy_and_no_constant(columns):
    inputs = np.column_stack([columns[0], columns[0][:, 4], np.ones(ROWS)])
    assert select(inputs, 3 * inputs[:, 4]) in ([4], [20])


def test_every_input_may_be_needed_or_there_may_be_none(columns):
    inputs = columns[0][:, :2]
    assert select(inputs, inputs @ [1, 2]) == [1, 0]
    assert select(inputs[:, :0], columns[1]) == []


def test_a_relation_within_one_fold_alone_is_not_chosen(columns):
    inputs, noise = columns
    target = noise + 3 * inputs[:, 0] * (FOLDS == 0)
    assert select(inputs, target) == []
    assert select(inputs, target, folds=np.arange(ROWS) % 5) == [0]


def test_one_fold_confirms_nothing(columns):
    assert select(columns[0], columns[0][:, 0], folds=0 * FOLDS) == []


def test_a_subset_fit_foretells_what_refitting_would_gain_and_lose(columns):
    inputs, noise = columns
    target, weights, chosen = inputs[:, :4] @ [1, 2, 3, 4] + noise, 1 + noise**2, [2, 0]

    def error(subset):
        root = np.sqrt(weights)
        return np.linalg.lstsq(inputs[:, subset] * root[:, None], target * root)[1][0]

    fit = Moments.of_rows(inputs, target, weights).fit(chosen)
    assert fit.error == pytest.approx(error(chosen))
    assert fit.gains[:4] == pytest.approx(
        [0, fit.error - error([*chosen, 1]), 0, fit.error - error([*chosen, 3])]
    )
    assert fit.losses == pytest.approx([error([0]) - fit.error, error([2]) - fit.error])


def test_stepwise_regression_drops_a_stand_in_once_it_has_the_causes(columns):
    inputs, noise = columns
    target = inputs[:, 0] + inputs[:, 1]
    inputs = np.column_stack([inputs[:, :2], target + 0.5 * noise])

    def rule(fit):
        if fit.gains.max() > 1:
            return int(fit.gains.argmax())
        return fit.chosen[fit.losses.argmin()] if fit.losses.min() < 1 else None

    moments = Moments.of_gram(inputs.T @ inputs, target @ inputs, target @ target)
    assert stepwise(moments, rule, steps=1).chosen == [2]
    assert sorted(stepwise(moments, rule, steps=9).chosen) == [0, 1]
