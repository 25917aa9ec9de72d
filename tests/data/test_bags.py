"""ROS bags and MCAP files, whose topics come at their own times."""

import sys

import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from mcap_ros2.writer import Writer as McapRos2Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import whyworld
from whyworld import DataError
from whyworld.data import limits
from whyworld.formats import reading

START, MS = 1_700_000_000 * 10**9, 10**6
PUSH = np.array([1.0, 5, 2, 8, 3, 7, 4, 9, 6, 1, 8, 2])
PLACE = np.cumsum(PUSH) - PUSH
JOINTS = {"observations": "/joints.position", "actions": "/push.data"}


class Bag:
    """Collects messages by their time in milliseconds, and writes them in order."""

    def __init__(self, kind="mcap"):
        self.kind, self.messages = kind, []
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "bag" else Stores.LATEST)

    def make(self, kind, *values):
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def add(self, time, topic, kind, *values):
        if kind.startswith("sensor_msgs"):
            stamp, number = self.make("builtin_interfaces/Time", 0, 0), [0] * (self.kind == "bag")
            values = self.make("std_msgs/Header", *number, stamp, "base"), *values
        self.messages.append((START + time * MS, topic, self.make(kind, *values)))

    def rig(self, late=0):
        for at, (place, push) in enumerate(zip(PLACE, PUSH, strict=True)):
            order, none = slice(None, None, -1 if at % 2 else 1), np.zeros(0)
            state = ["pan", "lift"][order], np.array([place, -place])[order].copy(), none, none
            self.add(100 * at, "/joints", "sensor_msgs/JointState", *state)
            self.add(100 * at + late, "/push", "std_msgs/Float64", push)
        return self

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.kind == "bag":
            writer, serialize = rosbag1.Writer(path := path.with_suffix(".bag")), "serialize_ros1"
        else:
            plugin = rosbag2.StoragePlugin[self.kind.upper()]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            serialize = "serialize_cdr"
        with writer:
            topics = {}
            for time, topic, message in sorted(self.messages, key=lambda one: one[0]):
                kind = message.__msgtype__
                if topic not in topics:
                    topics[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(topics[topic], time, getattr(self.store, serialize)(message, kind))
        return path


def column(data, name):
    return data.episodes[0].observations[:, data.schema.observations.index(name)]


@pytest.mark.parametrize("kind", ["bag", "sqlite3", "mcap"])
def test_an_action_shows_in_the_next_row_and_a_cut_bag_is_refused(tmp_path, kind):
    path = Bag(kind).rig().save(tmp_path / "worn/run")
    store = path if kind == "bag" else next(path.glob("run*"))
    for source in (tmp_path, path, store):
        data = whyworld.read(source, actions="/push")
        assert data.schema.observations == ("/joints.position.pan", "/joints.position.lift")
        assert (data.schema.step, data.episodes[0].rows.tolist()) == (0.1, [*range(12)])
        np.testing.assert_allclose(data.episodes[0].observations, np.c_[PLACE, -PLACE])
        np.testing.assert_allclose(data.episodes[0].actions[:, 0], PUSH)
    assert whyworld.read(tmp_path).schema.environments == ("worn",)
    store.write_bytes(store.read_bytes()[: store.stat().st_size // 2])
    with pytest.raises(DataError, match="damaged, cut short"):
        whyworld.read(path)


def test_a_type_of_ones_own_from_the_mcap_library(tmp_path):
    with (tmp_path / "run.mcap").open("wb") as file, McapRos2Writer(file) as writer:
        schema = writer.register_msgdef("rig/msg/State", "float64 x\nfloat32[1] u\nbool on")
        for at, (place, push) in enumerate(zip(PLACE, PUSH, strict=True)):
            writer.write_message("/rig", schema, {"x": place, "u": [push], "on": at > 2}, at * MS)
    (episode,) = whyworld.read(tmp_path, actions="/rig.u", where="/rig.on == true").episodes
    np.testing.assert_allclose(episode.observations[:, 0], PLACE[3:])
    np.testing.assert_allclose(episode.actions[:, 0], PUSH[3:])


def test_a_command_counts_from_when_it_was_sent(tmp_path):
    data = whyworld.read(Bag().rig(late=225).save(tmp_path / "run"), **JOINTS)
    np.testing.assert_allclose(column(data, "/joints.position.pan"), PLACE[2:])
    expected = [PUSH[0], *(0.25 * PUSH[:9] + 0.75 * PUSH[1:10])]
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], expected)
    assert "Rows before the first command, left out: 2" in " ".join(data.notes)


def test_other_topics_are_interpolated_or_held_and_any_may_be_the_clock(tmp_path):
    bag = Bag().rig()
    for time in [*range(5, 310, 20), *range(905, 1110, 20)]:
        bag.add(time, "/heat", "std_msgs/Float32", float(time))
    for time, gear in [(0, 1), (250, 2), (650, 3)]:
        bag.add(time, "/gear", "std_msgs/Int8", gear)
        bag.add(time, "/mode", "std_msgs/String", "slow" if gear == 1 else "fast")
    path = bag.save(tmp_path / "run")
    data = whyworld.read(path, actions="/push")
    heat = [5, 100, 200, 300, *[np.nan] * 6, 1000, 1100]
    np.testing.assert_allclose(column(data, "/heat.data"), heat)
    assert column(data, "/gear.data").tolist() == [1] * 3 + [2] * 4 + [3] * 5
    labelled = whyworld.read(path, environment="/mode.data", **JOINTS)
    assert [(one.environment, len(one)) for one in labelled.episodes] == [("slow", 3), ("fast", 9)]
    fine = whyworld.read(path, time="/heat", **JOINTS)
    assert fine.schema.step == 0.02
    assert reading.read(path, like=fine.schema).frames == fine.frames == 27


def test_a_camera(tmp_path):
    bag = Bag().rig()
    for at, place in enumerate(PLACE):
        # Blue, green and red, and then a byte of padding in each row.
        pixels = np.tile(np.array([0, 0, place] * 4 + [255], np.uint8), 2)
        if at != 9:
            bag.add(100 * at, "/eye", "sensor_msgs/Image", 2, 4, "bgr8", 0, 13, pixels)
    path = bag.save(tmp_path / "run")
    data = whyworld.read(path, observations="/eye", actions="/push")
    for one in (data, reading.read(path, like=data.schema)):
        (episode,) = one.episodes
        assert episode.observations.shape == (12, 2, 4, 3)
        assert not episode.observations[..., 1:].any()
        np.testing.assert_array_equal(episode.observations[:9, 1, 3, 0], PLACE[:9])
        np.testing.assert_allclose(episode.actions[:, 0], PUSH)


@pytest.mark.parametrize(
    ("profile", "name"), [("", "rig/msg/State"), ("ros2", 'rig/msg/State """ or 1/0')]
)
def test_mcap_of_another_kind_or_with_a_type_that_is_no_name_is_refused(tmp_path, profile, name):
    with (tmp_path / "run.mcap").open("wb") as file:
        writer = McapWriter(file)
        writer.start(profile)
        schema = writer.register_schema(name, "ros2msg", b"float64 x")
        writer.add_message(
            writer.register_channel("/rig", "cdr", schema), 0, b"\0\1" + bytes(10), 0
        )
        writer.finish()
    with pytest.raises(DataError, match=r"another kind \((Profile is not ros2|Could not parse)"):
        whyworld.read(tmp_path)


def test_a_bag_stays_inside_its_folder_and_its_limits(tmp_path, monkeypatch):
    path = Bag().rig().save(tmp_path / "run")
    with monkeypatch.context() as patch, pytest.raises(DataError, match="once unpacked"):
        patch.setattr(limits, "MAX_ARRAY_BYTES", 1000)
        whyworld.read(path)
    store = next(path.glob("*.mcap"))
    store.symlink_to(store.rename(tmp_path / "elsewhere"))
    with pytest.raises(DataError, match="leads out of"):
        whyworld.read(path)


def test_a_missing_extra_names_the_command(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(DataError, match=r"pip install 'whyworld\[ros\]'"):
        whyworld.read(write("", "run.bag"))
