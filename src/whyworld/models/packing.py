"""Predictions for a batch of episodes, in few compiled shapes.

One fit asks for a dozen sizes of batch, and a small model takes far longer to compile than to run.
So small jobs are laid end to end in a few lanes of one length, and the loops stop where they end.
"""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from whyworld.models.priors.contact import ContactPrior
from whyworld.models.priors.interactions import InteractionPrior
from whyworld.models.priors.markov import MarkovPrior
from whyworld.models.priors.prior import AbstractBelief, AbstractPrior, Carry, Drive, Scenario
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.targets import TargetPrior
from whyworld.models.unroll import advance, beliefs_in

_FRAMES = 1 << 15
_LANES = 8
# Idle lanes cost these little. Other priors get a lane per episode.
_LIGHT = SparsePrior | ContactPrior | InteractionPrior | MarkovPrior | TargetPrior
_MOST_COLUMNS = 32


def predict(
    prior: AbstractPrior,
    scenario: Scenario,
    latents: Float[np.ndarray, "batch time latent"],
    actions: Float[np.ndarray, "batch time action"],
    observed: Bool[np.ndarray, "batch time latent"],
) -> Float[np.ndarray, "2 batch time-1 latent"]:
    """The means of frames 1 onwards, and the sizes of error to expect."""
    batch, time, count = latents.shape
    # Adapting must not change the layout, or earlier environments would round differently.
    lanes = _LANES if isinstance(prior, _LIGHT) else batch
    turns, length = -(-batch // lanes), _FRAMES // lanes
    if turns * time > length or count + actions.shape[2] > _MOST_COLUMNS:
        return np.asarray(_side_by_side(prior, scenario, latents, actions, observed))

    def packed(part: np.ndarray, kind: np.dtype) -> np.ndarray:
        result = np.zeros((lanes, length, part.shape[2]), kind)
        result[:, : turns * time] = np.resize(part, (lanes, turns * time, part.shape[2]))
        return result

    real = jnp.result_type(float)
    rows = packed(latents, real), packed(actions, real), packed(observed, observed.dtype)
    found = np.asarray(_end_to_end(prior, scenario, rows, np.asarray(turns), np.asarray(time)))
    found = found[:, : turns * time].reshape(lanes * turns, time, 2, count)
    return np.moveaxis(found[:batch, :-1], 2, 0)


@eqx.filter_jit
def _side_by_side(
    prior: AbstractPrior, scenario: Scenario, *rows: np.ndarray
) -> Float[Array, "2 batch time-1 latent"]:
    run = jax.vmap(beliefs_in, in_axes=(None, None, 0, 0, 0))
    return _mean_and_scale(run(prior, scenario, *map(jnp.asarray, rows)))


@eqx.filter_jit
def _end_to_end(
    prior: AbstractPrior,
    scenario: Scenario,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    turns: Int[np.ndarray, ""],
    time: Int[np.ndarray, ""],
) -> Float[Array, "lane row 2 latent"]:
    start = prior.start(scenario, key=None)

    def episode(first: Array, found: Array, latents: Array, actions: Array, seen: Array) -> Array:
        def step(row: Array, loop: tuple[tuple[Carry, Array], Array]) -> tuple:
            inputs = Drive(actions[row]), latents[row + 1], seen[row + 1]
            state, belief = advance(prior, loop[0], inputs)
            return state, loop[1].at[row].set(_mean_and_scale(belief))

        return jax.lax.fori_loop(first, first + time - 1, step, ((start, latents[first]), found))[1]

    # Around both loops, `vmap` would trace the step several times over.
    def take_turn(turn: Array, found: Array) -> Array:
        return jax.vmap(partial(episode, turn * time))(found, *map(jnp.asarray, rows))

    return jax.lax.fori_loop(0, turns, take_turn, jnp.zeros((*rows[0].shape[:2], 2, prior.latents)))


def _mean_and_scale(belief: AbstractBelief) -> Float[Array, "2 *batch latent"]:
    mean = belief.mean
    scale = belief.sample(jnp.ones_like(mean)) - mean
    # Beside a huge value, that difference rounds to nothing.
    return jnp.stack([mean, jnp.maximum(scale, jnp.finfo(scale.dtype).eps * jnp.abs(mean))])
