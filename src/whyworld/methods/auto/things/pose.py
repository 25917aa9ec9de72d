"""What the action alone shows of the next frame, as joint angles show an arm. It is no state."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.models.nn.networks import MLP
from whyworld.training.loop import Budget
from whyworld.training.pairs import Pairs, PairSplit, mapped, train

_WIDTH = 128
_ROWS = 30_000


def _loss(network: MLP, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    return jnp.mean((network(pairs.action) - pairs.after) ** 2)


def pose_covariance(
    features: PairSplit, steps: int, seed: int
) -> Float[np.ndarray, "feature feature"]:
    """Train a network from the action to the next features, and return its output's covariance."""
    _, after, action = features.training
    sizes = action.shape[1], _WIDTH, _WIDTH, after.shape[1]
    network = MLP.create(sizes, key=jax.random.key(seed), last_gain=0.1)
    budget = Budget(steps, 5e-3, 0.05)
    network = train(network, _loss, features, budget, label="Looking for a pose", seed=seed)
    return np.atleast_2d(np.cov(mapped(network, action[:_ROWS]).T))
