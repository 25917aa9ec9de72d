"""Topics as a file holds them, and their channels in order of time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.timing.spacing import LONGEST_HICCUP, median_step

# Fewer steps may be even by chance, as when somebody raises a set point three times.
_FEWEST_STEADY_STEPS = 10
# As for a table's rows: this share of the steps must be within half a step of the usual one.
_STEADY_SHARE = 0.8


class Topic(NamedTuple):
    """A topic is a set of columns that were sampled together. Several may share a name."""

    name: str
    times: Float[np.ndarray, " sample"] | None
    """In seconds. None where the clock, if there is any, is among the columns."""
    columns: Mapping[str, Shaped[np.ndarray, " sample"]]
    origin: pd.Timestamp | None = None
    """The date at 0 seconds, where topics do not all count from the same moment."""
    lapses: bool = False
    """Whether it is a command to move, which a robot drops unless it is sent again."""


class Channel(NamedTuple):
    """A channel is one column of a topic, at increasing times."""

    topic: str
    times: Float[np.ndarray, " sample"]
    values: Shaped[np.ndarray, " sample"]
    step: float
    """The usual seconds between samples, or 0 if there is only one."""
    is_steady: bool
    """Whether samples come at a rate, and not only when something changes."""
    lapses: bool
    repeats: int
    """How many samples were left out, since a later one had the same time."""

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "UO"

    @property
    def duration(self) -> float:
        """The seconds that the samples cover, which a stray early or late one does not add to."""
        span = float(self.times[-1] - self.times[0])
        return min(span, self.step * len(self.times)) if self.is_steady else span


def check_counts(channels: int, values: int, file: str) -> None:
    """Refuse a log with too many channels or values."""
    if channels > limits.MAX_COLUMNS:
        raise DataError(
            f"{file} has {channels:,} channels, and the limit is {limits.MAX_COLUMNS:,}. "
            "Export only the channels that you need."
        )
    limits.check_size(8 * values, limits.MAX_ARRAY_BYTES, file)


def note_left_out(reason: str, names: Iterable[str], file: str, notes: Notes) -> None:
    """Say which parts of a file are not read, if there are any."""
    if names := [*dict.fromkeys(names)]:
        notes.add(Caution(f"Left out, {reason}: {listed(names)}"), file)


def channels_of(topics: Sequence[Topic], file: str, notes: Notes) -> dict[str, Channel]:
    """Return the channels of topics that have times. Of samples at one time, the last counts."""
    start = min((topic.origin for topic in topics if topic.origin is not None), default=None)
    longest = max((len(topic.times) for topic in topics if topic.times is not None), default=0)
    channels, restarted = {}, []
    for name, times, columns, origin, lapses in topics:
        assert times is not None, "a topic's clock is found first"
        if start is not None and origin is not None:
            times = times + (origin.value - start.value) / 1e9
        if (at := _restart(times)) is not None:
            if len(times) == longest:
                raise DataError(
                    f"In {file}, the time of {name} runs backwards, from {times[at]:.12g} s to "
                    f"{times[at + 1]:.12g} s, so the file holds several runs. Save each in a file "
                    "of its own."
                )
            restarted.append(name)
            continue
        latest_first = np.flatnonzero(np.isfinite(times))[::-1]
        moments, last = np.unique(times[latest_first], return_index=True)
        repeats = len(times) - len(moments)
        kept = slice(None) if np.array_equal(moments, times) else latest_first[last]
        steps = np.diff(moments)
        step = median_step(steps) or 0.0
        is_steady = len(steps) >= _FEWEST_STEADY_STEPS and bool(
            np.mean(abs(steps - step) <= step / 2) >= _STEADY_SHARE
        )
        for column, values in columns.items() if len(moments) else ():
            while column in channels:
                column += "_"
            channels[column] = Channel(
                name, moments, values[kept], step, is_steady, lapses, repeats
            )
    note_left_out("as their time runs backwards", restarted, file, notes)
    return channels


def _restart(times: Float[np.ndarray, " sample"]) -> int | None:
    """Return the sample after which the clock goes back for good, unlike at one stray time."""
    steps = np.diff(times)
    slack = LONGEST_HICCUP * (median_step(steps) or 0)
    back = (steps[1:-1] < -slack) & (times[3:] < times[:-3])
    return int(back.argmax()) + 1 if back.any() else None
