"""The logs of MATLAB, PX4, ArduPilot, LabVIEW and vehicles' test tools."""

import struct
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from asammdf import MDF, Signal
from matio import save_to_mat
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

import whyworld
from whyworld import DataError
from whyworld.data import limits
from whyworld.formats import reading, registry

# A push at 50 Hz shows in the next place, and a heat that is the time comes at 10 Hz.
TIMES = 5 + np.arange(41) / 50
SLOW = TIMES[::5]
PUSH = np.random.default_rng(0).integers(1, 99, 41) / 4
PLACE = np.cumsum(PUSH) - PUSH


def ulog(path, *more):
    def message(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    parts = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    fields = "uint64_t timestamp_sample;float[1] place;float push;float unused;uint8_t[4] _padding0"
    for form in (f"rig:uint64_t timestamp;{fields};", "air:uint64_t timestamp;double heat;"):
        parts.append(message(b"F", form.encode()))
    for number, (name, instance) in enumerate([(b"rig", 0), (b"air", 0), (b"air", 1)]):
        parts.append(message(b"A", struct.pack("<BH", instance, number) + name))
    for time, place, push in zip(TIMES, PLACE, PUSH, strict=True):
        stamp = round(1e6 * time)
        parts.append(message(b"D", struct.pack("<HQQfff", 0, stamp, stamp, place, push, np.nan)))
        for number, heat in [(1, time), (2, -time)] if time in SLOW else ():
            parts.append(message(b"D", struct.pack("<HQd", number, stamp, heat)))
    path.write_bytes(b"".join([*parts, *(message(*one) for one in more)]))


def flight(times=TIMES):
    """ArduPilot's definitions, and then its messages."""
    forms = {
        "FMTU": (1, "QBNN", "TimeUS,FmtType,UnitIds,MultIds"),
        "PARM": (2, "QNf", "TimeUS,Name,Value"),
        "RIG": (3, "Qfe", "TimeUS,Place,Push"),
        "AIR": (4, "QBd", "TimeUS,I,Heat"),
    }
    rows = [("FMTU", 0, 4, "s#-", "F--"), *(("PARM", at, f"P{at}", 1.0) for at in range(5))]
    for time, place, push in zip(times, PLACE, PUSH, strict=True):
        rows.append(("RIG", stamp := round(1e6 * time), place, push))
        rows += [("AIR", stamp, 0, time), ("AIR", stamp, 1, -time)] if time in SLOW else []
    return forms, rows


def dataflash(path, times=TIMES):
    (forms, rows), parts = flight(times), []
    packed = {
        name: struct.Struct("<" + form.replace("N", "16s").replace("e", "i"))
        for name, (_, form, _) in forms.items()
    }
    for name, (number, *texts) in forms.items():
        encoded = (text.encode() for text in (name, *texts))
        parts.append(struct.pack("<BBB4s16s64s", 128, number, packed[name].size + 3, *encoded))
    for name, *values in rows:
        values = [value.encode() if isinstance(value, str) else value for value in values]
        if name == "RIG":
            values[2] = round(100 * values[2])
        parts.append(bytes([forms[name][0]]) + packed[name].pack(*values))
    path.write_bytes(b"".join(b"\xa3\x95" + part for part in parts))


def dataflash_text(path):
    forms, rows = flight()
    definitions = [("FMT", number, 0, name, *texts) for name, (number, *texts) in forms.items()]
    path.write_text("".join(", ".join(map(str, row)) + "\n" for row in definitions + rows))


def tdms(path):
    def wave(group, name, values, step, start):
        start = np.datetime64("2024-02-01T12:00:00") + np.timedelta64(start, "ms")
        return ChannelObject(group, name, values, {"wf_increment": step, "wf_start_time": start})

    with TdmsWriter(path) as writer:
        heat = wave("air", "heat", np.r_[4.9, SLOW], 0.1, 0)
        writer.write_segment([wave("rig", "place", PLACE, 0.02, 100), heat])
        writer.write_segment([wave("rig", "push", PUSH, 0.02, 100)])


def mdf(path, *more, version="4.10", compression=0):
    with MDF(version=version) as file:
        push = Signal((4 * PUSH).astype("u2"), TIMES, name="push", conversion={"a": 0.25, "b": 0})
        file.append([Signal(PLACE, TIMES, name="place"), push, *more])
        file.append([Signal(SLOW, SLOW, name="heat")])
        file.save(path, compression=compression).rename(path)


def matlab(path, version="v7", **variables):
    def as_struct(fields):
        columns = tuple(values[:, None] for values in fields.values())
        return np.array([[columns]], [(name, object) for name in fields])

    rig, air = {"t": TIMES, "place": PLACE, "push": PUSH}, {"time": SLOW, "heat": SLOW}
    save_to_mat(path, variables or {"rig": as_struct(rig), "air": as_struct(air)}, version=version)


LOGS = {
    "run.ulg": (ulog, "rig.place.0", "rig.push", "air.heat"),
    "run.BIN": (dataflash, "RIG.Place", "RIG.Push", "AIR.Heat"),
    "run.log": (dataflash_text, "RIG.Place", "RIG.Push", "AIR.Heat"),
    "run.tdms": (tdms, "rig.place", "rig.push", "air.heat"),
    "run.mf4": (mdf, "place", "push", "heat"),
    "packed.mf4": (lambda path: mdf(path, compression=2), "place", "push", "heat"),
    "run.mdf": (lambda path: mdf(path, version="3.30"), "place", "push", "heat"),
    "run.mat": (matlab, "rig.place", "rig.push", "air.heat"),
    "hdf5.mat": (lambda path: matlab(path, "v7.3"), "rig.place", "rig.push", "air.heat"),
}
each_log = pytest.mark.parametrize("name", LOGS)


@pytest.fixture
def path(tmp_path, name):
    (tmp_path / "worn").mkdir()
    LOGS[name][0](tmp_path / "worn" / name)
    return tmp_path / "worn" / name


def noted(data, words):
    return any(words in note for note in data.notes)


def values(data):
    return dict(zip(data.schema.observations, data.episodes[0].observations.T, strict=True))


@each_log
def test_channels_of_two_rates_come_onto_one_clock(tmp_path, path, name, capfd):
    _, place, push, heat = LOGS[name]
    data = whyworld.read(tmp_path, observations=[place, heat], actions=push)
    for one in (data, reading.read(path, like=data.schema)):
        (episode,) = one.episodes
        assert (one.schema.step, episode.environment) == (0.02, "worn")
        np.testing.assert_array_equal(episode.observations[:, 0], PLACE)
        np.testing.assert_allclose(episode.observations[:, 1], TIMES)
        np.testing.assert_allclose(episode.actions[:, 0], PUSH)
    assert {place, push, heat} <= {*whyworld.read(path).schema.observations}
    assert capfd.readouterr() == ("", "")


@each_log
# A reader of asammdf's that failed to open complains when it is collected.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_log_that_is_cut_short_is_refused_or_says_so(path, name, capfd):
    whole = path.read_bytes()
    for size in (5, len(whole) // 3, len(whole) - 37):
        path.write_bytes(whole[:size])
        try:
            data = whyworld.read(path)
        except DataError as error:
            assert "cut short" in str(error) or "whole recording" in str(error)
        else:
            assert noted(data, "cut off")
            (place,) = (one for key, one in values(data).items() if LOGS[name][1].endswith(key))
            np.testing.assert_array_equal(place[: len(place) - 1], PLACE[: len(place) - 1])
    assert capfd.readouterr() == ("", "")


@each_log
def test_a_log_past_a_limit_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(DataError, match="the limit is 2"):
        patch.setattr(limits, "MAX_COLUMNS", 2)
        whyworld.read(path)
    with monkeypatch.context() as patch, pytest.raises(DataError, match="once unpacked"):
        patch.setattr(limits, "MAX_ARRAY_BYTES", 200)
        whyworld.read(path)
    with path.open("ab") as file:
        file.truncate(registry.log_format(path).most_bytes + 1)
    with pytest.raises(DataError, match="MiB, and the limit for"):
        whyworld.read(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("run.ulg", "pyulog", "ulog"),
        ("run.BIN", "pymavlink", "ardupilot"),
        ("run.tdms", "nptdms", "tdms"),
        ("run.mf4", "asammdf", "mdf"),
        ("run.mat", "matio", "matlab"),
    ],
)
def test_a_missing_extra_names_the_command(path, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=rf"pip install 'whyworld\[{extra}\]'"):
        whyworld.read(path)


def test_a_ulog_has_instances_and_dropouts_and_no_column_of_padding_or_time(tmp_path):
    ulog(tmp_path / "run.ulg", (b"O", struct.pack("<H", 30)))
    data = whyworld.read(tmp_path)
    assert data.schema.observations == ("air.heat", "air_1.heat", "rig.place.0", "rig.push")
    np.testing.assert_allclose(values(data)["air_1.heat"], -TIMES)
    assert noted(data, "dropped messages: 1") and noted(data, "never have a value: rig.unused")


def test_an_ardupilot_log_has_instances_and_is_told_from_other_files(tmp_path):
    dataflash(tmp_path / "run.bin")
    (tmp_path / "weights.bin").write_bytes(bytes(99))
    (tmp_path / "build.log").write_text("done")
    data = whyworld.read(tmp_path)
    assert data.schema.observations == ("AIR.Heat", "AIR_1.Heat", "RIG.Place", "RIG.Push")
    assert noted(data, "not recordings: build.log, weights.bin")


def test_a_clock_that_starts_again_is_not_sorted(tmp_path):
    dataflash(tmp_path / "run.bin", np.r_[TIMES[:20], TIMES[:21] + 0.001])
    with pytest.raises(DataError, match="time of RIG runs backwards"):
        whyworld.read(tmp_path)


def test_a_tdms_group_with_a_column_of_times_is_a_table(tmp_path):
    dates = np.datetime64("2024-02-01T12:00:00") + np.arange(41) * np.timedelta64(2, "s")
    columns = {"Time": dates, "place": PLACE}
    with TdmsWriter(tmp_path / "run.tdms") as writer:
        writer.write_segment(
            [ChannelObject("Run 7", *pair, {"wf_increment": 1.0}) for pair in columns.items()]
        )
    data = whyworld.read(tmp_path)
    assert (data.schema.observations, data.schema.step) == (("place",), 2)


def test_a_tdms_scale_that_is_unknown_is_not_passed_over(tmp_path):
    properties = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Novel"}
    with TdmsWriter(tmp_path / "run.tdms") as writer:
        writer.write_segment([ChannelObject("rig", "place", PLACE, properties)])
    with pytest.raises(DataError, match="Unsupported scale"):
        whyworld.read(tmp_path)


def test_mdf_with_invalid_samples_codes_texts_and_a_name_used_twice(tmp_path):
    late = TIMES > 5.5
    scale = {"val_0": 255, "text_0": "not available", "default_addr": {"a": 0.5, "b": 1}}
    table = {"val_0": 0, "text_0": "low", "val_1": 1, "text_1": "high"}
    mdf(
        tmp_path / "run.mf4",
        Signal(2 * PLACE, TIMES, name="heat", invalidation_bits=np.arange(41) == 7),
        Signal(np.where(late, 255, 8).astype("u1"), TIMES, name="oil", conversion=scale),
        Signal(np.full(41, 255, "u1"), TIMES, name="dead", conversion=scale),
        Signal(late.astype("u1"), TIMES, name="range", conversion=table),
        Signal(np.where(late, b"fast", b"slow"), TIMES, name="phase", encoding="utf-8"),
    )
    read = values(whyworld.read(tmp_path))
    np.testing.assert_array_equal(read["group0.heat"], np.where(TIMES == 5.14, np.nan, 2 * PLACE))
    np.testing.assert_array_equal(read["range"], late)
    np.testing.assert_array_equal(read["oil"], np.where(late, np.nan, 5))
    assert "dead" not in read
    np.testing.assert_allclose(read["group1.heat"], TIMES)
    assert whyworld.read(tmp_path, observations="place", where="phase == fast").frames == late.sum()


@pytest.mark.parametrize("version", ["4", "5"])
def test_matlab_vectors_and_matrices_either_way_round_are_a_table(tmp_path, version):
    variables = {"tout": TIMES, "x": np.c_[PLACE, -PLACE], "u": np.c_[PUSH, -PUSH].T}
    variables |= {"mass": 2.0, "gains": [1.0, 2, 3]}
    savemat(tmp_path / "run.mat", variables, format=version)
    data = whyworld.read(tmp_path, actions="u")
    assert (data.schema.observations, data.schema.step) == (("x.0", "x.1"), 0.02)
    np.testing.assert_array_equal(data.episodes[0].observations[:, 1], -PLACE)
    np.testing.assert_array_equal(data.episodes[0].actions[:, 1], -PUSH)
    assert noted(data, ": mass") and noted(data, ": gains")
    assert whyworld.read(tmp_path, observations="gains").frames == 3


@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize("is_timetable", [False, True])
def test_matlab_tables_and_timetables(tmp_path, version, is_timetable):
    frame = pd.DataFrame({"place": PLACE, "phase": pd.Categorical(["a"] * 20 + ["b"] * 21)})
    if is_timetable:
        frame.index = pd.Index(np.arange(0, 820, 20).astype("m8[ms]"), name="Time")
    else:
        frame["time"] = TIMES
    matlab(tmp_path / "run.mat", version, run7=frame)
    data = whyworld.read(tmp_path, environment="phase")
    assert (data.schema.observations, data.schema.step) == (("place",), 0.02)
    np.testing.assert_array_equal(data.episodes[1].observations[:, 0], PLACE[20:])


def structs(*elements):
    return np.array([tuple(one.values()) for one in elements], [(k, object) for k in elements[0]])


def test_a_matlab_struct_array_holds_signals_or_rows_or_runs(tmp_path):
    signals = structs({"values": PLACE, "label": "place"}, {"values": PUSH, "label": "push"})
    savemat(path := tmp_path / "run.mat", {"out": {"time": TIMES, "signals": signals}})
    np.testing.assert_array_equal(values(whyworld.read(path))["signals.push.values"], PUSH)
    rows = ({"t": time, "x": place} for time, place in zip(TIMES, PLACE, strict=True))
    savemat(path, {"rows": structs(*rows)})
    np.testing.assert_array_equal(values(whyworld.read(path))["x"], PLACE)
    savemat(path, {"runs": structs({"t": TIMES, "x": PLACE}, {"t": TIMES[:30], "x": PUSH[:30]})})
    with pytest.raises(DataError, match="--episode"):
        whyworld.read(path)
    assert [*map(len, whyworld.read(path, episode="run").episodes)] == [41, 30]


def test_a_matlab_file_never_leads_to_another(tmp_path):
    matlab(tmp_path / "run.mat", "v7.3")
    with h5py.File(tmp_path / "run.mat", "a") as file:
        file["more"] = h5py.ExternalLink("other.h5", "/")
    with pytest.raises(DataError, match="refers to another file"):
        whyworld.read(tmp_path)


def test_raw_bus_frames_are_no_measurements(tmp_path):
    frames = np.rec.fromarrays([np.arange(41, dtype="u4")], names=["CAN_DataFrame.ID"])
    with MDF() as file:
        file.append([Signal(frames, TIMES, name="CAN_DataFrame")])
        file.save(tmp_path / "run.mf4")
    with pytest.raises(DataError, match="raw bus frames"):
        whyworld.read(tmp_path)


def test_a_tdms_file_that_was_never_closed_is_read_as_far_as_it_goes(tmp_path):
    with TdmsWriter(path := tmp_path / "run.tdms") as writer:
        writer.write_segment([ChannelObject("rig", "place", PLACE)])
    # LabVIEW fills in a segment's length only when it ends.
    whole = path.read_bytes()
    path.write_bytes(whole[:12] + 8 * b"\xff" + whole[20:-19])
    data = whyworld.read(path)
    np.testing.assert_array_equal(values(data)["place"], PLACE[:-3])
    assert noted(data, "never closed")


def test_a_disturbance_is_interpolated_like_any_measurement(tmp_path):
    mdf(path := tmp_path / "run.mf4")
    data = whyworld.read(path, actions="push", disturbances="heat")
    for one in (data, reading.read(path, like=data.schema)):
        np.testing.assert_allclose(one.episodes[0].actions, np.c_[PUSH, TIMES])
