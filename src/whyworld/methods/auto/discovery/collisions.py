"""Signs of contact: variables that are jolted in opposite directions just where they are close.

This is all that data without contact pays for.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.methods.auto.discovery.parents import rates_in
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.stats.regression import robust_fit

MOST_AXES = 3
FEWEST_JOLTS = 30
_JOLT = 4.0
_AGREEMENT = 0.25
_CERTAINTY = 5.0
_ROUNDS = 3
_STRAY = 2.2
_CLOSE = 0.6
_APART = 0.8
_TOGETHER = 0.3
_RELIABLE = 0.1
_MOST_COLLISIONS = 64


class ContactAxis(NamedTuple):
    """A contact axis is a gap between bodies: `weights` times the two `sides`, plus `offset`."""

    sides: tuple[int, int]
    weights: Float[np.ndarray, " 2"]
    offset: float
    jolted: Bool[np.ndarray, " row"]

    def gaps(self, values: Float[np.ndarray, "row latent"]) -> Float[np.ndarray, " row"]:
        """Return the signed gap in each row."""
        return values[:, self.sides] @ self.weights + self.offset

    def reach(self, values: Float[np.ndarray, "row latent"]) -> float:
        """Return roughly the gap at which the bodies touch."""
        return float(np.quantile(np.abs(self.gaps(values[self.jolted])), 0.85)) + 1e-9


def innovations(
    steps: Transitions, floors: Float[np.ndarray, " latent"]
) -> tuple[Float[np.ndarray, "row latent"], Float[np.ndarray, " latent"]]:
    """Return the errors of each variable's autoregression, and their typical size."""
    errors, scales = np.zeros_like(steps.outcomes), np.zeros(len(floors))
    # A jolt that a command accounts for is no collision.
    commands = [f for s in steps.varying if s >= len(floors) for f in steps.motion(s)]
    for latent, floor in enumerate(floors):
        inputs = steps.affine([*steps.motion(latent), *commands])
        target = steps.outcomes[:, latent]
        fit = robust_fit(inputs, target, floor + 1e-6, rounds=8)
        errors[:, latent], scales[latent] = fit.residuals, fit.scale
    return errors, scales


def find_collisions(
    steps: Transitions, sizes: Float[np.ndarray, "row latent"]
) -> list[list[ContactAxis]]:
    """Return the groups of axes that are jolted together. `sizes` are standardised innovations."""
    jolts = (np.sign(sizes) * (np.abs(sizes) > _JOLT)).astype(np.float32)
    # Bodies meet where their places do. Equal speeds, as in sticking, are no contact.
    jolts[:, [*rates_in(steps)]] = 0
    together, agreement = np.abs(jolts).T @ np.abs(jolts), jolts.T @ jolts
    chance_agreement = np.maximum(_AGREEMENT * together, _CERTAINTY * np.sqrt(together))
    likely = np.triu(np.abs(agreement) > chance_agreement, 1)
    values, groups = steps.history[:, 0], list[list[ContactAxis]]()
    for first, other in sorted(np.argwhere(likely).tolist(), key=lambda at: -abs(agreement[*at])):
        axis = _axis(values, jolts, (first, other), np.sign(agreement[first, other]))
        if axis is None:
            continue
        home = next((group for group in groups if _belongs(axis, group[0])), None)
        if home is None:
            groups.append([axis])
        # A second account of an axis that the encounter has is left out.
        elif len(home) < MOST_AXES and not any({first, other} & {*a.sides} for a in home):
            home.append(axis)
    # Axes that are jolted together bear each other out. A lone one is often an accident.
    kept = [
        group for group in groups if len(group) > 1 or _reliability(group[0], values) > _RELIABLE
    ]
    return kept[:_MOST_COLLISIONS]


def _axis(
    values: Float[np.ndarray, "row source"],
    jolts: Float[np.ndarray, "row latent"],
    sides: tuple[int, int],
    sign: float,
) -> ContactAxis | None:
    jolted = jolts[:, sides[0]] * jolts[:, sides[1]] == sign
    both, met = values[:, sides], jolted

    def line(rows: Bool[np.ndarray, " row"]) -> tuple[np.ndarray, np.ndarray]:
        # Where bodies meet they are in one place, so the spreads there give the ratio of units.
        weights = np.array([1, sign]) / (both[rows].std(axis=0) + 1e-9)
        return weights, np.abs(both @ weights - np.median(both[rows] @ weights))

    weights, distances = line(met)
    # Each round drops more of the jolts that coincide by chance, while the bodies are far apart.
    for _ in range(_ROUNDS):
        met = jolted & (distances <= _STRAY * np.median(distances[jolted]))
        weights, distances = line(met)
    close = np.median(distances[jolted]) < _CLOSE * np.median(distances)
    if not close or met.sum() < FEWEST_JOLTS or both[met].std(axis=0).min() < 1e-6:
        return None
    gaps, ways = both[met] @ weights, jolts[met, sides[0]]
    middle = _middle(gaps, ways)
    apart = np.mean(ways == np.sign(gaps - middle))
    return ContactAxis(sides, weights, -middle, met) if apart > _APART else None


def _middle(gaps: Float[np.ndarray, " row"], ways: Float[np.ndarray, " row"]) -> float:
    """Return the gap at which the push changes direction, or one beyond them all."""
    order = np.argsort(gaps)
    wrong = np.r_[0, np.cumsum(ways[order])]
    padded = np.r_[gaps.min() - 1, gaps[order], gaps.max() + 1]
    return float(padded[wrong.argmin() :][:2].mean())


def _reliability(axis: ContactAxis, values: Float[np.ndarray, "row source"]) -> float:
    """Return the share of the steps with the bodies close in which they are jolted."""
    close = np.abs(axis.gaps(values)) < axis.reach(values)
    return float(np.count_nonzero(axis.jolted & close) / max(np.count_nonzero(close), 1))


def _belongs(axis: ContactAxis, first: ContactAxis) -> bool:
    return (axis.jolted & first.jolted).sum() > _TOGETHER * axis.jolted.sum()
