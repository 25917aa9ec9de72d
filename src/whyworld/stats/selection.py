"""Stepwise selection of a regression's inputs, from their second moments alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from whyworld.stats.regression import solve

# Only so many of the most promising inputs are cross-validated in each round.
_SHORTLIST = 5
# Keeps an exact fit, or a copy of an input, from looking infinitely good.
_RIDGE = 1e-6


class SubsetFit(NamedTuple):
    """A least-squares fit on some of the inputs, and what adding or dropping each would do.

    Errors are sums of squares, in the units of the moments that were fitted.
    """

    chosen: list[int]
    coefficients: Float[np.ndarray, " chosen"]
    error: float
    gains: Float[np.ndarray, " input"]
    """The fall in error from adding each input, and 0 for those that are chosen."""
    losses: Float[np.ndarray, " chosen"]
    """The rise in error from dropping each chosen input."""
    novelty: Float[np.ndarray, " input"]
    """Each input's sum of squares that the chosen ones leave unexplained."""


class Moments(NamedTuple):
    """The inner products of a regression's inputs and its target."""

    gram_rows: Callable[[list[int]], Float[np.ndarray, "chosen input"]]
    """Rows of the inputs' Gram matrix, which need never exist whole."""
    squares: Float[np.ndarray, " input"]
    with_target: Float[np.ndarray, " input"]
    total: float
    """The target's sum of squares."""

    @classmethod
    def of_gram(
        cls,
        gram: Float[np.ndarray, "input input"],
        with_target: Float[np.ndarray, " input"],
        total: float,
    ) -> Self:
        """Return the moments in a Gram or covariance matrix, which many targets may share."""
        return cls(gram.__getitem__, np.diag(gram), with_target, total)

    @classmethod
    def of_rows(
        cls,
        inputs: Float[np.ndarray, "row input"],
        target: Float[np.ndarray, " row"],
        weights: Float[np.ndarray, " row"],
    ) -> Self:
        """Return the weighted moments of a table, at a cost that is linear in its width."""
        return cls(
            lambda chosen: (inputs[:, chosen].T * weights) @ inputs,
            np.einsum("r,ri,ri->i", weights, inputs, inputs),
            (weights * target) @ inputs,
            float(weights @ target**2),
        )

    def fit(self, chosen: Sequence[int], ridge: float = 0.0) -> SubsetFit:
        """Regress the target, and every other input, on the chosen inputs."""
        chosen = list(chosen)
        rows = self.gram_rows(chosen)
        inverse = np.linalg.inv(rows[:, chosen] + ridge * np.eye(len(chosen)))
        coefficients = inverse @ self.with_target[chosen]
        novelty = np.maximum(self.squares - np.sum(inverse @ rows * rows, axis=0), 0)
        gains = (self.with_target - coefficients @ rows) ** 2 / (novelty + ridge + 1e-12)
        gains[chosen] = 0
        error = float(self.total - coefficients @ self.with_target[chosen])
        losses = coefficients**2 / np.diag(inverse)
        return SubsetFit(chosen, coefficients, error, gains, losses, novelty)


def stepwise(
    moments: Moments,
    rule: Callable[[SubsetFit], int | None],
    *,
    start: Sequence[int] = (),
    steps: int,
    ridge: float = 0.0,
) -> SubsetFit:
    """Return the fit that stepwise regression ends on, after at most so many steps.

    Given the fit so far, `rule` names an input to add, a chosen one to drop, or None to stop.
    """
    fit = moments.fit(start, ridge)
    for _ in range(steps):
        if (named := rule(fit)) is None:
            break
        others = [column for column in fit.chosen if column != named]
        fit = moments.fit(others if named in fit.chosen else [*others, named], ridge)
    return fit


def fold_grams(
    table: Float[np.ndarray, "row column"], folds: Int[np.ndarray, " row"]
) -> Float[np.ndarray, "fold column column"]:
    """Return the Gram matrix of each fold's rows, in the order of the folds' numbers."""
    return np.array([(rows := table[folds == fold]).T @ rows for fold in np.unique(folds)])


def left_out_coefficients(
    grams: Float[np.ndarray, "fold column column"], ridge: float = _RIDGE
) -> Float[np.ndarray, "fold column-1"]:
    """Regress the last column on the others, once without each fold.

    `ridge` is a share of the first column's sum of squares.
    """
    rest = grams.sum(axis=0) - grams
    penalty = ridge * rest[:, :1, :1] * np.eye(grams.shape[-1] - 1)
    return solve(rest[:, :-1, :-1] + penalty, rest[:, :-1, -1:])[..., 0]


def left_out_errors(
    grams: Float[np.ndarray, "fold column column"], inputs: Sequence[int], ridge: float = _RIDGE
) -> Float[np.ndarray, " fold"]:
    """Return each fold's squared error in the last column, given a fit to the other folds."""
    grams = grams[:, [*inputs, -1]][:, :, [*inputs, -1]]
    weights = np.column_stack([left_out_coefficients(grams, ridge), -np.ones(len(grams))])
    return np.einsum("fi,fij,fj->f", weights, grams, weights)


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
        return max(left_out_errors(grams, columns).sum(), 0) + ridge

    def best_on_folds(fit: SubsetFit) -> int | None:
        order = [column for column in np.argsort(-fit.gains).tolist() if column not in fit.chosen]
        trials = {column: error_of([*fit.chosen, column]) for column in order[:_SHORTLIST]}
        best = min(trials, key=trials.__getitem__)
        return None if trials[best] > (1 - least_gain) * error_of(fit.chosen) else best

    moments = Moments.of_gram(gram[:-1, :-1], gram[-1, :-1], gram[-1, -1])
    fit = stepwise(moments, best_on_folds, start=[0], steps=min(most, inputs.shape[1]), ridge=ridge)
    return [column - 1 for column in fit.chosen[1:]]
