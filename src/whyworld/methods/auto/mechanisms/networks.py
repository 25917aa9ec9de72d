"""Fitting networks to single steps, mostly to those that their equations get wrong.

What an equation misses is often rare, as a bounce is. Even batches would hold few such steps.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.threads import side_by_side
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.models.deferred import Array, PRNGKeyArray, eqx, jax, jnp
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.tabulation import Tabulation
from whyworld.models.trees import Part
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, Objective, descend

_ROWS = 400_000
_MOST_CELLS = 20_000_000
_DATASET_ROWS = 40_000
_BATCH = 128
# The terms of so many rows stay in the processor's cache.
_ROWS_AT_ONCE = 4096


class ResidualDataset(NamedTuple):
    """A residual dataset holds what some mechanisms' equations leave for their networks."""

    chosen: Int[np.ndarray, " mechanism"]
    network_inputs: Float[np.ndarray, "mechanism row feature"]
    residuals: Float[np.ndarray, "mechanism row"]
    """What the equation leaves."""
    weights: Float[np.ndarray, "mechanism row"]
    """Those that would undo the uneven draw."""

    @classmethod
    def of(
        cls,
        prior: SparsePrior,
        series: Sequence[Series],
        curved: Bool[np.ndarray, " latent"],
        *,
        clock: int,
        rows: int,
        seed: int,
    ) -> Self:
        """Draw steps by importance sampling: half evenly, and half by their errors' size."""
        most = min(_ROWS, _MOST_CELLS // (prior.depth * prior.edges.shape[1]))
        steps = transitions(series, clock, max(prior.depth, 2), most, prior.calendar)
        owners = np.asarray(prior.owners)
        chosen = np.unique(owners[:, curved])
        size = min(rows, _MOST_CELLS // (len(chosen) * prior.bank.input_mask.shape[1]))

        def draw(index: int) -> tuple[np.ndarray, ...]:
            latent = np.argwhere(owners == index)[0, 1]
            rows = np.flatnonzero(owners[steps.environment, latent] == index)
            law = Tabulation(prior.bank, [index])
            taps = steps.history.T[law.sources, law.lags].take(rows, axis=1)
            parts = np.split(taps, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE), axis=1)
            tables = map(law.table_of_taps, parts)
            read = ((law.equations(table)[0], law.network_inputs(table, 0)) for table in tables)
            means, inputs = map(np.concatenate, zip(*read, strict=True))
            residuals = steps.outcomes[rows, latent] - means
            sizes = np.abs(residuals) + law.bank.floor[0]
            odds = (1 + sizes / sizes.mean()) / 2
            drawn = np.random.default_rng([seed, index]).choice(
                len(rows), size, p=odds / odds.sum()
            )
            return inputs[drawn], residuals[drawn], 1 / odds[drawn]

        parts = zip(*side_by_side(draw, chosen.tolist()), strict=True)
        return cls(chosen, *(np.array(part, np.float32) for part in parts))

    def train(
        self,
        prior: SparsePrior,
        objective: Objective,
        budget: Budget,
        *,
        batch: int,
        label: str,
        seed: int,
    ) -> SparsePrior:
        """Return the prior with its chosen networks trained on this dataset.

        `objective` gets those networks, and a batch of (inputs, residuals, weights).
        """
        (count, size), network = self.residuals.shape, jax.tree.map(np.array, prior.bank.network)
        firsts = size * np.arange(count)[:, None]
        flat = [part.reshape(count * size, *part.shape[2:]) for part in self[1:]]
        batches = ShardedBatches(
            lambda random, steps: firsts + random.integers(size, size=(steps, count, batch)),
            lambda rows: tuple(part.take(rows, axis=0) for part in flat),
        )
        trained = jax.device_put(jax.tree.map(lambda part: part[self.chosen], network))
        trained = descend(trained, objective, batches, budget, label=label, seed=seed)
        for whole, part in zip(jax.tree.leaves(network), jax.tree.leaves(trained), strict=True):
            whole[self.chosen] = part
        return eqx.tree_at(lambda p: p.bank.network, prior, jax.device_put(network))


class _SmoothAbsoluteError(Part):
    """The absolute error, rounded off within the typical one."""

    units: Float[np.ndarray, "mechanism 1"]
    scales: Float[np.ndarray, "mechanism 1"]

    def __call__(
        self, networks: MLP, batch: tuple[Array, ...], spent: Array, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        network_inputs, residuals, _ = batch
        errors = self.units * jax.vmap(MLP.__call__)(networks, network_inputs)[..., 0] - residuals
        sizes = jnp.sqrt(errors**2 + self.scales**2) / jnp.maximum(self.units, self.scales)
        return sizes.mean(axis=1).sum()


def fit_residual_networks(
    prior: SparsePrior,
    series: Sequence[Series],
    curved: Bool[np.ndarray, " latent"],
    *,
    clock: int,
    budget: Budget,
    seed: int,
) -> SparsePrior:
    """Train the networks on single steps, as a start for tuning.

    This overrates large errors, which helps only if they can be predicted.
    """
    dataset = ResidualDataset.of(prior, series, curved, clock=clock, rows=_DATASET_ROWS, seed=seed)
    units, scales = (
        np.asarray(values)[dataset.chosen, None] for values in (prior.bank.unit, prior.bank.scale)
    )
    objective = _SmoothAbsoluteError(units, scales)
    return dataset.train(
        prior, objective, budget, batch=_BATCH, label="Learning curved mechanisms", seed=seed
    )
