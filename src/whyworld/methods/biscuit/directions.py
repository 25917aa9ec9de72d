"""A first guess at the variables' directions, from how the laws differ between kinds of action.

A touch swaps one variable's law for another. So the next codes' covariance with features of the
past, over kinds of action, is a sum of one product for each variable: how often each kind touches
it, its direction, and the difference between its laws. That sum has only one such decomposition if
no two variables are always touched together (Kruskal, 1977), which is BISCUIT's own condition.
"""

from operator import itemgetter

import numpy as np
from jaxtyping import Float
from scipy.cluster.vq import vq

from whyworld.training.pairs import Pairs

_ROWS = 100_000
_KINDS = 48
_FEATURES = 48
_STARTS = 6
_ROUNDS = 100
_RIDGE = 1e-6
# For each number that is fitted. Noise alone gives 1 to 3.
_LEAST_GAIN = 5
# The codes are white, so directions that lie closer together than this allows are of one variable.
_WORST_CONDITION = 10


def guess_unmixing(codes: Pairs, random: np.random.Generator) -> Float[np.ndarray, "code latent"]:
    """Return a map from white codes to variables, by a CP decomposition of the actions' effects.

    It is the identity if the interactions say little.
    """
    count, effects = codes.after.shape[1], _effects(codes.take(slice(_ROWS)), random)
    gain, directions = max(
        (_decomposed(effects, random) for _ in range(_STARTS)), key=itemgetter(0)
    )
    sizes = np.linalg.svdvals(directions)
    if gain < _LEAST_GAIN * count * sum(effects.shape) or sizes[0] >= _WORST_CONDITION * sizes[-1]:
        return np.eye(count)
    unmixing = np.linalg.inv(directions).T
    return unmixing / np.linalg.norm(unmixing, axis=0)


def _effects(codes: Pairs, random: np.random.Generator) -> Float[np.ndarray, "kind code feature"]:
    """Return what each kind of action adds to one law for all, in units of its noise."""
    count = codes.after.shape[1]
    weights = random.standard_normal((count + 1, _FEATURES), np.float32) / count**0.5
    curves = np.tanh(codes.before @ weights[1:] + weights[0])
    features = np.column_stack([np.ones(codes.size), codes.before, curves])
    variances, axes = np.linalg.eigh(features.T @ features / codes.size)
    kept = variances > 1e-6 * variances[-1]
    features = features @ (axes[:, kept] / np.sqrt(variances[kept]))
    left = codes.after - features @ (features.T @ codes.after / codes.size)
    left /= left.std() + 1e-9
    kinds = vq(codes.action, codes.action[:_KINDS])[0]
    members = (kinds == kind for kind in np.unique(kinds))
    return np.array([left[rows].T @ features[rows] / np.sqrt(rows.sum()) for rows in members])


def _decomposed(
    effects: Float[np.ndarray, "kind code feature"], random: np.random.Generator
) -> tuple[float, Float[np.ndarray, "code latent"]]:
    """Return the explained sum of squares and the directions, by alternating least squares."""
    count = effects.shape[1]
    factors = [random.standard_normal((size, count)) for size in effects.shape]
    sides = [np.moveaxis(effects, axis, 0).reshape(len(factors[axis]), -1) for axis in range(3)]
    gain = 0.0
    for axis in np.tile([0, 2, 1], _ROUNDS):
        first, other = (factors[rest] for rest in range(3) if rest != axis)
        sums = sides[axis] @ (first[:, None] * other).reshape(-1, count)
        gram = (first.T @ first) * (other.T @ other) + _RIDGE * np.eye(count)
        solved = np.linalg.solve(gram, sums.T).T
        gain = float(np.sum(solved * sums))
        factors[axis] = solved / (np.linalg.norm(solved, axis=0) + 1e-12)
    return gain, factors[1]
