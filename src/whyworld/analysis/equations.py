"""A mechanism's own equation, written out in the user's names and units."""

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
_DIGITS = 4
_POWERS = {1: "", 2: "²", 3: "³", 4: "⁴"}


class Factor(NamedTuple):
    """A factor is a label, and the feature whose value that label has in the user's units."""

    label: str
    feature: Feature


class WrittenEquation(NamedTuple):
    """A written equation is a weighted sum of products of factors. The empty one is the constant."""

    subject: str
    """The variable's step, or its next value where it hardly persists."""
    is_stepwise: bool
    terms: Sequence[tuple[Factor, ...]]
    weights: Float[np.ndarray, " term"]
    rest: Sequence[str] = ()
    """What else the mechanism adds, in words."""

    def columns(
        self, history: Float[np.ndarray, "row lag source"]
    ) -> Float[np.ndarray, "row term"]:
        """Return each term's value, given histories in standard units."""
        result = np.ones((len(history), len(self.terms)))
        for at, term in enumerate(self.terms):
            if term:
                result[:, at] = Features.of([factor.feature for factor in term])(history).prod(
                    axis=1
                )
        return result

    def parts(self, digits: int = _DIGITS) -> list[str]:
        """Return each term as text, with the sign that joins it on."""
        parts = [
            f"{weight:.{digits if term else 2 * digits - 1}g} {_label(term)}".strip()
            for term, weight in zip(self.terms, self.weights, strict=True)
        ]
        first, *others = [*parts, *self.rest] or ["0"]
        return [first, *(f"- {part[1:]}" if part[0] == "-" else f"+ {part}" for part in others)]

    def text(self) -> str:
        """Return the whole equation on one line."""
        return " ".join([self.subject, "=", *self.parts()])


def _label(term: tuple[Factor, ...]) -> str:
    return "·".join(label + _POWERS[len([*same])] for label, same in groupby(f.label for f in term))


def written_equations(
    model: WorldModel, environment: int, names: Sequence[str], units: Scaling
) -> list[WrittenEquation | None]:
    """Return each variable's equation, or None where its mechanism is none, such as a rule."""
    prior = model.prior.structure().equations
    if prior is None:
        return [None] * model.prior.latents
    bank, found = prior.on_host(prior.scenario(environment)).mechanisms.bank, []
    for latent in range(prior.latents):
        if prior.rules is not None and np.asarray(prior.rules.sets)[:, latent].any():
            found.append(None)
            continue
        rest = ["network"] * bool(
            bank.unit[latent] and bank.network.layers[-1].weight[latent].any()
        )
        rest += ["calendar"] * bool(prior.calendar and prior.calendar.cycles(latent))
        found.append(_written(bank, latent, names, units)._replace(rest=rest))
    return found


def _written(bank: Mechanism, latent: int, names: Sequence[str], units: Scaling) -> WrittenEquation:
    own = (bank.features.source, bank.features.lag, bank.features.shape, bank.features.gain)
    own += (bank.features.shift, bank.features.inertia)
    features = [
        Feature(*row) for row in zip(*(np.asarray(p)[latent].tolist() for p in own), strict=True)
    ]
    terms = [(), *((feature,) for feature in features)]
    terms += [
        tuple(features[at] for at in row if at < len(features)) for row in bank.factors[latent]
    ]
    spread, coefficients = units.spread[latent], np.asarray(bank.coefficients[latent], float)
    persistence = (Feature(latent),)
    is_stepwise = sum(c for t, c in zip(terms, coefficients, strict=True) if t == persistence) > 0.5
    weighted = [*zip(terms, spread * coefficients, strict=True)]
    weighted.append((persistence, -spread) if is_stepwise else ((), units.centre[latent]))

    sums: dict[tuple[Factor, ...], float] = defaultdict(float)
    for term, weight in weighted:
        # Each feature is a multiple of a factor plus a constant, so a product is multiplied out.
        expansions = [_in_units(feature, names, units) for feature in term] if weight else [[]]
        for choice in product(*expansions):
            factors = tuple(sorted(factor for factor, _ in choice if factor is not None))
            sums[factors] += weight * np.prod([multiple for _, multiple in choice])
    kept = sorted((term for term in sums if sums[term]), key=lambda term: (not term, len(term)))
    subject = f"Δ{names[latent]}" if is_stepwise else f"next {names[latent]}"
    return WrittenEquation(
        subject, bool(is_stepwise), kept, np.array([sums[term] for term in kept])
    )


def _in_units(
    feature: Feature, names: Sequence[str], units: Scaling
) -> list[tuple[Factor | None, float]]:
    """Return a feature as a sum of multiples of a factor and of 1, which is None."""
    source, lag, shape, gain, shift, inertia = feature
    spread, centre = units.spread[source], 0.0 if is_differenced(shape) else units.centre[source]
    # A change is that of the step which has just ended.
    name = f"Δ{names[source]}[-{lag + 1}]" if is_differenced(shape) else names[source]
    name += f"[-{lag}]" * bool(lag and not is_differenced(shape))
    name = name if inertia == 1 else f"smooth({name}, {inertia})"
    slope, root = gain / spread, centre - shift * spread / gain
    if shape in (Shape.VALUE, Shape.CHANGE):
        origin = _rounded(centre, spread) if abs(centre) > _FAR * spread else 0.0
        label = f"({_less(name, origin)})" if origin else name
        factor = Factor(label, feature._replace(gain=spread, shift=centre - origin))
        return [(factor, slope), (None, slope * (origin - root))]
    inner = _less(name, _rounded(root, spread / 1000))
    if shape == Shape.RAMP:
        label = f"max({inner}, 0)" if slope > 0 else f"min({inner}, 0)"
        # The label of a falling hinge is negative, as no feature's value can be.
        label = label if slope > 0 else f"|{label}|"
        return [
            (
                Factor(label, feature._replace(gain=gain / abs(slope), shift=shift / abs(slope))),
                abs(slope),
            )
        ]
    rate = "" if abs(slope - 1) < 1e-4 else f"{slope:.{_DIGITS}g} "
    if shape != Shape.WAVE:
        return [(Factor(f"tanh({rate}{inner if inner == name else f'({inner})'})", feature), 1.0)]
    # A wave of any phase is a sum of a sine and a cosine.
    phase, start = -slope * root, slope * centre
    return [
        (Factor(f"{wave}({rate}{name})", feature._replace(shift=start + turn)), float(share))
        for wave, turn, share in (("sin", 0, np.cos(phase)), ("cos", np.pi / 2, np.sin(phase)))
        if abs(share) > 1e-4
    ]


def _less(name: str, origin: float) -> str:
    return f"{name} {'-' if origin > 0 else '+'} {abs(origin):.15g}" if origin else name


def _rounded(value: float, resolution: float) -> float:
    return round(value, -int(np.floor(np.log10(resolution))))
