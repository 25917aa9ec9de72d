"""Lasting offsets of the readings: the likeliest one, and whether undoing it clears an alarm."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from whyworld.diagnosis.residuals import Regression, log_loss
from whyworld.diagnosis.signals import History
from whyworld.stats.regression import FREEDOM

# Reweighting creeps up on an offset that makes most residuals outliers, so it runs until settled.
_MOST_STEPS, _SETTLED = 16, 0.04
# The variance of the prior, which only has to leave alone a direction that changes nothing.
_PRIOR = 128.0
# A fault that only just shows may vanish under any small adjustment, which explains nothing.
_CLEARED = 0.8
# In nats. An offset that gains so much is there, however near an alarm the rest of the rows come.
# In 50 frames, a true shift of two pixels gains over 150, and one fitted to a fault under 20.
_DECISIVE = 50.0


def is_cleared(before: float, after: float, gain: float) -> bool:
    """Return whether an offset that gains so many nats explains an alarm, by the worst scores."""
    return after < (1 if gain > _DECISIVE else min(_CLEARED * before, 1))


def likeliest_offset(
    undone: Callable[[np.ndarray], History], tests: Sequence[Regression], axes: int
) -> tuple[Float[np.ndarray, " axis"], float]:
    """Return the offset that minimises the Student-t loss of the tests, and the nats it gains.

    Its unit is the least offset that matters. The steps are those of Gauss-Newton, with
    iteratively reweighted least squares.
    """
    offset, gain, before = np.zeros(axes), 0.0, None
    for _ in range(_MOST_STEPS):
        histories = (undone(offset + step) for step in (0, *np.eye(axes)))
        tried = [[test.residual(past) for test in tests] for past in histories]
        errors = np.array([np.concatenate([found.raw for found in each]) for each in tried])
        scales = np.concatenate([found.scale for found in tried[0]])
        before = errors[0] if before is None else before
        errors = errors / scales
        saved = np.nansum(log_loss(before / scales) - log_loss(errors[0]))
        gain = (FREEDOM + 1) / 2 * float(saved)
        errors = errors[:, np.isfinite(errors).all(axis=0)]
        gradients = errors[1:] - errors[0]
        pulls = gradients / (1 + errors[0] ** 2 / FREEDOM)
        move = np.linalg.solve(pulls @ gradients.T + np.eye(axes) / _PRIOR, pulls @ errors[0])
        offset -= move
        if np.abs(move).max() < _SETTLED:
            break
    return offset, gain
