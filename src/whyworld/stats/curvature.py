"""Whether a regression's errors hold a curve that a flexible model could learn."""

import numpy as np
from jaxtyping import Float

from whyworld.stats.gain import Gain
from whyworld.stats.regression import ridge_path

# With about so many units, a network of one layer shows most of what a deeper one would find.
_UNITS, _ROWS_PER_UNIT = 192, 20
_MOST_ROWS = 9000
_PENALTIES = (1e-4, 1e-2, 1.0)
_FURTHEST = 6.0


def unexplained_gain(
    inputs: Float[np.ndarray, "row input"], errors: Float[np.ndarray, " row"], floor: float
) -> float:
    """Return the nats a row that a ridge on random ReLU features surely gains on unseen blocks.

    Errors count in full, since what an equation misses is often rare and large, as a bounce is.
    """
    every, random = -(-len(errors) // _MOST_ROWS), np.random.default_rng(0)
    inputs, errors = inputs[::every], errors[::every]
    inputs = ((inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-9)).clip(
        -_FURTHEST, _FURTHEST
    )
    units = min(_UNITS, len(errors) // _ROWS_PER_UNIT)
    # Each unit reads about three inputs, and bends at some row of the data.
    weights = random.normal(size=(inputs.shape[1], units))
    weights *= np.argsort(random.random(weights.shape), axis=0) <= np.arange(units) % 3
    basis = inputs @ weights
    basis = np.maximum(basis - basis[random.integers(len(basis), size=units), range(units)], 0)
    seen = np.arange(len(errors)) * 24 // len(errors) % 3 < 2
    gains = []
    for fit in ridge_path(basis[seen], errors[seen, None], _PENALTIES)[..., 0]:
        before, after = errors[~seen] ** 2, (errors[~seen] - basis[~seen] @ fit[:-1] - fit[-1]) ** 2
        share = Gain.of((before - after) / (before.mean() + floor**2))
        gains.append(-np.log1p(-np.clip(share.mean - share.error, 0, 0.99)) / 2)
    return float(max(gains))
