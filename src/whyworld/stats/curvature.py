"""Whether a regression's errors hold a curve that a flexible model could learn.

Errors count in full here, since what an equation misses is often rare and large, as a bounce is.
"""

from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float

from whyworld.stats.gain import Gain
from whyworld.stats.regression import ridge_path

# With about so many units, a network of one layer shows most of what a deeper one would find.
_UNITS, _ROWS_PER_UNIT = 192, 20
_PENALTIES = (1e-4, 1e-2, 1.0)
# So many rows show a gain of a few hundredths of a nat, and fill a grid of so many bins a side.
_MOST_ROWS, _BINS = 9000, 10
# In standard deviations, as the networks clip their inputs.
_FURTHEST = 6.0
_BLOCKS = 24


def smooth_gain(
    inputs: Float[np.ndarray, "row input"], errors: Float[np.ndarray, " row"], floor: float
) -> float:
    """Return the nats a row that a ridge on random ReLU features surely gains on unseen blocks.

    That is 0 where a line gains as much, as it does on the echo of a common factor.
    """
    (inputs, errors, seen), random = _sample(inputs, errors), np.random.default_rng(0)
    inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-9)
    units = max(min(_UNITS, len(errors) // _ROWS_PER_UNIT), 1)
    # Each unit reads up to three inputs, and bends at some row of the data.
    weights = random.normal(size=(inputs.shape[1], units))
    weights *= np.argsort(random.random(weights.shape), axis=0) <= np.arange(units) % 3
    # Single precision takes half the time, and the least penalty is far above its rounding.
    basis = np.matmul(inputs.clip(-_FURTHEST, _FURTHEST), weights, dtype=np.float32)
    basis -= basis[random.integers(len(basis), size=units), range(units)]
    np.maximum(basis, 0, out=basis)
    fits = ridge_path(basis[seen], errors[seen, None].astype(np.float32), _PENALTIES)[..., 0]
    forecasts = fits[:, :-1].astype(np.float32) @ basis[~seen].T + fits[:, -1:]
    gain = max(_gain(errors[~seen], forecast, floor) for forecast in forecasts)
    line = ridge_path(inputs[seen], errors[seen, None], _PENALTIES[:1])[0, :, 0]
    return gain * (gain > _gain(errors[~seen], inputs[~seen] @ line[:-1] + line[-1], floor))


def pairwise_gain(
    inputs: Float[np.ndarray, "row input"], errors: Float[np.ndarray, " row"], floor: float
) -> float:
    """Return the same for the best regressogram of two inputs, which sees any coarse shape."""
    inputs, errors, seen = _sample(inputs, errors)
    bins, order = np.empty(inputs.T.shape, int), np.argsort(inputs.T, stable=True)
    np.put_along_axis(bins, order, np.arange(len(errors)) * _BINS // len(errors), axis=1)
    fitted, unseen = errors[seen], errors[~seen]
    best, least = np.zeros(len(unseen)), np.inf
    for first, other in combinations([(own[seen], own[~seen]) for own in bins], 2):
        cells = first[0] * _BINS + other[0]
        sums, counts = (np.bincount(cells, by, _BINS**2) for by in (fitted, None))
        means = (sums / (counts + _ROWS_PER_UNIT))[first[1] * _BINS + other[1]]
        if (error := np.sum((unseen - means) ** 2)) < least:
            best, least = means, error
    return _gain(unseen, best, floor)


def _sample(
    inputs: Float[np.ndarray, "row input"], errors: Float[np.ndarray, " row"]
) -> tuple[np.ndarray, np.ndarray, Bool[np.ndarray, " kept"]]:
    """Return some of the rows, and which of them are fitted: two blocks of time in three."""
    # Where a few rows hold the large errors, it takes more rows to see as many of them.
    kurtosis = np.mean(errors**4) / (np.mean(errors**2) ** 2 + 1e-300)
    every = -(-len(errors) // int(_MOST_ROWS * max(kurtosis / 3, 1)))
    inputs, errors = inputs[::every], errors[::every]
    return inputs, errors, np.arange(len(errors)) * _BLOCKS // len(errors) % 3 < 2


def _gain(errors: Float[np.ndarray, " row"], fit: Float[np.ndarray, " row"], floor: float) -> float:
    share = Gain.of((errors**2 - (errors - fit) ** 2) / (np.mean(errors**2) + floor**2))
    return float(-np.log1p(-np.clip(share.mean - share.error, 0, 0.99)) / 2)
