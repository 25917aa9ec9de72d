"""What a channel commanded between the ticks of another clock, and when that is not known."""

import math

import numpy as np
from jaxtyping import Bool

from whyworld.core.kinds import Angle
from whyworld.data.timing.resampling import mean_actions
from whyworld.data.timing.spacing import LONGEST_HICCUP
from whyworld.formats.channels.sampling import Ticks
from whyworld.formats.channels.topics import Channel

TIMEOUT = 1.0
"""The seconds after which turtlesim and Nav2's velocity smoother drop a command, by default."""
# In steps. A slower sender is not cut off between its own messages, but only once one is lost.
_OVERDUE = 1.5


def sent(channel: Channel) -> Channel:
    """Return a command without its missing values, unless it has no others."""
    if channel.is_text or (known := np.isfinite(channel.values)).all() or not known.any():
        return channel
    return channel._replace(times=channel.times[known], values=channel.values[known])


def timeout_of(channel: Channel) -> float:
    """Return the seconds of silence after which a command is taken to fall to zero."""
    if not channel.lapses:
        return math.inf
    return max(TIMEOUT, _OVERDUE * channel.step * channel.is_steady)


def lapsed(channel: Channel, timeout: float, end: float) -> Channel:
    """Return a command with a zero wherever it timed out before `end`."""
    times, values = channel.times, channel.values
    # A silence that is the timeout but for rounding is none.
    silences = np.diff(times, append=max(end, times[-1]))
    at = np.flatnonzero((silences > timeout) & ~np.isclose(silences, timeout) & (values != 0))
    return channel._replace(
        times=np.insert(times, at + 1, times[at] + timeout), values=np.insert(values, at + 1, 0)
    )


def is_unknown(channel: Channel, ticks: Ticks) -> Bool[np.ndarray, " tick"]:
    """Flag the ticks at which a steady stream of commands has stopped.

    Its receiver may hold the last one or drop it, which comes to the same only for a zero.
    """
    if channel.is_text or channel.lapses or not channel.is_steady:
        return np.zeros(len(ticks), bool)
    last = (np.searchsorted(channel.times, ticks, side="right") - 1).clip(0)
    is_silent = ticks - channel.times[last] > max(TIMEOUT, LONGEST_HICCUP * channel.step)
    return is_silent & (channel.values[last] != 0)


def averaged(channel: Channel, ticks: Ticks, step: float, angle: Angle | None) -> Ticks:
    """Return the mean command from each tick to the next, where each holds until the next."""
    times, values = channel.times.copy(), channel.values.astype(float)
    times[0] = min(times[0], ticks[0])
    if angle is not None:
        values = np.unwrap(values, period=angle.period)
    means = mean_actions(values[:, None], times, np.append(ticks, ticks[-1] + step))[:, 0]
    return means if angle is None else angle.wrapped(means)
