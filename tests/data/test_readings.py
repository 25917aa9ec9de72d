"""A table with a row per reading gives what the same data gives with a column per signal."""

import numpy as np
import pandas as pd
import pytest

from whyworld.core.errors import DataError, SettingError
from whyworld.data.options import ReadOptions
from whyworld.formats.reading import read

ROWS = np.arange(40)
TAGS = ("flow", "level", "valve")
WIDE = pd.DataFrame(
    {
        "Timestamp": pd.date_range("2024-03-05 08:00", periods=len(ROWS), freq="10s"),
        **{tag: (5 + np.sin(ROWS / (3 + at))).round(4) for at, tag in enumerate(TAGS)},
    }
)
LONG = WIDE.melt("Timestamp", var_name="TagName", value_name="Value")
BY_TIME = LONG.sort_values("Timestamp", kind="stable")


def values(source, **options):
    (episode,) = read(source, ReadOptions(**options)).episodes
    return np.c_[episode.observations, episode.actions]


EXPORTS = {
    "by tag": LONG,
    "by time": BY_TIME,
    "newest first": LONG[::-1],
    "shuffled": LONG.sample(frac=1, random_state=0),
    "a stray row": pd.concat([LONG, pd.DataFrame({"TagName": ["end of report"]})]),
    "sent twice": pd.concat([BY_TIME, BY_TIME[:9]]),
    "other names": BY_TIME.set_axis(["Zeit", "Messstelle", "Wert"], axis=1),
    "a value with a name of its own": LONG.set_axis(["time", "sensor", "volts"], axis=1),
    "units, ids and flags": BY_TIME.assign(
        id=np.arange(len(LONG)), TagId=np.tile([7, 8, 9], 40), Unit="bar", Quality="Good"
    ),
    "a second column of values": LONG.assign(vValue=LONG["Value"]),
    "polled in turn": BY_TIME.assign(
        Timestamp=BY_TIME["Timestamp"] + pd.to_timedelta(np.tile([0, 30, 70], 40), "ms")
    ),
    "unix milliseconds": LONG.assign(Timestamp=np.tile(1.7e12 + 10_000 * ROWS, 3).astype(int)),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_tag_becomes_a_column(write, export):
    data = read(write(EXPORTS[export].to_csv(index=False)))
    assert (data.schema.observations, data.schema.step) == (TAGS, 10)
    assert np.array_equal(data.episodes[0].observations, WIDE[[*TAGS]])


def test_dates_and_roles_carry_over_to_later_data():
    first = read(LONG, ReadOptions(actions="valve"))
    assert first.episodes[0].origin == WIDE["Timestamp"][0]
    for later in (BY_TIME, WIDE):
        (episode,) = read(later, like=first.schema).episodes
        assert np.array_equal(episode.actions[:, 0], WIDE["valve"])


def test_a_database_export_names_signals_by_field_and_device(write):
    blocks = []
    for number, (tag, device) in enumerate((tag, device) for tag in TAGS[:2] for device in "ab"):
        blocks += [
            "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string",
            ",result,table,_start,_time,_value,_field,_measurement,rig",
            *(
                f",,{number},2024-03-05T00:00:00Z,{time:%Y-%m-%dT%H:%M:%SZ},{value + number},{tag},"
                f"plant,{device}"
                for time, value in zip(WIDE["Timestamp"], WIDE[tag], strict=True)
            ),
            "",
        ]
    data = read(path := write("\n".join(blocks)))
    assert data.schema.observations == ("flow.a", "flow.b", "level.a", "level.b")
    assert np.allclose(data.episodes[0].observations[:, 3], WIDE["level"] + 3)
    runs = read(path, ReadOptions(episode="rig"))
    assert (len(runs), runs.schema.observations) == (2, TAGS[:2])
    with pytest.raises(DataError, match="parts signals and not runs"):
        read(path, ReadOptions(episode="table"))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "Good", "Bad - Sensor Failure"),
        ("Status", "Good (Clamped)", "Uncertain"),
        ("Quality", 192, 0),
        ("StatusCode", 0, 2147483648),
        ("Questionable", False, True),
        ("IsGood", 1, 0),
    ],
)
def test_a_bad_reading_is_missing(write, name, good, bad):
    flagged = LONG.assign(**{name: [bad if row == 45 else good for row in range(len(LONG))]})
    assert np.argwhere(np.isnan(values(write(flagged.to_csv(index=False))))).tolist() == [[5, 1]]


