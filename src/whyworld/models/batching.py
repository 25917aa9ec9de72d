"""`unroll` for a batch of episodes on the host, in few compiled shapes.

Equations run in NumPy. For other priors, one fit asks for a dozen sizes of batch, and a small model
takes far longer to compile than to run. So small jobs are packed: their episodes lie end to end in
a few sequences of one length, which are unrolled a block of steps at a time, and only as far as
they are filled.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.models.deferred import Array, filter_jit, jax, jnp
from whyworld.models.priors.prior import AbstractBelief, AbstractPrior
from whyworld.models.scenario import Scenario, Timeline, settled
from whyworld.models.unroll import Rollout, RolloutState, initial_state, unroll, unroll_on_host

_PACKED_STEPS = 1 << 15
_SEQUENCES = 8
_STEPS_PER_BLOCK = 8
# With more, running takes longer than compiling, and the packed arrays grow large.
_MOST_PACKED_SOURCES = 32


class RolloutArrays(NamedTuple):
    """These arrays are the `Rollout` of each episode in a batch."""

    path: Float[np.ndarray, "batch time source"]
    expected: Float[np.ndarray, "batch time source"]
    scales: Float[np.ndarray, "batch time latent"] | None
    """Row t is the size of error to expect in step t + 1. A host prior leaves them out."""


_Outputs = tuple[Float[Any, "*batch time source"], Float[Any, "*batch time latent"]]


def unroll_batch(
    prior: AbstractPrior, scenario: Scenario, policy: AbstractPrior | None = None
) -> RolloutArrays:
    """Unroll a scenario whose timeline has a first axis of episodes. All arrays are NumPy's."""
    if (host := prior.on_host(scenario)) is not None:
        pilot = policy and policy.on_host(Scenario(scenario.policy_environments))
        expected, scales = unroll_on_host(host, scenario, pilot), None
    else:
        expected, scales = _predicted(prior, scenario, policy)
    return RolloutArrays(settled(scenario.timeline, expected), expected, scales)


def _predicted(prior: AbstractPrior, scenario: Scenario, policy: AbstractPrior | None) -> _Outputs:
    assert scenario.clamps is not None
    episodes, steps, sources = scenario.clamps.values.shape
    # Adapting must not change the layout, or earlier environments would round differently.
    sequences = _SEQUENCES if prior.is_light else episodes
    turns, blocks = -(-episodes // sequences), -(-steps // _STEPS_PER_BLOCK)
    room = _PACKED_STEPS // (sequences * _STEPS_PER_BLOCK)
    if turns * blocks > room or sources > _MOST_PACKED_SOURCES:
        return jax.tree.map(np.asarray, _side_by_side(prior, scenario, policy))

    def packed(rows: np.ndarray) -> np.ndarray:
        rows = np.pad(rows, ((0, 0), (0, -steps % _STEPS_PER_BLOCK), (0, 0)))
        dtype = jax.dtypes.canonicalize_dtype(rows.dtype)
        result = np.zeros((sequences, room, _STEPS_PER_BLOCK, sources), dtype)
        result[:, : turns * blocks] = np.resize(rows, result[:, : turns * blocks].shape)
        return result

    def unpacked(rows: Array) -> np.ndarray:
        filled = np.asarray(rows)[:, : turns * blocks]
        return filled.reshape(sequences * turns, -1, rows.shape[-1])[:episodes, :steps]

    scenario = scenario.over(jax.tree.map(packed, scenario.timeline))
    found = _end_to_end(prior, scenario, policy, np.asarray(turns), np.asarray(blocks))
    return jax.tree.map(unpacked, found)


@filter_jit
def _side_by_side(
    prior: AbstractPrior, scenario: Scenario, policy: AbstractPrior | None
) -> _Outputs:
    def episode(timeline: Timeline) -> _Outputs:
        return _outputs(unroll(prior, scenario.over(timeline), policy))

    return jax.vmap(episode)(scenario.timeline)


@filter_jit
def _end_to_end(
    prior: AbstractPrior,
    scenario: Scenario,
    policy: AbstractPrior | None,
    turns: Int[Any, ""],
    blocks: Int[Any, ""],
) -> _Outputs:
    """Unroll `turns` episodes of so many `blocks` in each sequence, for any such numbers."""

    def episode(first: Array, found: _Outputs, timeline: Timeline) -> _Outputs:
        def during(block: Array) -> Scenario:
            return scenario.over(jax.tree.map(lambda rows: rows[block], timeline))

        def advance(block: Array, loop: tuple[RolloutState, _Outputs]) -> tuple:
            rollout = unroll(prior, during(block), policy, state=loop[0])
            stored = jax.tree.map(
                lambda old, new: old.at[block].set(new), loop[1], _outputs(rollout)
            )
            return rollout.state, stored

        state = initial_state(prior, during(first), policy)
        return jax.lax.fori_loop(first, first + blocks, advance, (state, found))[1]

    # Around both loops, `vmap` would trace the step several times over.
    def take_turn(turn: Array, found: _Outputs) -> _Outputs:
        return jax.vmap(partial(episode, turn * blocks))(found, scenario.timeline)

    assert scenario.clamps is not None
    blank = jnp.zeros_like(scenario.clamps.values)
    found = blank, blank[..., : prior.latents]
    return jax.lax.fori_loop(0, turns, take_turn, found)


def _outputs(rollout: Rollout) -> _Outputs:
    return rollout.expected, jax.vmap(_scale)(rollout.beliefs)


def _scale(belief: AbstractBelief) -> Float[Array, " latent"]:
    mean = belief.mean
    scale = belief.sample(jnp.ones_like(mean)) - mean
    # Beside a huge value, that difference rounds to nothing.
    return jnp.maximum(scale, jnp.finfo(scale.dtype).eps * jnp.abs(mean))
