"""A score for every frame, to find brief disturbances by."""

import numpy as np
import scipy
from jaxtyping import Float

from whyworld.diagnosis.baseline import Residuals, surprise
from whyworld.diagnosis.limits import Limits

_NEAR_STEPS = 6
_SLOW_STEPS = 20
_SLOW_LEVEL = 3
_MOST_DISCOUNT = 0.8
_NEW_GROUND = 0.6


def row_scores(
    residuals: Residuals, limits: Limits, clock: int
) -> Float[np.ndarray, "time latent"]:
    """The surprise around each frame above the usual, in units of a short normal stretch's."""
    counted = residuals.counted(np.zeros(len(limits.usual), bool))[:-1]
    # Where errors wander in normal data too, most of a slow one is no news.
    discount = _MOST_DISCOUNT * max(1 - 1 / limits.persistence[_SLOW_LEVEL].max(), 0)
    noise = residuals.noise - discount * _around(residuals.noise, clock * _SLOW_STEPS)
    surprises = _around(surprise(noise * np.where(counted, 1, _NEW_GROUND)), clock * _NEAR_STEPS)
    edge, excess, _ = limits.tails[:, 0, 0]
    scores = (surprises - limits.usual) / np.maximum(edge + excess, 0.5)
    # A coarse step's error stands at its last frame, and its cause lies around its first.
    lead = min(clock - 1, len(scores))
    return np.pad(scores[lead:], ((0, lead), (0, 0)), constant_values=np.nan)


def _around(values: Float[np.ndarray, "time latent"], frames: int) -> np.ndarray:
    """The mean under a triangle that reaches so many frames each way. NaN stays NaN."""
    known = np.isfinite(values)
    sums = np.array([np.where(known, values, 0), known], np.float64)
    for _ in range(2):
        sums = scipy.ndimage.uniform_filter1d(sums, frames | 1, axis=1, mode="constant")
    return np.where(known, sums[0] / np.maximum(sums[1], 1e-12), np.nan)
