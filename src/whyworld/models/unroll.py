"""The one scan behind one-step prediction, missing cells and forecasts."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from whyworld.models.priors.prior import AbstractBelief, AbstractPrior, Carry, Drive, Scenario


def advance(
    prior: AbstractPrior, state: tuple[Carry, Array], inputs: tuple[Drive, Array, Array]
) -> tuple[tuple[Carry, Array], AbstractBelief]:
    """Predict the next frame, and go on from the actual one wherever that is seen."""
    carry, z = state
    drive, actual, seen = inputs
    carry, belief = prior.step(carry, z, drive)
    return (carry, jnp.where(seen, actual, belief.mean)), belief


def unroll(
    prior: AbstractPrior,
    carry: Carry,
    latents: Float[Array, "time latent"],
    drives: Drive,
    observed: Bool[Array, "time latent"],
) -> tuple[Carry, AbstractBelief]:
    """Predict frames 1 onwards, feeding predictions back wherever `observed` is false.

    `drives` has one row per frame, like `latents`. Its last row is not used.
    """
    leading = jax.tree.map(lambda rows: rows[:-1], drives)
    (carry, _), beliefs = jax.lax.scan(
        partial(advance, prior), (carry, latents[0]), (leading, latents[1:], observed[1:])
    )
    return carry, beliefs


def beliefs_in(
    prior: AbstractPrior,
    scenario: Scenario,
    latents: Float[Array, "time latent"],
    actions: Float[Array, "time action"],
    observed: Bool[Array, "time latent"],
) -> AbstractBelief:
    """`unroll` from the start of an episode, with the likeliest graph."""
    return unroll(prior, prior.start(scenario, key=None), latents, Drive(actions), observed)[1]
