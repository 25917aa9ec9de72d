"""Missing actions are held, and the episode remembers where the recorded ones end."""

import numpy as np
import pandas as pd
import pytest

from whyworld.core.errors import DataError
from whyworld.data.options import ReadOptions
from whyworld.formats.reading import read


def log(commanded=20, step=0.1):
    rows = np.arange(40)
    push = np.where(rows < commanded, np.sin(rows), np.nan)
    return pd.DataFrame({"time": step * rows, "x": np.cos(rows), "push": push, "pull": 2 * push})


def arrays(table, last=None):
    actions = table[["push", "pull"]].to_numpy()[:last]
    return {"observations": table[["x"]].to_numpy(), "actions": actions}


def commanded(source, like=None, optional=False, **options):
    if like is None and not isinstance(source, dict):
        options["actions"] = "push,pull"
    data = read(source, ReadOptions(**options), like=like, actions_optional=optional)
    return [episode.commanded for episode in data.episodes]


@pytest.fixture(scope="module")
def like():
    return read(log(40), ReadOptions(actions="push,pull")).schema


def test_the_last_recorded_action_is_held_and_remembered(write):
    table = log()
    table.loc[5, ["push", "pull"]] = table.loc[19, "pull"] = np.nan
    for source in (table, write(table.to_csv(index=False)), arrays(table), arrays(table, -1)):
        assert commanded(source) == [20]
    episode = read(arrays(table)).episodes[0]
    assert (episode.actions[19:, 0] == np.sin(19)).all()
    assert read(read(arrays(table))).episodes[0].commanded == 20
    spans = [(0, 20), (5, 21), (20, 30), (25, 30)]
    assert [episode.cut(*span).commanded for span in spans] == [None, 15, 0, 0]
    assert commanded(log(40)) == commanded(arrays(log(39), -1)) == [None]
    assert commanded(arrays(log(39))) == [39]


@pytest.mark.parametrize("form", [pd.DataFrame, arrays])
def test_it_counts_the_frames_that_are_kept(form):
    assert commanded(form(log()), rows="5:30") == [15]
    assert commanded(form(log()), rows="5:20") == [None]
    assert commanded(form(log()), stride=3) == [7]
    assert commanded(form(log()), stride=4) == [5]
    holed = log(40)
    holed.loc[10:19, ["push", "pull"]] = np.nan
    assert commanded(form(holed)) == [None]
    assert commanded(form(holed), rows=":15") == [10]
    holed["x"] = np.where(holed.index == 15, -1, 1)
    assert commanded(form(holed), where="1 > 0" if form is arrays else "x > 0") == [10, None]


def test_it_follows_the_clock(like):
    assert commanded(log(step=0.25), like) == [50]
    assert commanded(log(step=0.04), like) == [8]
    assert commanded(log().drop([3, 4, 20, 21]), like) == [20]
    late = log()
    late.loc[10:, "time"] += 60
    assert commanded(late, like) == [None, 10]


def test_optional_actions_may_be_absent_or_blank(like, write):
    absent = log().drop(columns=["push", "pull"])
    bare = {"observations": absent[["x"]].to_numpy()}
    sources = [absent, write(absent.to_csv(index=False)), log(0), log(0, 0.25), arrays(log(0))]
    for source in [*sources, bare, read(absent)]:
        data = read(source, like=like, actions_optional=True)
        (episode,) = data.episodes
        assert episode.commanded == 0 and data.schema.actions == like.actions
        assert episode.actions.shape == (len(episode), 2) and np.isnan(episode.actions).all()
        assert sum("push" in note for note in data.notes) == 1
        with pytest.raises(DataError):
            read(source, like=like)
    assert commanded([log(), absent, log(40)], like, True) == [20, 0, None]


def test_one_action_of_several_is_never_optional(like):
    for table in (log().drop(columns="pull"), log().assign(pull=np.nan)):
        with pytest.raises(DataError, match="pull"):
            read(table, like=like, actions_optional=True)


def test_empty_cells_and_gaps_are_counted(write):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 3)), columns=["x", "y", "push"])
    table = table.mask(random.random(table.shape) < 0.05)
    table["time"] = 0.1 * np.arange(400) + 60 * (np.arange(400) >= 250)
    data = read(write(table.to_csv(index=False)), ReadOptions(actions="push"))
    notes, empty = "\n".join(data.notes), table.isna().sum()
    assert [len(episode) for episode in data.episodes] == [250, 150]
    assert f"Missing values in x, y: {empty['x'] + empty['y']}." in notes
    assert f"Missing values of the action push, held from the row before: {empty['push']} " in notes
    assert "Long gaps in time, at which an episode was split: 1 " in notes