def test_a_tag_may_hold_words_and_a_word_among_numbers_is_missing(write):
    mixed = LONG.astype({"Value": object})
    mixed.loc[80:, "Value"] = np.where(ROWS % 7 < 3, "ON", "OFF")
    mixed.loc[3, "Value"] = "I/O Timeout"
    data = read(write(mixed.to_csv(index=False)))
    assert data.schema.labels["valve"].names == ("OFF", "ON")
    assert np.array_equal(data.episodes[0].observations[:, 2], ROWS % 7 < 3)
    assert np.argwhere(np.isnan(data.episodes[0].observations)).tolist() == [[3, 0]]


@pytest.mark.parametrize("offset", [0, 0.4])
def test_a_slower_tag_is_interpolated_and_a_command_is_held(offset):
    slow = offset + np.arange(0, 40, 4)
    parts = [("fast", ROWS, np.sin(ROWS)), ("slow", slow, slow / 3), ("set", slow, slow / 7)]
    table = pd.concat(pd.DataFrame({"time": t, "tag": tag, "value": v}) for tag, t, v in parts)
    fast, between, held = values(table, actions="set")[1:37].T
    assert np.allclose(fast, np.sin(ROWS[1:37])) and np.allclose(between, ROWS[1:37] / 3)
    assert np.allclose(held, slow[np.searchsorted(slow, ROWS[1:37], side="right") - 1] / 7)


@pytest.mark.parametrize("header", ["time,PID,Value", "time,sensor_id,volts", "time,what,volts"])
def test_tags_that_take_turns_are_found_though_no_time_repeats(write, header):
    rows = (f"{row / 3:.3f},{TAGS[row % 3]},{row % 3 + np.sin(row / 20):.3f}" for row in range(90))
    assert read(write("\n".join([header, *rows]))).schema.observations == TAGS


def test_readings_with_no_clock_ask_for_one():
    melted = LONG.rename(columns={"Timestamp": "moment"}).assign(moment=np.tile(ROWS, 3))
    with pytest.raises(DataError, match="--time"):
        read(melted)
    assert np.array_equal(values(melted, time="moment"), WIDE[[*TAGS]])


def test_the_option_overrides_the_guess():
    unnamed = LONG.set_axis(["time", "a", "b"], axis=1).assign(c=np.cos(np.arange(len(LONG))))
    with pytest.raises(DataError, match="--long") as caught:
        read(unnamed)
    assert "sort" not in str(caught.value)
    assert np.array_equal(values(unnamed, long="a,b"), WIDE[[*TAGS]])
    assert read(LONG[:40], ReadOptions(long="none")).schema.observations == ("Value",)
    assert len(read(LONG, ReadOptions(episode="TagName"))) == 3
    with pytest.raises(SettingError, match="TagName,Value"):
        read(LONG, ReadOptions(long="Value"))


def test_runs_are_not_taken_for_tags_nor_shuffled_together():
    runs = pd.concat([LONG.assign(run="one"), LONG.assign(run="two", Value=-LONG["Value"])])
    with pytest.raises(DataError, match=r"several values at one time.*--episode"):
        read(runs)
    assert [len(one) for one in read(runs, ReadOptions(episode="run")).episodes] == [40, 40]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"time": ROWS, "mode": np.where(ROWS % 9 < 4, "a", "b"), "value": ROWS % 5.5}),
        pd.DataFrame({"time": ROWS, "sensor": ROWS % 3, "value": np.sin(ROWS)}),
        pd.DataFrame({"time": ROWS, "tag": "rig", "value": np.sin(ROWS), "heat": np.cos(ROWS)}),
    ],
)
def test_an_ordinary_table_stays_as_it_is(table):
    assert "value" in read(table).schema.observations
