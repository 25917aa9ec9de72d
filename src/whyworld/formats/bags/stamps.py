"""When messages were made: by their header stamps where those are sound, else by their arrival.

Stamps may be on another clock than the recorder's, as in a simulation or on a second computer.
The source with the most sound stamps sets the clock, and the others are moved onto it.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.timing.spacing import LONGEST_HICCUP, median_step

Seconds = Float[np.ndarray, " message"]
# In seconds. Transport takes less, so a larger lag shows another clock, and within this long
# some message arrives with no delay.
_LONGEST_DELAY = 1.0
# The recorder may stall for the rest of the time, with no second clock to blame.
_PROMPT_SHARE = 0.9
# A driver may send a few messages under one stamp. With more, the stamp is stuck or too coarse.
_MOST_PER_STAMP = 3


class Arrivals(NamedTuple):
    """The nanoseconds at which one source's messages were recorded, and were stamped."""

    recorded: Int[np.ndarray, " message"]
    stamped: Int[np.ndarray, " message"]
    """Zero where a message has no header, or one that was not filled in."""

    def sound(self) -> Bool[np.ndarray, " message"]:
        """Flag the messages whose stamps can be trusted: all, all but a few odd ones, or none."""
        every, is_set = np.arange(len(self.stamped)), self.stamped != 0
        # A latched topic hands the recorder its last message, however old that is.
        for kept in (every >= 0, is_set, is_set & (every > 0)):
            if 2 * kept.sum() > len(kept) and _advance(self.recorded[kept], self.stamped[kept]):
                return kept
        return np.zeros(len(self.stamped), bool)


def _advance(recorded: Int[np.ndarray, " message"], stamped: Int[np.ndarray, " message"]) -> bool:
    """Tell whether stamps move on, with no leap that would mean that their clock was set."""
    steps = np.diff(stamped) / 1e9
    step = median_step(steps)
    if step is None or _MOST_PER_STAMP * len(np.unique(stamped)) < len(stamped):
        return False
    slack, silence = LONGEST_HICCUP * step, np.diff(recorded).max() / 1e9
    return bool(steps.min() >= -slack and steps.max() <= max(slack, silence + _LONGEST_DELAY))


class _Link(NamedTuple):
    """Matching moments on the recorder's clock and on that of some stamps, in seconds."""

    recorded: Float[np.ndarray, " anchor"]
    stamped: Float[np.ndarray, " anchor"]

    @classmethod
    def of(cls, recorded: Seconds, stamped: Seconds) -> Self:
        """Match them at the message in each second that was delayed least."""
        windows = np.floor((stamped - stamped.min()) / _LONGEST_DELAY)
        order = np.lexsort((recorded - stamped, windows))
        promptest = order[np.unique(windows[order], return_index=True)[1]]
        return cls(np.maximum.accumulate(recorded[promptest]), stamped[promptest])


def _along(
    at: Seconds, known: Float[np.ndarray, " anchor"], other: Float[np.ndarray, " anchor"]
) -> Seconds:
    """Return times on the other clock, which beyond the anchors goes on at its mean rate."""
    spans = np.ptp(other), np.ptp(known)
    rate = spans[0] / spans[1] if max(spans) >= _LONGEST_DELAY and min(spans) > 0 else 1.0
    return np.interp(at, known, other) + rate * (at - at.clip(known[0], known[-1]))


class Timeline:
    """A timeline gives each message of a bag its time, in seconds from about the bag's start."""

    def __init__(self, sources: Iterable[Arrivals], start: int) -> None:
        self._start = self._stamp_origin = start
        self._link: _Link | None = None
        """To the clock of the stamps, unless that is the recorder's."""
        sound = ((source, source.sound()) for source in sources)
        source, kept = max(sound, key=lambda pair: pair[1].sum(), default=(None, np.zeros(0, bool)))
        self.has_stamps = bool(kept.any())
        if source is None or not self.has_stamps:
            return
        recorded, stamped = source.recorded[kept], source.stamped[kept]
        link = _Link.of((recorded - start) / 1e9, (stamped - start) / 1e9)
        lags = link.recorded - link.stamped
        if lags.min() < 0 or np.quantile(lags, _PROMPT_SHARE) > _LONGEST_DELAY:
            self._stamp_origin = start - int((recorded - stamped)[0])
            self._link = _Link.of((recorded - start) / 1e9, (stamped - self._stamp_origin) / 1e9)

    def times(self, source: Arrivals) -> Seconds:
        """Return the time of each of a source's messages."""
        recorded, kept = (source.recorded - self._start) / 1e9, source.sound()
        times = self._from_recorder(recorded)
        if not kept.any():
            return times
        stamped = (source.stamped[kept] - self._stamp_origin) / 1e9
        if np.median(abs(times[kept] - stamped)) > _LONGEST_DELAY:
            # Its own clock tells how far apart its messages are, and their arrival tells when.
            own = (source.stamped[kept] - source.stamped[kept][0]) / 1e9
            link = _Link.of(recorded[kept], own)
            stamped = self._from_recorder(_along(own, link.stamped, link.recorded))
        times[kept] = stamped
        return times

    def _from_recorder(self, recorded: Seconds) -> Seconds:
        return recorded.copy() if self._link is None else _along(recorded, *self._link)
