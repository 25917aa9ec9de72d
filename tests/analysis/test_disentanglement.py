import numpy as np
import pytest

from whyworld.analysis.scores.disentanglement import disentanglement, interaction_f1
from whyworld.analysis.scores.scalars import Scalars

RANDOM = np.random.default_rng(0)
TRUE = RANDOM.normal(size=(2000, 3))


def scored(learned, true=TRUE, kinds=("continuous",) * 3, groups=(0, 1, 2)):
    return disentanglement(true, learned, Scalars.of(true, kinds), np.array(groups))


def test_order_monotone_maps_and_spare_latents_cost_nothing():
    spare = RANDOM.normal(size=len(TRUE))
    result = scored(np.column_stack([np.exp(TRUE[:, 2]), -(TRUE[:, 0] ** 3), spare, TRUE[:, 1]]))
    assert result.owners[[0, 1, 3]].tolist() == [2, 0, 1]
    assert result.r2.diag > 0.98 and abs(result.r2.sep) < 0.02
    assert result.spearman.diag > 0.99 and result.spearman.sep < 0.1


def test_a_rotation_costs_its_squared_sine():
    cos, sin = np.cos(0.5), np.sin(0.5)
    result = scored(TRUE @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    assert result.r2 == pytest.approx(((2 * cos**2 + 1) / 3, 2 * sin**2 / 3), abs=0.03)


def test_a_variable_with_no_latent_scores_nothing():
    assert scored(TRUE[:, :2]).r2.diag == pytest.approx(2 / 3, abs=0.02)


def test_angles_categories_and_variables_of_several_scalars():
    angle, category = RANDOM.uniform(-np.pi, np.pi, len(TRUE)), RANDOM.integers(3, size=len(TRUE))
    true = np.column_stack([angle, category, TRUE[:, :2]])
    turned = TRUE[:, :2] @ [[1, 1], [1, -1]]
    learned = np.column_stack([np.sin(angle), np.cos(angle), np.take([5, 0, 2], category), turned])
    result = scored(
        learned, true, ("angle", "categorical", "continuous", "continuous"), (0, 1, 2, 2)
    )
    assert result.owners.tolist() == [0, 0, 1, 2, 2]
    assert result.r2.diag > 0.98 and result.r2.sep < 0.05


def test_distances_are_in_half_ranges_half_turns_and_mistakes():
    scalars = Scalars.of(np.array([[0, 0, 0], [4, 1, 1.0]]), ("continuous", "angle", "categorical"))
    guess, true = np.array([[1, 0.9 * np.pi, 1]]), np.array([[2, -0.9 * np.pi, 0]])
    assert scalars.distance(guess, true) == pytest.approx((0.5 + 0.2 + 1) / 3)


def test_f1_ignores_order_and_sign_but_gives_each_latent_one_variable():
    true = TRUE > 1
    assert interaction_f1(true, np.column_stack([true[:, 2], ~true[:, 0], true[:, 1]])) == 1
    assert interaction_f1(true[:, [0, 0]], true[:, :2]) < 0.7
    assert interaction_f1(true[:, :1], TRUE[:, :1] > 0) == pytest.approx(0.48, abs=0.04)
