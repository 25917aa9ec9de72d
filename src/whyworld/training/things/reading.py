"""From drafts to a network whose reading of a thing stands still when the thing is left alone."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.models.autoencoder import Residual
from whyworld.models.things.lens import Reader
from whyworld.nn.networks import MLP, Dense
from whyworld.training.interactions.pairs import affine, mapped, standardising
from whyworld.training.loop import Budget, descend
from whyworld.training.things.drafts import Draft
from whyworld.training.things.jumps import TWO_LEVELS, split_in_two
from whyworld.training.things.pieces import Steps

_WIDTH = 128
_BATCH = 256
_ROWS = 30_000
_STILLNESS = 4.0
_FAINTEST_DRIFT = 0.05


class _Lessons(NamedTuple):
    blends: Float[Array, "2 pair blend"]
    drafted: Float[Array, "2 pair coordinate"]
    apart: Float[Array, "pair coordinate"]


class _Loss(eqx.Module):
    drift: Float[Array, " coordinate"]
    """A change well over this costs by its size, not its square, so a missed touch does no harm."""

    def __call__(
        self, network: Residual, lessons: _Lessons, spent: Array, key: PRNGKeyArray
    ) -> Array:
        values = network(lessons.blends)
        restless = lessons.apart * jnp.hypot(values[1] - values[0], self.drift)
        errors = jnp.mean((values - lessons.drafted) ** 2, axis=0)
        return jnp.mean(errors + _STILLNESS * restless, axis=0).sum()


def teach_reader(
    blends: Dense, drafts: Sequence[Draft], steps: Steps, *, effort: int, seed: int
) -> Reader:
    weight = np.hstack([draft.weight for draft in drafts]).astype(np.float32)
    counts = [draft.weight.shape[1] for draft in drafts]
    apart = np.repeat(np.transpose([draft.apart for draft in drafts]), counts, axis=1)
    drafted = np.array([steps.states @ weight, (steps.states + steps.changes) @ weight])
    alone = np.repeat(counts, counts) == 1
    levels = _levels(drafted[0, :_ROWS], alone)
    two = levels[:, 0] != levels[:, 1]
    drafted = np.where(two, np.where(drafted > levels.mean(1), *levels.T[::-1]), drafted)
    changes = np.where(apart, np.abs(drafted[1] - drafted[0]), np.nan)[:_ROWS]
    drift = np.nan_to_num(2 * np.nanmedian(changes, axis=0)) + _FAINTEST_DRIFT

    def batches(random: np.random.Generator, count: int) -> _Lessons:
        rows = random.integers(len(steps), size=(count, _BATCH))
        before = steps.states[rows]
        both = np.stack([before, before + steps.changes[rows]], axis=1)
        return _Lessons(*jax.device_put((both, drafted[:, rows].swapaxes(0, 1), apart[rows])))

    sizes = len(weight), _WIDTH, _WIDTH, len(two)
    bend = MLP.create(sizes, key=jax.random.key(seed), last_gain=0.1, smooth=True)
    network = descend(
        Residual(affine(weight, np.zeros(len(two))), bend),
        _Loss(jnp.asarray(drift)),
        batches,
        Budget(effort, 3e-3, 0.02),
        label="Learning to read things",
        seed=seed,
    )
    states = steps.states[:_ROWS]
    network = network.then(standardising(mapped(network, states), np.eye(len(two))))
    return Reader(blends, network, jnp.asarray(_levels(mapped(network, states), alone)))


def _levels(
    values: Float[np.ndarray, "row coordinate"], alone: np.ndarray
) -> Float[np.ndarray, "coordinate 2"]:
    levels = np.zeros((len(alone), 2), np.float32)
    for index in np.flatnonzero(alone):
        own = values[:, index]
        border, share = split_in_two(own)
        if share > TWO_LEVELS:
            levels[index] = own[own <= border].mean(), own[own > border].mean()
    return levels
