"""National Instruments' TDMS files, through npTDMS."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nptdms import TdmsFile

from whyworld.core.errors import DataError
from whyworld.data.notes import Caution, Notes
from whyworld.formats.channels.tables import clock_among
from whyworld.formats.channels.topics import Topic, check_counts, note_left_out
from whyworld.formats.logs.libraries import complaints

# LabVIEW counts from 1904, and a waveform whose start was never set begins then.
_UNSET_BEFORE = np.datetime64("1905-01-01")


def read_topics(path: Path, notes: Notes) -> list[Topic]:
    """Return the scaled channels of each group, with those that share a clock together."""
    file = str(path)
    # Given a name, npTDMS would trust the index file beside it, which may be out of date.
    with complaints("nptdms") as records, path.open("rb") as stream:
        groups = TdmsFile.read_metadata(stream).groups()
        lengths = [len(channel) for group in groups for channel in group.channels()]
        check_counts(len(lengths), sum(lengths), file)
        stream.seek(0)
        groups = [
            group for group in TdmsFile.read(stream).groups() if any(map(len, group.channels()))
        ]
        topics = [
            topic for group in groups for topic in _topics(group, len(groups) > 1, file, notes)
        ]
    if unscaled := [record for record in records if record.name == "nptdms.scaling"]:
        raise DataError(
            f"In {path}, a channel's scale cannot be applied ({unscaled[0].getMessage()}). "
            "Save the scaled values from LabVIEW."
        )
    # npTDMS does not tell a copy that was cut from a file that a crash left open.
    if any(record.getMessage().startswith("Last segment") for record in records):
        text = "The file is cut off or was never closed, and was read up to there"
        notes.add(Caution(text), file)
    return topics


def _topics(group: Any, is_one_of_many: bool, file: str, notes: Notes) -> Iterator[Topic]:
    """A lone group's name is left out of its columns', since it often tells the run."""
    by_length, others = defaultdict(list), []
    for channel in (channel for channel in group.channels() if len(channel)):
        (by_length[len(channel)] if channel.dtype.kind in "biufMO" else others).append(channel)
    note_left_out("as neither numbers nor text", (other.name for other in others), file, notes)

    def named(channels: list[Any], clock: int | None = None) -> dict[str, np.ndarray]:
        prefix = f"{group.name}." * is_one_of_many
        return {
            prefix * (at != clock) + channel.name: channel[:] for at, channel in enumerate(channels)
        }

    for length, channels in by_length.items():
        # LabVIEW gives plain arrays a waveform's properties too, so a column of times comes first.
        clock = clock_among(Topic(group.name, None, {c.name: c[:] for c in channels}))
        by_timing = defaultdict(list)
        for channel in channels:
            by_timing[_timing(channel.properties) if clock is None else None].append(channel)
        for timing, together in by_timing.items():
            if timing is None:
                yield Topic(group.name, None, named(together, clock))
            else:
                origin, offset, step = timing
                yield Topic(group.name, offset + step * np.arange(length), named(together), origin)


def _timing(properties: dict[str, Any]) -> tuple[pd.Timestamp | None, float, float] | None:
    """Return a waveform's start, offset and step, unless its axis is not time, as a spectrum's."""
    step, start = properties.get("wf_increment", 0), properties.get("wf_start_time")
    if not step > 0 or properties.get("wf_xunit_string") not in (None, "", "s", "sec"):
        return None
    is_set = isinstance(start, np.datetime64) and start > _UNSET_BEFORE
    origin: Any = pd.Timestamp(start) if is_set else None
    return origin, float(properties.get("wf_start_offset", 0)), float(step)
