"""The one rollout, behind one-step prediction, forecasts, what-if, closed loops and planning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from whyworld.models.priors.prior import AbstractBelief, AbstractPrior, Carry, Drive
from whyworld.models.scenario import Cuts, Scenario, Timeline, settled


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
        carries = jax.tree.map(lambda part: jnp.stack([part] * len(cuts.views)), carries)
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
    variables, actions = slice(prior.latents), slice(prior.latents, None)

    def advance(state: RolloutState, row: Timeline) -> tuple[RolloutState, tuple]:
        *_, cutting = row

        def step(
            model: AbstractPrior, carry: Carry, z: Array, drive: Array, sources: slice, rest: slice
        ) -> tuple[Carry, AbstractBelief]:
            if (cuts := scenario.cuts) is None or state.frozen is None:
                return model.step(carry, z, Drive(drive))
            z, drive = (
                jnp.where((cuts.views & cutting)[:, part], state.frozen[part], values)
                for part, values in ((sources, z), (rest, drive))
            )
            carry, beliefs = jax.vmap(model.step)(carry, z, Drive(drive))
            return carry, _from_own_views(beliefs, cuts, sources)

        z, policy_carry, choice = settled(row, state.mean, variables), None, state.action
        if policy is not None:
            policy_carry, intent = step(policy, state.policy_carry, choice, z, actions, variables)
            choice = intent.mean
        action, frozen = settled(row, choice, actions), state.frozen
        carry, belief = step(prior, state.carry, z, action, variables, actions)
        if cutting is not None and frozen is not None:
            frozen = jnp.where(cutting, frozen, jnp.concatenate([z, action]))
        return RolloutState(carry, policy_carry, belief.mean, action, frozen), (choice, belief)

    start = initial_state(prior, scenario, policy) if state is None else state
    end, (choices, beliefs) = jax.lax.scan(advance, start, scenario.timeline)
    # Outside the scan, all rows are put together at once.
    expected = jnp.hstack([jnp.vstack([start.mean, beliefs.mean[:-1]]), choices])
    return Rollout(end, settled(scenario.timeline, expected), expected, beliefs)


def _from_own_views(beliefs: AbstractBelief, cuts: Cuts, sources: slice) -> AbstractBelief:
    """Return one belief, in which each source is as its own view has it."""
    view_of = cuts.view_of[sources]

    def chosen(part: Array) -> Array:
        by_view = jnp.broadcast_to(part.reshape(len(part), -1), (len(part), len(view_of)))
        return by_view[view_of, jnp.arange(len(view_of))]

    return jax.tree.map(chosen, beliefs)
