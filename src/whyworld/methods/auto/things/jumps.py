"""Features that are still but for jumps, and how well an action predicts each one's jumps."""

import warnings
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from whyworld.models.nn.networks import MLP
from whyworld.models.priors.interactions import waves
from whyworld.stats.segmentation import otsu_threshold
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend, rates
from whyworld.training.pairs import mapped

# Splitting explains 0.64 of a Gaussian's variance, and 0.75 of a uniform's.
TWO_LEVELS = 0.85
_ROWS = 30_000
_BATCH = 512
_WIDTH = 48
_RATE = 0.01
# A share of the mean square. Without it, the reward for standing ever stiller has no end.
_STILL = 0.07


def ica_directions(
    changes: Float[np.ndarray, "step feature"], seed: int
) -> Float[np.ndarray, "feature unit"]:
    """Return FastICA's unmixing matrix for frame differences, whose jumps are least Gaussian."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    rows = np.random.default_rng(seed).permutation(len(changes))[:_ROWS]
    with warnings.catch_warnings():
        # The coordinates of one thing have no best rotation, and need none.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return FastICA(max_iter=60, random_state=seed).fit(changes[rows]).components_.T


def jump_flags(
    change: Float[np.ndarray, " step"], among: Bool[np.ndarray, " step"]
) -> Bool[np.ndarray, " step"]:
    """Flag the changes over Otsu's threshold for the sizes of those `among` the steps."""
    return np.abs(change) > otsu_threshold(np.abs(change[among]))[0]


class JumpFit(NamedTuple):
    """A jump fit holds directions, and how well the action predicts the changes along each."""

    weight: Float[np.ndarray, "feature unit"]
    gains: Float[np.ndarray, " unit"]
    """Nats per step from knowing the action."""
    expected: Bool[np.ndarray, "step unit"]
    """Where the action leads one to expect more change than usual."""


class _JumpModel(eqx.Module):
    weight: Float[Array, "feature unit"]
    gates: MLP
    noise: Float[Array, "feature feature"]
    octaves: int = eqx.field(static=True)

    def log_sizes(self, action: Float[Array, "step action"]) -> Float[Array, "step unit"]:
        return jax.vmap(MLP.__call__, (0, None), 1)(self.gates, waves(action, self.octaves))[..., 0]

    def costs(self, change: Array, action: Array) -> Float[Array, "step unit"]:
        noise = jnp.sum(self.weight * (self.noise @ self.weight), axis=0)
        squares = (change @ self.weight) ** 2 + noise
        sizes, logs = squares / squares.mean(axis=0) + _STILL, self.log_sizes(action)
        return (logs + sizes * jnp.exp(-logs) - 1 - np.log(1 + _STILL)) / 2


def _loss(units: _JumpModel, batch: tuple[Array, Array], spent: Array, key: PRNGKeyArray) -> Array:
    return units.costs(*batch).mean()


def fit_jump_model(
    changes: Float[np.ndarray, "step feature"],
    actions: Float[np.ndarray, "step action"],
    among: Bool[np.ndarray, " step"],
    start: Float[np.ndarray, "feature unit"],
    noise: Float[np.ndarray, "feature feature"],
    *,
    octaves: int,
    steps: int,
    seed: int,
) -> JumpFit:
    """Turn each direction to where the action says most about the size of its change."""
    sizes = waves(jnp.asarray(actions[0]), octaves).size, _WIDTH, _WIDTH, 1
    keys = jax.random.split(jax.random.key(seed), start.shape[1])
    units = _JumpModel(
        jnp.asarray(start / np.linalg.norm(start, axis=0), jnp.float32),
        jax.vmap(lambda key: MLP.create(sizes, key=key, last_gain=0.1))(keys),
        jnp.asarray(noise, jnp.float32),
        octaves,
    )
    order = np.random.default_rng(seed).permutation(np.flatnonzero(among))
    validation, seen = np.split(order, [min(len(order) // 5, _ROWS)])

    batches = ShardedBatches.rows(
        len(seen), _BATCH, lambda at: (changes[seen[at]], actions[seen[at]])
    )
    # The gates go first, so that a unit turns toward the thing that it started near.
    for turning, budget in ((0.0, Budget(steps // 6, _RATE)), (1.0, Budget(steps, _RATE, 0.1))):
        multiples = rates(units, (lambda u: u.gates, 1.0), (lambda u: u.weight, turning))
        label = "Looking for things that actions move"
        units = descend(units, _loss, batches, budget, label=label, seed=seed, multiples=multiples)
    gains = -mapped(units.costs, changes[validation], actions[validation]).mean(axis=0)
    return JumpFit(np.asarray(units.weight), gains, mapped(units.log_sizes, actions) > 0)
