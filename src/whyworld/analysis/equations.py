"""A mechanism's own equation, written out in the user's names and units."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.core.scaling import Scaling
from whyworld.models.priors.features import Feature, Features, Shape, is_differenced
from whyworld.models.priors.sparse import Mechanism
from whyworld.models.world_model import WorldModel

# So many spreads from zero, a column would all but cancel the constant, and rounding ruin both.
_FAR = 5
# Rounding a number moves the mean by at most this share of the mechanism's typical error.
_ROUNDING = 0.01
# The most that a model's single precision holds.
_MOST_DIGITS = 7
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Factor(NamedTuple):
    """A factor is a label, and the feature whose value that label has in the user's units."""

    label: str
    feature: Feature


Term = tuple[Factor, ...]
"""A product of factors. The empty one is the constant."""


class WrittenEquation(NamedTuple):
    """A written equation is a weighted sum of terms, the largest first and the constant last."""

    subject: str
    """The variable's step, or its next value where it hardly persists."""
    is_stepwise: bool
    terms: Sequence[Term]
    weights: Float[np.ndarray, " term"]
    sizes: Float[np.ndarray, " term"]
    """How large each term gets before it is weighted, which says how many digits it needs."""
    tolerance: float
    """The error that rounding one weight may make."""
    rest: Sequence[str] = ()
    """What else the mechanism adds, in words."""

    def columns(
        self, history: Float[np.ndarray, "row lag source"]
    ) -> Float[np.ndarray, "row term"]:
        """Return each term's value, given histories in standard units."""
        result = np.ones((len(history), len(self.terms)))
        for at, term in enumerate(self.terms):
            if term:
                result[:, at] = Features.of([factor.feature for factor in term])(history).prod(1)
        return result

    def value(self, history: Float[np.ndarray, "row lag source"]) -> Float[np.ndarray, " row"]:
        """Return the sum of the weighted terms, given histories in standard units."""
        return self.columns(history) @ self.weights

    def ordered(self, effects: Float[np.ndarray, " term"]) -> "WrittenEquation":
        """Return the same equation with the terms of largest effect first."""
        order = sorted(range(len(effects)), key=lambda at: (not self.terms[at], -effects[at]))
        terms = [self.terms[at] for at in order]
        return self._replace(terms=terms, weights=self.weights[order], sizes=self.sizes[order])

    def parts(self) -> list[str]:
        """Return each term as text, with the sign that joins it on."""
        parts = [
            f"{_number(weight, self.tolerance / size)} {_label(term)}".strip()
            for term, weight, size in zip(self.terms, self.weights, self.sizes, strict=True)
        ]
        first, *others = [*parts, *self.rest] or ["0"]
        return [first, *(f"- {part[1:]}" if part[0] == "-" else f"+ {part}" for part in others)]

    def text(self) -> str:
        """Return the whole equation on one line."""
        return " ".join([self.subject, "=", *self.parts()])


def _label(term: Term) -> str:
    powers = ((label, len([*same])) for label, same in groupby(factor.label for factor in term))
    return "·".join(label + str(n).translate(_RAISED) * (n > 1) for label, n in powers)


def _number(value: float, resolution: float) -> str:
    """Return a number with the digits that this resolution needs, and at least two."""
    digits = math.ceil(math.log10(max(abs(value) / resolution, 10))) + 1
    return f"{float(f'{value:.{digits}g}'):.15g}"


def written_equations(
    model: WorldModel, environment: int, names: Sequence[str], units: Scaling
) -> list[WrittenEquation | None]:
    """Return each variable's equation, or None where its mechanism is none, such as a rule."""
    prior = model.prior.structure().equations
    if prior is None:
        return [None] * model.prior.latents
    bank, found = prior.on_host(prior.scenario(environment)).mechanisms.bank, []
    periods, last = prior.angles(), bank.network.layers[-1]
    sources = [
        _Source(*column, periods is not None and bool(periods[at]))
        for at, column in enumerate(zip(names, units.centre, units.spread, strict=True))
    ]
    for latent in range(prior.latents):
        if prior.rules is not None and np.asarray(prior.rules.sets)[:, latent].any():
            found.append(None)
            continue
        # A network's second output only widens the errors.
        corrects = last.weight[latent, :, 0].any() or np.asarray(last.bias)[latent, 0]
        rest = ["network"] * bool(bank.unit[latent] and corrects)
        rest += ["calendar"] * bool(prior.calendar and prior.calendar.cycles(latent))
        found.append(_written(bank, latent, sources)._replace(rest=rest))
    return found


class _Source(NamedTuple):
    name: str
    centre: float
    spread: float
    is_angle: bool


class _Piece(NamedTuple):
    """A piece is a multiple of a factor, or of 1 where that is None."""

    factor: Factor | None
    multiple: float
    size: float = 1.0
    """Of the factor."""


