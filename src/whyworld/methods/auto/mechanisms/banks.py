"""Banks of mechanisms, cut down to what is used or padded to fit beside others."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Int

from whyworld.models.nn.networks import Dense
from whyworld.models.priors.features import Feature, Features
from whyworld.models.priors.sparse import Mechanism, SparsePrior
from whyworld.models.trees import tree_map


def following(prior: SparsePrior, owners: Int[np.ndarray, "environment latent"]) -> SparsePrior:
    """Return the prior that follows these mechanisms of its bank, and holds nothing else."""
    kept, places = np.unique(owners, return_inverse=True)
    bank = tree_map(lambda part: np.asarray(part)[kept], prior.bank)
    is_live, is_product = bank.features.gain != 0, bank.factors[..., 0] < bank.input_mask.shape[1]
    depth = int(bank.features.reach.max(initial=1, where=is_live))
    bank = resized(
        bank, *(int(np.sum(used, axis=1).max(initial=1)) for used in (is_live, is_product))
    )
    return replace(prior, bank=bank, owners=np.int32(places.reshape(owners.shape)), depth=depth)


def silenced(prior: SparsePrior, latents: Bool[np.ndarray, " latent"]) -> SparsePrior:
    """Return the prior without the networks of these variables."""
    unit = np.array(prior.bank.unit)
    unit[prior.owners[:, latents]] = 0
    return replace(prior, bank=replace(prior.bank, unit=unit))


def resized(bank: Mechanism, features: int, products: int) -> Mechanism:
    """Return the same mechanisms with room for so many features and products, at their ends."""
    bank, width = tree_map(np.asarray, bank), bank.input_mask.shape[1]

    def fitted(part: np.ndarray, size: int, axis: int = 1, fill: float = 0) -> np.ndarray:
        part = np.moveaxis(part, axis, 0)[:size]
        padding = np.full((size - len(part), *part.shape[1:]), fill, part.dtype)
        return np.moveaxis(np.concatenate([part, padding]), 0, axis)

    def by_term(part: np.ndarray, axis: int) -> np.ndarray:
        lines, curves = np.split(part, [1 + width], axis)
        parts = fitted(lines, 1 + features, axis), fitted(curves, products, axis)
        return np.concatenate(parts, axis)

    blank, (first, *layers) = Features.of([Feature(0, gain=0.0)]), bank.network.layers
    first = Dense(fitted(first.weight, features), first.bias)
    return replace(
        bank,
        features=tree_map(
            lambda part, fill: fitted(part, features, 1, fill[0]), bank.features, blank
        ),
        bounds=fitted(bank.bounds, features, 2),
        factors=fitted(
            np.where(bank.factors == width, features, bank.factors), products, 1, features
        ),
        coefficients=by_term(bank.coefficients, 1),
        network=replace(bank.network, layers=(first, *layers)),
        input_mask=fitted(bank.input_mask, features),
        leverage=by_term(by_term(bank.leverage, 1), 2),
    )


def starting_with(bank: Mechanism, first: Mechanism) -> Mechanism:
    """Return the bank with these in place of its first mechanisms."""
    first = resized(first, bank.input_mask.shape[1], bank.factors.shape[1])
    return tree_map(lambda old, new: np.concatenate([new, old[len(new) :]]), bank, first)
