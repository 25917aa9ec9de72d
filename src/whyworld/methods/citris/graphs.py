"""Beliefs over graphs, which learn by trying two graphs on the same row (after ENCO).

A graph is drawn as edges and an order, and only edges that follow the order count. So no draw has
a cycle, and its cost is a true likelihood. Logits are kept flat, since SOAP would mix a matrix's.
"""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

_FIRST_LOGIT = 1.0
CERTAIN = 30.0
"""A logit so large that its choice has no gradient in single precision."""
# Between neighbours in an order that is likely, but may yet be unlearned.
_RANK_GAP = 3.0
_LEARNS_FROM = 0.1
_SETTLED_FROM = 0.85


class GraphDraw(NamedTuple):
    """A draw is two graphs for each row, indexed [effect, cause]."""

    edges: Float[Array, "2 row effect cause"]
    gates: Float[Array, "2 row effect cause"]
    """Per edge, a term with the gradient of the log chance of what was drawn."""
    order: Float[Array, "2 row"]
    """The same for the order."""

    def surrogate(self, costs: Float[Array, "2 row effect"]) -> Float[Array, ""]:
        """Return a term whose gradient is the expected cost's (REINFORCE, leaving one out)."""
        excess = jax.lax.stop_gradient(costs - costs[::-1]) / 2
        each = jnp.sum(excess * self.gates.sum(axis=-1), axis=-1) + excess.sum(-1) * self.order
        return each.sum(axis=0).mean()


def while_learning(term: Float[Array, ""], spent: Float[Array, ""]) -> Float[Array, ""]:
    """Keep only a term's gradient, from when the mechanisms are of use until all is settled."""
    learning = (spent > _LEARNS_FROM) & ~settled(spent)
    return learning * (term - jax.lax.stop_gradient(term))


def settled(spent: Float[Array, ""]) -> Bool[Array, ""]:
    """Return whether these are the last steps, which take the likeliest choices alone."""
    return spent > _SETTLED_FROM


class EdgeDistribution(eqx.Module):
    """In this distribution over graphs, each edge is there or not on its own."""

    flat: Float[Array, " edge"]
    effects: int = eqx.field(static=True)

    @classmethod
    def create(cls, effects: int, causes: int, logit: float = _FIRST_LOGIT) -> Self:
        """Return a distribution in which every edge is as likely, by default fairly so."""
        return cls(jnp.full(effects * causes, logit, jnp.float32), effects)

    @property
    def logits(self) -> Float[Array, "effect cause"]:
        """The log odds of each edge."""
        return self.flat.reshape(self.effects, -1)

    @property
    def chances(self) -> Float[Array, "effect cause"]:
        """The probability of each edge."""
        return jax.nn.sigmoid(self.logits)

    def draw(self, rows: int, spent: Array, key: PRNGKeyArray) -> GraphDraw:
        """Draw two graphs for each row."""
        noise = jax.random.uniform(key, (2, rows, *self.logits.shape))
        edges = (jnp.where(settled(spent), 0.5, noise) < self.chances).astype(jnp.float32)
        scores = jax.lax.stop_gradient(edges - self.chances)
        return GraphDraw(edges, scores * self.logits, jnp.zeros((2, rows)))


class DagDistribution(eqx.Module):
    """This distribution over acyclic graphs draws edges and an order.

    An edge has the chance sigmoid(its logit) sigmoid(its cause's rank - its effect's).
    """

    edges: EdgeDistribution
    ranks: Float[Array, " variable"]
    """The higher, the earlier in the order (Plackett and Luce)."""

    @classmethod
    def create(cls, variables: int) -> Self:
        """Return a distribution in which every order is as likely as any other."""
        return cls(EdgeDistribution.create(variables, variables), jnp.zeros(variables))

    @classmethod
    def leaning(cls, order: Int[np.ndarray, " variable"]) -> Self:
        """Return a distribution in which this order, causes first, is the likeliest."""
        return cls(cls.create(len(order)).edges, jnp.float32(-_RANK_GAP * np.argsort(order)))

    @classmethod
    def complete(cls, order: Int[np.ndarray, " variable"]) -> Self:
        """Return the certainty of this order, and of every edge that follows it."""
        edges = EdgeDistribution.create(len(order), len(order), CERTAIN)
        return cls(edges, jnp.float32(-CERTAIN * np.argsort(order)))

    @property
    def order(self) -> Int[np.ndarray, " variable"]:
        """The likeliest order, causes first."""
        return np.argsort(-np.asarray(self.ranks), kind="stable")

    @property
    def chances(self) -> Float[Array, "effect cause"]:
        """The probability of each edge."""
        forwards = jax.nn.sigmoid(self.ranks - self.ranks[:, None])
        return self.edges.chances * forwards * (1 - jnp.eye(len(self.ranks)))

    @property
    def likeliest(self) -> Bool[Array, "effect cause"]:
        """The graph of the likely edges that follow the likeliest order."""
        return (self.edges.logits > 0) & (self.ranks > self.ranks[:, None])

    @property
    def confidence(self) -> Float[Array, "effect cause"]:
        """For the likeliest graph's edges, the lesser of their chance and their direction's."""
        forwards = jax.nn.sigmoid(self.ranks - self.ranks[:, None])
        return self.likeliest * jnp.minimum(self.edges.chances, forwards)

    def draw(self, rows: int, spent: Array, key: PRNGKeyArray) -> GraphDraw:
        """Draw two acyclic graphs for each row."""
        edge_key, order_key = jax.random.split(key)
        edges = self.edges.draw(rows, spent, edge_key)
        noise = jax.random.gumbel(order_key, (2, rows, len(self.ranks)))
        places = self.ranks + ~settled(spent) * noise
        earlier = places[..., None, :] > places[..., None]
        weights = jnp.exp(self.ranks - jax.lax.stop_gradient(self.ranks.max())) + 1e-30
        order = jnp.sum(jnp.log(weights) - jnp.log(~earlier @ weights), axis=-1)
        return GraphDraw(edges.edges * earlier, edges.gates * earlier, order)
