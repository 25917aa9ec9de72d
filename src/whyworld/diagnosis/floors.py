"""What errors in reading the variables, as a changed picture leaves them, do to a test."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

# A forecast from the last two readings has sqrt(1 + 4 + 1) times the error of one.
_AMPLIFICATION = 6**0.5
# An error that depends on the pose may stay near its worst for as long as the pose does.
_WORST = 3.0
# Where the picture makes errors so many times the usual, a test could miss most faults.
_BLINDING = 3.0


class Allowance(NamedTuple):
    """An allowance is how much of a residual the picture may account for, in each frame."""

    scale: Float[np.ndarray, " time"]
    """The usual scale, with the error that differs from frame to frame."""
    bias: Float[np.ndarray, " time"]
    """The error that may last, which no averaging takes out."""
    is_blind: Bool[np.ndarray, " time"]


def allowance(
    floors: Float[np.ndarray, "time source"],
    terms: Int[np.ndarray, "1+feature 4"],
    slopes: Float[np.ndarray, " feature"],
    scale: Float[np.ndarray, " time"],
    unit: float,
    is_dynamic: bool,
) -> Allowance:
    """Return the allowance of a test with these terms, whose typical scale is `unit`."""
    sources, width = terms[:, 0], terms[0, 2]
    own = floors[:, sources[0]]
    passed_on = np.linalg.norm(floors[:, sources[1:]] * slopes, axis=1)
    # A lasting error is in a one-step forecast too, and so cancels.
    noise, bias = (_AMPLIFICATION * own, passed_on) if is_dynamic else (own, own + passed_on)
    noise, bias = noise / np.sqrt(width), _WORST * bias
    # The thresholds hold for all frames together, and not for the most doubtful ones alone.
    least = np.fmin(scale, unit)
    is_blind = np.hypot(least, noise) + bias > _BLINDING * least
    return Allowance(np.hypot(scale, noise), bias, is_blind)


def no_less_than_typical(
    errors: Float[np.ndarray, "change variable"], units: Mapping[int, float]
) -> Float[np.ndarray, "change variable"]:
    """Raise each variable's error, in its usual `units`, to the root mean square of them all.

    A few trials miss the rare poses in which a variable is badly misread, so they are pooled.
    """
    raised, (places, usual) = errors.copy(), ([*units], np.array([*units.values()]))
    if places:
        typical = np.sqrt(np.mean((errors[:, places] / usual) ** 2, axis=1))
        raised[:, places] = np.fmax(errors[:, places], typical[:, None] * usual)
    return raised
