"""Things whose jumps no action predicts, such as those that a collision changes."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import eigh
from scipy.stats import kurtosis, skew

from whyworld.methods.auto.things.components import FeatureTransitions, Thing
from whyworld.methods.auto.things.jumps import ica_directions
from whyworld.methods.auto.things.parts import LEAST_SHARE
from whyworld.methods.auto.things.principal_curves import fit_principal_curve, radial_basis
from whyworld.methods.auto.things.readouts import LinearReadout
from whyworld.methods.auto.things.search import residual_basis

_SLOW = 0.6
_INPUTS = 64
_TARGETS = 24
_STARTS = 12
_FINE = 16
_MOST_SINGLES = 12
_LEAST_EXPLAINED = 1.9
"""Features' worth of variance. Any slow feature predicts nearly one: itself."""
_UNPROMPTED = 0.5
_ATTEMPTS = 3
_RARE = 6
"""A feature of higher kurtosis mostly marks a rare state."""
_GOES_WITH = 0.15
_ROWS = 30_000


def find_autonomous_things(
    things: Sequence[Thing],
    readouts: Sequence[LinearReadout],
    steps: FeatureTransitions,
    *,
    iterations: int,
    seed: int,
) -> list[LinearReadout]:
    """Return the readouts of things that change unprompted.

    Those of one coordinate come first, and then all else that is slow as one thing.
    """
    idle = ~np.any([np.zeros(len(steps), bool), *(thing.possible for thing in things)], axis=0)
    basis, always = residual_basis(things, steps), np.ones(len(steps), bool)
    inputs, singles = basis[:, :_INPUTS], list[LinearReadout]()

    def left() -> np.ndarray:
        return _blind_to([*readouts, *singles], basis, steps)

    while len(singles) < _MOST_SINGLES and _restless(left(), idle, steps).shape[1] > 1:
        weight = _best_single(inputs, left(), steps, iterations, seed + len(singles))
        if weight is None or not _restless(weight, idle, steps).size:
            break
        singles.append(LinearReadout(weight, always))
    slow = _common(_restless(left(), idle, steps), steps, seed)
    if not slow.size:
        return singles
    # A speed shows little of the picture, but a blow raises it at once, and it fades slowly.
    units = slow @ ica_directions(steps.changes @ slow, seed)
    sudden = units[:, [np.abs(skew(steps.changes @ units)).argmax()]]
    rest = LinearReadout.of(np.hstack([sudden, steps.plainest_first(slow)]), always, steps)
    unprompted = _squares(rest.weight, steps.change(idle))
    shares = [1 - unprompted / _squares(rest.weight, steps.change(one.sure)) for one in things]
    borrowed = np.flatnonzero(np.max(shares, axis=0) > LEAST_SHARE).tolist()
    return [*singles, rest._replace(borrowed=borrowed)]


def _common(
    features: Float[np.ndarray, "feature some"], steps: FeatureTransitions, seed: int
) -> Float[np.ndarray, "feature fewer"]:
    """Drop the features that only mark a rare state, such as a known thing's past its curve."""
    if not features.shape[1]:
        return features
    features = features @ ica_directions(steps.states[:_ROWS] @ features, seed)
    return features[:, kurtosis(steps.states[:_ROWS] @ features) < _RARE]


def _squares(features: np.ndarray, change: np.ndarray) -> Float[np.ndarray, " some"]:
    return np.sum(features * (change @ features), axis=0)


def _restless(
    features: Float[np.ndarray, "feature some"],
    idle: Bool[np.ndarray, " step"],
    steps: FeatureTransitions,
) -> Float[np.ndarray, "feature fewer"]:
    """Return the slow features that change much as usual while no known thing is touched."""
    unprompted, usual = _squares(features, steps.change(idle)), _squares(features, steps.motion)
    return features[:, (steps.speeds(features) < _SLOW) & (unprompted > _UNPROMPTED * usual)]


def _blind_to(
    readouts: Sequence[LinearReadout],
    basis: Float[np.ndarray, "feature left"],
    steps: FeatureTransitions,
) -> Float[np.ndarray, "feature fewer"]:
    """Return the features that go with no smooth function of any of these coordinates."""
    if not readouts or not basis.shape[1]:
        return basis
    weight = np.hstack([readout.weight for readout in readouts])
    states = steps.states[:_ROWS] - steps.states[:_ROWS].mean(axis=0)
    shapes, values = (
        np.asarray(radial_basis(states @ weight, _FINE)).reshape(len(states), -1),
        states @ basis,
    )
    fitted = shapes @ np.linalg.lstsq(shapes, values)[0]
    shares, turned = eigh(fitted.T @ fitted, values.T @ values + np.eye(basis.shape[1]))
    # Slow features go with anything a little, by chance.
    return steps.slowest_first(basis @ turned[:, shares < _GOES_WITH])


def _best_single(
    inputs: Float[np.ndarray, "feature input"],
    left: Float[np.ndarray, "feature left"],
    steps: FeatureTransitions,
    iterations: int,
    seed: int,
) -> Float[np.ndarray, "feature 1"] | None:
    left = steps.of_unit_spread(left[:, :_TARGETS]).astype(np.float32)
    # Most starts end on a fold of a curve, so more are tried, from ever further afield.
    for attempt in range(_ATTEMPTS):
        some = left[:, : _STARTS + attempt * _STARTS // 2]
        start = some @ ica_directions(steps.changes @ some, seed + attempt)
        start = start if attempt % 2 == 0 else some
        weight, merit = fit_principal_curve(
            steps, inputs, left, start, iterations=iterations, seed=seed + attempt, rarest=_RARE
        )
        if merit > _LEAST_EXPLAINED:
            return weight
    return None
