"""Columns, rows, episodes, environments, and data that has to fit a model."""

import json

import numpy as np
import pandas as pd
import pytest

from whyworld.core.errors import DataError, SettingError, WhyworldError
from whyworld.data.inspection import inspect_data
from whyworld.data.options import ReadOptions
from whyworld.formats.reading import read


def log(rows=12):
    """The push shows in the very next frame: x[t + 1] = x[t] + push[t]."""
    push = np.sin(np.arange(rows))
    x = np.cumsum(push) - push
    return pd.DataFrame({"time": 0.1 * np.arange(rows), "x": x, "Temp [C]": x**2, "push": push})


def load(source, like=None, **options):
    return read(source, ReadOptions(**options), like=like)


@pytest.mark.parametrize(
    "selector", ["x,Temp [C]", ["X", " temp [c]"], "2-3", [2, 3], "x,te*", "*", None]
)
def test_selectors(selector):
    schema = load(log(), observations=selector, actions="push").schema
    assert (schema.observations, schema.time_column) == (("x", "Temp [C]"), "time")


def test_a_real_name_wins_over_other_readings():
    frame = pd.DataFrame(np.eye(3), columns=["a,b", "1", "1-2"])
    for name in frame:
        assert load(frame, observations=name).schema.observations == (name,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observations": "psh"}, "Did you mean 'push'"),
        ({"observations": "2-9"}, "columns 1 to 4"),
        ({"observations": "x", "actions": "x"}, "another role"),
        ({"rows": "5:2"}, "--rows"),
        ({"rows": "50:"}, "only 12 rows"),
        ({"where": "__import__('os')"}, "--where takes"),
        ({"where": "x > 99"}, "No row is left"),
        ({"stride": 0}, "--stride"),
        ({"rename": "x"}, "OLD=NEW"),
        ({"reference": "other"}, "environments are default"),
    ],
)
def test_a_wrong_option_is_explained(options, message):
    with pytest.raises(WhyworldError, match=message):
        load(log(), **options)


def test_folders_name_environments_and_the_reference_comes_first(write, tmp_path):
    for name in ("bent/run10.csv", "bent/run2.csv", "normal/run1.csv"):
        write(log().to_csv(), name)
    write("gain: 3", "bent/settings.yml")
    data = load(tmp_path)
    assert data.schema.environments == ("normal", "bent")
    assert data.episodes[0].file.endswith("run2.csv")
    assert any("settings.yml" in note for note in data.notes)
    assert load(tmp_path, reference="Bent").schema.reference == "bent"
    with pytest.raises(DataError, match="no file or folder"):
        load(tmp_path / "absent")


def test_files_are_matched_by_name_or_by_position():
    shuffled = log()[["push", "time", "Temp [C]", "x"]]
    renamed = log().set_axis(["t", "a", "b", "c"], axis="columns")
    for data in (load([log(), shuffled]), load([log(), renamed], observations="2-4")):
        np.testing.assert_array_equal(*(episode.observations for episode in data.episodes))
    with pytest.raises(DataError, match="--rename"):
        load([log(), renamed])


def test_rows_and_where_keep_the_original_row_numbers():
    data = load(log(), rows="1:11", where=["push > -0.5", "time != 0.2"])
    assert [episode.rows.tolist() for episode in data.episodes] == [[1], [3], [6, 7, 8, 9]]


@pytest.mark.parametrize("order", ["run", "time"])
def test_an_episode_column_separates_runs(order):
    frame = pd.concat([log().assign(run=1), log().assign(run=2)]).sort_values([order, "time"])
    assert [len(episode) for episode in load(frame, episode="run").episodes] == [12, 12]
    with pytest.raises(DataError, match="--episode"):
        load(frame)


def test_a_temperature_named_t_is_not_the_clock():
    assert load(pd.DataFrame({"T": np.sqrt(np.arange(20))})).schema.step is None


def test_a_date_index_is_the_clock():
    frame = log().drop(columns="time").set_index(pd.date_range("2024", periods=12, freq="2s"))
    assert load(frame).schema.step == 2


def test_missing_constant_and_copied_columns_are_noted():
    frame = log().assign(idle=0, twin=lambda frame: frame["Temp [C]"])
    frame.loc[3, ["x", "push"]] = np.nan
    data = load(frame, actions="push")
    assert np.isnan(data.episodes[0].observations).sum() == 1
    assert data.episodes[0].actions[3] == data.episodes[0].actions[2]
    for words in ("held", "missing values in x: 1", "never change: idle", "Temp [C], twin"):
        assert words.lower() in " ".join(data.notes).lower()
    summary = json.loads(json.dumps(inspect_data(data), allow_nan=False))
    assert [column["missing"] for column in summary["columns"]] == [1, 0, 0, 0, 0]
    assert any("idle" in warning for warning in summary["warnings"])


def test_a_model_brings_its_columns_renames_and_stride():
    fitted = load(log(), observations="heat,x", actions="push", rename="Temp [C]=heat", stride=2)
    for source in (log().iloc[:, ::-1], fitted, load(log(), actions="push")):
        data = load(source, like=fitted.schema)
        assert (data.schema.observations, data.schema.step) == (("heat", "x"), 0.2)
        np.testing.assert_allclose(data.episodes[0].observations, fitted.episodes[0].observations)
        np.testing.assert_allclose(data.episodes[0].actions, fitted.episodes[0].actions)


def test_data_without_a_clock_is_not_strided_twice():
    fitted = load(log().drop(columns="time"), stride=3)
    assert load(fitted, like=fitted.schema).frames == fitted.frames == 4


def test_options_override_a_models_columns():
    like = load(log(), actions="push").schema
    other = log().set_axis(["time", "a", "b", "c"], axis="columns")
    data = load(other, like, observations="a,b", actions="4")
    assert (data.schema.observations, data.schema.actions) == (like.observations, like.actions)
    with pytest.raises(DataError, match="takes 2 observations"):
        load(other, like, observations="a", actions="c")
    with pytest.raises(DataError, match="lacks the model's action push"):
        load(log().drop(columns="push"), like)


def test_rows_to_forecast_may_be_blank(write):
    frame = log()
    frame.loc[2:, ["x", "Temp [C]"]] = np.nan
    for columns, actions in ((list(frame), "push"), (["x", "Temp [C]"], None)):
        like = load(log()[columns], actions=actions).schema
        (episode,) = load(write(frame[columns].to_csv(index=False)), like).episodes
        assert np.isnan(episode.observations).all(axis=1).tolist() == [False] * 2 + [True] * 10


def test_an_array_of_actions_needs_an_array_of_observations():
    with pytest.raises(SettingError, match="Name the action columns"):
        load(log(), actions=np.zeros((12, 1)))
