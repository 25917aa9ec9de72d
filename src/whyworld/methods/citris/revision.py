"""Other choices for a trained flow, from the targets that move its latents and should not.

Descent settles the blocks and their order while the latents are still mixtures. The flow then
bends to those choices, right or wrong, and no gradient leads away from them.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from whyworld.methods.citris.blocks import BlockPrior, linear_gains
from whyworld.methods.citris.entanglement import UNMIXED, entanglement
from whyworld.methods.citris.graphs import DagDistribution
from whyworld.training.pairs import Pairs

# In nats per pair.
_FAINTEST_LEAK = 0.002


def revised(prior: BlockPrior, latents: Pairs, *, is_first: bool) -> BlockPrior | None:
    """Move a spare latent to the target that leaks into it most, and order the blocks anew.

    Each block then reads all those before it, so the flow gains nothing by subtracting a cause.
    It returns None if neither is called for.
    """
    blocks, count = prior.blocks, prior.logits.shape[1]
    leaks = _leaks(latents, blocks, count - 1)
    spare = (blocks == 0) | (np.bincount(blocks)[blocks] > 1)
    # A target with no latent comes first, however faintly it shows.
    is_empty = np.isin(np.arange(count), blocks, invert=True) & (np.arange(count) > 0)
    movable = (leaks + is_empty * (leaks.max() + 2 * _FAINTEST_LEAK)) * spare[:, None]
    moves, order = movable.max() > _FAINTEST_LEAK, None
    if moves:
        latent, block = np.unravel_index(movable.argmax(), movable.shape)
        blocks[latent] = block
    if prior.instant and count > 2:
        order = _order(np.eye(count)[blocks].T @ leaks) if is_first else _mended(prior, latents)
    if order is not None:
        prior = replace(prior, same_step=DagDistribution.complete(order))
    return prior.assigned(blocks) if moves or order is not None else None


def _leaks(
    latents: Pairs, blocks: Int[np.ndarray, " latent"], targets: int
) -> Float[np.ndarray, "latent block"]:
    """Return what each block's target says of a latent, once the latent's own is known.

    A cause that the flow has subtracted from its effect shows only where the effect is targeted.
    """
    on = np.pad(latents.action[:, -targets:] > 0.5, ((0, 0), (1, 0)))
    leaks = np.zeros((len(blocks), 1 + targets))
    for block in np.unique(blocks):
        members = latents._replace(after=latents.after[:, blocks == block])
        for rows in filter(np.any, (on[:, block], ~on[:, block])):
            leaks[blocks == block, 1:] += rows.mean() * linear_gains(members.take(rows), targets)
    return np.maximum(leaks, 0)


def _order(leaks: Float[np.ndarray, "effect cause"]) -> Int[np.ndarray, " block"]:
    """Order the blocks: whatever moves a cause moves its effects, and not the other way round."""
    leads = (leaks - leaks.T) / (leaks + leaks.T + _FAINTEST_LEAK)
    # No target tells of block 0, which may be a cause of any other.
    return np.argsort(-np.r_[np.inf, leads[1:, 1:].sum(axis=0)], kind="stable")


def _mended(prior: BlockPrior, latents: Pairs) -> Int[np.ndarray, " block"] | None:
    """Return the order with a block moved after a later one that is still subtracted from it."""
    order, blocks = prior.same_step.order, prior.blocks
    places = np.argsort(order)[blocks]
    shares = entanglement(prior.prior(), latents) * (places > places[:, None])
    if shares.max() <= UNMIXED:
        return None
    effect, cause = places[[*np.unravel_index(shares.argmax(), shares.shape)]]
    return np.insert(np.delete(order, effect), cause, order[effect])
