"""ArduPilot's DataFlash logs, binary or as text, through pymavlink."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from pymavlink.DFReader import DFReader_binary, DFReader_text

from whyworld.data.notes import Caution, Notes
from whyworld.formats.channels.topics import Topic, note_left_out
from whyworld.formats.logs.libraries import DamageError
from whyworld.formats.logs.names import numbered_instance

# Definitions, parameters, texts and the mission's list: their rows are no series in time.
_NO_SIGNALS = frozenset(("FMT", "FMTU", "UNIT", "MULT", "PARM", "MSG", "FILE", "VER", "CMD"))
_HEADER_BYTES = 3


class _InOnePass:
    """Skips pymavlink's index and its search for a date, which reading in order does not need.

    Its compiled indexer also ends the whole process at some kinds of damage.
    """

    def init_arrays(self, *_: Any, **__: Any) -> None:
        """Make no index."""

    init_arrays_fast = init_clock = init_arrays


class _Binary(_InOnePass, DFReader_binary):
    """A binary log."""


class _Text(_InOnePass, DFReader_text):
    """A log that was converted to text."""


def read_topics(path: Path, notes: Notes) -> list[Topic]:
    """Return each instance of each kind of message, in seconds since the autopilot started."""
    rows: dict[tuple[str, tuple[str, ...]], list[list[Any]]] = defaultdict(list)
    instance_places: dict[str, int] = {}
    names: dict[int, str] = {}
    for message in _messages(path, notes):
        kind, fields = message.fmt.name, tuple(message.fmt.columns)
        if kind == "FMT":
            names[message.Type] = message.Name
        elif kind == "FMTU" and "#" in message.UnitIds and message.FmtType in names:
            instance_places[names[message.FmtType]] = message.UnitIds.index("#")
        elif kind not in _NO_SIGNALS:
            rows[kind, fields].append([getattr(message, field) for field in fields])
    topics, others = [], []
    for kind, fields in sorted(rows):
        every = zip(fields, zip(*rows.pop((kind, fields)), strict=True), strict=True)
        columns = {field: np.array(values) for field, values in every}
        others += [f"{kind}.{field}" for field in fields if columns[field].ndim > 1]
        if (times := _pop_times(kind, columns)) is None:
            others.append(kind)
            continue
        instances = np.zeros(len(times), int)
        if kind in instance_places:
            instances = columns.pop(fields[instance_places[kind]])
        for instance in np.unique(instances).tolist():
            name, kept = numbered_instance(kind, instance), instances == instance
            own = {f"{name}.{key}": all_[kept] for key, all_ in columns.items() if all_.ndim == 1}
            topics.append(Topic(name, times[kept], own))
    note_left_out("as batches or without a time", others, str(path), notes)
    return topics


def _messages(path: Path, notes: Notes) -> Iterator[Any]:
    is_text = path.suffix.lower() == ".log"
    with closing((_Text if is_text else _Binary)(str(path))) as log:
        count = parsed = 0
        while (message := log.recv_msg()) is not None:
            if not is_text and message.fmt.len < _HEADER_BYTES:
                raise DamageError(f"{message.fmt.name} is defined to be shorter than a header")
            count, parsed = count + 1, parsed + message.fmt.len
            yield message
    with path.open("rb") as file:
        skipped = (
            sum(not line.isspace() for line in file) - count if is_text else log.data_len - parsed
        )
    text = f"{'Lines' if is_text else 'Bytes'} that are damaged or cut off, skipped"
    notes.add(Caution(text), str(path), count=skipped)


def _pop_times(kind: str, columns: dict[str, np.ndarray]) -> np.ndarray | None:
    """Take out the time since the start. In old logs, a GPS's `TimeMS` is that of the week."""
    if "TimeUS" in columns:
        return columns.pop("TimeUS") / 1e6
    field = "T" if kind.startswith("GPS") else "TimeMS"
    return columns.pop(field) / 1e3 if field in columns else None
