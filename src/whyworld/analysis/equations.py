"""A few terms that sum up a mechanism, in the user's units."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_MOST_TERMS = 5
_FAR = 5
_LEAST_SHARE = 3e-4
_LEAST_SHARE_OF_THE_REST = 0.05
_ROWS_PER_CHANCE_GAIN = 15
# A product of two columns far from zero can pass for two lines.
_CURVED_DISCOUNT = 0.5
_ANGLE_RANGES = 1.0, 60.0

_Column = Float[np.ndarray, " row"]


class Equation(NamedTuple):
    terms: dict[str, float]
    constant: float
    """0 where it is too small to matter."""
    explained: float
    """The share of the target's variance."""
    spread: float
    """Of the target."""

    def parts(self) -> list[str]:
        """Each term as text, with the sign that joins it on."""
        parts = [f"{weight:.3g} {term}" for term, weight in self.terms.items()]
        parts += [_rounded(self.constant, self.spread / 10)] * (self.constant != 0 or not parts)
        return [parts[0], *(f"- {one[1:]}" if one[0] == "-" else f"+ {one}" for one in parts[1:])]


def near_zero(name: str, values: _Column, rows: np.ndarray) -> tuple[str, _Column]:
    """Far from zero, a term would all but cancel the constant, and rounding would ruin both."""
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
) -> Equation:
    """Terms are added to those of `start` while they pay, and dropped once they no longer do.

    `angles` are the causes that may be angles.
    """
    library = {
        name: one
        for name, one in (dict(_curves(causes, angles)) | dict(causes)).items()
        if one.std()
    }
    centred, total = target - target.mean(), target.var()
    if not library or not total:
        return Equation({}, float(target.mean()), 0.0, total**0.5)
    names, columns = list(library), np.column_stack(list(library.values()))
    design = (columns - columns.mean(axis=0)) / columns.std(axis=0)

    def fitted(terms: list[int]) -> tuple[np.ndarray, float]:
        weights = np.linalg.lstsq(design[:, terms], centred)[0]
        return weights, float(np.var(centred - design[:, terms] @ weights) / total)

    needed = max(_LEAST_SHARE_OF_THE_REST, _ROWS_PER_CHANCE_GAIN / len(target))

    def pays(gain: float, left: float) -> bool:
        return gain > max(_LEAST_SHARE, left * needed)

    worth = np.where([name in causes for name in names], 1, _CURVED_DISCOUNT)
    chosen = [names.index(name) for name in start if name in library]
    for _ in range(2 * _MOST_TERMS):
        left = fitted(chosen)[1]
        rest = design - design[:, chosen] @ np.linalg.lstsq(design[:, chosen], design)[0]
        gains = (centred @ rest / len(rest)) ** 2 / (rest.var(axis=0) + 1e-6) / total
        best = int(np.argmax(worth * gains))
        grown = len(chosen) < _MOST_TERMS and pays(gains[best], left)
        chosen += [best] * int(grown)
        for term in list(chosen):
            left, others = fitted(chosen)[1], [one for one in chosen if one != term]
            if not pays(fitted(others)[1] - left, left):
                chosen, grown = others, True
        if not grown:
            break
    weights, left = fitted(chosen)
    weights = weights / columns[:, chosen].std(axis=0)
    constant = float(target.mean() - columns[:, chosen].mean(axis=0) @ weights)
    terms = {names[term]: float(weight) for term, weight in zip(chosen, weights, strict=True)}
    constant = constant if constant**2 > _LEAST_SHARE * total else 0.0
    return Equation(terms, constant, 1 - left, total**0.5)


def _curves(
    causes: Mapping[str, _Column], possible: Collection[str]
) -> Iterator[tuple[str, _Column]]:
    for one, other in combinations_with_replacement(causes, 2):
        yield f"{one}²" if one == other else f"{one}·{other}", causes[one] * causes[other]
    for name, values in causes.items():
        yield f"sign({name})", np.sign(values)
    least, most = _ANGLE_RANGES
    angles = {name: causes[name] for name in possible if least < np.ptp(causes[name]) < most}
    for one, other in list(combinations(angles, 2)):
        angles[f"{one} + {other}"] = causes[one] + causes[other]
        angles[f"{one} - {other}"] = causes[one] - causes[other]
    for name, values in angles.items():
        yield f"sin({name})", np.sin(values)
        yield f"cos({name})", np.cos(values)
