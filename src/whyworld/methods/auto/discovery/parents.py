"""Each variable's equation: the best of a few forms, less the parents that it can do without."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from whyworld.methods.auto.discovery.delays import delays
from whyworld.methods.auto.discovery.equation import Equation, Term
from whyworld.methods.auto.discovery.evidence import Evidence, evidence
from whyworld.methods.auto.discovery.growth import grow, smallest_gain
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.regression import robust_fit

# Errors under this share of an autoregression's are put down to integration and rounding.
_TOLERANCE = 0.02
# A sum's step follows its rate this closely, and what is left is the rate's own change.
_INTEGRAL_SHARE, _INTEGRAL_TOLERANCE = 0.9, 0.2
# These bound the work, and keep an equation short enough for its rows.
_MOST_PAIRED, _MOST_SPEEDS = 24, 12
_MOST_LINEAR_TERMS, _MOST_TERMS = 24, 30
_ROWS_PER_TERM = 15


class Form(NamedTuple):
    """A form is one way to write a variable's equation."""

    equation: Equation
    integral: bool = False
    """Whether it only adds up another variable, as a position does its velocity."""
    first_order: bool = False
    """Whether it reads present values alone, and no recent change."""


class Standard(NamedTuple):
    """A standard is what a parent must show to be kept."""

    surprisal: float
    gain: float
    """In nats a step."""


