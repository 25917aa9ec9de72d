"""The hour that a wall clock shows twice, when daylight saving time ends."""

import zoneinfo
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.data.notes import Caution, Notes
from whyworld.data.timing.spacing import median_step

_HOUR = 3600
_SET_BACK = "Clocks went back an hour, so the times after that were moved on by one"
_MIXED = Caution(
    "Rows left out, since sorting has mixed the two passes through an hour when clocks went back"
)


def across_repeated_hours(
    seconds: Float[np.ndarray, " row"], origin: pd.Timestamp | None, notes: Notes, file: str
) -> Float[np.ndarray, " row"]:
    """Return one run's times as they elapsed, with NaN for any whose hour cannot be told.

    An hour counts as repeated only if some time zone did repeat it on that date.
    """
    steps = np.diff(seconds)
    stalls = np.flatnonzero((steps <= 0) & (steps > -_HOUR))
    if origin is None or origin.tz is not None or len(stalls) == 0:
        return seconds
    step = median_step(steps)
    past = (origin - origin.floor("h")).total_seconds()
    hours = (seconds + past) // _HOUR
    elapsed = seconds.copy()
    for hour in np.unique(hours[stalls][hours[stalls] == hours[stalls + 1]]).tolist():
        start = (origin.floor("h") + pd.Timedelta(hours=hour)).to_pydatetime()
        if step is None or step > _HOUR or not _is_repeated(start):
            continue
        rows = np.flatnonzero(hours == hour)
        inside, after = np.diff(seconds[rows]), rows[-1] + 1
        # Going back from the hour's end to its start, as against a late or a doubled row.
        if inside.min() <= min(step - _HOUR, 0) / 2:
            elapsed[rows[inside.argmin() + 1] :] += _HOUR
        elif len(rows) > 1.5 * _HOUR / step:
            elapsed[rows], elapsed[after:] = np.nan, elapsed[after:] + _HOUR
            notes.add(_MIXED, file, count=len(rows))
        else:
            continue
        notes.add(_SET_BACK, file)
    return elapsed


@cache
def _is_repeated(start: datetime) -> bool:
    # Clocks are changed at night, and looking through every zone takes a tenth of a second.
    if 4 <= start.hour < 23:
        return False
    passes = (
        [start.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1)]
        for zone in _zones()
    )
    return any(first - second == timedelta(hours=1) for first, second in passes)


@cache
def _zones() -> list[zoneinfo.ZoneInfo]:
    return [*map(zoneinfo.ZoneInfo, zoneinfo.available_timezones())]
