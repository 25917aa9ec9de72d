"""Choosing one clock for topics that each keep their own pace, and making a data set on it."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data import limits
from whyworld.data.columns.names import tidy
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.timing.resampling import nearest_positions
from whyworld.data.timing.spacing import median_step
from whyworld.formats.channels import commands
from whyworld.formats.channels.columns import ColumnMaker, is_label
from whyworld.formats.channels.quaternions import quaternions_among
from whyworld.formats.channels.roles import Roles, roles_of
from whyworld.formats.channels.sampling import Ticks
from whyworld.formats.channels.topics import Channel, Topic, channels_of, note_left_out
from whyworld.formats.datasets.dataset import CLOCK_SUFFIX, DataSet, Request
from whyworld.formats.names import environment_of

_OTHERWISE = "--command-timeout sets when a command falls to zero, or with inf holds it"


class PictureTopic(NamedTuple):
    """A topic of pictures, which is read only if it is the one observed."""

    times: Callable[[], Float[np.ndarray, " message"]]
    frames: Callable[[Int[np.ndarray, " wanted"]], Iterator[Any]]


def on_one_clock(
    topics: Sequence[Topic],
    picture_topics: Mapping[str, PictureTopic],
    path: Path,
    request: Request,
    notes: Notes,
) -> DataSet:
    """Return a data set with a row for each sample of one topic, and the others resampled."""
    file, options = str(path), request.options
    channels = _with_values(channels_of(topics, file, notes), request.like, file, notes)
    roles = roles_of(channels, [*picture_topics], file, request)
    if roles.camera is None:
        topic, moments = _clock_topic(channels, roles, file, notes)
    else:
        topic, moments = roles.camera, picture_topics[roles.camera].times()
    if (step := median_step(np.diff(moments))) is None:
        raise DataError(
            f"In {file}, {topic} has a single message, so it cannot be the clock. Name other "
            "topics with --observations or --time, or give a longer recording."
        )
    ticks = moments
    if roles.camera is not None:
        limits.check_frame_count(count := round((moments[-1] - moments[0]) / step) + 1, file)
        ticks = moments[0] + step * np.arange(count)
    actions = {name: commands.sent(channels[name]) for name in roles.actions}
    ticks = _once_commanded(ticks, step, actions, file, notes)
    _check_size(len(ticks), len(roles.used), topic, file)
    if len({channel.topic for channel in channels.values()} | {*picture_topics}) > 1:
        notes.add(f"Topics were brought to the clock of {topic}", file)

    for name, count in {channels[c].topic: channels[c].repeats for c in roles.used}.items():
        text = f"Samples of {name} with the same time as the next, left out"
        notes.add(Caution(text), file, count=count)

    timed_out = _timed_out(actions, roles, options.command_timeout, ticks[-1] + step, file, notes)
    quaternions = [*quaternions_among(channels)]
    maker = ColumnMaker(ticks, step, roles.actions, roles.kinds, quaternions)
    columns = maker.columns(channels | timed_out, roles.used, file, notes)
    kept = np.arange(len(ticks))
    if options.command_timeout is None:
        kept = _while_commanded(ticks, actions, file, notes)
    starts = np.flatnonzero(np.diff(kept, prepend=-2) > 1)
    # Unused channels keep their places, by which options may name others, but take no memory.
    blank = np.broadcast_to(np.nan, len(kept))
    signals = {name: columns.pop(name)[kept] if name in columns else blank for name in channels}

    shown = np.split(nearest_positions(moments, ticks[kept]), starts[1:])
    cameras = {
        name: lambda episode, wanted, pictures=pictures: pictures.frames(shown[episode][wanted])
        for name, pictures in picture_topics.items()
    }
    data = DataSet(
        file, environment_of(path), signals, [*map(len, shown)], roles.measured, cameras=cameras
    )
    if roles.camera is not None:
        return replace(data, step=step)
    if roles.is_default:
        empty = [name for name in roles.observations if np.isnan(signals[name]).all()]
        note_left_out(f"as they have no value at the times of {topic}", empty, file, notes)
        data = replace(data, observations={*roles.measured} - {*empty})
    clock = topic + CLOCK_SUFFIX
    return replace(
        data, signals=signals | {clock: ticks[kept]}, clock=clock, quaternions=quaternions
    )


def _with_values(
    channels: Mapping[str, Channel], like: Schema | None, file: str, notes: Notes
) -> dict[str, Channel]:
    """Autopilots fill the fields that they do not use with NaN. A model's own column stays."""
    needed = () if like is None else (*like.observations, *like.actions, *like.renames)
    empty = dict.fromkeys(
        name
        for name, channel in channels.items()
        if not (channel.is_text or tidy(name) in needed or np.isfinite(channel.values).any())
    )
    note_left_out("as they never have a value", empty, file, notes)
    return {name: channel for name, channel in channels.items() if name not in empty}