def linear_forms(
    steps: Transitions,
    latent: int,
    coarseness: float,
    penalty: float,
    curves: Sequence[Feature] = (),
) -> list[Form]:
    """Return a variable's linear equation in each order that it may have. `curves` may enter."""
    if np.ptp(steps.history[..., latent]) <= 1e-9:
        return [Form(Equation(steps, latent, ((),), 1e-3))]
    interval, change = int(steps.intervals[latent]), steps.change(latent)
    value = Feature(latent, min(interval, steps.lags) - 1)
    step = steps.outcomes[:, latent] - steps.history[:, 0, latent]
    remembers = latent not in steps.hidden
    rate = rate_of(steps, latent) if remembers and interval == 1 else None
    autoregression = robust_fit(steps.affine([value, change]), steps.outcomes[:, latent], 1e-6)
    # Where a variable mostly rests, the robust scale collapses and the plain one does not.
    floor = max(
        _TOLERANCE * max(autoregression.scale, 0.1 * autoregression.residuals.std()),
        0.7 * coarseness * (interval == 1),
        1e-6,
    )
    given = [(Feature(source),) for source in sorted(steps.given - {latent, rate})]
    start = Equation(steps, latent, ((), *[(value,)] * remembers, *given), floor)
    others = [f for source in steps.varying if source != latent for f in steps.motion(source)]
    others = [f for f in others if f.shape != Shape.VALUE or f.source not in steps.turning]
    levels = [feature for feature in others if feature.shape == Shape.VALUE]
    if interval > 1:
        # Between two samples, all that its causes did meanwhile adds up.
        slow = [feature._replace(inertia=(interval + 1) // 2) for feature in levels]
        levels += [feature for feature in slow if 1 < feature.reach <= steps.lags]
    levels += [curve for curve in curves if curve.source not in steps.hidden]

    def grown(start: Equation, features: Sequence[Feature]) -> Equation:
        most = _most_terms(steps, _MOST_LINEAR_TERMS)
        return grow(start, [(feature,) for feature in features], (), most=most, entry=penalty)

    if rate is not None:
        # Its own last change would be a second speedometer, and hide the real one.
        terms = (*start.terms, (Feature(rate),), (steps.change(rate),))
        start = Equation(steps, latent, terms, max(floor, _INTEGRAL_TOLERANCE * step.std()))
        return [Form(grown(start, others), integral=True)]
    forms = [Form(grown(start, levels), first_order=True)]
    if change.gain:
        second = start.with_terms((*start.terms, *[(change,)] * remembers))
        forms.append(Form(grown(second, others)))
    return forms


def rate_of(steps: Transitions, latent: int) -> int | None:
    """Return the other variable, if any, that this one's change is nearly proportional to."""
    step = steps.outcomes[:, latent] - steps.history[:, 0, latent]
    others = [s for s in steps.varying if s != latent and s < steps.outcomes.shape[1]]
    if not others or step.std() == 0 or step.std() > 0.5 * steps.outcomes[:, latent].std():
        return None
    values = steps.history[:, 0, others]
    shares = ((step - step.mean()) @ values / len(step) / (values.std(axis=0) + 1e-12)) ** 2
    return others[int(shares.argmax())] if shares.max() > _INTEGRAL_SHARE * step.var() else None


def rates_in(steps: Transitions) -> frozenset[int]:
    """Return the variables that are the rate of another."""
    found = (rate_of(steps, latent) for latent in range(steps.outcomes.shape[1]))
    return frozenset(rate for rate in found if rate is not None)


def _most_terms(steps: Transitions, limit: int) -> int:
    fewest = min(rows.stop - rows.start for rows in steps.groups) * steps.independent
    return int(np.clip(fewest // _ROWS_PER_TERM, 5, limit))


def description_length(equation: Equation, penalty: float) -> float:
    """Return the nats a step of an equation's errors, with the price of its terms and parents."""
    steps = equation.steps
    delayed = np.count_nonzero([*equation.lags.values()])
    price = smallest_gain(equation, 2 * len(steps.varying))
    choices = len(equation.terms) + delayed
    return equation.cost + price * choices + penalty * (len(equation.sources) + delayed)


def best_form(
    forms: Sequence[Form], library: Sequence[Feature], penalty: float, standard: Standard
) -> Form:
    """Complete each form with products, with and without delays, and return the shortest."""
    steps, latent = forms[0].equation.steps, forms[0].equation.latent
    features = [feature for feature in library if feature.source not in steps.hidden]
    features = [f for f in features if not (forms[0].integral and f == steps.change(latent))]

    def length(form: Form) -> float:
        return description_length(form.equation, penalty)

    completed = [_with_products(form, features, penalty, standard) for form in forms]
    best = min(completed, key=length)
    # Only now, since in a smooth signal an old reading can stand in for a curve.
    if steps.lags > 1 and (lags := delays(best.equation, penalty)):
        form = forms[completed.index(best)]
        terms = [tuple(_delay(feature, lags) for feature in term) for term in form.equation.terms]
        terms = dict.fromkeys([*terms, *((Feature(source, lags[source]),) for source in lags)])
        late = form._replace(equation=form.equation.with_terms([*terms]))
        late = _with_products(late, [_delay(f, lags) for f in features], penalty, standard)
        best = min(best, late, key=length)
    return best


def with_valves(form: Form, standard: Standard) -> Form:
    """Add each command that scales the effects of the other parents, as a valve or a damper does.

    No one term of such a bilinear law need help alone. And a command that mostly holds still shows
    in a few large moves, which a robust fit would discount, so errors count nearly in full.
    """
    equation, steps = form.equation, form.equation.steps
    idle = [s for s in steps.varying if s >= steps.outcomes.shape[1] and s not in equation.sources]
    if form.integral or not idle or steps.turning & equation.sources:
        return form
    spread = float(np.concatenate([fit.residuals for fit in equation.fits]).std())
    levels = [Feature(source, lag) for source, lag in sorted(equation.lags.items())]
    terms = dict.fromkeys([*equation.terms, *((level,) for level in levels)])
    wide = replace(equation, terms=tuple(terms), floor=max(equation.floor, spread))
    if len(terms) + 2 * (len(levels) + 1) > _most_terms(steps, _MOST_TERMS):
        return form

    def with_valve(source: int) -> tuple[float, float, Equation]:
        block = [
            tuple(sorted((reading, *level)))
            for reading in steps.motion(source)
            for level in ((), *((level,) for level in levels))
        ]
        trial = wide.with_terms([*wide.terms, *block])
        surprisal, gain, _ = evidence(trial, others=False)
        return surprisal[source], gain[source], trial

    surprisal, gain, best = max(map(with_valve, idle), key=lambda found: found[1])
    is_found = surprisal >= standard.surprisal and gain >= standard.gain
    return form._replace(equation=best) if is_found else form


def _delay(feature: Feature, lags: Mapping[int, int]) -> Feature:
    return (
        feature._replace(lag=lags[feature.source], inertia=1) if feature.source in lags else feature
    )


def _with_products(
    form: Form, features: Sequence[Feature], penalty: float, standard: Standard
) -> Form:
    equation = form.equation
    if equation.steps.intervals[equation.latent] > 1:
        features = [f._replace(lag=equation.lags.get(f.source, 0)) for f in features]
    # Recent changes echo the last step's forces. Offered too early, they hide the causes.
    first = [f for f in features if not (form.first_order and f.shape == Shape.CHANGE)]
    equation = _add_products(equation, first, _MOST_TERMS * 2 // 3, penalty)
    if equation.terms != form.equation.terms or len(first) < len(features):
        # Once more, since better terms change which rows look like outliers.
        equation = _add_products(equation, features, _MOST_TERMS, penalty)
    return form._replace(equation=prune(equation, standard))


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
    # Centrifugal and Coriolis forces are two speeds times a wave, and no part of that helps alone.
    waves = [feature for feature in features if feature.shape == Shape.WAVE]
    pairs = combinations_with_replacement(paired if len(paired) <= _MOST_SPEEDS else [], 2)
    seeds += [tuple(sorted((*pair, wave))) for pair in pairs for wave in waves]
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


def prune(equation: Equation, standard: Standard, among: set[int] | None = None) -> Equation:
    """Drop the parents that fall short of the standard, the weakest first.

    Unless it is `among` them, the variable's own past stays, since every test is conditional on it.
    """
    among = equation.sources - {equation.latent} if among is None else among
    while equation.sources & among:
        surprisal, gain, _ = evidence(equation, others=False)
        failing = [
            source
            for source in equation.sources & among - equation.steps.given
            if surprisal[source] < standard.surprisal or gain[source] < standard.gain
        ]
        if not failing:
            break
        equation = equation.without(equation.reads(min(failing, key=gain.__getitem__)))
    return equation


def extend(equation: Equation, standard: Standard) -> tuple[Equation, Evidence]:
    """Add the sources that meet the standard, the strongest first, then prune and test."""
    found = evidence(equation)
    for _ in range(_most_terms(equation.steps, _MOST_LINEAR_TERMS)):
        surprisal = found.surprisal * (found.gain >= standard.gain)
        surprisal[[*equation.sources, *equation.steps.turning]] = 0
        if surprisal[source := int(surprisal.argmax())] < standard.surprisal:
            break
        term = (Feature(source, int(found.lags[source])),)
        found = evidence(equation := equation.with_terms([*equation.terms, term]))
    pruned = prune(equation, standard)
    return pruned, found if pruned is equation else evidence(pruned)
