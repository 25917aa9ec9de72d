"""Rival forms of an equation, with what real plants have: kinks, friction and hidden states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyworld.methods.auto.discovery.equation import Equation
from whyworld.methods.auto.discovery.growth import grow
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.models.priors.features import Feature, Shape

LONGEST_MEMORY = 48
"""The steps that a hidden state may look back."""
_INERTIAS = (2, 4, 8, 16)
_OLDER_CHANGES = 4
_KNOTS = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
# Friction turns within a tenth of a typical speed.
_SHARPNESS = 10.0
# These bound the work, and keep an equation short enough for its rows.
_MORE_TERMS, _MOST_UNSELECTED, _ROWS_PER_TERM = 12, 32, 10


def enriched(start: Equation, features: Sequence[Feature]) -> list[Equation]:
    """Return equations of the same parents with a longer memory, and then with kinks as well.

    A hidden state is a first-order lag of a parent, as an upper tank is of its pump. One of the
    variable itself filters its sensor's noise, as a Kalman filter does in the steady state.
    """
    steps = start.steps
    values = [feature for feature in features if feature.shape == Shape.VALUE]
    changes = [feature for feature in features if feature.shape == Shape.CHANGE]
    memory = [f._replace(inertia=inertia) for f in values for inertia in _INERTIAS]
    memory += [f._replace(lag=f.lag + lag) for f in changes for lag in range(_OLDER_CHANGES + 1)]
    memory = [feature for feature in memory if feature.reach <= steps.lags + 1]
    hidden = [f for f in memory if f.inertia > 1 and f.source != start.latent]
    kinks = _hinges(steps, values + hidden, _KNOTS) + [
        feature._replace(shape=Shape.DIRECTION, gain=_SHARPNESS * feature.gain)
        for feature in changes
        if feature.source == start.latent
    ]
    linear = start.with_terms([term for term in start.terms if len(term) < 2])

    def grown(first: Equation, seeds: list[Feature], factors: Sequence[Feature] = ()) -> Equation:
        terms, most = [(f,) for f in (*features, *seeds)], len(first.terms) + _MORE_TERMS
        return grow(first, terms, factors, most=most, entry=0)

    found = [grown(linear, memory), grown(linear, memory + kinks)]
    if linear.terms != start.terms or found[1].terms != linear.terms:
        found.append(grown(start, memory + kinks, features))
    if hidden and any(f.shape == Shape.CHANGE for term in start.terms for f in term):
        # Its own last change shows that something is hidden. What that does adds up only over many
        # steps, and a limit shows only in a few large errors, so no term is selected or discounted.
        plain = replace(linear, floor=float(linear.fits[0].residuals.std()))
        for end in (_KNOTS[0], _KNOTS[-1]):
            more = [(f,) for f in hidden + _hinges(steps, values + hidden, (0.5, end))]
            if len(more) <= min(_MOST_UNSELECTED, len(steps) * steps.independent / _ROWS_PER_TERM):
                found.append(plain.with_terms([*dict.fromkeys([*linear.terms, *more])]))
    return [*{form.terms: form for form in found if form.terms != start.terms}.values()]


def _hinges(steps: Transitions, features: list[Feature], shares: Sequence[float]) -> list[Feature]:
    """Return hinges at these quantiles of each feature, which bend away from its middle."""
    return [
        feature._replace(shape=Shape.RAMP, gain=side, shift=-side * float(knot))
        for feature, readings in zip(features, steps.read(features).T, strict=True)
        for share, knot in zip(shares, np.quantile(readings, shares), strict=True)
        for side in [1.0 if share >= 0.5 else -1.0]
    ]
