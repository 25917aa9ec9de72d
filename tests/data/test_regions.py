"""The region of a video, and the columns that were measured beside it."""

import numpy as np
import pandas as pd
import pytest

import whyworld
from whyworld.core.storage.video import write_video
from whyworld.formats.arrays.format import to_arrays
from whyworld.formats.reading import read

FRAMES = np.random.default_rng(0).integers(0, 255, (10, 16, 24, 3), np.uint8)
STEPS = np.arange(10.0)


def test_a_region_is_cut_from_later_frames_of_any_size_but_only_once():
    first = whyworld.read(FRAMES[None], region="4,2,12,8")
    part, like = FRAMES[:, 2:10, 4:16], first.schema
    larger = FRAMES.repeat(2, 1).repeat(2, 2)
    for later in (first, FRAMES[None], part[None]):
        np.testing.assert_array_equal(read(later, like=like).episodes[0].observations, part)
    wanted = whyworld.read(larger[None, :, 4:20, 8:32], size=12).episodes[0].observations
    np.testing.assert_array_equal(read(larger[None], like=like).episodes[0].observations, wanted)
    with pytest.raises(whyworld.DataError, match="Say where it is in these with --region"):
        read(FRAMES[None, :, :, :20], like=like)


def test_a_video_is_cut_before_it_is_shrunk(tmp_path):
    frames = np.zeros((4, 240, 320, 3), np.uint8)
    frames[:, 40:104, 200:296] = 200
    write_video(tmp_path / "a.mp4", frames, 10)
    seen = whyworld.read(tmp_path / "a.mp4", region=(200, 40, 96, 64)).episodes[0].observations
    assert seen.shape == (4, 64, 96, 3) and seen.min() > 180


@pytest.mark.parametrize(
    ("data", "region", "message"),
    [
        (FRAMES[None], "1,2,3", "takes X,Y,W,H"),
        (FRAMES[None], (0, 0, 0, 5), "takes X,Y,W,H"),
        (FRAMES[None], "20,0,5,5", "24 pixels wide and 16 high"),
        ([FRAMES[None], FRAMES[None, :, :12]], "0,0,5,5", "differ in size"),
        (pd.DataFrame({"a": STEPS**2}), "0,0,5,5", "--region is for images"),
    ],
)
def test_a_bad_region_is_refused(data, region, message):
    with pytest.raises(whyworld.WhyworldError, match=message):
        whyworld.read(data, region=region)


@pytest.mark.parametrize("rows_per_frame", [1, 3])
def test_measurements_are_those_of_the_frames_that_are_kept(tmp_path, rows_per_frame):
    write_video(tmp_path / "a.mp4", FRAMES, 10)
    steps = np.arange(10 * rows_per_frame) / rows_per_frame
    table = pd.DataFrame({"time": steps / 10, "push": np.floor(steps), "heat": 2 * steps})
    table.to_csv(tmp_path / "a.csv", index=False)
    data = whyworld.read(tmp_path / "a.mp4", observations="heat", stride=2)
    assert (data.schema.actions, data.schema.measurements) == (("push",), ("heat",))
    for again in (data, whyworld.read(to_arrays(data)), read(tmp_path, like=data.schema)):
        np.testing.assert_allclose(again.episodes[0].measurements[:, 0], 2 * STEPS[::2], atol=1e-6)
        np.testing.assert_allclose(again.episodes[0].actions[:-1, 0], STEPS[:-2:2] + 0.5, atol=1e-6)
    table.drop(columns="heat").to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(whyworld.DataError, match="lacks the model's observation heat"):
        read(tmp_path, like=data.schema)
