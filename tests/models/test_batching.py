from dataclasses import replace

import equinox as eqx
import numpy as np
import pytest

from whyworld.models import batching
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.scenario import Clamps


@pytest.fixture(scope="module")
def prior(model):
    """With a memory, which must not pass from one episode of a sequence to the next."""
    prior = replace(model._fitted.world.prior, depth=3)
    return eqx.tree_at(lambda p: p.bank.features.lag, prior, replace_fn=lambda lag: lag + 1)


def episodes(prior, batch, time):
    random = np.random.default_rng(0)
    values = random.normal(size=(batch, time, 3))
    return prior.scenario(0).clamped(Clamps(values, random.random(values.shape) < 0.7))


@pytest.mark.parametrize(("batch", "time"), [(19, 7), (9, 2048)], ids=["uneven", "to the last row"])
def test_episodes_end_to_end_are_predicted_as_side_by_side(prior, batch, time):
    scenario = episodes(prior, batch, time)
    expected = batching._side_by_side(prior, scenario, None)
    for found, wanted in zip(batching.unroll_batch(prior, scenario)[1:], expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_small_jobs_share_one_compilation_and_a_large_one_has_its_own(prior, monkeypatch):
    batching.unroll_batch(prior, episodes(prior, 1, 2))
    traces, step = [], SparsePrior.step
    monkeypatch.setattr(SparsePrior, "step", lambda *given: traces.append(1) or step(*given))
    for batch, time, compiles in [(3, 50, False), (256, 9, False), (1, 4097, True)]:
        found = batching.unroll_batch(prior, episodes(prior, batch, time))
        assert found.path.shape == (batch, time, 3) and bool(traces) == compiles
