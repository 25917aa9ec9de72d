"""With the parents settled, the best equation for each mechanism and what its network reads."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, compress
from typing import NamedTuple

import numpy as np

from whyworld.methods.auto.discovery.equation import Equation, Term, columns
from whyworld.methods.auto.discovery.growth import MOST_FACTORS, grow
from whyworld.methods.auto.discovery.structure import Law
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.regression import Fit, cost, sparse_bayesian_fit

_MOST_PRODUCTS = 800
_ROWS_PER_PRODUCT = 3
_ROWS = 12_000
_PRIOR_PER_FACTOR = 0.1
_PRODUCT_GAIN = 0.05
_ENOUGH_FOR_A_NETWORK = 1000
_STOP_WIDTH = 3.0


class Draft(NamedTuple):
    latent: int
    environment: int
    terms: Sequence[Term]
    fit: Fit
    heard: Sequence[Feature]

    @property
    def features(self) -> list[Feature]:
        return sorted({feature for term in self.terms for feature in term} | set(self.heard))

    @property
    def products(self) -> list[Term]:
        return [term for term in self.terms if len(term) > 1]


def draft(law: Law, vocabulary: Sequence[Feature], steps: Transitions, lags: int) -> list[Draft]:
    """The reference's mechanism, then each changed one. They may look `lags` further back."""
    found, latent = law.equation, law.equation.latent
    delays = {source: found.lags.get(source, 0) for source in law.parents}
    words = [f._replace(lag=delays[f.source]) for f in vocabulary if f.source in delays]
    turning = {f.source for f in words if f.shape == Shape.WAVE}
    # Within a single turn the column may be no angle, and may act in a straight line.
    extents = {source: np.ptp(steps.history[:, 0, source]) for source in turning}
    unsure = {
        f.source for f in words if f.shape == Shape.WAVE and f.gain * extents[f.source] < 2 * np.pi
    }
    plain = [f for f in words if f.shape == Shape.VALUE and f.source in unsure]
    words = [f for f in words if f.shape != Shape.VALUE or f.source not in turning]
    if law.integral:
        # Fed its own changes, an integral can drift away from its rate and run off.
        words = [f for f in words if f.source != latent]
    changes = [f for f in words if f.shape == Shape.CHANGE]
    older = [f._replace(lag=f.lag + lag) for f in changes for lag in range(1, lags + 1)]

    lines = [term for term in found.terms if len(term) < 2]
    # A longer memory can mislead no graph now, and an integral's tolerance has done its job.
    floor = found.floor / (20 if law.integral else 1)
    linear = Equation(steps.by_mechanism(law.changes), latent, tuple(lines), floor)
    linear = grow(linear, [(f,) for f in words + older], (), most=len(lines) + 8, entry=0)
    heard = [] if law.integral else _heard(steps, latent, words, older)

    drafts = []
    for rows, fit in zip(linear.steps.groups, linear.fits, strict=True):
        one = Draft(latent, int(linear.steps.environment[rows.start]), linear.terms, fit, heard)
        if not law.integral and (len(lines) < len(found.terms) or law.network_gain):
            factors = [f for f in words if f.shape != Shape.CHANGE]
            factors += [f for f in changes if f.source == latent and not law.first_order]
            curved = _curved(one, linear.steps.part(rows, _ROWS), factors, changes + plain, floor)
            luck = 2 * len(curved.terms) / (len(fit.weights) * steps.independent)
            gain = _cost(fit) - _cost(curved.fit) - luck
            # Where a network did far better, products would only make it less calm.
            if gain > _PRODUCT_GAIN + law.network_gain / 2:
                # Where none did better, it would only learn the recorded runs by heart.
                one = curved if law.network_gain else curved._replace(heard=[])
        drafts.append(one)
    return drafts


def _cost(fit: Fit) -> float:
    return float(cost(fit.residuals, fit.scale).mean())


def _curved(
    linear: Draft,
    steps: Transitions,
    factors: Sequence[Feature],
    lines: Sequence[Feature],
    floor: float,
) -> Draft:
    """Return the mechanism refitted by sparse Bayesian regression on all products of its factors.

    Among nearly collinear products, a greedy search settles on stand-ins that fail on new states.
    """
    most = min(_MOST_PRODUCTS, int(len(steps) * steps.independent / _ROWS_PER_PRODUCT))
    terms = [(), *dict.fromkeys((f,) for f in (*factors, *lines)), *_products(factors, most)]
    own = [(Feature(linear.latent),)] if (Feature(linear.latent),) in linear.terms else []
    # The prior is around "it stays where it is".
    target = steps.outcomes[:, linear.latent] - columns(steps, own).sum(axis=1)
    shares = _PRIOR_PER_FACTOR ** np.array([len(term) for term in terms])
    fit = sparse_bayesian_fit(
        columns(steps, terms), target, shares, floor=floor, independent=steps.independent
    )
    kept = fit.coefficients != 0
    coefficients = np.r_[fit.coefficients[kept], np.ones(len(own))]
    return linear._replace(
        terms=[*compress(terms, kept), *own], fit=fit._replace(coefficients=coefficients)
    )


def _products(words: Sequence[Feature], most: int) -> list[Term]:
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


def _heard(
    steps: Transitions, latent: int, words: Sequence[Feature], older: Sequence[Feature]
) -> list[Feature]:
    if len(steps) * steps.independent < _ENOUGH_FOR_A_NETWORK:
        return []
    if Feature(latent) not in words:
        return list(words)
    # Close-ups of both ends of the variable's range, where a wall or a saturation would be.
    gain = steps.change(latent).gain / _STOP_WIDTH
    ends = np.quantile(steps.outcomes[:, latent], [0.001, 0.999])
    stops = [Feature(latent, 0, Shape.SIGN, gain, -gain * float(end)) for end in ends]
    return [*words, *stops, *[f for f in older if f.source == latent][:1]]
