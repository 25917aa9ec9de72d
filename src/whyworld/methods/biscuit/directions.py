"""A guess at the variables' directions, from how the laws differ between kinds of action.

A touch swaps one variable's law for another. So the next codes' covariance with features of the
past, over kinds of action, is a sum of one product for each variable: how often each kind touches
it, its direction, and the difference between its laws. That sum has only one such decomposition if
no two variables are always touched together (Kruskal, 1977), which is BISCUIT's own condition.
"""

from operator import itemgetter

import numpy as np
from jaxtyping import Float
from scipy.cluster.vq import vq

from whyworld.models.nn.networks import MLP
from whyworld.training.loop import Budget
from whyworld.training.pairs import PairSplit, mapped, squared_error, train

_KINDS = 48
_WIDTH = 64
_STEPS = 800
_STARTS = 6
_ROUNDS = 100
_RIDGE = 1e-6
# For each number that is fitted. Noise alone gives 1 to 3.
_LEAST_GAIN = 5
# The noise is white, so directions that lie closer together than this allows are of one variable.
_WORST_CONDITION = 10


def guess_unmixing(codes: PairSplit, seed: int) -> Float[np.ndarray, "code latent"] | None:
    """Return a map from white codes to variables, by a CP decomposition of the actions' effects.

    There is none if the interactions say little.
    """
    seen, random = codes.training, np.random.default_rng(seed)
    count, features = seen.after.shape[1], _features(codes, seed)
    left = seen.after - features @ (features.T @ seen.after / seen.size)
    noise = np.linalg.cholesky(left.T @ left / seen.size + _RIDGE * np.eye(count))
    left = left @ np.linalg.inv(noise).T
    kinds = vq(seen.action, seen.action[:_KINDS])[0]
    members = (kinds == kind for kind in np.unique(kinds))
    # What each kind of action adds to one law for all, in units of its noise.
    effects = np.array([left[rows].T @ features[rows] / np.sqrt(rows.sum()) for rows in members])
    gain, directions = max(
        (_decomposed(effects, random) for _ in range(_STARTS)), key=itemgetter(0)
    )
    sizes = np.linalg.svdvals(directions)
    if gain < _LEAST_GAIN * count * sum(effects.shape) or sizes[0] >= _WORST_CONDITION * sizes[-1]:
        return None
    unmixing = np.linalg.inv(noise @ directions).T
    return unmixing / np.linalg.norm(unmixing, axis=0)


def _features(codes: PairSplit, seed: int) -> Float[np.ndarray, "pair feature"]:
    """Return a constant and the next codes' mean given the past, whitened.

    That mean is a blend of the laws, so it says most of how they differ.
    """
    seen, count = codes.training, codes.training.after.shape[1]
    law = MLP.drawn((count, _WIDTH, _WIDTH, count), np.random.default_rng(seed))
    budget = Budget(codes.afforded(_STEPS), 2e-2, 0.01, "soap")
    law = train(law, squared_error, codes, budget, label="Learning the usual law", seed=seed)
    features = np.column_stack([np.ones(seen.size), mapped(law, seen.before)])
    variances, axes = np.linalg.eigh(features.T @ features / seen.size)
    kept = variances > _RIDGE * variances[-1]
    return features @ (axes[:, kept] / np.sqrt(variances[kept]))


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
