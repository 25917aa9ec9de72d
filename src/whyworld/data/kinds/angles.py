"""Telling an angle by how it wraps."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import Angle, shortest
from whyworld.data.long.columns import end_to_end

_PERIODS = {"radians": math.tau, "degrees": 360.0}
# In turns. Rounding and a sensor's noise may overstep the range a little.
_SLACK = 0.02
_FASTEST = 0.25
_FEWEST_VALUES = 20
_SMOOTH_SHARE = 0.8


def angle_for(values: Float[np.ndarray, " row"], unit: str | None) -> Angle:
    """Return the usual range that suits these values."""
    values = values[np.isfinite(values)]
    if unit not in _PERIODS:
        unit = "radians" if (abs(values) <= (1 + _SLACK) * math.tau).all() else "degrees"
    period = _PERIODS[unit]
    # Either range would do for values in the first half turn.
    is_signed = (values < -_SLACK * period).any() or (values < period / 2).all()
    return Angle(low=-period / 2 if is_signed else 0, period=period)


def guess_angle(episodes: Sequence[Float[np.ndarray, " _time"]]) -> Angle | None:
    """Return the range of a column that wraps like an angle, or None.

    It leaps from one end of the range to the other, and otherwise moves in steps of the size that
    those leaps would be on a circle.
    """
    values = end_to_end(episodes)
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    angle = angle_for(ends, None)
    is_outside = (abs((ends - angle.low) / angle.period - 0.5) > 0.5 + _SLACK).any()
    if is_outside or not np.ptp(ends) > angle.period / 2:
        return None
    steps = abs(steps_within(episodes))
    leaps = steps > angle.period / 2
    if not leaps.any():
        return None
    usual = steps[~leaps & (steps != 0)]
    if len(usual) < _FEWEST_VALUES:
        return None
    large = np.quantile(usual, 0.99)
    smooth = abs(shortest(steps[leaps], np.array(angle.period))) <= 2 * large
    if large >= _FASTEST * angle.period or smooth.mean() < _SMOOTH_SHARE:
        return None
    return angle if len(np.unique(values)) >= _FEWEST_VALUES else None


def steps_within(episodes: Sequence[Float[np.ndarray, " _time"]]) -> Float[np.ndarray, " step"]:
    """Return the changes from each value to the next in its episode, passing over blanks."""
    known = (
        column[np.isfinite(column)] if np.isnan(column).any() else column for column in episodes
    )
    return end_to_end([*map(np.diff, known)])
