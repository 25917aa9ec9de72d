"""A mechanism has two forms, compiled and on the host, which must agree."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from whyworld.models.nn.networks import MLP
from whyworld.models.priors.features import Feature, Features, Shape
from whyworld.models.priors.sparse import Mechanism
from whyworld.models.priors.tabulation import Tabulation

LAGS = 8


def mechanism(sources, random):
    last = sources - 1
    features = [
        Feature(0),
        Feature(last, 1, Shape.CHANGE, 2.0),
        Feature(1, 0, Shape.WAVE, 1.5, 0.3),
        Feature(last, 2, Shape.SIGN, 0.7),
        Feature(1, 1, Shape.RAMP, -1.0, 0.1, inertia=3),
        Feature(0, 0, Shape.DIRECTION, 0.8),
    ]
    return Mechanism(
        features=Features.of(features),
        bounds=np.array([[-0.9] * 6, [0.8] * 6]),
        factors=np.array([[0, 4, 6], [1, 1, 3]]),
        coefficients=random.normal(size=9),
        network=replace(MLP.drawn((6, 8, 8, 2), random), smooth=False),
        input_mask=np.array([1.0, 1, 0, 1, 1, 1]),
        unit=np.float32(0.5),
        scale=np.float32(0.1),
        floor=np.float32(0.01),
        leverage=np.eye(9),
    )


# The compiled form reads few sources by a product, and many by a gather.
@pytest.mark.parametrize("sources", [3, 200])
def test_the_host_gives_the_scale_the_mean_and_the_slopes_of_the_compiled_mechanism(sources):
    random = np.random.default_rng(sources)
    pair = [mechanism(sources, random) for _ in range(2)]
    bank = jax.tree.map(lambda *parts: np.stack(parts), *pair)
    history = random.normal(size=(30, LAGS, sources))

    def compiled(one, past):
        return one.predictive_scale(past), *jax.value_and_grad(one)(past)

    scale, mean, slopes = jax.jit(jax.vmap(compiled, (None, 0)))(pair[1], history)
    laws = Tabulation(bank, [0, 1])
    table = laws.table(history)
    np.testing.assert_allclose(laws.means(table)[1], mean, atol=1e-4)
    np.testing.assert_allclose(laws.basis(table, 1) @ [*pair[1].coefficients, 1], mean, atol=1e-4)
    np.testing.assert_allclose(laws.scales(table)[1], scale, rtol=1e-3)
    np.testing.assert_allclose(laws.slopes(history)[:, 1], slopes, atol=1e-3)
    np.testing.assert_allclose(pair[1].features(history), laws.basis(table, 1)[:, 1:7], atol=1e-9)


def test_many_mechanisms_on_many_rows_give_what_each_gives_alone():
    random = np.random.default_rng(0)
    one, history = mechanism(3, random), random.normal(size=(256, LAGS, 3))
    bank = jax.tree.map(lambda part: np.stack([part] * 500), one)
    means = jax.jit(jax.vmap(jax.vmap(Mechanism.__call__, (0, None)), (None, 0)))(bank, history)
    law = Tabulation(bank, [0])
    assert np.abs(means.T - law.means(law.table(history))).max() < 1e-4
