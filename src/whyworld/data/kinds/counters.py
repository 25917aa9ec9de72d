"""Counters, which start again when their register is full."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import shortest
from whyworld.data.kinds.angles import steps_within

# Registers of whole bytes, and displays of four digits or more.
_PERIODS = sorted(
    [2.0**bits for bits in (8, 16, 24, 32)] + [10.0**digits for digits in range(4, 10)]
)
# With fewer, there is no usual step to hold a leap against.
_FEWEST_STEPS = 8
_FIRST_ROWS = 100


def wrap_period(episodes: Sequence[Float[np.ndarray, " _time"]]) -> float | None:
    """Return after how many counts a column of whole numbers wraps, or None if it does not.

    It leaps from one end of a register to the other, and round the circle each leap is a step like
    the others. A count that is reset to 0 from anywhere else does not wrap.
    """
    if (episodes[0][:_FIRST_ROWS] % 1 > 0).any():
        return None
    low = np.fmin.reduce([np.fmin.reduce(column) for column in episodes])
    high = np.fmax.reduce([np.fmax.reduce(column) for column in episodes])
    size = high if low >= 0 else 2 * max(-low - 1, high)
    period = next((period for period in _PERIODS if size < period), None)
    if period is None or high - low <= period / 2:
        return None
    steps = steps_within(episodes)
    is_leap = abs(steps) > period / 2
    usual = steps[~is_leap & (steps != 0)]
    if not is_leap.any() or len(usual) < _FEWEST_STEPS or (steps % 1).any():
        return None
    wraps, largest = shortest(steps[is_leap], np.array(period)), np.quantile(abs(usual), 0.99)
    # Noise that fills the range has steps of every size, up to half of it.
    is_smooth = largest < period / 8 and (abs(wraps) <= 2 * largest).all()
    # Only an encoder counts both ways, and its register is binary and wide.
    is_counting = (usual > 0).all() or (usual < 0).all() or period in (2**16, 2**24, 2**32)
    return period if is_smooth and is_counting else None


def unwrapped_count(values: Float[np.ndarray, " row"], period: float) -> Float[np.ndarray, " row"]:
    """Return a counter as if its register had no end, starting where it does."""
    counted, is_known = values.astype(float), np.isfinite(values)
    counted[is_known] = np.unwrap(counted[is_known], period=period)
    return counted