def _clock_topic(
    channels: Mapping[str, Channel], roles: Roles, file: str, notes: Notes
) -> tuple[str, Ticks]:
    """Return the topic asked for, or else the widest of the steady ones that last, and its times.

    Of equally wide topics it is the slowest, since the others then need no values made up.
    """
    observed = [channels[name] for name in roles.observations]
    widths = Counter(channel.topic for channel in observed)
    # Each topic's longest channel stands for it, and an observed one before any other.
    ranked = [sorted(among, key=lambda c: len(c.times)) for among in (channels.values(), observed)]
    clocks = {channel.topic: channel for among in ranked for channel in among}
    longest = max(clocks[topic].duration for topic in widths)

    def merit(topic: str) -> tuple[int, ...]:
        clock = clocks[topic]
        lasts = 2 * clock.duration >= longest
        return (
            len(clock.times) > 1,
            lasts and clock.is_steady,
            lasts,
            widths[topic],
            -len(clock.times),
        )

    topic = roles.clock if roles.clock in clocks else max(widths, key=merit)
    if 2 * (duration := clocks[topic].duration) < longest:
        text = f"{topic} covers only {duration:.4g} of {longest:.4g} s; --time sets another clock"
        notes.add(Caution(text), file)
    return topic, clocks[topic].times


def _check_size(rows: int, columns: int, topic: str, file: str) -> None:
    if 8 * rows * columns > limits.MAX_ARRAY_BYTES:
        raise DataError(
            f"In {file}, {columns:,} columns at the {rows:,} times of {topic} would take more "
            f"than {limits.MAX_ARRAY_BYTES // 2**20:,} MiB, which is the limit. Choose fewer with "
            "--observations, or a slower topic with --time."
        )


def _once_commanded(
    ticks: Ticks, step: float, actions: Mapping[str, Channel], file: str, notes: Notes
) -> Ticks:
    """Before a topic's first message, nothing says what was commanded."""
    start = max((channel.times[0] for channel in actions.values()), default=-np.inf)
    kept = ticks[ticks >= start - step / 2]
    if not len(kept):
        raise DataError(
            f"In {file}, the observations end before all of {listed(actions)} have begun. "
            "Choose other topics with --actions."
        )
    notes.add("Rows before the first command, left out", file, count=len(ticks) - len(kept))
    return kept


def _timed_out(
    actions: Mapping[str, Channel],
    roles: Roles,
    asked: float | None,
    end: float,
    file: str,
    notes: Notes,
) -> dict[str, Channel]:
    """Return the commands that fell to zero in a silence, with those zeros."""
    changed = {}
    for name, channel in actions.items():
        timeout = commands.timeout_of(channel) if asked is None else asked
        if math.isinf(timeout) or is_label(name, channel, roles.kinds.get(name)):
            continue
        if len((lapsed := commands.lapsed(channel, timeout, end)).times) > len(channel.times):
            changed[name] = lapsed
            text = f"{channel.topic} was taken to fall to zero after {timeout:.3g} s of silence"
            notes.add(Caution(f"{text}; {_OTHERWISE}") if asked is None else text, file)
    return changed


def _while_commanded(
    ticks: Ticks, actions: Mapping[str, Channel], file: str, notes: Notes
) -> Int[np.ndarray, " kept"]:
    """Return the ticks at which every command is known."""
    unknown, stopped = np.zeros(len(ticks), bool), {}
    for channel in actions.values():
        if (silent := commands.is_unknown(channel, ticks)).any():
            unknown, stopped[channel.topic] = unknown | silent, None
    if unknown.all():
        raise DataError(
            f"In {file}, {listed(stopped)} stopped before the observations began. Choose other "
            f"topics with --actions; {_OTHERWISE}."
        )
    text = f"Rows after {listed(stopped)} stopped being sent, left out ({_OTHERWISE})"
    notes.add(Caution(text), file, count=int(unknown.sum()))
    return np.flatnonzero(~unknown)
