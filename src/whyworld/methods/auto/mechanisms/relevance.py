"""Sparse Bayesian regression (Tipping, 2001) over every product of a variable's parents.

A greedy search is quick enough to try every source, but among nearly collinear products it
settles on stand-ins that fail on new ground. Weighing them all together finds the real ones.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Term
from whyworld.methods.auto.discovery.growth import MOST_FACTORS
from whyworld.models.priors.features import Feature, Shape
from whyworld.models.priors.student import FREEDOM
from whyworld.stats.regression import Fit

_PRIOR_PER_FACTOR = 0.1
_IRRELEVANT = 1e-3
_MOST_KEPT = 64


def products(words: Sequence[Feature], most: int) -> list[Term]:
    """All products up to the highest degree at which there are at most `most`."""
    waves = [word for word in words if word.shape == Shape.WAVE]
    # A sign's square is 1, and a sine's is 1 less its cosine's.
    once = [word for word in words if word.shape == Shape.SIGN] + waves[::2]
    result: list[Term] = []
    for degree in range(2, MOST_FACTORS + 1):
        terms = combinations_with_replacement(sorted(words), degree)
        more = [term for term in terms if all(term.count(word) < 2 for word in once)]
        if len(result) + len(more) > most:
            break
        result += more
    return result


def relevant_fit(
    inputs: Float[np.ndarray, "row term"],
    target: Float[np.ndarray, " row"],
    degrees: Float[np.ndarray, " term"],
    *,
    floor: float,
    independent: float,
) -> Fit:
    """Learn a prior variance per term. Most fall to zero, and those coefficients with them."""
    sizes = np.sqrt(np.mean(inputs**2, axis=0)) + 1e-12
    inputs = inputs / sizes
    variances = (target.var() + floor**2) * _PRIOR_PER_FACTOR**degrees
    scale = np.sqrt(0.3 * target.var() + floor**2)
    weights, residuals = np.ones(len(target)), target
    active, coefficients = np.arange(len(sizes)), np.zeros(len(sizes))
    for _ in range(4):
        rooted = inputs[:, active] * np.sqrt(weights * independent)[:, None] / scale
        gram, moment = (
            rooted.T @ rooted,
            rooted.T @ (target * np.sqrt(weights * independent)) / scale,
        )
        means = learned = np.zeros(len(active))
        for _ in range(10):
            root = np.sqrt(variances[active])
            inverse = np.linalg.inv(gram * root * root[:, None] + np.eye(len(root)))
            means = root * (inverse @ (root * moment))
            learned = np.maximum(1 - np.diag(inverse), 1e-9)
            variances[active] = means**2 / learned + 1e-20
        coefficients[:] = 0
        coefficients[active] = means
        residuals = target - inputs @ coefficients
        scale = float(np.sqrt(weights @ residuals**2 / weights.sum() + floor**2))
        weights = (FREEDOM + 1) / (FREEDOM + (residuals / scale) ** 2)
        best = np.argsort(-learned)[: max(_MOST_KEPT, len(active) // 8)]
        active = active[np.sort(best[learned[best] > _IRRELEVANT])]
    coefficients[np.setdiff1d(np.arange(len(sizes)), active)] = 0
    return Fit(coefficients / sizes, residuals, weights, float(scale))
