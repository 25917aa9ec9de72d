"""Every episode comes out evenly spaced, with a frame per row wherever that is honest."""

import numpy as np
import pandas as pd
import pytest

from whyworld.core.errors import DataError
from whyworld.data.options import ReadOptions
from whyworld.formats.reading import read


def run(times):
    """x is the integral of the action, which holds from each row to the next."""
    push = np.sin(np.arange(len(times)))
    x = np.concatenate([[0], np.cumsum(push[:-1] * np.diff(times))])
    return pd.DataFrame({"time": times, "x": x, "push": push})


def load(times, like=None, **options):
    return read(run(times), ReadOptions(actions="push", **options), like=like)


def test_jitter_keeps_rows_as_frames():
    steps = np.random.default_rng(0).normal(0.002, 1e-6, 200)
    steps[[20, 90]] = 0.0033, 0.0084
    times = np.cumsum(steps)
    data = load(times)
    assert data.schema.step == 0.002
    np.testing.assert_array_equal(data.episodes[0].times, times)
    np.testing.assert_array_equal(data.episodes[0].observations[:, 0], run(times)["x"])


@pytest.mark.parametrize(
    "times",
    [
        np.arange(300) * 0.02,
        np.arange(300) * 0.037,
        np.arange(30) * 0.3,
        np.cumsum(np.random.default_rng(0).uniform(0.005, 0.2, 100)),
    ],
    ids=["a fifth", "finer", "coarser", "irregular"],
)
def test_resampled_actions_still_lead_to_the_next_frame(times):
    data = load(times, like=load(np.arange(9) * 0.1).schema)
    (episode,) = data.episodes
    np.testing.assert_allclose(np.diff(episode.times), 0.1)
    moves = np.diff(episode.observations, axis=0)
    np.testing.assert_allclose(moves, 0.1 * episode.actions[:-1], atol=1e-6)
    assert any("resampled" in note for note in data.notes)


def test_stride_averages_the_actions_between():
    data = load(np.arange(10.0), stride=3)
    (episode,) = data.episodes
    assert (data.schema.step, episode.rows.tolist()) == (3, [0, 3, 6, 9])
    np.testing.assert_allclose(np.diff(episode.observations, axis=0), 3 * episode.actions[:-1])


def test_a_short_gap_is_filled_and_a_long_one_splits():
    first, second = load(np.r_[0:10, 12:20, 80:90].astype(float)).episodes
    assert np.flatnonzero(np.isnan(first.observations)).tolist() == [10, 11]
    assert first.times.tolist() == list(range(20))
    assert np.isfinite(first.actions).all()
    assert second.rows.tolist() == list(range(18, 28))


def test_every_row_maps_to_its_nearest_frame():
    (episode,) = load(np.r_[0:4, 6:11].astype(float), stride=3).episodes
    assert episode.row_map.rows.tolist() == list(range(9))
    assert episode.row_map.frames.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 3]
    rows, frames = episode.cut(1, 3).row_map
    assert (rows.tolist(), frames.tolist()) == ([2, 3, 4, 5], [0, 0, 1, 1])


def test_a_stride_that_the_model_overrules_is_noted():
    data = load(np.arange(9.0), like=load(np.arange(9.0)).schema, stride=3)
    assert data.frames == 9 and any("--stride was not used" in note for note in data.notes)


def test_reading_again_repeats_no_note():
    data = read(run(np.arange(9.0)).assign(idle=0.0))
    assert any("never change" in note for note in data.notes)
    assert read(data).notes == data.notes


def test_rounded_times_give_the_true_step():
    data = load(np.round(np.arange(300) / 60, 3))
    assert (data.schema.step, data.frames) == (pytest.approx(1 / 60, rel=2e-3), 300)


def test_a_clock_in_other_units_is_refused():
    with pytest.raises(DataError, match="--time-unit"):
        load(np.arange(9) * 100.0, like=load(np.arange(9) * 0.1).schema)


def test_a_clock_too_coarse_for_the_rows_can_be_set_aside():
    times = np.arange(40) // 10
    with pytest.raises(DataError, match="--time none"):
        load(times)
    data = load(times, time="none")
    assert (data.schema.step, data.schema.observations) == (None, ("x",))
