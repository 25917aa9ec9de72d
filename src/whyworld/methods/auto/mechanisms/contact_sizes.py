"""Where known contacts begin in a new environment, whose bodies may be larger or smaller."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.collisions import FEWEST_JOLTS, innovations
from whyworld.methods.auto.discovery.contacts import (
    CERTAINTY,
    boundary_cost,
    contact_data,
    contact_steps,
)
from whyworld.methods.auto.discovery.transitions import coarseness
from whyworld.models.deferred import Array, filter_jit, jax, jnp
from whyworld.models.priors.contact import Contact
from whyworld.models.trees import tree_map
from whyworld.stats.gain import Gain

# From a third to three times, in steps of 1%. The middle one is 1.
_SIZES = np.geomspace(1 / 3, 3, 221, dtype=np.float32)


def relearned_sizes(
    bank: Contact, series: Sequence[Series], clock: int
) -> Float[np.ndarray, " bank"]:
    """Return the likeliest size of each contact, or 1 where that is not clearly better."""
    sizes, steps = np.ones(len(bank.pace), np.float32), contact_steps(series, clock)
    if len(steps) < FEWEST_JOLTS:
        return sizes
    bank = tree_map(np.asarray, bank)
    _, scales = innovations(steps, coarseness(series).error / np.sqrt(clock))
    (data,) = contact_data(steps, [], bank.sides[bank.weights != 0].tolist(), scales)
    for index in range(len(sizes)):
        contact = tree_map(lambda part, index=index: part[index], bank)
        costs = np.asarray(_costs(contact, data.pasts, data.felt(contact, scales)))
        best = int(costs.sum(axis=1).argmin())
        gain = Gain.of(costs[len(_SIZES) // 2] - costs[best])
        if gain.mean > CERTAINTY * gain.error:
            sizes[index] = _SIZES[best]
    return sizes


@filter_jit
def _costs(
    contact: Contact, pasts: Float[Any, "row lag latent"], felt: Bool[Any, " row"]
) -> Float[Array, "size row"]:
    each = jax.vmap(boundary_cost, (None, 0, 0))
    return jax.lax.map(lambda size: each(contact.resized(size), pasts, felt), jnp.asarray(_SIZES))
