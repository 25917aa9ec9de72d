from dataclasses import replace

import jax
import numpy as np
import pytest

from whyworld.data.windows import Series
from whyworld.methods.auto.mechanisms.repair import repair
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.features import Feature, Features, Shape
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


def prior_with_a_spring():
    """The variable keeps its speed, and a spring ties it to the action."""
    prior = prior_with_a_wall(0)
    layers = Dense(np.zeros((3, 3)), np.zeros(3)), Dense(np.zeros((3, 2)), np.zeros(2))
    law = replace(
        jax.tree.map(lambda part: part[0], prior.bank),
        features=Features.of([Feature(0), Feature(0, shape=Shape.CHANGE, gain=20), Feature(1)]),
        bounds=np.array([[-9.0] * 3, [9] * 3]),
        factors=np.array([[3]]),
        coefficients=np.array([0, 0.998, 0.05, 0.002, 0]),
        network=replace(MLP(layers), smooth=False),
        input_mask=np.ones(3),
        unit=np.float32(0),
        scale=np.float32(3e-5),
        leverage=np.eye(5),
    )
    return replace(prior, bank=jax.tree.map(lambda part: np.asarray(part)[None], law), depth=2)


@pytest.mark.parametrize("phase", range(4))
def test_a_variable_that_is_held_still_does_not_learn_to_run_away(phase):
    time = np.arange(50)[:, None]
    # A trace of something else is in the reading, and happens to grow.
    series = [Series(1 + 2e-4 * np.exp((time - 50) / 4), 0.5 + np.sin(time / 15 + phase) / 2, 1)]
    _, value, speed, pull, _ = repair(
        prior_with_a_spring(), series, np.array([True]), clock=1
    ).bank.coefficients[1]
    assert abs(pull) < 2e-4
    assert np.abs(np.roots([1, -value - 20 * speed, 20 * speed])).max() < 1.03


def test_a_variable_that_is_seen_to_run_away_learns_to():
    pushes, values = np.random.default_rng(0).normal(size=(50, 1)), np.zeros((50, 1))
    for at in range(1, 49):
        speed = values[at] - values[at - 1]
        values[at + 1] = 0.998 * values[at] + 1.1 * speed + 0.002 * pushes[at]
    bank = repair(
        prior_with_a_spring(), [Series(values, pushes, 1)], np.array([True]), clock=1
    ).bank
    assert 20 * bank.coefficients[1, 2] == pytest.approx(1.1, abs=0.02)
