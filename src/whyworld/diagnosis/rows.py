"""A score for every frame, to find brief disturbances by."""

import numpy as np
import scipy
from jaxtyping import Float

from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.residuals import Test, log_loss
from whyworld.diagnosis.signals import History, Signals

NEAR_STEPS = 6
# The first length of window, 16 steps, that is more than twice as long.
_SLOW_LEVEL = 3


def row_scores(calibration: Calibration, signals: Signals) -> Float[np.ndarray, "time variable"]:
    """Return the log loss around each frame above the usual, in each variable's worst test."""
    history, clock = History(signals, calibration.periods), calibration.clock
    scores = np.full((len(history), calibration.variables), np.nan)
    level = min(_SLOW_LEVEL, len(calibration.lengths) - 1)
    for regression, null in zip(calibration.regressions, calibration.nulls, strict=True):
        if regression.test in (Test.ONE_STEP, Test.LEVEL, Test.SAME_ROW):
            standard = regression.residual(history).standard
            # Where normal residuals wander, their slow part is shrunk to what noise would give.
            brief, slow = null.spread[[0, level], 0] + 1e-12
            kept = min(brief / 2 ** (level / 2) / slow, 1) if np.isfinite(slow) else 1
            standard = standard - (1 - kept) * _around(standard, int(calibration.lengths[level]))
            loss = log_loss(standard) - regression.usual_loss
            # A coarse step's error stands at its last frame, and its cause lies around its first.
            lead = min(regression.target.width - 1, len(loss))
            loss = np.pad(
                _around(loss, clock * NEAR_STEPS)[lead:], (0, lead), constant_values=np.nan
            )
            scores[:, regression.subject] = np.fmax(scores[:, regression.subject], loss)
    return scores


def _around(values: Float[np.ndarray, " time"], frames: int) -> Float[np.ndarray, " time"]:
    """Return the mean under a triangle that reaches so many frames each way. NaN stays NaN."""
    known = np.isfinite(values)
    sums = np.array([np.where(known, values, 0), known], np.float64)
    for _ in range(2):
        sums = scipy.ndimage.uniform_filter1d(sums, frames | 1, axis=1, mode="constant")
    return np.where(known, sums[0] / np.maximum(sums[1], 1e-12), np.nan)
