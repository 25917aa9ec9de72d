"""Things whose jumps no action foretells, such as those that a collision changes."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import eigh
from scipy.stats import kurtosis, skew

from whyworld.methods.auto.things.components import Steps, Thing
from whyworld.methods.auto.things.jumps import jumpy
from whyworld.methods.auto.things.principal_curves import along_curves, bumps
from whyworld.methods.auto.things.readouts import Draft
from whyworld.methods.auto.things.search import left_over

_SLOW = 0.6
_INPUTS = 64
_TARGETS = 24
_STARTS = 12
_FINE = 16
_MOST_SINGLES = 12
_LEAST_FORETOLD = 1.9
"""Blends' worth of variance. Any slow blend foretells nearly one: itself."""
_UNPROMPTED = 0.5
_ATTEMPTS = 3
_RARE = 6
"""A blend of higher kurtosis mostly marks a rare state."""
_GOES_WITH = 0.15
_ROWS = 30_000


def drifters(
    things: Sequence[Thing], drafts: Sequence[Draft], steps: Steps, *, effort: int, seed: int
) -> list[Draft]:
    """Those of one coordinate each, and then all else that is slow as one thing."""
    idle = ~np.any([np.zeros(len(steps), bool), *(thing.possible for thing in things)], axis=0)
    basis, always = left_over(things, steps), np.ones(len(steps), bool)
    inputs, singles = basis[:, :_INPUTS], list[Draft]()

    def left() -> np.ndarray:
        return _blind_to([*drafts, *singles], basis, steps)

    while len(singles) < _MOST_SINGLES and _restless(left(), idle, steps).shape[1] > 1:
        weight = _best_single(inputs, left(), steps, effort, seed + len(singles))
        if weight is None or not _restless(weight, idle, steps).size:
            break
        singles.append(Draft(weight, always))
    slow = _common(_restless(left(), idle, steps), steps, seed)
    if not slow.size:
        return singles
    # A speed shows little of the picture, but a blow raises it at once, and it fades slowly.
    units = slow @ jumpy(steps.changes @ slow, seed)
    sudden = units[:, [np.abs(skew(steps.changes @ units)).argmax()]]
    return [*singles, Draft.of(np.hstack([sudden, steps.plainest_first(slow)]), always, steps)]


def _common(
    blends: Float[np.ndarray, "blend some"], steps: Steps, seed: int
) -> Float[np.ndarray, "blend fewer"]:
    """Without those that only mark a rare state, such as one of a known thing past its curve."""
    if not blends.shape[1]:
        return blends
    blends = blends @ jumpy(steps.states[:_ROWS] @ blends, seed)
    return blends[:, kurtosis(steps.states[:_ROWS] @ blends) < _RARE]


def _squares(blends: np.ndarray, change: np.ndarray) -> Float[np.ndarray, " some"]:
    return np.sum(blends * (change @ blends), axis=0)


def _restless(
    blends: Float[np.ndarray, "blend some"], idle: Bool[np.ndarray, " step"], steps: Steps
) -> Float[np.ndarray, "blend fewer"]:
    """The slow ones that change much as usual while no known thing is touched."""
    unprompted, usual = _squares(blends, steps.change(idle)), _squares(blends, steps.motion)
    return blends[:, (steps.speeds(blends) < _SLOW) & (unprompted > _UNPROMPTED * usual)]


def _blind_to(
    drafts: Sequence[Draft], basis: Float[np.ndarray, "blend left"], steps: Steps
) -> Float[np.ndarray, "blend fewer"]:
    """The blends that go with no smooth function of any of these coordinates."""
    if not drafts or not basis.shape[1]:
        return basis
    weight = np.hstack([draft.weight for draft in drafts])
    states = steps.states[:_ROWS] - steps.states[:_ROWS].mean(axis=0)
    shapes, values = (
        np.asarray(bumps(states @ weight, _FINE)).reshape(len(states), -1),
        states @ basis,
    )
    fitted = shapes @ np.linalg.lstsq(shapes, values)[0]
    shares, turned = eigh(fitted.T @ fitted, values.T @ values + np.eye(basis.shape[1]))
    # Slow blends go with anything a little, by chance.
    return steps.slowest_first(basis @ turned[:, shares < _GOES_WITH])


def _best_single(
    inputs: Float[np.ndarray, "blend input"],
    left: Float[np.ndarray, "blend left"],
    steps: Steps,
    effort: int,
    seed: int,
) -> Float[np.ndarray, "blend 1"] | None:
    left = steps.of_unit_spread(left[:, :_TARGETS]).astype(np.float32)
    # Most starts end on a fold of a curve, so more are tried, from ever further afield.
    for attempt in range(_ATTEMPTS):
        some = left[:, : _STARTS + attempt * _STARTS // 2]
        start = some @ jumpy(steps.changes @ some, seed + attempt)
        start = start if attempt % 2 == 0 else some
        weight, merit = along_curves(
            steps, inputs, left, start, effort=effort, seed=seed + attempt, rarest=_RARE
        )
        if merit > _LEAST_FORETOLD:
            return weight
    return None
