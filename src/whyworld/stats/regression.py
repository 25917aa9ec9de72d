"""Least squares, and Student-t regression that resists bounces, glitches and other outliers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

FREEDOM = 3.0
"""Of every Student-t likelihood: the heaviest tail that still has a variance."""
_RIDGE = 1e-9
_DAMPING = 1e-4
# Reweighting ends once the scale moves by less than this share.
_SETTLED = 0.003
# A term is dropped once the data explains less than this share of its prior variance.
_IRRELEVANT = 1e-3
_MOST_KEPT = 64


class Fit(NamedTuple):
    """A robust fit has coefficients, and each row's residual and weight at its Student-t scale."""

    coefficients: Float[np.ndarray, " term"]
    residuals: Float[np.ndarray, " row"]
    weights: Float[np.ndarray, " row"]
    scale: float


def solve(
    gram: Float[np.ndarray, "*batch term term"], moment: Float[np.ndarray, "*batch term output"]
) -> Float[np.ndarray, "*batch term output"]:
    """Solve the normal equations, with just enough ridge that copies and constants do no harm."""
    size = gram.shape[-1]
    typical = gram.trace(axis1=-2, axis2=-1)[..., None, None] / max(size, 1)
    return np.linalg.solve(gram + (_RIDGE * typical + 1e-300) * np.eye(size), moment)


def least_squares(
    inputs: Float[np.ndarray, "row term"],
    targets: Float[np.ndarray, "row output"],
    weights: Float[np.ndarray, " row"] | None = None,
) -> Float[np.ndarray, "term output"]:
    """Return the coefficients that minimise the weighted squared error."""
    weighted = inputs.T if weights is None else inputs.T * weights
    return solve(weighted @ inputs, weighted @ targets)


def ridge_path(
    inputs: Float[np.ndarray, "row term"],
    targets: Float[np.ndarray, "row output"],
    penalties: Sequence[float] | Float[np.ndarray, "penalty #output"],
) -> Float[np.ndarray, "penalty term+1 output"]:
    """Return the slopes and then the intercept of a ridge regression, for each penalty per row."""
    centre = inputs.mean(axis=0)
    inputs = inputs - centre
    powers, directions = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    projected = directions.T @ (inputs.T @ targets / len(inputs))
    shrunk = np.maximum(powers, 0)[:, None] + np.reshape(penalties, (len(penalties), 1, -1))
    slopes = directions @ (projected / shrunk)
    return np.concatenate([slopes, (targets.mean(axis=0) - centre @ slopes)[:, None]], axis=1)


def whitening(
    inputs: Float[np.ndarray, "*batch row term"],
) -> Float[np.ndarray, "*batch term term"]:
    """Return the symmetric (ZCA) whitening of the terms, damped where they are collinear."""
    variances, axes = np.linalg.eigh(inputs.mT @ inputs / inputs.shape[-2])
    return (axes / np.sqrt(np.abs(variances) + _DAMPING)[..., None, :]) @ axes.mT


def robust_fit(
    inputs: Float[np.ndarray, "row term"],
    target: Float[np.ndarray, " row"],
    floor: float,
    *,
    rounds: int = 12,
    precision: Float[np.ndarray, "term term"] | float = 0.0,
) -> Fit:
    """Maximise a Student-t likelihood whose scale stays above `floor`, by reweighting.

    `precision` is that of a Gaussian prior around zero.
    """
    weights = np.ones(len(target))
    coefficients, residuals, scale = np.zeros(inputs.shape[1]), target, float(target.std()) + floor
    # Each term in one piece of memory, which weighting then runs along.
    terms = np.ascontiguousarray(inputs.T)
    for turn in range(rounds):
        weighted, inputs = terms * weights, terms.T
        gram = weighted @ inputs + precision * scale**2
        coefficients = solve(gram, (weighted @ target)[:, None])[:, 0]
        residuals = target - inputs @ coefficients
        before, (weights, scale) = scale, _reweighted(residuals, weights, floor)
        if turn and abs(scale - before) < _SETTLED * scale:
            break
    return Fit(coefficients, residuals, weights, scale)


