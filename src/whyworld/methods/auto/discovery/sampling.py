"""Columns that are read less often than the log is written, and are blank or held in between."""

import numpy as np
from jaxtyping import Bool, Float, Int

# An equation needs about so many readings.
_FEWEST_READINGS = 20
# A sample may come late now and then, or repeat the last one.
_REGULAR = 0.8


def sampling_intervals(
    values: Float[np.ndarray, "time column"],
) -> tuple[Int[np.ndarray, " column"], Bool[np.ndarray, "time column"]]:
    """Return the rows from one reading of each column to the next, and which cells are readings."""
    intervals, is_reading = np.ones(values.shape[1], int), ~np.isnan(values)
    is_new = is_reading & (np.diff(values, axis=0, prepend=np.nan) != 0)
    # An interval of two rows makes half of them new, and the start of each run a few more.
    for column in np.flatnonzero(is_new.mean(axis=0) < 0.6) if len(values) else ():
        gaps = np.diff(np.flatnonzero(is_new[:, column]))
        if len(gaps) < _FEWEST_READINGS:
            continue
        usual = int(np.median(gaps))
        # Blanks mark the samples for certain. A held value may be a coarse sensor at rest.
        if is_reading[:, column].mean() < 0.6 or np.mean(gaps == usual) >= _REGULAR:
            intervals[column] = usual
            is_reading[:, column] = is_new[:, column] if usual > 1 else is_reading[:, column]
    return intervals, is_reading
