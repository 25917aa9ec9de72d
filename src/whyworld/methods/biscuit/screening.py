"""A quick test of whether actions switch mechanisms, rather than push on the variables."""

import warnings

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.threads import small_matrices
from whyworld.stats.regression import least_squares
from whyworld.training.pairs import Pairs, PairSplit

_ROWS = 40_000
_MOST_AXES = 16
_MOST_CELLS = 32
_ROWS_PER_TERM = 20
_LEAST_GAIN = 0.02
_SURE = 4.0


@small_matrices()
def switching_gain(sample: PairSplit, seed: int) -> float:
    """Return what a law for each kind of action explains, beyond a smooth effect.

    The unit is one variable's variance, and the result is 0 unless it is clear and large.
    """
    seen, unseen = (part.take(slice(_ROWS)) for part in sample)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(seen.after.T)))
    kept = np.flatnonzero(variances > 1e-3 * variances[-1])[-_MOST_AXES:]
    white = axes[:, kept] / np.sqrt(variances[kept])
    pairs = Pairs(*map(np.concatenate, zip(seen, unseen, strict=True)))
    before, after, fitted = pairs.before @ white, pairs.after @ white, slice(seen.size)
    most = min(_MOST_CELLS, seen.size // (_ROWS_PER_TERM * (len(kept) + 1)))
    if not pairs.action.shape[1] or most < 2:
        return 0.0
    cells, discrete = _cells(pairs.action, most, seed)
    line = np.column_stack([np.ones(pairs.size), before])
    # A few kinds of action are switches even if each only shifts a variable.
    smooth = line if discrete else np.hstack([line, _smooth_terms(before, pairs.action)])
    left = after - smooth @ least_squares(smooth[fitted], after[fitted])
    switched = left.copy()
    for cell in np.unique(cells[fitted]):
        inputs, known = line[cells == cell], np.count_nonzero(cells[fitted] == cell)
        gram = inputs[:known].T @ inputs[:known] + _ROWS_PER_TERM * np.eye(inputs.shape[1])
        switched[cells == cell] -= inputs @ np.linalg.solve(
            gram, inputs[:known].T @ left[cells == cell][:known]
        )
    gains = np.sum(left**2 - switched**2, axis=1)[seen.size :]
    clear = gains.mean() > max(_LEAST_GAIN, _SURE * gains.std() / len(gains) ** 0.5)
    return float(gains.mean()) if clear else 0.0


def _cells(
    actions: Float[np.ndarray, "row action"], most: int, seed: int
) -> tuple[Int[np.ndarray, " row"], bool]:
    from sklearn.cluster import MiniBatchKMeans

    kinds, cells = np.unique(actions, axis=0, return_inverse=True)
    if len(kinds) <= most:
        return cells.ravel(), True
    with warnings.catch_warnings():
        # It warns of clusters that stay empty, which do no harm.
        warnings.simplefilter("ignore")
        return MiniBatchKMeans(most, random_state=seed).fit_predict(actions), False


def _smooth_terms(
    state: Float[np.ndarray, "row axis"], actions: Float[np.ndarray, "row action"]
) -> Float[np.ndarray, "row term"]:
    """Return terms for curved actuators, and for valves whose effect grows with the state."""
    valves = (actions[:, :_MOST_AXES, None] * state[:, None]).reshape(len(state), -1)
    return np.hstack([actions, actions**2, actions**3, np.tanh(3 * actions), valves])
