"""Regressions whose errors are those that each fold would have, had it been left out."""

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.stats.regression import robust_fit
from whyworld.stats.selection import fold_grams, left_out_coefficients

# More cost power on the public recordings: with 64, a rebuilt pendulum goes unseen.
_MOST_FEATURES, _ROWS_PER_FEATURE = 32, 30
_RIDGE = 1e-3
# A fit is robust, so it would not follow a residual past this size.
_LARGEST_PULL = 4.0
# Finer than the wiggles of a polynomial law.
_KNOTS = 12
# Of the mean error. Needless knots raise it on left-out folds, so a small fall is enough.
_LEAST_GAIN = 0.01


def cross_fit(
    inputs: Float[np.ndarray, "row input"],
    target: Float[np.ndarray, " row"],
    folds: Int[np.ndarray, " row"],
    floor: float,
) -> tuple[Float[np.ndarray, " input"], Float[np.ndarray, " row"]]:
    """Return a robust regression's coefficients, and each row's error with its fold left out."""
    scale = _covering(robust_fit(inputs, target, floor, rounds=8).residuals, floor)
    fit = robust_fit(inputs, target, scale, rounds=8)
    return fit.coefficients, _left_out_errors(inputs, target, fit.weights, folds)


def _covering(errors: Float[np.ndarray, " row"], floor: float) -> float:
    """Return a scale that covers most rows, lest a fit settle on one regime, such as rest."""
    return max(floor, 1.5 * float(np.quantile(np.abs(errors), 0.8)))


def _left_out_errors(
    inputs: Float[np.ndarray, "row input"],
    target: Float[np.ndarray, " row"],
    weights: Float[np.ndarray, " row"],
    folds: Int[np.ndarray, " row"],
) -> Float[np.ndarray, " row"]:
    grams = fold_grams(np.column_stack([inputs, target]) * np.sqrt(weights)[:, None], folds)
    places = np.unique(folds, return_inverse=True)[1]
    return target - (inputs @ left_out_coefficients(grams).T)[np.arange(len(target)), places]


def fit_curves(
    features: Float[np.ndarray, "row feature"],
    is_cause: Bool[np.ndarray, " feature"],
    errors: Float[np.ndarray, " row"],
    expected: Float[np.ndarray, " row"],
    folds: Int[np.ndarray, " row"],
    floor: float,
) -> tuple[Float[np.ndarray, "feature 2 knot"], Float[np.ndarray, " row"]]:
    """Return a linear spline in each cause, if left-out folds confirm them, and the errors left.

    A smooth law misses a kink, such as a dead band, by an amount that depends on the input. A run
    that dwells there would look changed. `errors` are multiples of their `expected` sizes.
    """
    curves = np.zeros((len(is_cause), 2, _KNOTS))
    if not 0 < _ROWS_PER_FEATURE * _KNOTS * is_cause.sum() <= len(errors):
        return curves[..., :0], errors
    curves[:, 0] = np.linspace(features.min(axis=0), features.max(axis=0), _KNOTS).T
    places = np.array(
        [
            np.interp(features[:, at], curves[at, 0], range(_KNOTS))
            for at in np.flatnonzero(is_cause)
        ]
    )
    hats = np.maximum(1 - np.abs(places[:, None] - np.arange(_KNOTS)[:, None]), 0) / expected
    hats = hats.reshape(-1, len(errors)).T

    def gains(left: Float[np.ndarray, " row"], share: float) -> bool:
        return np.abs(left).mean() <= (1 - share) * np.abs(errors).mean()

    # One round of reweighting shows most of any gain, and mostly there is none.
    weights = robust_fit(hats[:, :0], errors, _covering(errors, floor)).weights
    if gains(_left_out_errors(hats, errors, weights, folds), _LEAST_GAIN / 2):
        heights, rest = cross_fit(hats, errors, folds, floor)
        if gains(rest, _LEAST_GAIN):
            curves[is_cause, 1] = heights.reshape(-1, _KNOTS)
            return curves, rest
    return curves[..., :0], errors


def left_out_shift(
    inputs: Float[np.ndarray, "row input"],
    residuals: Float[np.ndarray, " row"],
    folds: Int[np.ndarray, " row"],
) -> Float[np.ndarray, " row"]:
    """Return how far a flexible fit to these residuals moves when each row's fold is left out.

    A curved law bends to each run that it learns from, so a new run fits worse than any of those.
    Fitting the model once per fold would show that, at many times the cost. A ridge regression on
    random Fourier features stands in for it. Both `inputs` and `residuals` have a size of about 1.
    """
    (rows, width), random = inputs.shape, np.random.default_rng(0)
    count = min(_MOST_FEATURES, rows // _ROWS_PER_FEATURE)
    waves = random.normal(size=(width, count)) / np.sqrt(width)
    # A cosine is several times faster in single precision.
    basis = np.cos(inputs @ waves + random.uniform(0, 2 * np.pi, count), dtype=np.float32)
    basis = np.column_stack([np.ones(rows), basis])
    pulls = residuals.clip(-_LARGEST_PULL, _LARGEST_PULL)
    grams = fold_grams(np.column_stack([basis, pulls]), folds)
    # Leaving out an empty fold gives the fit to all rows.
    *left_out, whole = left_out_coefficients(np.concatenate([grams, 0 * grams[:1]]), _RIDGE)
    moves = whole - np.array(left_out)
    return np.sum(basis * moves[np.unique(folds, return_inverse=True)[1]], axis=1)
