"""From linear readouts to a network whose reading of a thing is still while it is left alone."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from whyworld.methods.auto.things.jumps import TWO_LEVELS
from whyworld.methods.auto.things.readouts import LinearReadout
from whyworld.models.codecs.autoencoder import ResidualMLP
from whyworld.models.codecs.images.things.codec import StateRegressor
from whyworld.models.nn.networks import MLP, Dense
from whyworld.stats.segmentation import otsu_threshold
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend
from whyworld.training.pairs import Pairs, affine, mapped, standardising

_WIDTH = 128
_BATCH = 256
_ROWS = 30_000
_STILLNESS = 4.0
_FOREIGN = 2
# For a thing that no action moves, which cannot have been touched along with another.
_SURELY_FOREIGN = 5
_ROUNDS = 2
_FAINTEST_DRIFT = 0.05


class _RegressorBatch(NamedTuple):
    features: Float[Array, "2 pair feature"]
    targets: Float[Array, "2 pair coordinate"]
    apart: Float[Array, "pair coordinate"]


class _StillnessLoss(eqx.Module):
    drift: Float[Array, " coordinate"]
    """A change well over this costs by its size, not its square, so a missed touch does no harm."""

    def __call__(
        self, network: ResidualMLP, examples: _RegressorBatch, spent: Array, key: PRNGKeyArray
    ) -> Array:
        values = network(examples.features)
        restless = examples.apart * jnp.hypot(values[1] - values[0], self.drift)
        errors = jnp.mean((values - examples.targets) ** 2, axis=0)
        return jnp.mean(errors + _STILLNESS * restless, axis=0).sum()


def train_regressor(
    features: Dense,
    readouts: Sequence[LinearReadout],
    pairs: Pairs,
    touched: Bool[np.ndarray, " step"],
    *,
    iterations: int,
    seed: int,
) -> StateRegressor:
    """Train the network that reads the states, by self-distillation from the readouts.

    In each round, the last one's readings are the targets.
    """
    weight = np.hstack([readout.weight for readout in readouts])
    counts = [readout.weight.shape[1] for readout in readouts]
    alone = np.repeat(counts, counts) == 1
    apart = np.repeat(np.transpose([readout.apart for readout in readouts]), counts, axis=1)
    # The jumps of other things are what a reading is most likely to catch by mistake.
    foreign = np.where(apart.all(axis=0), _SURELY_FOREIGN, _FOREIGN)
    # Nobody knows when such a thing is left alone, so to steady its place would only blur it.
    places = np.concatenate(
        [np.arange(n) < d.placed for n, d in zip(counts, readouts, strict=True)]
    )
    apart = apart & ~(places & apart.all(axis=0))
    apart = (apart * np.where(touched[:, None], foreign, 1)).astype(np.float32)
    sizes = len(weight), _WIDTH, _WIDTH, len(alone)
    bend = MLP.create(sizes, key=jax.random.key(seed), last_gain=0.0, smooth=True)
    network, states = ResidualMLP(affine(weight, np.zeros(len(alone))), bend), pairs.before[:_ROWS]
    for attempt in range(_ROUNDS):
        budget = Budget(max(iterations // _ROUNDS, 1), 3e-3, 0.02)
        network = _steadied(network, pairs, apart, alone, budget, seed + attempt)
        network = network.then(standardising(mapped(network, states), np.eye(len(alone))))
    return StateRegressor(features, network, jnp.asarray(_levels(mapped(network, states), alone)))


def _steadied(
    network: ResidualMLP,
    pairs: Pairs,
    apart: Float[np.ndarray, "step coordinate"],
    alone: Bool[np.ndarray, " coordinate"],
    budget: Budget,
    seed: int,
) -> ResidualMLP:
    targets = np.array([mapped(network, end) for end in (pairs.before, pairs.after)])
    levels = _levels(targets[0, :_ROWS], alone)
    two = levels[:, 0] != levels[:, 1]
    targets = np.where(two, np.where(targets > levels.mean(1), *levels.T[::-1]), targets)
    changes = np.abs(targets[1] - targets[0])
    drift = 2 * np.median(changes, axis=0) + _FAINTEST_DRIFT

    def fetch(rows: np.ndarray) -> _RegressorBatch:
        both = np.stack([pairs.before[rows], pairs.after[rows]], axis=1)
        return _RegressorBatch(
            *jax.device_put((both, targets[:, rows].swapaxes(0, 1), apart[rows]))
        )

    batches = ShardedBatches.rows(pairs.size, _BATCH, fetch, axes=(2, 2, 1))
    loss, label = _StillnessLoss(jnp.asarray(drift)), "Learning to read things"
    return descend(network, loss, batches, budget, label=label, seed=seed)


def _levels(
    values: Float[np.ndarray, "row coordinate"], alone: np.ndarray
) -> Float[np.ndarray, "coordinate 2"]:
    levels = np.zeros((len(alone), 2), np.float32)
    for index in np.flatnonzero(alone):
        column = values[:, index]
        border, share = otsu_threshold(column)
        if share > TWO_LEVELS:
            levels[index] = column[column <= border].mean(), column[column > border].mean()
    return levels
