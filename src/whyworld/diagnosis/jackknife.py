"""What a model's errors would gain, had it not learned from the rows that they are measured on."""

import numpy as np
from jaxtyping import Float, Int

from whyworld.stats.selection import fold_grams, left_out_coefficients

# More cost power on the public recordings: with 64, a rebuilt pendulum goes unseen.
_MOST_FEATURES, _ROWS_PER_FEATURE = 32, 30
_RIDGE = 1e-3
# A fit is robust, so it would not follow a residual past this size.
_LARGEST_PULL = 4.0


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
    basis = np.cos(inputs @ waves + random.uniform(0, 2 * np.pi, count))
    basis = np.column_stack([np.ones(rows), basis])
    pulls = residuals.clip(-_LARGEST_PULL, _LARGEST_PULL)
    grams = fold_grams(np.column_stack([basis, pulls]), folds)
    # Leaving out an empty fold gives the fit to all rows.
    *left_out, whole = left_out_coefficients(np.concatenate([grams, 0 * grams[:1]]), _RIDGE)
    moves = whole - np.array(left_out)
    return np.sum(basis * moves[np.unique(folds, return_inverse=True)[1]], axis=1)
