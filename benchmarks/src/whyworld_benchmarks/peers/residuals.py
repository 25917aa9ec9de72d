"""The usual monitors: how far each column lies from a linear account of normal data."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from whyworld_benchmarks.peers.rows import spread_evenly

Values = Float[np.ndarray, "time column"]
"""An episode in standard units: observations, actions and then any further features."""
Monitor = Callable[[Values], Float[np.ndarray, "time scored"]]
"""Squared residuals, which are NaN where there is too little history."""
Learner = Callable[[Sequence[Values]], Monitor]

_MOST_ROWS = 10_000
_LAGS = (1, 2, 3, 5, 10)
_PENALTIES = (1e-10, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_TUNING_SHARE = 0.2
_TRIMMING_ROUNDS = 4
_VARIANCE_KEPT = 0.9


def tuned_ridge(normal: Sequence[Values], count: int, kept: float) -> Learner:
    """Predicts the first `count` columns from the rows before, with the best lags and penalty.

    Only the share `kept` of the rows with the smallest errors counts, so that with less than all,
    rare jumps do not bend the fit.
    """
    history, changes = _examples(normal, count, max(_LAGS))
    cut = round((1 - _TUNING_SHARE) * len(history))
    width = normal[0].shape[1]

    def error(lags: int, penalty: float) -> float:
        inputs = history[:, : 1 + lags * width]
        weights = _ridge(inputs[:cut], changes[:cut], penalty, kept)
        squares = (changes[cut:] - inputs[cut:] @ weights) ** 2
        return float(np.log(trimmed_mean(squares, kept) + np.finfo(float).tiny).mean())

    lags = min(_LAGS, key=lambda lags: min(error(lags, penalty) for penalty in _PENALTIES[::3]))
    penalty = min(_PENALTIES, key=lambda penalty: error(lags, penalty))

    def learn(episodes: Sequence[Values]) -> Monitor:
        weights = _ridge(*_examples(episodes, count, lags), penalty, kept)
        return lambda values: (_changes(values, count) - _history(values, lags) @ weights) ** 2

    return learn


def pca_monitor(normal: Sequence[Values], count: int) -> Monitor:
    """What each of the first `count` columns contributes to the squared prediction error."""
    rows = np.concatenate(normal)[:, :count]
    centre = rows.mean(axis=0)
    variances, axes = np.linalg.eigh((rows - centre).T @ (rows - centre))
    # The smallest come first. One is always left over, or there would be no error to look at.
    left_over = max(int((variances.cumsum() <= (1 - _VARIANCE_KEPT) * variances.sum()).sum()), 1)
    projection = axes[:, :left_over] @ axes[:, :left_over].T
    return lambda values: ((values[:, :count] - centre) @ projection) ** 2


def trimmed_mean(
    squares: Float[np.ndarray, "row column"], kept: float
) -> Float[np.ndarray, " column"]:
    """Of the smallest values in each column, over the rows that have any."""
    squares = squares[np.isfinite(squares).all(axis=1)]
    if kept < 1:
        squares = np.sort(squares, axis=0)[: max(round(kept * len(squares)), 1)]
    return squares.mean(axis=0)


def _examples(
    episodes: Sequence[Values], count: int, lags: int
) -> tuple[Float[np.ndarray, "row feature"], Float[np.ndarray, "row count"]]:
    history = np.concatenate([_history(one, lags)[lags:] for one in episodes])
    changes = np.concatenate([_changes(one, count)[lags:] for one in episodes])
    chosen = spread_evenly(len(history), _MOST_ROWS)
    return history[chosen], changes[chosen]


def _history(values: Values, lags: int) -> Float[np.ndarray, "time feature"]:
    """A constant, and then the rows before each, the nearest first."""
    padded = np.vstack([np.full((lags, values.shape[1]), np.nan), values])
    earlier = (padded[lags - lag : -lag] for lag in range(1, lags + 1))
    return np.hstack([np.ones((len(values), 1)), *earlier])


def _changes(values: Values, count: int) -> Float[np.ndarray, "time count"]:
    return np.diff(values[:, :count], axis=0, prepend=np.nan)


def _ridge(
    inputs: Float[np.ndarray, "row feature"],
    targets: Float[np.ndarray, "row target"],
    penalty: float,
    kept: float,
) -> Float[np.ndarray, "feature target"]:
    def solve(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.linalg.solve(x.T @ x + penalty * len(x) * np.eye(x.shape[1]), x.T @ y)

    weights = solve(inputs, targets)
    for _ in range(_TRIMMING_ROUNDS if kept < 1 else 0):
        squares = (targets - inputs @ weights) ** 2
        worst = (squares / (trimmed_mean(squares, kept) + np.finfo(float).eps)).max(axis=1)
        calm = worst <= np.quantile(worst, kept)
        weights = solve(inputs[calm], targets[calm])
    return weights
