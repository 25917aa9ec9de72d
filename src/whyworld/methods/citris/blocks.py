"""The objective of CITRIS and iCITRIS: latents in blocks, each of which one target replaces.

Block 0 has no target, and holds whatever is left over.
"""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.optimize import linear_sum_assignment

from whyworld.methods.citris.graphs import (
    CERTAIN,
    DagDistribution,
    EdgeDistribution,
    settled,
    while_learning,
)
from whyworld.methods.citris.mechanisms import MaskedMechanisms
from whyworld.models.priors.targets import TargetPrior
from whyworld.training.pairs import Pairs

# The authors' lambda, as a price in nats on every latent outside block 0.
_BLOCK_PRICE = 0.01
_HEAD_START = 4.0


class BlockPrior(eqx.Module):
    """This is CITRIS's transition prior, with a learned assignment of latents to targets."""

    usual: MaskedMechanisms
    targeted: MaskedMechanisms
    """With a head for each target that the latent might belong to."""
    flat_assignment: Float[Array, " choice"]
    same_step: DagDistribution
    """Among the blocks."""
    past: EdgeDistribution | None
    """From the latents and the other actions. None shows them all."""
    instant: Float[np.ndarray, ""]
    """1 where blocks may cause each other within a step, else 0."""
    remembers: Float[np.ndarray, ""]
    """0 where a targeted block ignores the past, else 1."""
    edge_price: Float[np.ndarray, ""]

    @classmethod
    def create(
        cls,
        latents: int,
        actions: int,
        targets: int,
        *,
        width: int,
        instant: bool,
        perfect: bool,
        edge_price: float,
        seed: int,
    ) -> Self:
        """Return an untrained prior. `instant` allows effects within a step, as iCITRIS does."""
        random, inputs = np.random.default_rng(seed), 2 * latents + actions - targets
        return cls(
            MaskedMechanisms.create(latents, inputs, width, 1, random),
            MaskedMechanisms.create(latents, inputs, width, targets, random),
            jnp.zeros(latents * (1 + targets)),
            DagDistribution.create(1 + targets),
            EdgeDistribution.create(latents, inputs - latents),
            *(np.asarray(value, np.float32) for value in (instant, not perfect, edge_price)),
        )

    @property
    def logits(self) -> Float[Array, "latent block"]:
        """The logits of each latent's block."""
        return self.flat_assignment.reshape(-1, len(self.same_step.ranks))

    @property
    def blocks(self) -> Int[np.ndarray, " latent"]:
        """The likeliest block of each latent."""
        return np.asarray(self.logits).argmax(axis=1)

    def with_head_start(self, suits: Float[np.ndarray, "latent target"]) -> Self:
        """Start each target with the latent that suits it, by the Hungarian algorithm.

        Otherwise a cause and its effect can share a block, and leave a target with none.
        """
        logits = np.zeros(self.logits.shape, np.float32)
        logits[:, 1:][linear_sum_assignment(suits, maximize=True)] = _HEAD_START
        return eqx.tree_at(lambda model: model.flat_assignment, self, jnp.asarray(logits.ravel()))

    def assigned(self, blocks: Int[np.ndarray, " latent"]) -> Self:
        """Return the prior with these blocks all but certain."""
        logits = CERTAIN * np.eye(self.logits.shape[1], dtype=np.float32)[blocks]
        return eqx.tree_at(lambda model: model.flat_assignment, self, jnp.asarray(logits.ravel()))

    def members(self, rows: int, spent: Array, key: PRNGKeyArray) -> Array:
        """Draw each row's assignment, as 0 and 1 with axes (row, latent, block)."""
        noise = ~settled(spent) * jax.random.gumbel(key, (rows, *self.logits.shape))
        return jax.nn.one_hot(jnp.argmax(self.logits + noise, axis=-1), self.logits.shape[1])

    def prior(self) -> TargetPrior:
        """Return the prior that a model keeps, with the likeliest blocks and graphs."""
        blocks, shape = self.blocks, (len(self.blocks), self.usual.inputs - len(self.blocks))
        past = np.asarray(self.past.chances) if self.past else np.ones(shape, np.float32)
        members = np.eye(self.logits.shape[1], dtype=np.float32)[blocks]
        parents = self.instant * members @ np.asarray(self.same_step.confidence) @ members.T
        siblings, each = np.tril(members @ members.T, -1), np.arange(len(blocks))
        reads = np.hstack([past > 0.5, siblings + parents > 0]).astype(np.float32)
        if_targeted = np.hstack([self.remembers * (past > 0.5), siblings])
        chances = np.hstack([past, parents])
        return TargetPrior(
            self.usual.fixed(reads, each, 0 * each),
            *map(jnp.asarray, (each[None], np.zeros((1, len(each))), reads, chances)),
            targeted=self.targeted.fixed(if_targeted, each, np.maximum(blocks - 1, 0)),
            assignment=jnp.asarray(members[:, 1:]),
        )


