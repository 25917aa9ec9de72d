"""Images in the array format."""

import json
import os
import shutil
import tracemalloc
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from whyworld.api.inspection import inspect
from whyworld.core.errors import DataError, SettingError
from whyworld.core.storage.npz import write_npz
from whyworld.data import limits
from whyworld.data.options import ReadOptions
from whyworld.data.spool import is_mapped
from whyworld.formats.arrays import format as array_format
from whyworld.formats.arrays.format import padded, to_arrays
from whyworld.formats.reading import read

SAVERS = [np.savez, np.savez_compressed]
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 7, 20, 24, 3), np.uint8)
ACTIONS = np.arange(24.0).reshape(2, 6, 2)


def arrays(**changes):
    return {"observations": PIXELS, "actions": ACTIONS, "environment": ["a", "b"]} | changes


def pixels(data):
    return to_arrays(data)["observations"]


def on_disk(data):
    frames = [episode.observations for episode in data.episodes]
    return all(is_mapped(one) and not one.flags.writeable for one in frames)


@pytest.mark.parametrize("save", SAVERS)
def test_files_are_mapped_and_round_trip(tmp_path, save):
    given = arrays(true_independent_observations=PIXELS[0], true_names=np.array(["x"]))
    save(tmp_path / "data.npz", **given)
    data = read(tmp_path / "data.npz")
    schema = data.schema
    assert (schema.image, schema.layout, schema.observations) == ((20, 24, 3), "array", ())
    assert on_disk(data) and is_mapped(data.truth["independent_observations"])
    assert pixels(data).dtype == np.uint8 and not data.notes
    write_npz(tmp_path / "data.npz", to_arrays(data))
    np.testing.assert_equal(to_arrays(read(tmp_path / "data.npz")), given)
    np.testing.assert_equal(to_arrays(data), given)


@pytest.mark.parametrize(
    ("given", "expected", "note"),
    [
        (PIXELS[0], PIXELS[:1], None),
        (PIXELS[:, :1], PIXELS[:, :1], None),
        (PIXELS[0, :1], PIXELS[:1, :1], None),
        (np.asfortranarray(PIXELS), PIXELS, None),
        (PIXELS[..., 0], PIXELS[..., :1], "grey"),
        (np.moveaxis(PIXELS, -1, 2), PIXELS, "channels-first"),
        (PIXELS / 255, PIXELS, "from 0 to 1"),
        ((PIXELS / 255).astype(">f2"), PIXELS, "from 0 to 1"),
        (PIXELS > 99, (PIXELS > 99) * 255, "from 0 to 1"),
        (PIXELS.astype(int), PIXELS, "0 to 255"),
        (PIXELS.astype(np.float32), PIXELS, "0 to 255"),
    ],
)
def test_other_forms_are_converted(tmp_path, given, expected, note):
    np.save(tmp_path / "data.npy", given)
    assert on_disk(read(tmp_path / "data.npy"))
    for data in (read(given), read(tmp_path / "data.npy")):
        np.testing.assert_array_equal(pixels(data), expected)
        assert data.episodes[0].observations.dtype == np.uint8
        assert [note in sentence for sentence in data.notes] == [True] * (note is not None)


def test_other_arrays_or_a_model_settle_an_ambiguous_shape():
    first = np.moveaxis(PIXELS[0], -1, 1)
    with pytest.raises(DataError, match="missing axis"):
        read(first)
    assert read({"observations": first, "actions": ACTIONS[0]}).schema.image == (20, 24, 3)
    assert read({"observations": first, "length": [3] * 7}).schema.image == (20, 24, 1)
    like = read(PIXELS).schema
    np.testing.assert_array_equal(pixels(read(first, like=like)), PIXELS[:1])
    np.testing.assert_array_equal(pixels(read(PIXELS[0, 0], like=like)), PIXELS[:1, :1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": PIXELS / 127.5 - 1}, "from -1 to 1"),
        ({"observations": PIXELS / 2}, "with fractions"),
        ({"observations": PIXELS * np.nan}, "NaN"),
        ({"observations": PIXELS.astype(complex)}, "not real numbers"),
        ({"observations": PIXELS[None]}, "height, width, channels"),
        ({"observations": PIXELS[:, :0]}, "none of them 0"),
        ({"observations": np.zeros((2, 7, 20, 20, 20), np.uint8)}, "at most 16 channels"),
        ({"observations": np.zeros((2, 7, 5000, 2, 1), np.uint8)}, "limit is 4,096"),
        ({"observation_names": ["x"]}, "no columns"),
        ({"actions": ACTIONS[:, :3]}, r"shape \(2, 6, actions\)"),
    ],
)
def test_bad_images_are_explained(changes, message):
    with pytest.raises(DataError, match=message):
        read(arrays(**changes))


def test_ragged_episodes_are_padded_with_black(monkeypatch):
    data = read([PIXELS[0], PIXELS[1, :2]])
    expected = PIXELS.copy()
    expected[1, 2:] = 0
    assert padded([one.observations for one in data.episodes]).dtype == np.uint8
    np.testing.assert_array_equal(pixels(data), expected)
    assert to_arrays(data)["length"].tolist() == [7, 2]
    monkeypatch.setattr(array_format, "_MOST_PIXELS_COPIED", 0)
    assert is_mapped(pixels(data))
    np.testing.assert_array_equal(pixels(data), expected)
    floats = padded([PIXELS[0] / 255, PIXELS[1, :2] / 255])
    np.testing.assert_array_equal(
        pixels(read({"observations": floats, "length": [7, 2]})), expected
    )


