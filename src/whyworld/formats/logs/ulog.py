"""PX4's ULog files, through pyulog."""

import io
import re
from pathlib import Path

from pyulog import ULog

from whyworld.data.notes import Caution, Notes
from whyworld.formats.channels.topics import Topic
from whyworld.formats.logs.names import dotted, numbered_instance

# Other clocks of the same message, and the bytes that align its fields.
_NO_SIGNAL = re.compile(r"(^|[._])timestamp($|_)|(^|\.)_padding")
_HEADER_BYTES = 3


class _WatchedFile(io.BufferedReader):
    """A file that notices a message which is cut off, since pyulog stops there and says nothing."""

    is_cut = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if len(data) < (size or 0) and (data or size != _HEADER_BYTES):
            self.is_cut = True
        return data


def read_topics(path: Path, notes: Notes) -> list[Topic]:
    """Return each instance of each uORB topic, in seconds since the autopilot started."""
    file = str(path)
    with _WatchedFile(io.FileIO(path)) as stream:
        log = ULog(stream)
    if log.file_corruption:
        notes.add(Caution("The log is damaged, and what could not be parsed was skipped"), file)
    elif stream.is_cut:
        notes.add(Caution("The log is cut off within a message, and was read up to there"), file)
    notes.add(Caution("Times that the logger dropped messages"), file, count=len(log.dropouts))
    return [_topic(dataset) for dataset in log.data_list if "timestamp" in dataset.data]


def _topic(dataset: ULog.Data) -> Topic:
    name, stamps = numbered_instance(dataset.name, dataset.multi_id), dataset.data["timestamp"]
    columns = {
        f"{name}.{dotted(field.field_name)}": dataset.data[field.field_name]
        for field in dataset.field_data
        if field.type_str != "char" and not _NO_SIGNAL.search(field.field_name)
    }
    return Topic(name, stamps / 1e6, columns)
