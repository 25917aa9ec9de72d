"""Each variable's parents: those that a short equation cannot do without."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Equation, Term
from whyworld.methods.auto.discovery.growth import grow, smallest_gain
from whyworld.methods.auto.discovery.library import delays
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.regression import robust_fit

_TOLERANCE = 0.02
_INTEGRAL_TOLERANCE = 0.2
_INTEGRAL_SHARE = 0.9
_FIRST_ORDER_GAIN = 0.25
_DELAY_GAIN = 0.03
_MOST_PAIRED = 24
_MOST_LINEAR_TERMS = 24
_ROWS_PER_TERM = 15
_CERTAINTY = 2.0


class LinearOutline(NamedTuple):
    """An outline is a variable's linear equation, before any product is tried."""

    prompt: Equation
    late: Equation | None = None
    """The same with some sources read after a delay, where that looks better."""
    integral: bool = False
    """Whether it only adds up another variable, as a position does its velocity."""
    first_order: bool = False
    """Whether present values explain most of its change, as forces do a velocity's."""


def linear_outline(
    steps: Transitions,
    latent: int,
    coarseness: float,
    penalty: float,
    curves: Sequence[Feature] = (),
) -> LinearOutline:
    """Select a variable's linear terms, with and without delays. `curves` may enter too."""
    if np.ptp(steps.history[..., latent]) <= 1e-9:
        return LinearOutline(Equation(steps, latent, ((),), 1e-3))
    value, change = steps.motion(latent)
    step = steps.outcomes[:, latent] - steps.history[:, 0, latent]
    remembers = latent not in steps.hidden
    rate = _rate(steps, latent, step) if remembers else None
    autoregression = robust_fit(steps.affine([value, change]), steps.outcomes[:, latent], 1e-6)
    # Where a variable mostly rests, the robust scale collapses and the plain one does not.
    floor = max(
        _TOLERANCE * max(autoregression.scale, 0.1 * autoregression.residuals.std()),
        0.7 * coarseness,
        1e-6,
    )
    given = [(Feature(source),) for source in sorted(steps.given - {latent, rate})]
    start = Equation(steps, latent, ((), *[(value,)] * remembers, *given), floor)
    most = _most_terms(steps, _MOST_LINEAR_TERMS)
    others = [f for source in steps.varying if source != latent for f in steps.motion(source)]
    others = [f for f in others if f.shape != Shape.VALUE or f.source not in steps.turning]
    levels = [feature for feature in others if feature.shape == Shape.VALUE]
    levels += [curve for curve in curves if curve.source not in steps.hidden]

    def grown(features: Sequence[Feature], lags: Mapping[int, int]) -> Equation:
        terms = [(_delay(term[0], lags),) if term in given else term for term in start.terms]
        seeds: list[Term] = [(_delay(feature, lags),) for feature in features]
        return grow(
            start.with_terms(terms) if given else start, seeds, (), most=most, entry=penalty
        )

    first_order = rate is None and start.cost - grown(levels, {}).cost > _FIRST_ORDER_GAIN
    if rate is not None:
        # Its own last change would be a second speedometer, and hide the real one.
        terms = (*start.terms, (Feature(rate),), (steps.change(rate),))
        start = Equation(steps, latent, terms, max(floor, _INTEGRAL_TOLERANCE * step.std()))
    elif first_order:
        # Recent changes echo the last step's forces. Offered too early, they hide the causes.
        others = levels
    elif remembers:
        start = start.with_terms((*start.terms, (change,)))
    prompt = grown(others, {})
    lags = delays(prompt, _DELAY_GAIN)
    late = grown(others, lags) if lags else None
    return LinearOutline(prompt, late, rate is not None, first_order)


def _delay(feature: Feature, lags: Mapping[int, int]) -> Feature:
    return feature._replace(lag=lags.get(feature.source, 0))


