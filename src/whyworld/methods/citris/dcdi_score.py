"""DCDI's score of a graph and of each environment's targets (Eq. 28 of VCD's appendix)."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from scipy.stats import ks_2samp

from whyworld.methods.citris.graphs import DagDistribution, settled, while_learning
from whyworld.methods.citris.mechanisms import MaskedMechanisms
from whyworld.models.priors.targets import TargetPrior

Samples = tuple[Float[Array, "row variable"], Int[Array, " row"]]
"""Samples, and their environments."""

_FIRST_TARGET_LOGIT = -2.0
_KNOWN_LOGIT = 30.0
_CHANCE_SHIFT = 0.01
_MOST_RANK_GAP = 8.0


class InterventionalModel(eqx.Module):
    """This model has a graph, shared mechanisms, and others for each environment's targets."""

    shared: MaskedMechanisms
    local: MaskedMechanisms
    """With a head for each environment, where the variable is a target there."""
    graph: DagDistribution
    flat_targets: Float[Array, " target"]
    """Logits, for every environment but the reference."""
    edge_price: Float[np.ndarray, ""]
    target_prices: Float[np.ndarray, " environment"]
    perfect: bool = eqx.field(static=True)
    """Whether a target is cut off from its causes."""

    @classmethod
    def create(
        cls,
        variables: int,
        known: Bool[np.ndarray, "environment variable"] | None,
        *,
        width: int,
        edge_price: float,
        target_prices: Float[np.ndarray, " environment"],
        perfect: bool,
        seed: int,
    ) -> Self:
        """Return an untrained model, whose targets are certain where they are `known`."""
        random, environments = np.random.default_rng(seed), len(target_prices)
        logits = np.full((environments - 1, variables), _FIRST_TARGET_LOGIT)
        logits = logits if known is None else np.where(known[1:], _KNOWN_LOGIT, -_KNOWN_LOGIT)
        return cls(
            MaskedMechanisms.create(variables, variables, width, 1, random),
            MaskedMechanisms.create(variables, variables, width, environments, random),
            DagDistribution.create(variables),
            jnp.asarray(logits.ravel(), jnp.float32),
            *(np.asarray(value, np.float32) for value in (edge_price, target_prices)),
            perfect=perfect,
        )

    def with_head_start(
        self, values: Float[np.ndarray, "row variable"], environments: Int[np.ndarray, " row"]
    ) -> Self:
        """Start the order and the targets from which environments shift each column.

        Whatever moves a cause moves its effects, so those that fewer environments move start
        earlier, and the earliest that an environment moves starts as its target. From nothing, a
        wrong order and wrong targets can hold each other up.
        """
        reference, *others = (values[environments == at] for at in range(len(self.target_prices)))
        chances = [ks_2samp(reference, other, method="asymp").pvalue for other in others]  # pyright: ignore[reportAttributeAccessIssue]
        moved = np.array(chances) < _CHANCE_SHIFT
        moves = moved.sum(axis=0)
        ranks = (moves.mean() - moves) / max(np.ptp(moves) / _MOST_RANK_GAP, 1)
        earliest = moved & (moves == np.where(moved, moves, np.inf).min(axis=1, keepdims=True))
        # Known targets have logits far beyond this.
        logits = np.asarray(self.flat_targets) - 2 * _FIRST_TARGET_LOGIT * earliest.ravel()
        starts = jnp.asarray(ranks, jnp.float32), jnp.asarray(logits, jnp.float32)
        return eqx.tree_at(lambda model: (model.graph.ranks, model.flat_targets), self, starts)

    @property
    def targets(self) -> Float[Array, "environment variable"]:
        """The chance that each environment intervenes on each variable."""
        chances = jax.nn.sigmoid(self.flat_targets).reshape(-1, len(self.graph.ranks))
        return jnp.pad(chances, ((1, 0), (0, 0)))

    def prior(self) -> TargetPrior:
        """Return the prior that a model keeps, with the likeliest graph and targets."""
        parents, changes = np.asarray(self.graph.likeliest, np.float32), np.asarray(self.targets)
        each, (environments, changed) = np.arange(len(parents)), np.nonzero(changes > 0.5)
        shared = self.shared.fixed(parents, each, 0 * each)
        local = self.local.fixed(parents * (not self.perfect), changed, environments)
        owners = np.tile(each, (len(changes), 1))
        owners[environments, changed] = len(each) + np.arange(len(changed))
        return TargetPrior(
            jax.tree.map(lambda *parts: jnp.asarray(np.concatenate(parts)), shared, local),
            *map(jnp.asarray, (owners, changes, parents, self.graph.confidence)),
            targeted=None,
            assignment=jnp.zeros((len(each), 0)),
        )


def score_loss(model: InterventionalModel, rows: Samples, spent: Array, key: PRNGKeyArray) -> Array:
    """Return the negative of DCDI's score, with ENCO's estimator of the graph's gradient."""
    values, environments = rows
    draw = model.graph.draw(len(values), spent, key)
    shared = model.shared.costs(values, draw.edges, values)[..., 0]
    # With nothing shown, one row stands for all.
    blind = values[:1], jnp.zeros_like(draw.edges[:1, :1])
    local = model.local.costs(*(blind if model.perfect else (values, draw.edges)), values)
    local = jnp.take_along_axis(local, environments[None, :, None, None], axis=-1)[..., 0]
    chances = model.targets[environments]
    # The cost is linear in the targets, so their expectation needs no draw.
    hit = jax.lax.stop_gradient(jnp.where(settled(spent), chances > 0.5, chances))
    costs = shared + hit * (local - shared)
    prices = jnp.asarray(model.target_prices)[environments, None]
    on_targets = jnp.sum(chances * (jax.lax.stop_gradient(local - shared) + prices), axis=-1).mean()
    on_graph = draw.surrogate(costs) + model.edge_price * model.graph.chances.sum()
    return costs.sum(axis=-1).mean() + while_learning(on_graph + on_targets, spent)
