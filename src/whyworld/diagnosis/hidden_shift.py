"""Whether a camera that has moved, before a background that cannot show it, explains an alarm."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.diagnosis.attribution import Finding
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.examination import examine
from whyworld.diagnosis.recording import SignalReader
from whyworld.diagnosis.residuals import log_loss
from whyworld.diagnosis.signals import History, Signals
from whyworld.stats.regression import FREEDOM

# Reweighting creeps up on a shift that makes most residuals outliers, so it runs until it settles.
_MOST_STEPS, _SETTLED = 16, 0.01
# In pixels. A knock moves a camera by more than the first, and no further than the second.
_LEAST, _MOST = 0.25, 8.0
# A fault that only just shows may vanish under any small adjustment, which explains nothing.
_CLEARED = 0.8
# In nats. A shift that gains so much is there, however near an alarm the rest of the clip comes.
# In 50 frames, a true shift of two pixels gains over 150, and one fitted to a fault under 20.
_DECISIVE = 50.0


def hidden_shift(
    series: Sequence[Series],
    slopes: Float[np.ndarray, "2 value"],
    signals_of: Callable[[Sequence[Series]], Signals],
    calibration: Calibration,
    finding: Finding,
    false_alarm: float,
) -> tuple[float, int] | None:
    """Return the pixels and the first frame of a lasting shift that clears this finding, if any.

    The frames are registered on the mechanisms instead of on the background.
    """
    changes = (outcome.change for outcome in finding.mechanisms)
    onset = min(change.stretches[0][0] for change in changes if change)
    worst = max(outcome.score for outcome in finding.mechanisms)
    starts = np.cumsum([0, *(len(episode.values) for episode in series)])

    for first in dict.fromkeys([0, onset]):

        def undone(shift: np.ndarray, first: int = first) -> Signals:
            return signals_of(
                [
                    episode._replace(values=_less(episode.values, shift @ slopes, first - start))
                    for episode, start in zip(series, starts.tolist(), strict=False)
                ]
            )

        shift, gain = _likeliest(undone, calibration)
        if not _LEAST <= (pixels := float(np.linalg.norm(shift))) <= _MOST:
            continue
        signals = undone(shift)
        recording = SignalReader.of(len(signals.age), signals.cut, calibration)
        after, _ = examine(calibration, recording, false_alarm)
        bar = 1 if gain > _DECISIVE else min(_CLEARED * worst, 1)
        if max(outcome.score for outcome in after.mechanisms) < bar:
            return pixels, first
    return None


def _less(values: np.ndarray, offset: np.ndarray, first: int) -> np.ndarray:
    return values - offset * (np.arange(len(values)) >= first)[:, None]


def _likeliest(
    undone: Callable[[np.ndarray], Signals], calibration: Calibration
) -> tuple[Float[np.ndarray, " 2"], float]:
    """Return the shift that minimises the Student-t loss of all residuals, and the nats it gains.

    The steps are those of Gauss-Newton, with iteratively reweighted least squares.
    """
    shift, gain, unshifted = np.zeros(2), 0.0, None
    for _ in range(_MOST_STEPS):
        steps = 0, *(_LEAST * np.eye(2))
        histories = (History(undone(shift + step), calibration.periods) for step in steps)
        tried = [[test.residual(past) for test in calibration.regressions] for past in histories]
        errors = np.array([np.concatenate([found.raw for found in each]) for each in tried])
        scales = np.concatenate([found.scale for found in tried[0]])
        unshifted = errors[0] if unshifted is None else unshifted
        errors = errors / scales
        saved = np.nansum(log_loss(unshifted / scales) - log_loss(errors[0]))
        gain = (FREEDOM + 1) / 2 * float(saved)
        errors = errors[:, np.isfinite(errors).all(axis=0)]
        gradients = (errors[1:] - errors[0]) / _LEAST
        pulls = gradients / (1 + errors[0] ** 2 / FREEDOM)
        # The ridge is a prior of a few pixels, and leaves alone a direction that changes nothing.
        move = np.linalg.solve(pulls @ gradients.T + np.eye(2) / _MOST, pulls @ errors[0])
        shift -= move
        if np.abs(move).max() < _SETTLED:
            break
    return shift, gain
