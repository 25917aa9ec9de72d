"""ASAM's MDF files, through asammdf."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from asammdf import MDF
from asammdf.blocks import v4_constants

from whyworld.data.notes import Caution, Notes
from whyworld.formats.channels.topics import Topic, check_counts, note_left_out
from whyworld.formats.logs.libraries import DamageError, complaints
from whyworld.formats.logs.names import dotted

# Decoding a bus would open whichever database the file names.
_UNDECODED: dict[str, Any] = {"process_bus_logging": False}
_BUS_FRAMES = ("CAN_", "LIN_", "FLX_", "ETH_")


def read_topics(path: Path, notes: Notes) -> list[Topic]:
    """Return each channel group in physical units, with invalid samples missing."""
    file = str(path)
    with complaints("asammdf") as records, MDF(path, **_UNDECODED) as mdf:
        groups: list[Any] = [*mdf.groups]
        sizes = [(len(group.channels), group.channel_group.cycles_nr) for group in groups]
        check_counts(sum(width for width, rows in sizes if rows), sum(map(np.prod, sizes)), file)
        for group in groups:
            _check_whole(group, path)
        frames = [at for at, group in enumerate(groups) if _is_bus(group)]
        wanted = [at for at, (_, rows) in enumerate(sizes) if rows and at not in frames]
        names = _group_names(groups)
        topics = _topics(mdf, {at: names[at] for at in wanted}, file, notes)
    for record in records:
        if "outside the file" in record.getMessage():
            raise DamageError(record.getMessage())
        notes.add(Caution(f"asammdf warns: {' '.join(record.getMessage().split())[:120]}"), file)
    reason = "as raw bus frames, which asammdf's extract_bus_logging decodes"
    note_left_out(reason, (names[at] for at in frames if sizes[at][1]), file, notes)
    return topics


def _check_whole(group: Any, path: Path) -> None:
    """For records that a file lacks, asammdf hands out whatever was in memory."""
    blocks, layout = [*group.get_data_blocks()], group.channel_group
    record = layout.samples_byte_nr + getattr(layout, "invalidation_bytes_nr", 0)
    if not group.channels or getattr(group, "uses_ld", False):
        return
    stored = sum(block.original_size or 0 for block in blocks)
    end = max((block.address + (block.compressed_size or 0) for block in blocks), default=0)
    is_in_place = group.data_location == v4_constants.LOCATION_ORIGINAL_FILE
    if stored < record * layout.cycles_nr or (is_in_place and end > path.stat().st_size):
        raise DamageError("a channel group has fewer records than it states")


def _is_bus(group: Any) -> bool:
    """Signals that were decoded from a bus may keep its flag, but not the frames' own fields."""
    return any(
        channel.name.startswith(_BUS_FRAMES) and channel.name.endswith("Frame")
        for channel in group.channels
    )


def _group_names(groups: list[Any]) -> list[str]:
    given = [getattr(group.channel_group, "acq_name", "") for group in groups]
    counts = Counter(given)
    return [name if name and counts[name] == 1 else f"group{at}" for at, name in enumerate(given)]


def _topics(mdf: Any, names: dict[int, str], file: str, notes: Notes) -> list[Topic]:
    """A channel's name has its group's before it only where several groups have that name."""
    places = {
        at: [i for i in range(len(mdf.groups[at].channels)) if i != mdf.masters_db.get(at)]
        for at in names
    }
    counts = Counter(mdf.groups[at].channels[i].name for at in names for i in places[at])
    topics, others = [], []
    for at, name in names.items():
        asked = [(None, at, place) for place in places[at]]
        signals = mdf.select(asked, raw=True, copy_master=False) if asked else []
        columns = {}
        for signal in signals:
            column = f"{name}." * (counts[signal.name] > 1) + dotted(signal.name)
            while column in columns:
                column += "_"
            if (values := _values(signal)) is not None:
                columns[column] = values
            elif not signal.samples.dtype.names:  # Its parts are channels too.
                others.append(column)
        if columns:
            topics.append(
                Topic(name, signals[0].timestamps if _is_timed(mdf, at) else None, columns)
            )
    note_left_out("as neither numbers nor text", others, file, notes)
    return topics


def _is_timed(mdf: Any, at: int) -> bool:
    """A group may also count its records, or run over an angle or a distance."""
    at = getattr(mdf.groups[at].channel_group, "cg_master_index", None) or at
    if (master := mdf.masters_db.get(at)) is None:
        return False
    axis = getattr(mdf.groups[at].channels[master], "sync_type", v4_constants.SYNC_TYPE_TIME)
    return axis in (v4_constants.SYNC_TYPE_TIME, v4_constants.SYNC_TYPE_NONE)


def _physical(raw: np.ndarray, conversion: Any) -> np.ndarray:
    """Return converted values. Codes that all stand for words stay codes.

    Among measurements a word such as "not available" is NaN, even where there is nothing else.
    """
    if conversion is None:
        return raw
    values = conversion.convert(raw)
    if values.dtype.kind in "biuf" or raw.dtype.kind == "S":
        return values
    inner = (block for block in conversion.referenced_blocks.values() if hasattr(block, "convert"))
    is_scaled = any(not np.array_equal(block.convert(raw), raw) for block in inner)
    return np.full(len(raw), np.nan) if is_scaled else raw


def _values(signal: Any) -> np.ndarray | None:
    if signal.samples.ndim != 1 or signal.samples.dtype.kind not in "biufS":
        return None
    values, invalid = _physical(signal.samples, signal.conversion), signal.invalidation_bits
    if values.dtype.kind == "S":
        encoding = signal.encoding or "latin-1"
        # NumPy strips the zero that ends the last letter in UTF-16, so each is padded again.
        values = np.array([(text + b"\0").decode(encoding, "ignore") for text in values.tolist()])
    if invalid is None or not np.any(invalid):
        return values
    return np.where(np.asarray(invalid), "" if values.dtype.kind == "U" else np.nan, values)
