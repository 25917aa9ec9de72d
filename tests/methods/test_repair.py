from dataclasses import replace

import jax
import numpy as np
import pytest

from whyworld.data.windows import Series
from whyworld.methods.auto.mechanisms.repair import repair
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.features import Feature, Features
from whyworld.models.priors.sparse import Mechanism, SparsePrior


def prior_with_a_wall(murmur):
    """Its network pushes back past 3, and elsewhere adds so much of the size of the value."""
    hidden = Dense(np.array([[1.0, 1, -1], [0, 0, 0]]), np.array([-3.0, 0, 0]))
    last = Dense(np.array([[-5, 0], [murmur, 0], [murmur, 0]]), np.zeros(2))
    law = Mechanism(
        features=Features.of([Feature(0), Feature(1)]),
        bounds=np.array([[-9.0, -9], [9, 9]]),
        factors=np.array([[2]]),
        coefficients=np.array([0, 0.9, 0.1, 0]),
        network=replace(MLP((hidden, last)), smooth=False),
        input_mask=np.ones(2),
        unit=np.float32(0.1),
        scale=np.float32(1e-4),
        floor=np.float32(1e-5),
        leverage=np.eye(4),
    )
    bank, edges = jax.tree.map(lambda part: np.asarray(part)[None], law), np.ones((1, 2))
    limits, owners = np.array([[-99.0], [99]]), np.zeros((1, 1), int)
    return SparsePrior(bank, owners, edges, edges, np.zeros((1, 1)), 0 * edges, limits, depth=1)


@pytest.mark.parametrize(("murmur", "unit"), [(0.02, 0.1), (1, 0)])
def test_a_wall_that_new_data_never_meets_stays_but_a_curve_that_is_gone_goes(murmur, unit):
    pushes, values = np.random.default_rng(0).normal(size=(400, 1)), np.zeros((400, 1))
    for at in range(399):
        values[at + 1] = 0.9 * values[at] + 0.2 * pushes[at]
    series = [Series(values, pushes, 1)]
    bank = repair(prior_with_a_wall(murmur), series, np.array([True]), clock=1).bank
    assert bank.coefficients[1, 2] == pytest.approx(0.2, abs=0.005)
    assert bank.unit[1] == pytest.approx(unit, abs=0.005)


def test_a_few_bounces_do_not_hold_back_a_change_that_every_other_step_shows():
    pushes, values = np.random.default_rng(0).normal(0, 0.5, (400, 1)), np.zeros((400, 1))
    bounces = np.isin(np.arange(400), [100, 101, 300, 301])
    for at in range(399):
        values[at + 1] = 0.9 * values[at] + 0.2 * pushes[at] + bounces[at]
    bank = repair(prior_with_a_wall(0), [Series(values, pushes, 1)], np.array([True]), clock=1).bank
    assert bank.coefficients[1, 2] == pytest.approx(0.2, abs=0.005)
