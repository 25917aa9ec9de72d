"""Recovery scores, on a model whose merits are known."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

import whyworld
from whyworld.analysis.claims import recovery_of
from whyworld.analysis.rollout_errors import RolloutErrors
from whyworld.analysis.truth import measured
from whyworld.core.scaling import Scaling
from whyworld.data.windows import Series
from whyworld.models.codecs.codec import LinearCodec
from whyworld.models.priors.prior import AbstractPrior, Structure
from whyworld.models.scenario import Scenario
from whyworld.models.world_model import WorldModel

ORDER = np.array([3, 0, 7, 1, 6, 2, 5, 4])


class Certain(eqx.Module):
    mean: Any

    def sample(self, noise):
        return self.mean + noise


class Still(AbstractPrior, eqx.Module):
    """Claims a structure, and predicts that nothing moves."""

    claimed: Structure
    latents: int = 8
    memory: int = 1

    def structure(self):
        return self.claimed

    def scenario(self, environment):
        return Scenario(jnp.full(8, environment))

    def start(self, scenario, *, key):
        return None

    def step(self, carry, z, drive):
        return carry, Certain(z)


@pytest.fixture(scope="module")
def data():
    settings = {"episodes": 3, "length": 160, "run": 160, "interventions": (0, 1, 11)}
    return whyworld.simulate("particles", settings=settings)


def scores(data, structure, shown=None):
    unmixing = np.linalg.pinv(data.truth["mixing"])[:, ORDER] * -2
    model = WorldModel(LinearCodec.create(jnp.asarray(unmixing)), Still(structure))
    series = [Series(one.observations, one.actions, 0) for one in data.episodes]
    scaling = Scaling(centre=(0,) * 12, spread=(1,) * 12)
    recovery = recovery_of(model, data.schema.environments, shown or data, series)
    return measured(
        {**recovery.measures, **RolloutErrors(model, scaling, shown or data, series).measures}
    )


def test_scores_see_through_a_permutation_and_count_each_mistake(data):
    edges, targets = data.truth["edges"].copy(), data.truth["targets"].copy()
    edges[0, 2], edges[0, 7], edges[1, 7], edges[6, 8] = False, True, True, False
    targets[2, 5] = True
    result = scores(data, Structure(edges[ORDER][:, [*ORDER, 8, 9]], targets[:, ORDER]))
    assert result["mcc"] == pytest.approx(1)
    assert result["edges"] == {"right": 25, "missed": 1, "false": 2}
    assert result["action_edges"] == {"right": 1, "missed": 1, "false": 0}
    assert result["targets"] == {"right": 5, "missed": 0, "false": 1}
    assert result["sparsity"] == {"on": 28, "possible": 80}


def test_the_rollout_error_is_the_papers(data):
    true = np.array([one.truth["variables"] for one in data.episodes]).reshape(3, 3, 160, 8)
    errors = ((true[:, :, 150] - true[:, :, 100]) ** 2).sum(axis=-1)
    result = scores(data, Structure(None, None))
    assert result["rollout_error_50"] == pytest.approx(np.median(errors, axis=1).mean(), rel=1e-3)
    assert result["mean_rollout_error_50"] == pytest.approx(errors.mean(), rel=1e-3)


def test_a_score_that_lacks_something_says_what(data):
    result = scores(data, Structure(None, None), shown=replace(data, truth={}))
    assert result["edges"] is result["targets"] is result["rollout_error_50"] is None
    assert "no graph" in result["not_applicable"]["edges"]
    assert "true_mixing" in result["not_applicable"]["rollout_error_50"]
