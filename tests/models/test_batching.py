from dataclasses import replace

import equinox as eqx
import numpy as np
import pytest

from whyworld.models import batching
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.scenario import Clamps, Cuts, Noise


@pytest.fixture(scope="module")
def prior(model):
    """With a memory, which must not pass from one episode of a sequence to the next."""
    prior = replace(prior := model._fitted.world.prior, depth=prior.depth + 1)
    return eqx.tree_at(lambda p: p.bank.features.lag, prior, replace_fn=lambda lag: lag + 1)


def episodes(prior, batch, time):
    random = np.random.default_rng(0)
    values = random.normal(size=(batch, time, 3))
    return prior.scenario(0).clamped(Clamps(values, random.random(values.shape) < 0.7))


@pytest.mark.parametrize(("batch", "time"), [(19, 7), (9, 2048)], ids=["uneven", "to the last row"])
def test_episodes_end_to_end_are_predicted_as_side_by_side(prior, batch, time):
    scenario = episodes(prior, batch, time)
    expected = batching._side_by_side(prior, scenario, None)
    for found, wanted in zip(batching._predicted(prior, scenario, None), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_the_host_unrolls_as_compiled_code_does_with_cuts_and_noise(prior):
    random, scenario = np.random.default_rng(1), episodes(prior, 5, 12)
    active = np.broadcast_to(np.arange(12)[:, None] > 4, (5, 12, 3))
    noise = Noise(*random.normal(size=(2, 5, 12, 3)))
    scenario = scenario._replace(cuts=Cuts.of(np.eye(3, k=-1, dtype=bool), active), noise=noise)
    compiled, _ = batching._side_by_side(prior, scenario, None)
    found = batching.unroll_batch(prior, scenario)
    assert found.scales is None, "the comparison needs the host's rollout"
    np.testing.assert_allclose(found.expected, compiled, atol=1e-4)
    uncut = batching.unroll_batch(prior, scenario._replace(cuts=None))
    assert np.abs(uncut.expected - found.expected).max() > 0.01


def test_small_jobs_share_one_compilation_and_a_large_one_has_its_own(prior, monkeypatch):
    batching._predicted(prior, episodes(prior, 1, 2), None)
    traces, step = [], SparsePrior.step
    monkeypatch.setattr(SparsePrior, "step", lambda *given: traces.append(1) or step(*given))
    for batch, time, compiles in [(3, 50, False), (256, 9, False), (1, 4097, True)]:
        found, _ = batching._predicted(prior, episodes(prior, batch, time), None)
        assert found.shape == (batch, time, 3) and bool(traces) == compiles
