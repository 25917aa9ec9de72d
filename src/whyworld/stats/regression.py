"""Least squares that shrugs off bounces, glitches and other rare large errors."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

FREEDOM = 3.0
"""Of every Student-t likelihood: the heaviest tail that still has a variance."""
_RIDGE = 1e-9
_DAMPING = 1e-4


class Fit(NamedTuple):
    coefficients: Float[np.ndarray, " term"]
    residuals: Float[np.ndarray, " row"]
    weights: Float[np.ndarray, " row"]
    scale: float


def solve(
    gram: Float[np.ndarray, "*batch term term"], moment: Float[np.ndarray, "*batch term output"]
) -> Float[np.ndarray, "*batch term output"]:
    """The normal equations, with just enough ridge that copies and constants do no harm."""
    size = gram.shape[-1]
    typical = np.trace(gram, axis1=-2, axis2=-1)[..., None, None] / max(size, 1)
    return np.linalg.solve(gram + (_RIDGE * typical + 1e-300) * np.eye(size), moment)


def whitening(
    inputs: Float[np.ndarray, "*batch row term"],
) -> Float[np.ndarray, "*batch term term"]:
    """The symmetric map that decorrelates the terms, damped where they are nearly collinear."""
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
    for _ in range(rounds):
        weighted = inputs.T * weights
        gram = weighted @ inputs + precision * scale**2
        coefficients = solve(gram, (weighted @ target)[:, None])[:, 0]
        residuals = target - inputs @ coefficients
        scale = float(np.sqrt(weights @ residuals**2 / weights.sum() + floor**2))
        weights = (FREEDOM + 1) / (FREEDOM + (residuals / scale) ** 2)
    return Fit(coefficients, residuals, weights, scale)


def typical_error(errors: Float[np.ndarray, " row"], floor: float) -> float:
    """The Student-t scale of errors around zero."""
    return robust_fit(np.zeros((len(errors), 0)), errors, floor).scale


def cost(
    residuals: Float[np.ndarray, " row"], scale: float | Float[np.ndarray, " row"]
) -> Float[np.ndarray, " row"]:
    """The negative log likelihood, less a constant."""
    return np.log(scale) + (FREEDOM + 1) / 2 * np.log1p((residuals / scale) ** 2 / FREEDOM)