def _written(bank: Mechanism, latent: int, sources: Sequence[_Source]) -> WrittenEquation:
    fields = (np.asarray(getattr(bank.features, name))[latent].tolist() for name in Feature._fields)
    features = [Feature(*row) for row in zip(*fields, strict=True)]
    terms = [(), *((feature,) for feature in features)]
    terms += [
        tuple(features[at] for at in row if at < len(features)) for row in bank.factors[latent]
    ]
    name, centre, spread, _ = sources[latent]
    weighted = [*zip(terms, spread * np.asarray(bank.coefficients[latent], float), strict=True)]
    persistence = (Feature(latent),)
    is_stepwise = bool(sum(w for term, w in weighted if term == persistence) > spread / 2)
    weighted.append((persistence, -spread) if is_stepwise else ((), centre))

    tolerance = spread * max(_ROUNDING * float(bank.scale[latent]), 10.0**-_MOST_DIGITS)
    sums, sizes = defaultdict[Term, float](float), dict[Term, float]()
    weighted = [(term, weight) for term, weight in weighted if weight]
    # A feature has one label wherever it stands, exact enough for its largest weight.
    by_weight = sorted(weighted, key=lambda pair: abs(pair[1]))
    slacks = {one: tolerance / abs(weight) for term, weight in by_weight for one in term}
    pieces = {one: _pieces(one, sources[one.source], slack) for one, slack in slacks.items()}
    for term, weight in weighted:
        # Each feature is a multiple of a factor plus a constant, so a product is multiplied out.
        for choice in product(*map(pieces.__getitem__, term)):
            factors = tuple(sorted(piece.factor for piece in choice if piece.factor is not None))
            sums[factors] += weight * math.prod(piece.multiple for piece in choice)
            sizes[factors] = math.prod(piece.size for piece in choice)
    # A term that is smaller than the rounding of the others, as where two cancel, is left out.
    kept = [term for term in sums if abs(sums[term]) * sizes[term] > tolerance]
    weights, large = (np.array([part[term] for term in kept]) for part in (sums, sizes))
    subject = f"Δ{name}" if is_stepwise else f"next {name}"
    equation = WrittenEquation(subject, is_stepwise, kept, weights, large, tolerance)
    return equation.ordered(np.abs(weights) * large)


def _pieces(feature: Feature, source: _Source, slack: float) -> list[_Piece]:
    """Return a feature as a sum of pieces, whose rounded labels are off by at most `slack`."""
    _, lag, shape, gain, shift, inertia = feature
    name, centre, spread, is_angle = source
    if is_differenced(shape):
        # A change is that of the step which has just ended.
        name, centre = f"Δ{name}[-{lag + 1}]", 0.0
    else:
        name += f"[-{lag}]" * bool(lag)
        if is_angle and (shape != Shape.WAVE or inertia > 1):
            # A mechanism takes an angle in the turn around its centre, wherever the log's begins.
            origin = float(_number(centre, _ROUNDING * spread))
            name, centre = f"wrap({_less(name, origin)})", centre - origin
    name = name if inertia == 1 else f"smooth({name}, {inertia})"
    slope, root = gain / spread, centre - shift * spread / gain

    if shape in (Shape.VALUE, Shape.CHANGE):
        origin = float(_number(centre, spread)) if abs(centre) > _FAR * spread else 0.0
        label = f"({_less(name, origin)})" if origin else name
        factor = Factor(label, feature._replace(gain=spread, shift=centre - origin))
        size = 1 / abs(slope) + abs(centre - origin)
        return [_Piece(factor, slope, size), _Piece(None, slope * (origin - root))]
    if shape == Shape.WAVE:
        # A wave of any phase is a sum of a sine and a cosine.
        rate = float(f"{slope:.{_MOST_DIGITS}g}")
        phase, start = shift - rate * centre, rate * centre
        waves = ("sin", 0, math.cos(phase)), ("cos", math.pi / 2, math.sin(phase))
        return [
            _Piece(Factor(f"{wave}({_times(rate, name)})", feature._replace(shift=start + turn)), x)
            for wave, turn, x in waves
        ]
    resolution = slack / abs(slope)
    root = float(_number(root, resolution)) if abs(root) > _ROUNDING * resolution else 0.0
    if shape == Shape.RAMP:
        inner = _less(name, root) if slope > 0 else f"{root:.15g} - {name}"
        scaled = feature._replace(gain=gain / abs(slope), shift=shift / abs(slope))
        return [_Piece(Factor(f"max({inner}, 0)", scaled), abs(slope), 1 / abs(slope))]
    inner = f"({_less(name, root)})" if root else name
    rate = float(_number(slope, slack * abs(slope)))
    return [_Piece(Factor(f"tanh({_times(rate, inner)})", feature), 1.0)]


def _less(name: str, origin: float) -> str:
    return f"{name} {'-' if origin > 0 else '+'} {abs(origin):.15g}" if origin else name


def _times(rate: float, name: str) -> str:
    # Single precision leaves a rate of 1 off in its last digit.
    return name if abs(rate - 1) < 10.0 ** (1 - _MOST_DIGITS) else f"{rate:.15g} {name}"