def _rate(steps: Transitions, latent: int, step: Float[np.ndarray, " row"]) -> int | None:
    """Return the other variable, if any, that this one's change is nearly proportional to."""
    others = [s for s in steps.varying if s != latent and s < steps.outcomes.shape[1]]
    if not others or step.std() == 0 or step.std() > 0.5 * steps.outcomes[:, latent].std():
        return None
    values = steps.history[:, 0, others]
    shares = ((step - step.mean()) @ values / len(step) / (values.std(axis=0) + 1e-12)) ** 2
    return others[int(shares.argmax())] if shares.max() > _INTEGRAL_SHARE * step.var() else None


def _most_terms(steps: Transitions, limit: int) -> int:
    fewest = min(rows.stop - rows.start for rows in steps.groups) * steps.independent
    return int(np.clip(fewest // _ROWS_PER_TERM, 5, limit))


def add_nonlinear_terms(
    start: LinearOutline, library: Sequence[Feature], *, most: int, penalty: float
) -> Equation:
    """Add products of the library's features to an outline.

    A delay stays only if it still pays then, since in a smooth signal an old reading can stand in
    for a curve.
    """
    own_change = start.prompt.steps.change(start.prompt.latent)
    features = [feature for feature in library if not (start.integral and feature == own_change)]
    features = [feature for feature in features if feature.source not in start.prompt.steps.hidden]

    def completed(equation: Equation) -> Equation:
        read = [_delay(feature, equation.lags) for feature in features]
        first = [
            feature for feature in read if not (start.first_order and feature.shape == Shape.CHANGE)
        ]
        equation = _add_products(equation, first, most * 2 // 3, penalty)
        # Once more, since better terms change which rows look like outliers.
        return _add_products(equation, read, most, penalty)

    prompt = completed(start.prompt)
    if start.late is None:
        return prompt
    late = completed(start.late)
    curved = start.prompt.cost - prompt.cost
    complexity_penalty = smallest_gain(
        late, len(features) * late.steps.history.shape[1]
    ) * np.count_nonzero([*late.lags.values()])
    return (
        late if prompt.cost - late.cost > _DELAY_GAIN + complexity_penalty + curved / 4 else prompt
    )


def _add_products(
    equation: Equation, features: Sequence[Feature], most: int, penalty: float
) -> Equation:
    if not equation.sources:
        return equation
    steps = equation.steps
    levels = [feature for feature in features if feature.shape == Shape.VALUE]
    # A product can matter though neither factor does alone.
    paired = levels if len(levels) <= _MOST_PAIRED else []
    seeds: list[Term] = [(feature,) for feature in features]
    seeds += [tuple(sorted(pair)) for pair in combinations_with_replacement(paired, 2)]
    seeds += [(feature,) * power for feature in levels for power in (2, 3)]
    return _trim(grow(equation, seeds, features, most=_most_terms(steps, most), entry=penalty))


def _trim(equation: Equation) -> Equation:
    """Drop terms that later ones have made needless."""
    while len(equation.terms) > 1:
        gains = equation.gains_in_sample()
        gains[[_is_fixed(equation, term) for term in equation.terms]] = np.inf
        if gains.min() > smallest_gain(equation, 10):
            break
        equation = equation.without(np.arange(len(gains)) == gains.argmin())
    return equation


def _is_fixed(equation: Equation, term: Term) -> bool:
    plain = len(term) == 1 and term[0].shape == Shape.VALUE
    return not term or (plain and term[0].source in {equation.latent, *equation.steps.given})


def prune(equation: Equation, penalty: float) -> Equation:
    """Drop parents that do not pay on unseen blocks of time."""
    while True:
        tested = equation.sources - equation.steps.given
        gains = {source: equation.held_out_gain(equation.reads(source)) for source in tested}
        failing = [
            source
            for source, gain in gains.items()
            if gain.mean < max(penalty, _CERTAINTY * gain.error)
        ]
        if not failing:
            return equation
        equation = equation.without(equation.reads(min(failing, key=gains.__getitem__)))
