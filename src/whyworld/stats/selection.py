"""Forward selection of a regression's inputs, by cross-validation."""

import numpy as np
from jaxtyping import Float, Int

from whyworld.stats.regression import solve

# Only so many of the most promising inputs are cross-validated in each round.
_SHORTLIST = 5
# Keeps an exact fit, or a copy of an input, from looking infinitely good.
_RIDGE = 1e-6


def fold_grams(
    table: Float[np.ndarray, "row column"], folds: Int[np.ndarray, " row"]
) -> Float[np.ndarray, "fold column column"]:
    """Return the Gram matrix of each fold's rows, in the order of the folds' numbers."""
    return np.array([(own := table[folds == fold]).T @ own for fold in np.unique(folds)])


def left_out_coefficients(
    grams: Float[np.ndarray, "fold input+1 input+1"],
) -> Float[np.ndarray, "fold input"]:
    """Regress the last column on the others, once without each fold."""
    rest = grams.sum(axis=0) - grams
    ridge = _RIDGE * rest[:, :1, :1] * np.eye(grams.shape[-1] - 1)
    return solve(rest[:, :-1, :-1] + ridge, rest[:, :-1, -1:])[..., 0]


def forward_selection(
    inputs: Float[np.ndarray, "row input"],
    target: Float[np.ndarray, " row"],
    folds: Int[np.ndarray, " row"],
    *,
    most: int,
    least_gain: float,
) -> list[int]:
    """Return the inputs that a regression with an intercept needs, in the order of choice.

    An input must cut the squared error on left-out folds by the share `least_gain`.
    """
    if len(np.unique(folds)) < 2:
        return []
    grams = fold_grams(np.column_stack([np.ones(len(target)), inputs, target]), folds)
    gram, ridge = grams.sum(axis=0), _RIDGE * len(target)

    def error_of(columns: list[int]) -> float:
        own = grams[:, [*columns, -1]][:, :, [*columns, -1]]
        weights = np.column_stack([left_out_coefficients(own), -np.ones(len(own))])
        return max(np.einsum("fi,fij,fj->", weights, own, weights), 0) + ridge

    chosen, error = [0], error_of([0])
    while len(chosen) <= min(most, inputs.shape[1]):
        known = solve(gram[np.ix_(chosen, chosen)] + ridge * np.eye(len(chosen)), gram[chosen])
        covariance = gram[-1] - gram[-1, chosen] @ known
        variance = np.diag(gram) - np.sum(gram[chosen] * known, axis=0)
        promise = covariance**2 / (variance.clip(0) + ridge)
        order = [at for at in np.argsort(-promise[:-1]).tolist() if at not in chosen]
        trials = {at: error_of([*chosen, at]) for at in order[:_SHORTLIST]}
        best = min(trials, key=trials.__getitem__)
        if trials[best] > (1 - least_gain) * error:
            break
        chosen, error = [*chosen, best], trials[best]
    return [at - 1 for at in chosen[1:]]
