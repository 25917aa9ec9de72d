"""Rules by which a column of labels passes from one label to another."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class Rules(eqx.Module):
    """Rules are the leaves of decision trees.

    Each says: while all sources are within these bounds, this label comes next.
    """

    bounds: Float[Array, "rule 2 source"]
    sets: Bool[Array, "rule latent"]
    """The parts of its column. No two rules of one column hold at once."""
    outcomes: Float[Array, "rule latent"]

    def __call__(
        self, now: Float[Array, " source"], otherwise: Float[Array, " latent"]
    ) -> Float[Array, " latent"]:
        """Return the next values: a rule's where one holds, and elsewhere `otherwise`."""
        holds = ((self.bounds[:, 0] < now) & (now <= self.bounds[:, 1])).all(axis=1)
        sets = self.sets & holds[:, None]
        return jnp.where(sets.any(axis=0), (self.outcomes * sets).sum(axis=0), otherwise)
