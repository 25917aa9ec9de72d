"""A measured channel's values at the ticks of another clock."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from whyworld.core.kinds import Angle, shortest
from whyworld.data.timing.spacing import LONGEST_HICCUP
from whyworld.formats.channels.topics import Channel

Ticks = Float[np.ndarray, " tick"]


class Places(NamedTuple):
    """Places say where each tick falls among a channel's samples."""

    before: Int[np.ndarray, " tick"]
    after: Int[np.ndarray, " tick"]
    """The same as `before` for a tick on a sample, so that a missing neighbour does not count."""
    weight: Float[np.ndarray, " tick"]
    has_begun: Bool[np.ndarray, " tick"]
    is_covered: Bool[np.ndarray, " tick"]
    """Whether the tick is neither in a gap, nor over a step from the ends."""


def places_of(channel: Channel, ticks: Ticks, step: float) -> Places:
    """Return where ticks that are about `step` seconds apart fall among a channel's samples."""
    times, pace = channel.times, max(channel.step, step)
    before = (np.searchsorted(times, ticks, side="right") - 1).clip(0)
    after = np.minimum(before + (ticks > times[before]), len(times) - 1)
    span = times[after] - times[before]
    weight = np.divide(ticks - times[before], span, out=np.zeros(len(ticks)), where=span > 0)
    has_begun = ticks >= times[0] - pace
    is_covered = has_begun & (ticks <= times[-1] + pace) & (span <= LONGEST_HICCUP * pace)
    return Places(before, after, weight, has_begun, is_covered)


def held(channel: Channel, places: Places) -> Shaped[np.ndarray, " tick"]:
    """Return the latest value. It lasts through a silence, unless the channel has a steady rate."""
    values = channel.values[places.before]
    if channel.is_text:
        return np.where(places.has_begun, values, "").astype(object)
    known = places.is_covered if channel.is_steady else places.has_begun
    return values if known.all() else np.where(known, values, np.nan)


def interpolated(channel: Channel, places: Places, angle: Angle | None) -> Ticks:
    """Return values on the line between two samples, or for an angle on the shorter arc."""
    # An infinity is how range sensors say that they saw nothing.
    finite = np.where(np.isinf(channel.values), np.nan, channel.values).astype(float)
    earlier, change = finite[places.before], finite[places.after] - finite[places.before]
    values = earlier + places.weight * change
    if angle is not None:
        turn = shortest(change, np.array(angle.period))
        values = np.where(turn == change, values, angle.wrapped(earlier + places.weight * turn))
    return np.where(places.is_covered, values, np.nan)
