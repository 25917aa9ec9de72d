"""ROS 1 and ROS 2 bags and MCAP files, through rosbags."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from rosbags import rosbag2
from rosbags.highlevel import AnyReader
from rosbags.interfaces import MessageDefinition, MessageDefinitionFormat
from rosbags.typesys import Stores, get_typestore

from whyworld.core.errors import DataError, WhyworldError
from whyworld.data.notes import Caution, Notes, listed
from whyworld.formats.bags import messages
from whyworld.formats.bags.stamps import Arrivals, Timeline
from whyworld.formats.channels.clock import PictureTopic, on_one_clock
from whyworld.formats.channels.topics import Topic, check_counts
from whyworld.formats.datasets.dataset import DataSet, Request
from whyworld.formats.datasets.paths import inside
from whyworld.formats.names import BAG_SUFFIXES

# A value and its time, as Python holds them while they are collected.
_BYTES_PER_VALUE = 48
_UNREAD = "Services, and topics that are empty, undefined or no signals"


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
        signals = [connection for connection in known if messages.is_signal(connection.msgtype)]
        sources = _sources(bag, signals, file)
        timeline = Timeline((source.arrivals() for source in sources.values()), bag.start_time)
        topics = _topics(sources.values(), timeline, file, notes)
        used = cameras | {topic.name for topic in topics}
        if others := sorted({*bag.topics} - used):
            notes.add(f"{_UNREAD}: {listed(others)}", file)
    numbers = (values.dtype.kind != "U" for topic in topics for values in topic.columns.values())
    if not (cameras or any(numbers) or (used and request.options.observations is not None)):
        raise DataError(
            f"{path} has no messages with numbers or pictures. Topics with only text: "
            f"{listed(sorted(used)) or 'none'}. {_UNREAD}: {listed(others) or 'none'}. "
            "If types of your own are undefined, record them as MCAP,"
            " which stores their definitions."
        )
    picture_topics = {
        topic: _camera(path, topic, timeline if timeline.has_stamps else None)
        for topic in sorted(cameras)
    }
    return on_one_clock(topics, picture_topics, path, request, notes)


class _Ros2Reader(rosbag2.Reader):
    """A reader of ROS 2 bags that hides the definitions of services, which rosbags cannot parse."""

    def open(self) -> None:
        super().open()
        undefined = MessageDefinition(MessageDefinitionFormat.NONE, "")
        self.connections[:] = [
            connection._replace(msgdef=undefined) if _is_service(connection) else connection
            for connection in self.connections
        ]


def _is_service(connection: Any) -> bool:
    """The definition of a service or an action has its parts between lines of dashes."""
    return "/srv/" in connection.msgtype or "---" in connection.msgdef.data.splitlines()


@contextmanager
def _opened(path: Path) -> Iterator[AnyReader]:
    try:
        # Before 2023, ROS 2 stored no definitions in its databases.
        bag = AnyReader([path], default_typestore=get_typestore(Stores.LATEST))
        if bag.is2:
            bag.readers = [_Ros2Reader(path)]
        with bag:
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


@dataclass
class _Source:
    """The messages of one topic, or of one frame among transforms, as they are collected."""

    topic: str
    lapses: bool
    recorded: list[int] = field(default_factory=list)
    stamped: list[int] = field(default_factory=list)
    fields: dict[str, tuple[list[int], list[Any]]] = field(
        default_factory=lambda: defaultdict(lambda: ([], []))
    )
    """For each field, the messages that have it, and its values."""

    def arrivals(self) -> Arrivals:
        return Arrivals(np.array(self.recorded), np.array(self.stamped))


def _sources(bag: AnyReader, connections: list[Any], file: str) -> dict[str, _Source]:
    """Return every value of every message, in the order of the definitions."""
    sources: dict[str, _Source] = {}
    unmet = {connection.id: connection.msgcount for connection in connections}
    width = count = expected = 0
    for connection, recorded, raw in bag.messages(connections) if connections else ():
        topic, earlier = connection.topic, count
        for path, part in messages.parts(bag.deserialize(raw, connection.msgtype), topic):
            if path not in sources:
                sources[path] = _Source(topic, connection.msgtype in messages.VELOCITIES)
            source = sources[path]
            at, width = len(source.recorded), width - len(source.fields)
            source.recorded.append(recorded)
            source.stamped.append(messages.stamp_of(part))
            for name, value in messages.values(part, path):
                having, values = source.fields[name]
                having.append(at)
                values.append(value)
                count += 1
            width += len(source.fields)
        # The bag's index counts its messages, so each topic's first tells how much is to come.
        expected += (count - earlier) * unmet.pop(connection.id, 0)
        check_counts(width, _BYTES_PER_VALUE // 8 * max(count, expected), file)
    return sources


def _topics(sources: Iterable[_Source], timeline: Timeline, file: str, notes: Notes) -> list[Topic]:
    """Return a topic for each set of fields that came in the same messages."""
    topics, long, unsound = [], [], {}
    for source in sorted(sources, key=lambda source: source.topic):
        arrivals, together = source.arrivals(), defaultdict(dict)
        for name, (having, values) in source.fields.items():
            if None in values:
                long.append(name)
            else:
                together[np.array(having).tobytes()][name] = np.array(values)
        times = timeline.times(arrivals)
        for having, columns in together.items():
            kept = times[np.frombuffer(having, int)]
            topics.append(Topic(source.topic, kept, columns, lapses=source.lapses))
        if len(times) > 1 and arrivals.stamped.any() and not arrivals.sound().any():
            unsound[source.topic] = None
    if long:
        notes.add(f"Lists of over {messages.LONGEST_LIST} values, left out: {listed(long)}", file)
    if unsound:
        text = f"Stamps stand still or jump in {listed(unsound)}, so times of arrival were used"
        notes.add(Caution(text), file)
    return topics


def _camera(path: Path, topic: str, timeline: Timeline | None) -> PictureTopic:
    @cache
    def timed() -> tuple[Float[np.ndarray, " frame"], Int[np.ndarray, " frame"]]:
        """Return the increasing times of the pictures, and the message of each."""
        with _opened(path) as bag:
            pairs = [
                (recorded, messages.stamp_of(bag.deserialize(raw, connection.msgtype)))
                for connection, recorded, raw in _of_topic(bag, topic)
            ]
            arrivals = Arrivals(*np.array(pairs).T)
            times = (timeline or Timeline([arrivals], bag.start_time)).times(arrivals)
        # Pictures are read in the order of the file, so one that was overtaken is passed over.
        kept = np.flatnonzero(np.diff(np.maximum.accumulate(times), prepend=-np.inf) > 0)
        return times[kept], kept

    return PictureTopic(lambda: timed()[0], lambda wanted: _frames(path, topic, timed()[1][wanted]))


def _of_topic(bag: AnyReader, topic: str) -> Iterator[tuple[Any, int, bytes]]:
    return bag.messages([connection for connection in bag.connections if connection.topic == topic])


def _frames(path: Path, topic: str, wanted: Int[np.ndarray, " wanted"]) -> Iterator[Any]:
    """A position may be wanted more than once."""
    repeats = np.bincount(wanted).tolist()
    with _opened(path) as bag:
        for count, (connection, _, raw) in zip(repeats, _of_topic(bag, topic), strict=False):
            if count:
                message = bag.deserialize(raw, connection.msgtype)
                yield from [messages.picture(message, f"{topic} in {path}")] * count
