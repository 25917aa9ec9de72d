"""Whether a camera that has moved, before a background that cannot show it, explains an alarm."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.diagnosis.attribution import Finding
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.examination import examine
from whyworld.diagnosis.offsets import is_cleared, likeliest_offset
from whyworld.diagnosis.recording import SignalReader
from whyworld.diagnosis.signals import History, Signals

# In pixels. A knock moves a camera by more than the first, and no further than the second.
_LEAST, _MOST = 0.25, 8.0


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

        def undone(shift: np.ndarray, first: int = first) -> History:
            offset = _LEAST * shift @ slopes
            moved = [
                episode._replace(values=_less(episode.values, offset, first - start))
                for episode, start in zip(series, starts.tolist(), strict=False)
            ]
            return History(signals_of(moved), calibration.periods)

        shift, gain = likeliest_offset(undone, calibration.regressions, len(slopes))
        if not _LEAST <= (pixels := _LEAST * float(np.linalg.norm(shift))) <= _MOST:
            continue
        signals = undone(shift).signals
        recording = SignalReader.of(len(signals.age), signals.cut, calibration)
        after, _ = examine(calibration, recording, false_alarm)
        if is_cleared(worst, max(outcome.score for outcome in after.mechanisms), gain):
            return pixels, first
    return None


def _less(values: np.ndarray, offset: np.ndarray, first: int) -> np.ndarray:
    return values - offset * (np.arange(len(values)) >= first)[:, None]
