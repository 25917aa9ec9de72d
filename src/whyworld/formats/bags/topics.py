"""Bringing topics that each keep their own pace to one clock."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.columns.names import Columns, tidy
from whyworld.data.columns.roles import choose_signals, renames_for
from whyworld.data.notes import Notes, listed
from whyworld.data.timing.resampling import mean_actions, nearest_positions
from whyworld.data.timing.spacing import (
    LONGEST_HICCUP,
    median_step,
)
from whyworld.formats.datasets.cameras import chosen_camera
from whyworld.formats.datasets.dataset import CLOCK_SUFFIX, DataSet, Request

Times = Float[np.ndarray, " tick"]

_FEWEST_MESSAGES = 3


class Field(NamedTuple):
    """One value of a topic's messages, at the times when they were recorded."""

    topic: str
    times: Float[np.ndarray, " message"]
    values: np.ndarray

    @classmethod
    def of(cls, topic: str, times: list[float], values: list[Any]) -> Self:
        """Return the field in order of time. Of messages at one time, the last counts."""
        moments, last = np.unique(times[::-1], return_index=True)
        return cls(topic, moments, np.array(values[::-1])[last])


class PictureTopic(NamedTuple):
    """A topic of pictures, which is read only if it is the one observed."""

    times: Callable[[], Float[np.ndarray, " message"]]
    frames: Callable[[Int[np.ndarray, " wanted"]], Iterator[Any]]


def on_one_clock(
    fields: Mapping[str, Field],
    picture_topics: Mapping[str, PictureTopic],
    file: str,
    environment: str,
    request: Request,
    notes: Notes,
) -> DataSet:
    """Resample all the fields to the clock of one topic.

    A row for each message of one topic. Which are actions decides how the others are read.
    """
    options, names = request.options, [*fields]
    measured = [
        name
        for name, field in fields.items()
        if field.values.dtype.kind != "U" and len(field.times) >= _FEWEST_MESSAGES
    ]
    columns = Columns(tuple(map(tidy, names)), file)
    like = request.expected(columns)
    camera = chosen_camera([*picture_topics], bool(measured), columns, options, like, Notes())
    columns = columns.renamed(renames_for(options, like))
    if camera is not None:
        columns = Columns((*columns.names, camera), file)
        options = replace(options, observations=[camera])
    signals = choose_signals(
        columns,
        options,
        like,
        taken=(),
        usable=lambda free: [a for a in free if names[a] in measured],
    )
    actions = {names[at] for at in signals.actions}

    if camera is None:
        observed = [fields[names[at]] for at in signals.observations]
        topic, moments = _clock_topic(fields, observed, options.time or (like and like.time_column))
    else:
        topic, moments = camera, picture_topics[camera].times()
    if (step := median_step(np.diff(moments))) is None:
        raise DataError(
            f"In {file}, {topic} has a single message, so it cannot be the clock. Name other "
            "topics with --observations or --time, or give a longer recording."
        )
    ticks = moments
    if camera is not None:
        limits.check_frame_count(count := round((moments[-1] - moments[0]) / step) + 1, file)
        ticks = moments[0] + step * np.arange(count)
    ticks = _once_commanded(ticks, step, {name: fields[name] for name in actions}, file, notes)
    limits.check_size(8 * len(ticks) * len(fields), limits.MAX_ARRAY_BYTES, file)
    notes.add(f"Topics were brought to the clock of {topic}", file)

    values = {
        name: _averaged(field, ticks, step) if name in actions else _sampled(field, ticks, step)
        for name, field in fields.items()
    }
    shown = nearest_positions(moments, ticks)
    cameras = {
        name: lambda _, wanted, pictures=pictures: pictures.frames(shown[wanted])
        for name, pictures in picture_topics.items()
    }
    data = DataSet(file, environment, values, [len(ticks)], measured, cameras=cameras)
    if camera is not None:
        return replace(data, step=step)
    clock = topic + CLOCK_SUFFIX
    return replace(data, signals=values | {clock: ticks}, clock=clock)


def _clock_topic(
    fields: Mapping[str, Field], observed: list[Field], asked: object
) -> tuple[str, Times]:
    """The topic asked for, else that with the most observed columns, and of those the slowest."""
    topic = str(asked).removesuffix(CLOCK_SUFFIX)
    if topic not in {field.topic for field in fields.values()}:
        widths = Counter(field.topic for field in observed)
        counts = {field.topic: len(field.times) for field in observed}
        topic = max(widths, key=lambda name: (counts[name] > 1, widths[name], -counts[name]))
    of_topic = [field for field in observed if field.topic == topic]
    of_topic = of_topic or [field for field in fields.values() if field.topic == topic]
    return topic, max((field.times for field in of_topic), key=len)


def _once_commanded(
    ticks: Times, step: float, actions: Mapping[str, Field], file: str, notes: Notes
) -> Times:
    """Before a topic's first message, nothing says what was commanded."""
    start = max((field.times[0] for field in actions.values()), default=-np.inf)
    kept = ticks[ticks >= start - step / 2]
    if not len(kept):
        raise DataError(
            f"In {file}, the observations end before all of {listed(actions)} have begun. "
            "Choose other topics with --actions."
        )
    notes.add("Rows before the first command, left out", file, count=len(ticks) - len(kept))
    return kept


def _averaged(field: Field, ticks: Times, step: float) -> np.ndarray:
    """A command holds until the next, and a row has its mean from that row to the one after."""
    if field.values.dtype.kind == "U" or not (known := np.isfinite(field.values)).any():
        return _sampled(field, ticks, step)
    times, values = field.times[known], field.values[known].astype(float)
    times[0] = min(times[0], ticks[0])
    return mean_actions(values[:, None], times, np.append(ticks, ticks[-1] + step))[:, 0]


def _sampled(field: Field, ticks: Times, step: float) -> np.ndarray:
    """Measurements are interpolated, though not across a gap. Counts, flags and text hold."""
    times, values = field.times, field.values
    before = (np.searchsorted(times, ticks, side="right") - 1).clip(0)
    pace = max(median_step(np.diff(times)) or 0, step)
    known = ticks >= times[0] - pace
    if values.dtype.kind == "U":
        return np.where(known, values[before], "").astype(object)
    if values.dtype.kind != "f":
        return values[before] if known.all() else np.where(known, values[before], np.nan)
    gaps = np.diff(times, append=times[-1])[before] > LONGEST_HICCUP * pace
    known &= (ticks <= times[-1] + pace) & (~gaps | (ticks <= times[before]))
    # An infinity is how range sensors say that they saw nothing.
    finite = np.where(np.isinf(values), np.nan, values)
    return np.where(known, np.interp(ticks, times, finite), np.nan)
