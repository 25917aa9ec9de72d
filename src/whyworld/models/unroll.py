"""The one rollout, behind one-step prediction, forecasts, what-if, closed loops and planning."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.models.deferred import Array, jax, jnp
from whyworld.models.priors.prior import AbstractBelief, AbstractPrior, Carry, Drive
from whyworld.models.priors.sparse import HostPrior
from whyworld.models.scenario import Clamps, Cuts, Noise, Scenario, Timeline, settled
from whyworld.models.trees import tree_map


class RolloutState(NamedTuple):
    """A rollout's state is what it takes from one step to the next."""

    carry: Carry
    policy_carry: Carry
    mean: Float[Array, " latent"]
    """What the prior expects of the coming step."""
    action: Float[Array, " action"]
    """The last that was taken."""
    frozen: Float[Array, " source"] | None
    """Each source as it was before its cuts came into force."""


class Rollout(NamedTuple):
    """A rollout has a row for each step of its scenario."""

    state: RolloutState
    """After the last step."""
    path: Float[Array, "time source"]
    """What each variable and action was."""
    expected: Float[Array, "time source"]
    """What its mechanism gave, before any noise or clamp."""
    beliefs: AbstractBelief
    """Row t is about the variables of step t + 1."""


def initial_state(
    prior: AbstractPrior,
    scenario: Scenario,
    policy: AbstractPrior | None = None,
    *,
    carry: Carry = None,
) -> RolloutState:
    """Return the state before the first step. `carry` defaults to the prior's likeliest start."""
    assert scenario.clamps is not None
    first = jnp.asarray(scenario.clamps.values[0])
    carries = (
        prior.start(scenario, key=None) if carry is None else carry,
        policy and policy.start(Scenario(scenario.policy_environments), key=None),
    )
    if (cuts := scenario.cuts) is not None:
        carries = tree_map(lambda part: jnp.stack([part] * len(cuts.views)), carries)
    mean, action = first[: prior.latents], first[prior.latents :]
    return RolloutState(carries[0], carries[1], mean, action, None if cuts is None else first)


def unroll(
    prior: AbstractPrior,
    scenario: Scenario,
    policy: AbstractPrior | None = None,
    *,
    state: RolloutState | None = None,
) -> Rollout:
    """Run the prior through a scenario, feeding its means back wherever no clamp holds.

    An action that is not clamped is the policy's, or without one stays as it was. A policy is a
    prior whose variables are the actions, and whose actions are the variables.
    """
    start = initial_state(prior, scenario, policy) if state is None else state
    advance = partial(_advance, prior, policy, scenario.cuts, jax.vmap)
    end, (choices, beliefs) = jax.lax.scan(advance, start, scenario.timeline)
    # Outside the scan, all rows are put together at once.
    expected = jnp.hstack([jnp.vstack([start.mean, beliefs.mean[:-1]]), choices])
    return Rollout(end, settled(scenario.timeline, expected), expected, beliefs)


def unroll_on_host(
    prior: HostPrior, scenario: Scenario, policy: HostPrior | None
) -> Float[np.ndarray, "batch time source"]:
    """Take the steps of `unroll` in a plain loop, for a batch, and return what was `expected`."""
    assert scenario.clamps is not None
    expected, first = np.empty(scenario.clamps.values.shape), scenario.clamps.values[:, 0]
    frozen = None if scenario.cuts is None else first
    state = RolloutState(None, None, first[:, : prior.latents], first[:, prior.latents :], frozen)
    _, noise, active = scenario.timeline
    for time in range(len(expected[0])):
        row = (
            Clamps(scenario.clamps.values[:, time], scenario.clamps.held[:, time]),
            noise and Noise(noise.actual[:, time], noise.expected[:, time]),
            None if active is None else active[:, time],
        )
        expected[:, time, : prior.latents] = state.mean
        # A host prior takes the views as one more batch axis.
        state, (choice, _) = _advance(prior, policy, scenario.cuts, lambda step: step, state, row)
        expected[:, time, prior.latents :] = choice
    return expected


def _advance(
    prior: Any,
    policy: Any,
    cuts: Cuts | None,
    over_views: Callable[[Callable], Callable],
    state: RolloutState,
    row: Timeline,
) -> tuple[RolloutState, tuple]:
    """Take one step, and return also the policy's choice and the prior's belief."""
    variables, actions, cutting = slice(prior.latents), slice(prior.latents, None), row[-1]
    xp = state.mean.__array_namespace__()

    def step(
        model: Any, carry: Carry, z: Array, drive: Array, sources: slice, rest: slice
    ) -> tuple[Carry, AbstractBelief]:
        if cuts is None or state.frozen is None:
            return model.step(carry, z, Drive(drive))
        is_cut = cuts.views.reshape(len(cuts.views), *[1] * (z.ndim - 1), -1) & cutting
        z, drive = (
            xp.where(is_cut[..., part], state.frozen[..., part], values)
            for part, values in ((sources, z), (rest, drive))
        )
        carry, beliefs = over_views(model.step)(carry, z, Drive(drive))
        return carry, _from_own_views(beliefs, cuts.view_of[sources])

    z, policy_carry, choice = settled(row, state.mean, variables), None, state.action
    if policy is not None:
        policy_carry, intent = step(policy, state.policy_carry, choice, z, actions, variables)
        choice = intent.mean
    action, frozen = settled(row, choice, actions), state.frozen
    carry, belief = step(prior, state.carry, z, action, variables, actions)
    if cutting is not None and frozen is not None:
        frozen = xp.where(cutting, frozen, xp.concatenate([z, action], axis=-1))
    return RolloutState(carry, policy_carry, belief.mean, action, frozen), (choice, belief)


def _from_own_views(beliefs: Any, view_of: Int[Any, " source"]) -> AbstractBelief:
    """Return one belief, in which each source is as its own view has it."""
    shape = beliefs.mean.shape

    def chosen(part: Array) -> Array:
        xp = part.__array_namespace__()
        by_view = xp.broadcast_to(part.reshape(*shape[:-1], -1), shape)
        return xp.moveaxis(by_view, 0, -2)[..., view_of, np.arange(len(view_of))]

    return tree_map(chosen, beliefs)