def linear_gains(pairs: Pairs, targets: int) -> Float[np.ndarray, "latent target"]:
    """Return the nats a pair that a linear law gains from another where a target is on."""
    inputs = np.column_stack([pairs.before, pairs.action[:, :-targets], np.ones(pairs.size)])

    def cost(rows: np.ndarray) -> np.ndarray:
        given, after = inputs[rows], pairs.after[rows]
        squares = np.sum((after - given @ np.linalg.lstsq(given, after)[0]) ** 2, axis=0)
        # One more row of unit variance keeps a rare target from being fitted exactly.
        return rows.mean() * np.log((squares + 1) / (rows.sum() + 1)) / 2

    together = cost(np.ones(pairs.size, bool))
    on_and_off = (cost(on) + cost(~on) for on in pairs.action[:, -targets:].T > 0.5)
    return np.column_stack([together - apart for apart in on_and_off])


def blocks_loss(model: BlockPrior, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    """Return the mean over pairs of -log p(after | before, targets)."""
    (rows, latents), keys = pairs.after.shape, jax.random.split(key, 3)
    count = model.logits.shape[1] - 1
    action, targets = pairs.action[:, :-count], pairs.action[:, -count:]
    inputs = jnp.hstack([pairs.before, action, pairs.after])

    members, graph = model.members(rows, spent, keys[0]), model.same_step.draw(rows, spent, keys[1])
    # Within a block each latent reads those before it, so together they may have any density.
    siblings = jnp.tril(members @ members.mT, -1)
    parents = model.instant * members @ graph.edges @ members.mT
    past = model.past and model.past.draw(rows, spent, keys[2])
    shown = past.edges if past else jnp.ones((2, rows, latents, inputs.shape[1] - latents))
    usual = jnp.concatenate([shown, siblings + parents], axis=-1)
    usual = model.usual.costs(inputs, usual, pairs.after)
    if_targeted = [model.remembers * shown, jnp.broadcast_to(siblings, parents.shape)]
    # With all of the past shown, both draws would give the same.
    if_targeted = jnp.concatenate(if_targeted, axis=-1)[: 2 if past else 1]
    gains = targets[:, None] * (usual - model.targeted.costs(inputs, if_targeted, pairs.after))

    chances = jax.nn.softmax(model.logits)[:, 1:]
    weights = jnp.where(settled(spent), members[..., 1:], jax.lax.stop_gradient(chances))
    costs = usual[..., 0] - jnp.sum(weights * gains, axis=-1)
    surrogates = jnp.sum(chances * (_BLOCK_PRICE - jax.lax.stop_gradient(gains).mean(axis=(0, 1))))
    by_block = jnp.einsum("drl,rlb->drb", costs, members)
    surrogates += model.instant * (
        graph.surrogate(by_block) + model.edge_price * model.same_step.chances.sum()
    )
    if model.past and past:
        surrogates += past.surrogate(costs) + model.edge_price * model.past.chances.sum()
    return costs.sum(axis=-1).mean() + while_learning(surrogates, spent)
