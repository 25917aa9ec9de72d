"""Rules by which a column of labels passes from one label to another."""

from typing import Any

from jaxtyping import Bool, Float

from whyworld.models.trees import Part


class Rules(Part):
    """Rules are the leaves of decision trees.

    Each says: while all sources are within these bounds, this label comes next.
    """

    bounds: Float[Any, "rule 2 source"]
    sets: Bool[Any, "rule latent"]
    """The parts of its column. No two rules of one column hold at once."""
    outcomes: Float[Any, "rule latent"]

    def __call__(
        self, now: Float[Any, "*batch source"], otherwise: Float[Any, "*batch latent"]
    ) -> Float[Any, "*batch latent"]:
        """Return the next values: a rule's where one holds, and elsewhere `otherwise`."""
        where, now = now.__array_namespace__().where, now[..., None, :]
        holds = ((self.bounds[:, 0] < now) & (now <= self.bounds[:, 1])).all(axis=-1)
        sets = self.sets & holds[..., None]
        return where(sets.any(axis=-2), (self.outcomes * sets).sum(axis=-2), otherwise)
