import jax
import jax.numpy as jnp
import numpy as np

from whyworld.nn.networks import Dense
from whyworld.training.loop import Budget, descend, rates

START = Dense(jnp.zeros((2, 1)), jnp.zeros(1))


def batches(random, steps):
    x = random.normal(size=(steps, 8, 2)).astype(np.float32)
    return x, x @ np.float32([[1], [-2]]) + 3


def squared_error(model, batch, spent, key):
    x, y = batch
    return ((model(x) - y + 0.01 * jax.random.normal(key, y.shape)) ** 2).mean()


def fitted(steps=300, rate=0.1, seed=0, objective=squared_error, **options):
    budget = Budget(steps, rate, final_rate=0.01)
    return descend(START, objective, batches, budget, label="Fitting", seed=seed, **options)


def test_descent_finds_the_minimum():
    model = fitted()
    np.testing.assert_allclose(model.weight[:, 0], [1, -2], atol=0.02)
    np.testing.assert_allclose(model.bias, 3, atol=0.02)


def test_a_frozen_part_stays_as_it_was():
    model = fitted(multiples=rates(START, (lambda m: m.bias, 1.0)))
    np.testing.assert_array_equal(model.weight, START.weight)
    np.testing.assert_allclose(model.bias, 3, atol=0.5)


def test_a_multiple_scales_the_rate():
    model = fitted(steps=1, multiples=rates(START, (lambda m: m.bias, 5.0), rest=1.0))
    np.testing.assert_allclose(np.abs(model.weight), 0.1, rtol=1e-3)
    np.testing.assert_allclose(model.bias, 0.5, rtol=1e-3)


def test_the_seed_fixes_the_result():
    np.testing.assert_array_equal(fitted(seed=1).weight, fitted(seed=1).weight)
    assert (fitted(seed=1).weight != fitted(seed=2).weight).all()


def test_budgets_rates_and_seeds_share_one_trace():
    traces = []

    def counted(*arguments):
        traces.append(None)
        return squared_error(*arguments)

    fitted(objective=counted)
    fitted(objective=counted, steps=100, rate=0.01, seed=5)
    assert len(traces) == 1


def test_checkpoints_report_the_share_spent():
    shares = []
    fitted(steps=200, checkpoint=lambda model, share: shares.append(share))
    assert shares == [0.25, 0.5, 0.75, 1.0]


def test_soap_descends_a_narrow_slanted_valley_where_adam_crawls():
    def correlated(random, steps):
        x = (random.normal(size=(steps, 8, 2)) @ [[1, 1], [0.02, -0.02]]).astype(np.float32)
        return x, x @ np.float32([[1], [-2]]) + 3

    def miss(optimiser):
        budget = Budget(1500, 0.05, 0.01, optimiser)
        model = descend(START, squared_error, correlated, budget, label="Fitting", seed=0)
        return np.abs(model.weight[:, 0] - np.array([1, -2])).max()

    assert miss("soap") < miss("adam") / 3
