"""How far apart rows are, and whether they can be frames as they stand."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.data.notes import Caution, Notes
from whyworld.data.timing.jitter import jitters
from whyworld.data.trajectories import Episode

SAME_STEP = 0.05
"""Steps that differ by less than this share are one step."""
LONGEST_HICCUP = 5.0
"""A row up to this many steps late is a logger's jitter, not a gap."""
LONGEST_FILLED_GAP = 25.0
SHORTEST_BREAK = LONGEST_FILLED_GAP + 1.5
TICK_TOLERANCE = 0.1
MOST_FRAMES_PER_ROW = 100
# Steps that agree this closely differ only by the rounding of double precision.
_EXACT = 1e-9


def typical_step(episodes: list[Episode]) -> float | None:
    """Return the median step over those episodes that have times."""
    timed = [np.diff(episode.times) for episode in episodes if episode.times is not None]
    return median_step(np.concatenate([np.zeros(0), *timed]))


def median_step(steps: Float[np.ndarray, " step"]) -> float | None:
    """Return the median step. Unless all agree, it is the roundest number within a thousandth."""
    steps = steps[steps > 0]
    if len(steps) == 0:
        return None
    median = float(np.quantile(steps, 0.5, method="lower"))
    near = steps[abs(steps - median) < 0.4 * median]
    # Times written with few digits alternate between two steps, and neither is the true one.
    scattered = np.quantile(abs(near / median - 1), 0.75) > 0.02
    coarse = len(np.unique(np.round(near / median, 3))) <= 3
    step = float(near.mean())
    if not (scattered and (coarse or abs(step / median - 1) < 0.02)):
        step = median
    roundings = [float(f"{step:.{digits}g}") for digits in range(1, 7)]
    is_exact = len(near) > 1 and np.ptp(near) < _EXACT * step
    close = (rounded for rounded in roundings if abs(rounded / step - 1) < 1e-3)
    return roundings[-1] if is_exact else next(close)


def same_step(step: float, other: float) -> bool:
    """Tell whether two steps are near enough to count as one."""
    return abs(step / other - 1) <= SAME_STEP


class Pace(NamedTuple):
    """A pace says how a run's rows become frames."""

    row_step: float
    """Seconds between rows."""
    rows_per_frame: int | None
    """None where frames have to be interpolated."""
    loses_rows: bool
    """Whether the clock is so steady that a late row means a lost one."""


def find_pace(
    times: Float[np.ndarray, " row"],
    row_step: float,
    step: float,
    stride: int,
    file: str,
    notes: Notes,
    jitter: bool = False,
) -> Pace:
    """Return how rows about `row_step` seconds apart become frames `step` apart.

    With `jitter`, even slightly uneven times are taken at their word.
    """
    if row_step > MOST_FRAMES_PER_ROW * step:
        raise DataError(
            f"{file} has a row every {row_step:.4g} s, too far from the step of {step:.4g} s to be "
            "resampled. If its clock does not count seconds, name its unit with --time-unit."
        )
    steps = np.diff(times) / row_step
    # Whole multiples are lost rows on a steady clock; anything else is an unsteady clock.
    on_ticks = (abs(steps - np.rint(steps)) < TICK_TOLERANCE) & (steps > 0.5)
    loses_rows = len(steps) > 0 and bool(on_ticks[steps <= LONGEST_HICCUP].all())
    regular = loses_rows or len(steps) == 0 or (abs(steps - 1) <= 0.5).mean() >= 0.8
    regular = regular and not (jitter and jitters(steps))
    factor = max(round(step / row_step), 1)
    if not (regular and same_step(row_step * factor, step)):
        how = f"every {row_step:.3g} s" if regular else "at irregular times"
        notes.add(Caution(f"Rows {how} were resampled to a step of {step:.4g} s"), file)
        return Pace(row_step, None, False)
    if factor not in (1, stride):
        text = f"Rows every {row_step:.3g} s were resampled to a step of {step:.4g} s"
        notes.add(Caution(text), file)
    return Pace(row_step, factor, loses_rows)
