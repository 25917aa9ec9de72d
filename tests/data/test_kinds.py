"""What each column is taken for, and what the clock does to it."""

import numpy as np
import pandas as pd
import pytest

import whyworld
from whyworld import DataError, SettingError
from whyworld.data.options import ReadOptions
from whyworld.formats import reading

ROWS = 240
NOISE = np.random.default_rng(0).normal(size=ROWS)
PATH = np.cumsum(0.2 + 0.05 * NOISE)


def cycle(*values):
    return np.resize(np.repeat(values, 5), ROWS)


def described(tmp_path, name, values, **options):
    pd.DataFrame({"x": NOISE, name: values}).to_csv(tmp_path / "log.csv", index=False)
    columns = whyworld.inspect(tmp_path / "log.csv", **options).to_dict()["columns"]
    own = next((one for one in columns if one["name"] == name), None)
    return own and (own["kind"], own.get("labels") or own.get("range"))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("c", cycle("low", "high"), None),
        ("c", cycle("ON", "OFF"), ("on/off", ["OFF", "ON"])),
        ("c", cycle("true", "false"), ("on/off", ["false", "true"])),
        ("c", cycle(0, 1), ("on/off", ["0", "1"])),
        ("command", cycle(0, 50, 100), ("number", None)),
        ("gear", cycle(-1, 2, 10), ("category", ["-1", "2", "10"])),
        ("gear_ratio", cycle(1, 2, 4), ("number", None)),
        ("run", np.repeat(["a", "b", "c"], ROWS // 3), None),
        ("remark", [f"note {row}" for row in range(ROWS)], None),
        ("c", PATH % (2 * np.pi), ("angle", [0, 2 * np.pi])),
        ("c", PATH % (2 * np.pi) - np.pi, ("angle", [-np.pi, np.pi])),
        ("c", np.degrees(PATH) % 360 - 180, ("angle", [-180, 180])),
        ("c", 10 * np.sin(PATH) % 360, ("angle", [0, 360])),
        ("c", PATH, ("number", None)),
        ("c", PATH % 5, ("number", None)),
        ("c", cycle(0.5, 5.5) + 0.02 * NOISE, ("number", None)),
        ("c", np.random.default_rng(1).uniform(0, 360, ROWS), ("number", None)),
    ],
)
def test_guesses(tmp_path, name, values, expected):
    assert described(tmp_path, name, values) == expected


@pytest.mark.parametrize(
    ("name", "values", "labels"),
    [
        ("c", cycle("low", "High", "high", "None"), ["High", "low", "None"]),
        ("c", cycle("on", "off", "auto"), ["auto", "off", "on"]),
        ("gear", cycle("1", "2", "R"), ["1", "2", "R"]),
    ],
)
def test_text_that_is_asked_for_is_a_category(tmp_path, name, values, labels):
    assert described(tmp_path, name, values, observations=["x", name]) == ("category", labels)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (cycle(1, 2, 4), "number", ("number", None)),
        (cycle(0.5, 2, 4), "category", ("category", ["0.5", "2", "4"])),
        (np.repeat(["a", "b"], ROWS // 2), "category", ("category", ["a", "b"])),
        (PATH % (2 * np.pi), "number", ("number", None)),
        (np.sin(PATH), "angle", ("angle", [-np.pi, np.pi])),
        (np.sin(PATH) * 6 + 200, "degrees", ("angle", [0, 360])),
    ],
)
def test_a_guess_can_be_overridden(tmp_path, values, kind, expected):
    assert described(tmp_path, "mode", values, kinds=f"mode={kind}") == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": "c=colour"}, "The kinds are: number, category"),
        ({"kinds": "d=angle"}, "no column 'd' for --kinds"),
        ({"kinds": "c=number"}, "holds high, low"),
        ({"kinds": "x=category"}, "240 different values"),
        ({"kinds": "x=angle", "actions": "x"}, "Only an observation"),
    ],
)
def test_a_kind_that_cannot_be_is_refused(tmp_path, options, message):
    with pytest.raises((DataError, SettingError), match=message):
        described(tmp_path, "c", cycle("low", "high"), **{"observations": "*", **options})


def test_files_that_show_different_labels_agree_on_their_numbers():
    tables = [pd.DataFrame({"x": NOISE, "c": cycle(*own)}) for own in ("bc", "ab", "c")]
    data = whyworld.read(tables, kinds="c=category")
    assert data.schema.labels["c"].names == ("a", "b", "c")
    assert [set(one.observations[:, 1]) for one in data.episodes] == [{1, 2}, {0, 1}, {2}]
    renamed = whyworld.read(data, rename="c=d")
    assert renamed.schema.labels == {"d": data.schema.labels["c"]}


def test_a_stride_shares_a_step_among_labels_and_invents_none():
    table = pd.DataFrame({"x": NOISE, "gear": np.resize([1, 3, 1, 3, 2, 2, 2, 2], ROWS)})
    data = reading.read(table, ReadOptions(actions="gear", stride=4))
    assert data.schema.actions == ("gear=1", "gear=2", "gear=3")
    assert data.episodes[0].actions[:2].tolist() == [[0.5, 0, 0.5], [0, 1, 0]]


def test_an_angle_is_interpolated_the_short_way():
    times = np.cumsum(np.random.default_rng(0).uniform(0.2, 1.8, ROWS))
    (episode,) = whyworld.read(pd.DataFrame({"time": times, "a": 20 * times % 360})).episodes
    assert np.allclose(episode.observations[:, 0], 20 * episode.times % 360)


@pytest.mark.parametrize("jitter", [0.1, 0.3])
def test_uneven_times_count_only_where_the_values_bear_them_out(jitter):
    times = np.cumsum(np.random.default_rng(0).uniform(1 - jitter, 1 + jitter, ROWS))
    sampled = pd.DataFrame({"time": times, "x": np.sin(times / 8)})
    data = whyworld.read(sampled)
    (episode,) = data.episodes
    assert np.allclose(np.diff(episode.times), data.schema.step)
    assert np.allclose(episode.observations[:, 0], np.sin(episode.times / 8), atol=0.005)
    stamped = sampled.assign(x=np.sin(np.arange(ROWS) / 8))
    assert np.array_equal(whyworld.read(stamped).episodes[0].observations[:, 0], stamped["x"])
    # As a model has it that was saved before anybody looked.
    earlier = data.schema.model_copy(update={"jitter": None})
    assert np.array_equal(reading.read(sampled, like=earlier).episodes[0].times, times)
