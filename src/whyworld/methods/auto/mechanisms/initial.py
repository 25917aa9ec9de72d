"""With the parents settled, the best equation for each mechanism and what its network reads."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, compress
from typing import NamedTuple

import numpy as np

from whyworld.methods.auto.discovery.equation import Equation, Term, columns
from whyworld.methods.auto.discovery.estimates import Discovery, MechanismEstimate
from whyworld.methods.auto.discovery.growth import MOST_FACTORS, grow
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.methods.auto.mechanisms.enrichment import enriched
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.curvature import smooth_gain
from whyworld.stats.regression import Fit, cost, sparse_bayesian_fit

_MOST_PRODUCTS = 800
_ROWS_PER_PRODUCT = 3
_ROWS = 12_000
_PRIOR_PER_FACTOR = 0.1
# In nats a step. A greedy search settles on stand-ins, which flatters it on the fitted states.
_STAND_INS = 0.05
_ENOUGH_FOR_A_NETWORK = 1000
_STOP_WIDTH = 3.0


class InitialMechanism(NamedTuple):
    """An initial mechanism is a fitted equation, and the inputs of a network to add to it."""

    latent: int
    environment: int
    terms: Sequence[Term]
    fit: Fit
    network_inputs: Sequence[Feature]
    room: float = 0.0
    """The nats a step that a network may be expected to add."""

    @property
    def features(self) -> list[Feature]:
        """The features that the equation or the network reads."""
        return sorted(
            {feature for term in self.terms for feature in term} | set(self.network_inputs)
        )

    @property
    def products(self) -> list[Term]:
        """The terms with several factors."""
        return [term for term in self.terms if len(term) > 1]


def initial_forms(
    estimate: MechanismEstimate,
    discovery: Discovery,
    steps: Transitions,
    lags: int,
    deep: Transitions | None,
    least_room: float,
    *,
    diagnostic: bool,
) -> list[list[InitialMechanism]]:
    """Return forms of a variable's law. Each is the reference's mechanism, then each changed one.

    The first may look `lags` further back than the search did. Given `deep` steps, with a long
    past, it gets rivals with kinks and hidden states. A `diagnostic` law is to show any change.
    """
    found, latent = estimate.equation, estimate.equation.latent
    steps = steps.of_variable(latent)
    delays = {source: found.lags.get(source, 0) for source in estimate.parents}
    features = [f for f in discovery.library if f.source in delays and f.gain]
    features = [f._replace(lag=delays[f.source]) for f in features]
    turning = {f.source for f in features if f.shape == Shape.WAVE}
    # Within a single turn the column may be no angle, and may act in a straight line.
    extents = {source: np.ptp(steps.history[:, 0, source]) for source in turning}
    unsure = {
        f.source
        for f in features
        if f.shape == Shape.WAVE and f.gain * extents[f.source] < 2 * np.pi
    }
    plain = [f for f in features if f.shape == Shape.VALUE and f.source in unsure]
    features = [f for f in features if f.shape != Shape.VALUE or f.source not in turning]
    if estimate.integral:
        # Fed its own changes, an integral can drift away from its rate and run off.
        features = [f for f in features if f.source != latent]
    changes = [f for f in features if f.shape == Shape.CHANGE]
    older = [f._replace(lag=f.lag + lag) for f in changes for lag in range(1, lags + 1)]

    lines = [term for term in found.terms if len(term) < 2]
    # A longer memory can mislead no graph now, and an integral's tolerance has done its job.
    floor = found.floor / (20 if estimate.integral else 1)
    linear = Equation(steps.by_mechanism(estimate.changes), latent, tuple(lines), floor)
    linear = grow(linear, [(f,) for f in features + older], (), most=len(lines) + 8, entry=0)
    network_inputs = [] if estimate.integral else _network_inputs(steps, latent, features, older)

    forms = [_by_environment(linear)]
    if estimate.integral:
        return forms
    if len(lines) < len(found.terms) or estimate.network_gain:
        factors = [f for f in features if f.shape != Shape.CHANGE]
        forces = [f for f in factors if f.shape == Shape.SIGN]
        if latent not in discovery.rates:
            factors += [f for f in changes if f.source == latent and not estimate.first_order]
        elif diagnostic:
            # The last accelerations would follow any change of the forces, and hide it.
            changes = []
        else:
            # Where masses are coupled, each acceleration acts on the others as a force does.
            factors += (accelerations := [f for f in changes if f.source in discovery.rates])
            forces += accelerations
        parts = [linear.steps.part(rows, _ROWS) for rows in linear.steps.groups]
        forms.append(
            [
                _curved(mechanism, part, factors, forces, changes + plain, floor)
                for mechanism, part in zip(forms[0], parts, strict=True)
            ]
        )
        forms.append(_by_environment(linear.with_terms(found.terms)))
    lengths = np.array([_description_length(form, steps.independent) for form in forms])
    # Where a network did far better, products would only make it less calm.
    lengths[1:] += estimate.network_gain / 2
    lengths[2:] += _STAND_INS
    forms = [forms[at] for at in np.argsort(lengths)]
    if deep is None or estimate.needs_network:
        forms = forms[:1]
    else:
        # Errors that are too small to matter in one step still add up over a forecast.
        deep = deep.of_variable(latent).by_mechanism(estimate.changes)
        start = Equation(deep, latent, found.terms, floor / 20)
        forms += map(_by_environment, enriched(start, features))
    room = estimate.network_gain or _room(forms[0][0], linear.steps, network_inputs, floor)
    room = np.inf if estimate.needs_network else room
    if estimate.network_gain or room > least_room:
        forms[0] = [one._replace(network_inputs=network_inputs, room=room) for one in forms[0]]
    return forms


def _by_environment(equation: Equation) -> list[InitialMechanism]:
    environments = equation.steps.environment[[rows.start for rows in equation.steps.groups]]
    return [
        InitialMechanism(equation.latent, int(environment), equation.terms, fit, ())
        for environment, fit in zip(environments, equation.fits, strict=True)
    ]


def _room(
    mechanism: InitialMechanism, steps: Transitions, inputs: Sequence[Feature], floor: float
) -> float:
    if not inputs:
        return 0.0
    means = columns(steps, mechanism.terms) @ mechanism.fit.coefficients
    errors, reference = steps.outcomes[:, mechanism.latent] - means, steps.groups[0]
    return smooth_gain(steps.read(inputs)[reference], errors[reference], floor)


def _description_length(form: Sequence[InitialMechanism], independent: float) -> float:
    """Return the nats a step of a form's errors, with twice Akaike's price on its terms."""
    lengths = [
        cost(one.fit.residuals, one.fit.scale).mean()
        + 2 * len(one.terms) / (len(one.fit.residuals) * independent)
        for one in form
    ]
    return float(np.mean(lengths))


def _curved(
    linear: InitialMechanism,
    steps: Transitions,
    factors: Sequence[Feature],
    forces: Sequence[Feature],
    lines: Sequence[Feature],
    floor: float,
) -> InitialMechanism:
    """Return the mechanism refitted by sparse Bayesian regression on all products of its factors.

    Among nearly collinear products, a greedy search settles on stand-ins that fail on new states.
    """
    most = min(_MOST_PRODUCTS, int(len(steps) * steps.independent / _ROWS_PER_PRODUCT))
    terms = [(), *dict.fromkeys((f,) for f in (*factors, *lines))]
    terms += _products(factors, set(forces), most)
    persistence = [(Feature(linear.latent),)] if (Feature(linear.latent),) in linear.terms else []
    # The prior is around "it stays where it is".
    target = steps.outcomes[:, linear.latent] - columns(steps, persistence).sum(axis=1)
    shares = _PRIOR_PER_FACTOR ** np.array([len(term) for term in terms])
    fit = sparse_bayesian_fit(
        columns(steps, terms), target, shares, floor=floor, independent=steps.independent
    )
    kept = fit.coefficients != 0
    coefficients = np.r_[fit.coefficients[kept], np.ones(len(persistence))]
    return linear._replace(
        terms=[*compress(terms, kept), *persistence], fit=fit._replace(coefficients=coefficients)
    )


def _products(features: Sequence[Feature], forces: set[Feature], most: int) -> list[Term]:
    """Return all products up to the highest degree at which there are at most `most`.

    The `forces`, such as friction and inertia, add up and do not multiply each other.
    """
    waves = [feature for feature in features if feature.shape == Shape.WAVE]
    result: list[Term] = []
    for degree in range(2, MOST_FACTORS + 1):
        terms = combinations_with_replacement(sorted(features), degree)
        # A sine's square is 1 less its cosine's.
        more = [
            term
            for term in terms
            if sum(f in forces for f in term) < 2 and all(term.count(f) < 2 for f in waves[::2])
        ]
        if len(result) + len(more) > most:
            break
        result += more
    return result


def _network_inputs(
    steps: Transitions, latent: int, features: Sequence[Feature], older: Sequence[Feature]
) -> list[Feature]:
    if len(steps) * steps.independent < _ENOUGH_FOR_A_NETWORK:
        return []
    if Feature(latent) not in features:
        return list(features)
    # Close-ups of both ends of the variable's range, where a wall or a saturation would be.
    gain = steps.change(latent).gain / _STOP_WIDTH
    ends = np.quantile(steps.outcomes[:, latent], [0.001, 0.999])
    stops = [Feature(latent, 0, Shape.SIGN, gain, -gain * float(end)) for end in ends]
    return [*features, *stops, *[f for f in older if f.source == latent][:1]]
