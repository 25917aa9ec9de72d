"""ROS bags and MCAP files, whose topics come at their own times."""

import sys
import warnings

import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from mcap_ros2.writer import Writer as McapRos2Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import whyworld
from whyworld import DataError, SettingError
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

    def add(self, time, topic, kind, *values, stamp=0):
        if kind.startswith("sensor_msgs") or kind.endswith("Stamped"):
            values = self.header(stamp), *values
        self.messages.append((START + time * MS, topic, self.make(kind, *values)))

    def header(self, stamp):
        stamp = self.make("builtin_interfaces/Time", *divmod(stamp, 10**9))
        return self.make("std_msgs/Header", *[0] * (self.kind == "bag"), stamp, "base")

    def heat(self, time, value, stamp, topic="/heat"):
        self.add(time, topic, "sensor_msgs/Temperature", float(value), 0.0, stamp=stamp)

    def twist(self, time, speed):
        vectors = (self.make("geometry_msgs/Vector3", x, 0.0, 0.0) for x in (speed, 0.0))
        self.add(time, "/cmd_vel", "geometry_msgs/Twist", *vectors)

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


HEAT = {"observations": "/heat.temperature"}


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_stamps_are_the_clock_of_messages_that_arrive_in_bursts(tmp_path, kind):
    bag = Bag(kind)
    for at in range(90):
        bag.heat(150 * (at // 3) + 110 + at % 3, at, START + 50 * at * MS)
    data = whyworld.read(bag.save(tmp_path / "run"), **HEAT)
    assert (len(data), data.schema.step) == (1, 0.05)
    assert column(data, "/heat.temperature").tolist() == [*range(90)]


@pytest.mark.parametrize(
    "stamp",
    [
        lambda at: START,
        lambda at: START + at // 20 * 10**9,
        lambda at: START + at % 45 * 50 * MS,
        lambda at: START * (at > 45) + (at + 1) * 50 * MS,
    ],
    ids=["stuck", "coarse", "restarted", "set"],
)
def test_unsound_stamps_give_way_to_times_of_arrival(tmp_path, stamp):
    bag = Bag()
    for at in range(90):
        bag.heat(50 * at, at, stamp(at))
    data = whyworld.read(bag.save(tmp_path / "run"), **HEAT)
    assert column(data, "/heat.temperature").tolist() == [*range(90)]
    assert data.schema.step == 0.05 and "times of arrival" in " ".join(data.notes)


@pytest.mark.parametrize("slowness", [1, 2])
def test_topics_on_other_clocks_line_up_with_a_simulations(tmp_path, slowness):
    bag, pushes = Bag(), np.random.default_rng(0).integers(1, 99, 100).astype(float)
    for at, push in enumerate(pushes):
        time = 100 * at * slowness
        bag.heat(time + 30 * (at % 2), at, 100 * at * MS)
        bag.add(time, "/push", "std_msgs/Float64", push)
        if at % 2 == 0:
            bag.heat(time + 5 * (at % 4), at, (5_000_000 + time) * MS, "/device")
    path = bag.save(tmp_path / "run")
    data = whyworld.read(path, observations="*.temperature", actions="/push", time="/heat")
    assert (data.schema.step, data.frames) == (0.1, 100)
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], pushes)
    np.testing.assert_allclose(column(data, "/device.temperature")[:99], range(99), atol=1e-6)


def test_each_transform_has_its_own_stamp(tmp_path):
    bag = Bag()
    for at in range(40):
        bag.heat(100 * at, at, START + 100 * at * MS)
        transforms = []
        for frame, age in (("fresh", 0), ("stale", 3)):
            place = bag.make("geometry_msgs/Vector3", float(at - age), 0.0, 0.0)
            turn = bag.make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
            header = bag.header(START + 100 * (at - age) * MS)
            moved = bag.make("geometry_msgs/Transform", place, turn)
            transforms.append(bag.make("geometry_msgs/TransformStamped", header, frame, moved))
        bag.add(100 * at, "/tf", "tf2_msgs/TFMessage", transforms)
    data = whyworld.read(bag.save(tmp_path / "run"), time="/heat", rows=":37")
    for frame in ("fresh", "stale"):
        places = column(data, f"/tf.transforms.{frame}.transform.translation.x")
        np.testing.assert_allclose(places, range(37), atol=1e-6)


def test_pictures_go_by_their_stamps(tmp_path):
    bag = Bag().rig()
    for at, place in enumerate(PLACE):
        picture = 2, 2, "mono8", 0, 2, np.full(4, place, np.uint8)
        bag.add(100 * at + 250, "/eye", "sensor_msgs/Image", *picture, stamp=START + 100 * at * MS)
    data = whyworld.read(bag.save(tmp_path / "run"), observations="/eye", actions="/push")
    np.testing.assert_array_equal(data.episodes[0].observations[:, 0, 0, 0], PLACE)
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], PUSH)


def spinning(times):
    """Turns at 2 rad/s, with the quaternion's sign chosen at random, and a heading that wraps."""
    bag, signs = Bag(), np.random.default_rng(0).choice([-1, 1], len(times))
    for time, sign in zip(times, signs * signs[0], strict=True):
        half = time / 1000
        parts = sign * np.array([0, 0, np.sin(half), np.cos(half)])
        bag.add(time, "/turn", "geometry_msgs/Quaternion", *parts.tolist())
        bag.add(time, "/yaw", "std_msgs/Float64", float(np.angle(np.exp(2j * half))))
    return bag


