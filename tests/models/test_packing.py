from dataclasses import replace

import equinox as eqx
import numpy as np
import pytest

from whyworld.models import packing
from whyworld.models.priors.sparse import SparsePrior


@pytest.fixture(scope="module")
def prior(model):
    """With a memory, which must not pass from one episode of a lane to the next."""
    prior = replace(model._fitted.world.prior, depth=3)
    return eqx.tree_at(lambda p: p.bank.features.lag, prior, replace_fn=lambda lag: lag + 1)


def episodes(batch, time):
    random = np.random.default_rng(0)
    latents, actions = (random.normal(size=(batch, time, width)) for width in (2, 1))
    return latents, actions, random.random(latents.shape) < 0.7


@pytest.mark.parametrize(("batch", "time"), [(19, 7), (9, 2048)], ids=["uneven", "to the last row"])
def test_episodes_end_to_end_are_predicted_as_side_by_side(prior, batch, time):
    arguments = prior, prior.scenario(0), *episodes(batch, time)
    expected = packing._side_by_side(*arguments)
    np.testing.assert_allclose(packing.predict(*arguments), expected, rtol=1e-4, atol=1e-5)


def test_small_jobs_share_one_compilation_and_a_large_one_has_its_own(prior, monkeypatch):
    packing.predict(prior, prior.scenario(0), *episodes(1, 2))
    traces, step = [], SparsePrior.step
    monkeypatch.setattr(SparsePrior, "step", lambda *given: traces.append(1) or step(*given))
    for batch, time, compiles in [(3, 50, False), (256, 9, False), (1, 4097, True)]:
        found = packing.predict(prior, prior.scenario(0), *episodes(batch, time))
        assert found.shape == (2, batch, time - 1, 2) and bool(traces) == compiles
