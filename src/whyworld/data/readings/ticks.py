"""One clock for signals that were each read at times of their own."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.data import limits
from whyworld.data.timing.resampling import nearest_positions
from whyworld.data.timing.spacing import LONGEST_HICCUP, SHORTEST_BREAK, median_step

# In steps. Readings this close are of one scan, in which a logger polls one tag after another.
_ONE_SCAN = 0.25
# A tag that is in so many of the scans is meant to be in all, and has only lost the others.
_IN_EVERY_SCAN = 0.8


class Ticks(NamedTuple):
    """Ticks are the times of the rows that readings are gathered into."""

    times: Float[np.ndarray, " tick"]
    step: float
    are_scans: bool
    """Whether they are the readings' own times. Otherwise they are evenly spaced."""


class Sources(NamedTuple):
    """Sources say which of a tag's readings stand behind each tick, with -1 for none."""

    earlier: Int[np.ndarray, " tick"]
    later: Int[np.ndarray, " tick"]
    share: Float[np.ndarray, " tick"]
    """Of the later one."""
    is_made_up: bool
    """Whether any tick takes a value that was read at another time."""


def shared_ticks(series: Sequence[Float[np.ndarray, " _reading"]], file: str) -> Ticks:
    """Return the scans in which tags were read together, or else the step of the busiest tag."""
    every, busiest = np.unique(np.concatenate(series)), max(series, key=len)
    step = median_step(np.diff(busiest)) or median_step(np.diff(every))
    if step is None:
        return Ticks(every, np.inf, True)
    if all(_keeps_time_with(busiest, times, step) for times in series):
        # The busiest tag may have lost some scans.
        lost = every[_distances(busiest, every) > _ONE_SCAN * step]
        times = np.union1d(busiest, lost[np.diff(lost, prepend=-np.inf) > _ONE_SCAN * step])
        limits.check_size(8 * len(times) * len(series), limits.MAX_ARRAY_BYTES, file)
        return Ticks(times, step, True)
    # Where nothing was read for long there are no ticks, and the episode is later split.
    breaks = np.flatnonzero(np.diff(every) > SHORTEST_BREAK * step) + 1
    places = np.rint((every - busiest[0]) / step).astype(np.int64)
    spans = [(places[a], places[b - 1] + 1) for a, b in pairwise([0, *breaks.tolist(), len(every)])]
    size = sum(stop - start for start, stop in spans) * len(series)
    limits.check_size(8 * int(size), limits.MAX_ARRAY_BYTES, file)
    return Ticks(
        busiest[0] + step * np.concatenate([np.arange(*span) for span in spans]), step, False
    )


def _keeps_time_with(
    scans: Float[np.ndarray, " scan"], times: Float[np.ndarray, " reading"], step: float
) -> bool:
    """Whether a tag is read in these scans, and in each no more than once."""
    times = times[(times >= scans[0]) & (times <= scans[-1])]
    places = nearest_positions(scans, times[_distances(scans, times) <= _ONE_SCAN * step])
    return len(np.unique(places)) >= _IN_EVERY_SCAN * len(times)


def _distances(
    scans: Float[np.ndarray, " scan"], times: Float[np.ndarray, " reading"]
) -> Float[np.ndarray, " reading"]:
    return abs(scans[nearest_positions(scans, times)] - times)


def sources(times: Float[np.ndarray, " reading"], ticks: Ticks, *, is_held: bool) -> Sources:
    """Return how a tag's readings become a value at each tick: held, or else interpolated.

    Nothing is interpolated across a gap, or where a tag that is in nearly every scan lost one.
    """
    count, places = len(ticks.times), nearest_positions(ticks.times, times)
    times = ticks.times[places] if ticks.are_scans else times
    own = np.full(count, -1)
    own[places] = np.arange(len(times))
    if ticks.are_scans and len(times) >= _IN_EVERY_SCAN * count:
        return Sources(own, own, np.zeros(count), False)
    # Rounding must not put a reading after the tick that it was taken at.
    slack = 1e-6 * ticks.step if np.isfinite(ticks.step) else 0
    earlier = np.searchsorted(times, ticks.times + slack, side="right") - 1
    later, share = earlier, np.zeros(count)
    if not is_held:
        since = ticks.times - times[earlier]
        later = np.where(since <= slack, earlier, np.minimum(earlier + 1, len(times) - 1))
        span = times[later] - times[earlier]
        longest = LONGEST_HICCUP * max(median_step(np.diff(times)) or 0, ticks.step)
        is_between = (earlier >= 0) & ((since <= slack) | ((span > 0) & (span <= longest)))
        share = np.divide(since, span, out=share, where=is_between & (span > 0))
        earlier = np.where(is_between, earlier, -1)
    # A reading with no neighbour is still worth its nearest tick.
    is_alone = earlier < 0
    earlier, later = (np.where(is_alone, own, source) for source in (earlier, later))
    is_made_up = (abs(ticks.times - times[earlier]) > slack)[earlier >= 0].any()
    return Sources(earlier, later, share, bool(is_made_up))