def test_rotations_and_angles_turn_evenly_between_messages(tmp_path):
    bag = spinning(range(0, 12_001, 300))
    for time in range(0, 12_001, 50):
        bag.heat(time, time, 0)
    data = whyworld.read(bag.save(tmp_path / "run"), time="/heat")
    half = np.arange(241) / 20
    np.testing.assert_allclose(column(data, "/turn.z"), np.sin(half), atol=1e-9)
    np.testing.assert_allclose(column(data, "/turn.w"), np.cos(half), atol=1e-9)
    np.testing.assert_allclose(column(data, "/yaw.data"), np.angle(np.exp(2j * half)), atol=1e-9)


def test_a_rotation_at_irregular_times_keeps_its_norm(tmp_path):
    times = np.cumsum(np.random.default_rng(0).integers(50, 600, 60)).tolist()
    data = whyworld.read(spinning(times).save(tmp_path / "run"), observations="/turn")
    assert "irregular" in " ".join(data.notes)
    np.testing.assert_allclose(np.linalg.norm(data.episodes[0].observations, axis=1), 1)


def test_an_angle_that_is_named_takes_the_shorter_arc_however_few_its_messages(tmp_path):
    bag = Bag().rig()
    for time, heading in [(0, 350.0), (400, 10.0), (800, 30.0)]:
        bag.add(time, "/yaw", "std_msgs/Float64", heading)
    path = bag.save(tmp_path / "run")
    data = whyworld.read(path, kinds={"/yaw.data": "degrees"}, time="/joints")
    for one in (data, reading.read(path, like=data.schema)):
        np.testing.assert_allclose(column(one, "/yaw.data")[:5], [350, 355, 0, 5, 10])


def interrupted(tmp_path, send):
    """Commands come for the first two seconds, and again from the sixth to the eighth."""
    bag = Bag()
    for at in range(80):
        bag.heat(100 * at, at, 0)
        if at <= 20 or at >= 60:
            send(bag, 100 * at)
    return bag.save(tmp_path / "run")


@pytest.mark.parametrize(("timeout", "rows"), [(None, 30), (0.5, 25), (np.inf, 60)])
def test_a_velocity_that_is_no_longer_sent_falls_to_zero(tmp_path, timeout, rows):
    path = interrupted(tmp_path, lambda bag, time: bag.twist(time, 2.0))
    data = whyworld.read(path, actions="/cmd_vel.linear.x", command_timeout=timeout, **HEAT)
    expected = [2] * rows + [0] * (60 - rows) + [2] * 20
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], expected, atol=1e-9)
    assert ("fall to zero" in " ".join(data.notes)) == (rows < 60)


def test_rows_after_another_stream_of_commands_stops_are_left_out(tmp_path):
    path = interrupted(tmp_path, lambda bag, time: bag.add(time, "/push", "std_msgs/Float64", 2.0))
    data = whyworld.read(path, actions="/push", **HEAT)
    assert [one.observations[[0, -1], 0].tolist() for one in data.episodes] == [[0, 30], [60, 79]]
    assert "stopped being sent" in " ".join(data.notes)
    assert whyworld.read(path, actions="/push", command_timeout=np.inf, **HEAT).frames == 80
    with pytest.raises(SettingError, match="seconds above 0"):
        whyworld.read(path, command_timeout=0)


def test_what_is_sent_only_when_it_changes_holds_and_labels_are_not_averaged(tmp_path):
    bag = Bag()
    for at in range(80):
        bag.heat(100 * at, at, 0)
    for time, gear in [(0, 1), (330, 4), (5000, 2)]:
        bag.add(time, "/set", "std_msgs/Float64", 0.5 * gear)
        bag.add(time, "/gear", "std_msgs/Int8", gear)
    path = bag.save(tmp_path / "run")
    data = whyworld.read(path, actions="/set,/gear", kinds="/gear.data=category", **HEAT)
    expected = np.array([1] * 3 + [4] * 47 + [2] * 30)
    np.testing.assert_array_equal(data.episodes[0].actions[:, 1], expected)
    np.testing.assert_allclose(data.episodes[0].actions[4:, 0], 0.5 * expected[4:])


def test_service_events_are_skipped(tmp_path):
    with (tmp_path / "run.mcap").open("wb") as file, McapRos2Writer(file) as writer:
        schema = writer.register_msgdef("rig/msg/State", "float64 x")
        for at, place in enumerate(PLACE):
            writer.write_message("/rig", schema, {"x": place}, at * MS)
        plain = writer._writer
        service = plain.register_schema("rig/srv/Home_Event", "ros2msg", b"bool a\n---\nbool b\n")
        events = plain.register_channel("/home/_service_event", "cdr", service)
        plain.add_message(events, 0, bytes(8), 0)
    data = whyworld.read(tmp_path)
    np.testing.assert_array_equal(column(data, "/rig.x"), PLACE)
    assert "/home/_service_event" in " ".join(data.notes)


def test_a_wide_bag_is_read_without_a_warning(tmp_path):
    bag = Bag()
    for at, values in enumerate(np.random.default_rng(0).normal(size=(12, 150))):
        names, none = [f"j{joint}" for joint in range(150)], np.zeros(0)
        bag.add(100 * at, "/joints", "sensor_msgs/JointState", names, values, none, none)
    path = bag.save(tmp_path / "run")
    with warnings.catch_warnings(action="error"):
        assert len(whyworld.read(path).schema.observations) == 150
