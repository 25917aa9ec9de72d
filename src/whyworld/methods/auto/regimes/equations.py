"""The terms of each variable's equation. A regime is a choice of their coefficients."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Term
from whyworld.methods.auto.discovery.estimates import Discovery, MechanismEstimate
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.regression import robust_fit

_TOLERANCE = 0.2
_STILL = 0.02
_DAMPING = 0.01
_MOST_PAIRS_OF_TERMS = 60_000


class RegimeEquation(NamedTuple):
    """A regime equation is one variable's terms, whose coefficients differ by regime."""

    latent: int
    terms: tuple[Term, ...]
    pooled: Float[np.ndarray, " term"]
    """The coefficients that suit all regimes at once."""
    prior: Float[np.ndarray, "term term"]
    """The scatter of one imagined row per term, which holds a law where its own rows say little."""
    floor: float
    """Errors below this are not worth explaining."""
    least_move: float
    """A variable whose steps are mostly smaller stands still."""


def regime_equations(discovery: Discovery) -> list[RegimeEquation]:
    """Return the equation of each driven variable, from a search with all recordings pooled."""
    estimates = [estimate for estimate in discovery.estimates if estimate.equation.sources]
    most = int(np.sqrt(_MOST_PAIRS_OF_TERMS / max(len(estimates), 1)))
    return [_regime_equation(estimate, discovery.library, most) for estimate in estimates]


def _regime_equation(
    estimate: MechanismEstimate, library: Sequence[Feature], most: int
) -> RegimeEquation:
    equation, lags = estimate.equation, estimate.equation.lags
    steps = equation.steps
    autoregression = robust_fit(steps.affine(steps.motion(equation.latent)), equation.target, 1e-6)
    # Without noise, the slightest flaw of an equation would be worth many nats.
    floor = max(equation.floor, _TOLERANCE * autoregression.scale)

    # Whatever curve the terms cannot follow would make each region of the states a regime.
    features = [
        feature._replace(lag=lags[feature.source])
        for feature in library
        if feature.source in lags and feature.shape != Shape.CHANGE and not estimate.integral
    ]
    terms = dict.fromkeys([*equation.terms, *((feature,) for feature in features)])
    pairs = terms | dict.fromkeys(combinations_with_replacement(sorted(features), 2))
    equation = equation.with_terms(list(pairs if len(pairs) <= most else terms))

    gram = equation.inputs.T @ equation.inputs / len(steps)
    prior = len(gram) * (gram + _DAMPING * np.diag(np.diag(gram) + 1e-9))
    moves = np.abs(equation.target - steps.history[:, 0, equation.latent])
    least_move, pooled = _STILL * float(np.quantile(moves, 0.75)), equation.fits[0].coefficients
    return RegimeEquation(equation.latent, equation.terms, pooled, prior, floor, least_move)