def _reweighted(
    residuals: Float[np.ndarray, " row"], weights: Float[np.ndarray, " row"], floor: float
) -> tuple[Float[np.ndarray, " row"], float]:
    """Return the rows' weights and the scale after one step of EM for Student-t errors."""
    scale = float(np.sqrt(weights @ residuals**2 / weights.sum() + floor**2))
    return (FREEDOM + 1) / (FREEDOM + (residuals / scale) ** 2), scale


def sparse_bayesian_fit(
    inputs: Float[np.ndarray, "row term"],
    target: Float[np.ndarray, " row"],
    prior_shares: Float[np.ndarray, " term"],
    *,
    floor: float,
    independent: float,
) -> Fit:
    """Return a Student-t fit with automatic relevance determination (Tipping, 2001).

    Each term's prior variance starts as its share of the target's. Most fall to zero, and their
    coefficients with them. `independent` is the share of the rows that count as evidence.
    """
    sizes = np.sqrt(np.einsum("rt,rt->t", inputs, inputs) / len(inputs)) + 1e-12
    variances = (target.var() + floor**2) * prior_shares
    scale = np.sqrt(0.3 * target.var() + floor**2)
    weights, residuals = np.ones(len(target)), target
    active, coefficients = np.arange(len(sizes)), np.zeros(len(sizes))
    for turn in range(4):
        # The widest table comes first, while all rows weigh alike, and is not copied.
        roots = np.sqrt(weights)
        rooted = inputs * roots[:, None] if turn else inputs
        units = np.sqrt(independent) / scale / sizes[active]
        gram = rooted.T @ rooted * units * units[:, None]
        moment = (target * roots) @ rooted * units * np.sqrt(independent) / scale
        means = learned = np.zeros(len(active))
        for _ in range(10):
            root = np.sqrt(variances[active])
            half = _inverse_root(gram * root * root[:, None] + np.eye(len(root)))
            means = root * (half.T @ (half @ (root * moment)))
            learned = np.maximum(1 - np.einsum("ij,ij->j", half, half), 1e-9)
            variances[active] = means**2 / learned + 1e-20
        coefficients[:] = 0
        coefficients[active] = means
        residuals = target - inputs @ (means / sizes[active])
        weights, scale = _reweighted(residuals, weights, floor)
        best = np.argsort(-learned)[: max(_MOST_KEPT, len(active) // 8)]
        kept = np.sort(best[learned[best] > _IRRELEVANT])
        active, inputs = active[kept], inputs[:, kept]
    coefficients[np.setdiff1d(np.arange(len(sizes)), active)] = 0
    return Fit(coefficients / sizes, residuals, weights, float(scale))


def _inverse_root(gram: Float[np.ndarray, "term term"]) -> Float[np.ndarray, "term term"]:
    """Return the inverse of the Cholesky factor, at a quarter of the cost of the whole inverse."""
    if not len(gram):
        return gram
    # Rounding can take a nearly singular matrix below zero.
    factor = np.linalg.cholesky(gram * (1 + 1e-12 * np.eye(len(gram))))
    return scipy.linalg.lapack.dtrtri(factor, lower=1)[0]


def typical_error(errors: Float[np.ndarray, " row"], floor: float) -> float:
    """Return the Student-t scale of errors around zero."""
    return robust_fit(np.zeros((len(errors), 0)), errors, floor).scale


def cost(
    residuals: Float[np.ndarray, "*rows"], scale: float | Float[np.ndarray, "*#rows"]
) -> Float[np.ndarray, "*rows"]:
    """Return each residual's Student-t negative log likelihood, less a constant."""
    return np.log(scale) + (FREEDOM + 1) / 2 * np.log1p((residuals / scale) ** 2 / FREEDOM)
