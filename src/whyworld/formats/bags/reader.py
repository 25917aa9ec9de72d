"""ROS 1 and ROS 2 bags and MCAP files, through rosbags."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from whyworld.core.errors import DataError, WhyworldError
from whyworld.data import limits
from whyworld.data.notes import Notes, listed
from whyworld.formats.bags import messages
from whyworld.formats.bags.topics import Field, PictureTopic, on_one_clock
from whyworld.formats.datasets.dataset import DataSet, Request
from whyworld.formats.datasets.paths import inside
from whyworld.formats.names import BAG_SUFFIXES, environment_of

# A value and its time, as Python holds them while they are collected.
_BYTES_PER_VALUE = 48


def read_bag(path: Path, request: Request, notes: Notes) -> DataSet:
    """Read a ROS bag or an MCAP file, with all its topics on one clock."""
    file = str(path)
    for part in path.iterdir() if path.is_dir() else ():
        # Of the paths in metadata.yaml, rosbags takes only the last part. That may be a link.
        if part.suffix in (*BAG_SUFFIXES, ".zstd"):
            inside(path, part.name, path / "metadata.yaml")
    with _opened(path) as bag:
        known = [
            connection
            for connection in bag.connections
            if connection.msgtype in bag.typestore.fielddefs
        ]
        cameras = {
            connection.topic
            for connection in known
            if connection.msgtype in messages.PICTURES and connection.msgcount
        }
        fields = _fields(
            bag,
            [connection for connection in known if messages.is_signal(connection.msgtype)],
            file,
            notes,
        )
        used = cameras | {field.topic for field in fields.values()}
        if others := sorted({connection.topic for connection in bag.connections} - used):
            notes.add(f"Topics that are empty, undefined or no signals: {listed(others)}", file)
    if not used:
        raise DataError(
            f"{path} has no messages with numbers or pictures. Its topics are: "
            f"{listed(others) or 'none'}. If their types are your own, record them as MCAP, which "
            "stores their definitions."
        )
    picture_topics = {
        topic: PictureTopic(partial(_times, path, topic), partial(_frames, path, topic))
        for topic in sorted(cameras)
    }
    return on_one_clock(fields, picture_topics, file, environment_of(path), request, notes)


@contextmanager
def _opened(path: Path) -> Iterator[AnyReader]:
    try:
        # Before 2023, ROS 2 stored no definitions in its databases.
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            yield bag
    except (WhyworldError, PermissionError):
        raise
    # Damage comes out of rosbags, SQLite and three decompressors, under as many classes.
    except Exception as error:
        reason = " ".join(str(error).split())[:120].rstrip(".")
        raise DataError(
            f"{path} cannot be read as a ROS 1 bag, or as a bag or MCAP file of ROS 2 messages: it "
            f"is damaged, cut short or of another kind ({reason}). Copy it again; if the recorder "
            "was killed, mend it with rosbag reindex, ros2 bag reindex or mcap recover."
        ) from None


def _fields(bag: AnyReader, connections: list[Any], file: str, notes: Notes) -> dict[str, Field]:
    """Every value of every message, by topic and in the order of the definitions."""
    found: dict[tuple[str, str], tuple[list[float], list[Any]]] = defaultdict(lambda: ([], []))
    count, start = 0, bag.start_time
    unmet, expected = {connection.id: connection.msgcount for connection in connections}, 0
    for connection, stamp, raw in bag.messages(connections) if connections else ():
        time, message = (stamp - start) / 1e9, bag.deserialize(raw, connection.msgtype)
        pairs = [*messages.values(message, connection.topic)]
        for name, value in pairs:
            times, values = found[connection.topic, name]
            times.append(time)
            values.append(value)
        # The bag's index counts its messages, so each topic's first tells how much is to come.
        count, expected = count + len(pairs), expected + len(pairs) * unmet.pop(connection.id, 0)
        limits.check_width(len(found), file)
        limits.check_size(_BYTES_PER_VALUE * max(count, expected), limits.MAX_ARRAY_BYTES, file)
    if long := [name for (_, name), (_, values) in found.items() if None in values]:
        notes.add(f"Lists of over {messages.LONGEST_LIST} values, left out: {listed(long)}", file)
    return {
        name: Field.of(topic, *found[topic, name])
        for topic, name in sorted(found, key=lambda key: key[0])
        if name not in long
    }


def _of_topic(bag: AnyReader, topic: str) -> Iterator[tuple[Any, int, bytes]]:
    return bag.messages([connection for connection in bag.connections if connection.topic == topic])


def _times(path: Path, topic: str) -> np.ndarray:
    with _opened(path) as bag:
        return (np.array([stamp for _, stamp, _ in _of_topic(bag, topic)]) - bag.start_time) / 1e9


def _frames(path: Path, topic: str, wanted: Int[np.ndarray, " wanted"]) -> Iterator[Any]:
    """A position may be wanted more than once."""
    repeats = np.bincount(wanted).tolist()
    with _opened(path) as bag:
        for count, (connection, _, raw) in zip(repeats, _of_topic(bag, topic), strict=False):
            if count:
                message = bag.deserialize(raw, connection.msgtype)
                yield from [messages.picture(message, f"{topic} in {path}")] * count
