"""A few terms that sum up a mechanism, in the user's units."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.stats.selection import Moments, SubsetFit, stepwise

_MOST_TERMS = 5
# A term that the chosen ones all but span would only fit rounding.
_LEAST_NOVELTY = 1e-6
_RIDGE = 1e-10
_FAR = 5
_LEAST_SHARE = 3e-4
_LEAST_SHARE_OF_THE_REST = 0.05
_ROWS_PER_CHANCE_GAIN = 15
# A product of two columns far from zero can pass for two lines.
_CURVED_DISCOUNT = 0.5
_ANGLE_RANGES = 1.0, 60.0

_Column = Float[np.ndarray, " row"]


class ShortEquation(NamedTuple):
    """A short equation is a weighted sum of a few named terms, fitted to a mechanism's output."""

    terms: dict[str, float]
    constant: float
    """0 where it is too small to matter."""
    explained: float
    """The share of the target's variance."""
    spread: float
    """Of the target."""

    def parts(self) -> list[str]:
        """Return each term as text, with the sign that joins it on."""
        parts = [f"{weight:.3g} {term}" for term, weight in self.terms.items()]
        parts += [_rounded(self.constant, self.spread / 10)] * (self.constant != 0 or not parts)
        return [
            parts[0],
            *(f"- {part[1:]}" if part[0] == "-" else f"+ {part}" for part in parts[1:]),
        ]


def near_zero(name: str, values: _Column, rows: np.ndarray) -> tuple[str, _Column]:
    """Return a term's label and values, centred on a round number if it lies far from zero.

    Far from zero, a term would all but cancel the constant, and rounding would ruin both.
    """
    mean, spread = float(values[rows].mean()), float(values[rows].std())
    if abs(mean) <= _FAR * spread or not spread:
        return name, values
    centre = _rounded(abs(mean), spread)
    return f"({name} {'-' if mean > 0 else '+'} {centre})", values - np.sign(mean) * float(centre)


def _rounded(value: float, resolution: float) -> str:
    needed = np.log10(abs(value) / resolution) + 1 if value and resolution else 0
    return f"{float(f'{value:.{int(np.clip(np.ceil(needed), 3, 15))}g}'):.15g}"


def short_equation(
    causes: Mapping[str, _Column],
    target: _Column,
    angles: Collection[str],
    start: Sequence[str] = (),
) -> ShortEquation:
    """Return the equation that stepwise regression selects from a library of terms, as in SINDy.

    Terms are added to those of `start` while they pay, and dropped once they no longer do.

    `angles` are the causes that may be angles.
    """
    library = {
        name: values
        for name, values in (dict(_curves(causes, angles)) | dict(causes)).items()
        if values.std()
    }
    centred, total = target - target.mean(), target.var()
    if not library or not total:
        return ShortEquation({}, float(target.mean()), 0.0, total**0.5)
    names, columns = list(library), np.column_stack(list(library.values()))
    design = (columns - columns.mean(axis=0)) / columns.std(axis=0)

    needed = max(_LEAST_SHARE_OF_THE_REST, _ROWS_PER_CHANCE_GAIN / len(target))
    worth = np.where([name in causes for name in names], 1, _CURVED_DISCOUNT)
    first = [names.index(name) for name in start if name in library]

    def next_term(fit: SubsetFit) -> int | None:
        least = max(_LEAST_SHARE * total, needed * fit.error)
        gains = fit.gains * fit.novelty / (fit.novelty + _LEAST_NOVELTY)
        best = int(np.argmax(worth * gains))
        to_add = [best] if len(fit.chosen) < _MOST_TERMS and gains[best] > least else []
        to_drop = [term for term, loss in zip(fit.chosen, fit.losses, strict=True) if loss <= least]
        return next(iter(to_add + to_drop if fit.chosen == first else to_drop + to_add), None)

    moments = Moments.of_rows(design, centred, np.full(len(target), 1 / len(target)))
    fit = stepwise(moments, next_term, start=first, steps=4 * _MOST_TERMS, ridge=_RIDGE)
    chosen, weights, left = fit.chosen, fit.coefficients, max(fit.error, 0) / total
    weights = weights / columns[:, chosen].std(axis=0)
    constant = float(target.mean() - columns[:, chosen].mean(axis=0) @ weights)
    terms = {names[term]: float(weight) for term, weight in zip(chosen, weights, strict=True)}
    constant = constant if constant**2 > _LEAST_SHARE * total else 0.0
    return ShortEquation(terms, constant, float(1 - left), total**0.5)


def _curves(
    causes: Mapping[str, _Column], possible: Collection[str]
) -> Iterator[tuple[str, _Column]]:
    for first, other in combinations_with_replacement(causes, 2):
        yield f"{first}²" if first == other else f"{first}·{other}", causes[first] * causes[other]
    for name, values in causes.items():
        yield f"sign({name})", np.sign(values)
    least, most = _ANGLE_RANGES
    angles = {name: causes[name] for name in possible if least < np.ptp(causes[name]) < most}
    for first, other in list(combinations(angles, 2)):
        angles[f"{first} + {other}"] = causes[first] + causes[other]
        angles[f"{first} - {other}"] = causes[first] - causes[other]
    for name, values in angles.items():
        yield f"sin({name})", np.sin(values)
        yield f"cos({name})", np.cos(values)