def test_options_and_a_second_reading_copy_no_pixels():
    options = ReadOptions(rows="1:", stride=2, actions="2", reference="b", rename="a2=push")
    data = read(arrays(), options)
    assert (data.schema.actions, data.schema.reference) == (("push",), "b")
    for one in (data, read(data, like=data.schema), read(data)):
        np.testing.assert_array_equal(pixels(one), PIXELS[:, 1::2])
        assert np.shares_memory(one.episodes[0].observations, PIXELS)
        assert one.episodes[0].actions[:2, 0].tolist() == [4, 8]
    assert read(arrays(), like=data.schema).schema.actions == ("push",)
    assert [len(one) for one in read(arrays(), ReadOptions(where="a1 < 5")).episodes] == [3]
    assert read(PIXELS, ReadOptions(actions=ACTIONS)).schema.actions == ("a1", "a2")


@pytest.mark.parametrize(
    "option",
    [{"observations": "1"}, {"transpose": True}, {"time": "t"}, {"decimal": ","}, {"where": "a>1"}],
)
def test_options_for_columns_are_refused(option):
    with pytest.raises(SettingError, match=f"--{next(iter(option))}"):
        read(PIXELS, ReadOptions(**option))


@pytest.mark.parametrize(
    ("step", "kept"),
    [(0.2, [0, 2, 4, 6]), (0.14, [0, 1, 3, 4, 6]), (0.08, [0, 1, 2, 2, 3, 4, 5, 6])],
)
def test_another_clock_takes_the_nearest_frames(tmp_path, step, kept):
    np.savez(tmp_path / "data.npz", **arrays(step=0.1, true_interactions=np.ones((2, 6, 1))))
    data = read(tmp_path / "data.npz", like=read(arrays(step=step)).schema)
    np.testing.assert_array_equal(pixels(data), PIXELS[:, kept])
    assert on_disk(data) and "resampled" in data.notes[0]
    assert data.episodes[0].truth["interactions"][:, 0].tolist() == [*(np.diff(kept) > 0), 0]


def test_a_model_takes_only_its_own_kind_of_data():
    columns = np.random.default_rng(0).random((9, 2))
    images, table = read(arrays()).schema, read(columns).schema
    for source, like, message in [
        (arrays(observations=PIXELS[:, :, :18]), images, "20 x 24.*18 x 24"),
        (columns, images, "takes images.*holds columns"),
        (pd.DataFrame(columns), images, "takes images.*holds columns"),
        (PIXELS, table, "takes columns.*holds images"),
        (PIXELS, images, "2 columns of actions"),
        ([PIXELS, columns], None, "one kind and size"),
        ([PIXELS, PIXELS[..., :1]], None, "one kind and size"),
    ]:
        with pytest.raises(DataError, match=message):
            read(source, like=like)
    single = read(PIXELS[:, :1], like=images, actions_optional=True)
    assert np.isnan(single.episodes[0].actions).all()
    assert read(single, like=images, actions_optional=True).frames == 2


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="descriptors cannot be counted")  # noqa: PTH112
@pytest.mark.parametrize("save", SAVERS)
def test_many_files_share_a_few_descriptors(tmp_path, save):
    for number in range(250):
        save(tmp_path / f"{number}.npz", observations=np.full((2, 5, 5, 3), number, np.uint8))
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    data = read(tmp_path)
    assert len(os.listdir("/dev/fd")) < before + 50  # noqa: PTH208
    assert on_disk(data)
    assert (np.arange(250) == pixels(data).reshape(250, -1).T).all()


@pytest.mark.parametrize("save", SAVERS)
def test_memory_does_not_grow_with_the_images(tmp_path, save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARRAY_BYTES", 2**20)
    save(tmp_path / "big.npz", observations=np.zeros((4, 2000, 64, 64, 3), np.uint8))
    tracemalloc.start()
    try:
        write_npz(tmp_path / "again.npz", to_arrays(read(tmp_path / "big.npz")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "again.npz").stat().st_size / 2


def test_a_full_disk_is_refused_before_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    np.savez(tmp_path / "stored.npz", **arrays())
    np.savez_compressed(tmp_path / "packed.npz", **arrays())
    assert on_disk(read(tmp_path / "stored.npz"))
    with pytest.raises(DataError, match="TMPDIR"):
        read(tmp_path / "packed.npz")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_images_that_are_cut_short_are_refused(tmp_path, compression):
    cut = tmp_path / "cut.npy"
    np.save(cut, PIXELS)
    cut.write_bytes(cut.read_bytes()[:-10])
    with zipfile.ZipFile(tmp_path / "cut.npz", "w", compression) as archive:
        archive.write(cut, "observations.npy")
    for path in (cut, tmp_path / "cut.npz"):
        with pytest.raises(DataError, match="damaged"):
            read(path)


def test_sources_keep_the_true_images_that_they_share():
    def sharing(other):
        return read([arrays(true_pictures=PIXELS[0]), arrays(true_pictures=other)]).truth

    assert "pictures" in sharing(PIXELS[0].copy())
    assert "pictures" not in sharing(PIXELS[1])


def test_images_are_described():
    words = "images of 20 x 24 pixels with 3 channels"
    assert words in repr(read(PIXELS)) and words in repr(inspect(PIXELS))
    facts = json.loads(json.dumps(inspect(arrays()).to_dict()))
    assert facts["image"] == [20, 24, 3]
    assert [column["name"] for column in facts["columns"]] == ["a1", "a2"]
    assert "the same picture" in repr(inspect(PIXELS * 0))
    assert "black" in repr(inspect(PIXELS // 200))
    assert "single frame" in repr(inspect(PIXELS[0, :1]))
