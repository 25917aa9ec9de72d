"""Large inputs, with the sizes scaled down: they must read as small ones do."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from PIL import Image

import whyworld
from whyworld.data.long import sample
from whyworld.data.processes import ProcessGroup, reading_in
from whyworld.data.scratch import scratch_folder
from whyworld.formats import inputs, parquet
from whyworld.formats.text import reader as text_reader

ROWS = 1500


@pytest.fixture
def as_large(monkeypatch, tmp_path):
    """After the call, which gives the scratch folder, every input counts as large."""

    def as_large():
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".home"))
        monkeypatch.setattr(inputs, "LARGE_BYTES", 1)
        monkeypatch.setattr(text_reader, "BATCH_BYTES", 10_000)
        monkeypatch.setattr(parquet, "BATCH_BYTES", 30_000)
        return scratch_folder()

    return as_large


def log(**further):
    random, rows = np.random.default_rng(0), np.arange(ROWS)
    values = {name: random.normal(size=ROWS).round(5) for name in ("a", "b", "u")}
    return pd.DataFrame({"time": rows / 10, **values}).assign(**further)


def assert_alike(found, expected):
    assert found.schema == expected.schema and set(found.notes) == set(expected.notes)
    for one, other in zip(found.episodes, expected.episodes, strict=True):
        assert (one.environment, one.origin) == (other.environment, other.origin)
        for name in ("observations", "actions", "rows"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
        if other.times is not None:
            np.testing.assert_allclose(one.times, other.times, atol=1e-6)


_ROW = np.arange(ROWS)
_DATES = pd.date_range("2024-01-30 20:00", periods=ROWS, freq="5min")
_WORDS = {
    "run": np.where(_ROW < 700, "01", "1"),
    "fault": np.where(_ROW < 1200, "None", "leak"),
    "gear": np.where(_ROW < 1300, _ROW % 2 + 1, "R"),
    "b": np.where(_ROW % 400 == 399, "-", np.sin(_ROW).round(4)),
    "remark": [f"line one\nand {row}" for row in _ROW],
}
_THOUSANDS = [*(f"1.{row % 999:03}" for row in _ROW[1:]), "2.000,5"]
_ROLES = {"episode": "run", "environment": "fault", "observations": "a,b,gear"}


@pytest.mark.parametrize(
    ("name", "table", "saving", "options"),
    [
        ("a.csv", log(**_WORDS), {}, _ROLES),
        ("a.csv", log(**_WORDS), {"index": True}, {"rows": "200:1400", "where": "fault != leak"}),
        ("a.csv.gz", log(time=_DATES).drop(index=[900, 901]), {"sep": ";", "decimal": ","}, {}),
        ("a.csv", log(time=_DATES.strftime("%H:%M:%S")), {}, {"rows": "1000:"}),
        ("a.csv", log(time=_DATES.strftime("%m/%d/%Y %H:%M")), {}, {"rows": "200:"}),
        ("a.csv", log(time=(_DATES + pd.Timedelta(days=9)).strftime("%d/%m/%Y %H:%M")), {}, {}),
        ("a.csv", log(time=_ROW, a=_ROW**4, u=_ROW**3, b=_THOUSANDS), {"sep": "\t"}, {}),
        ("a.csv", log(time=[f"{row} ms" for row in _ROW], on=_ROW > 1400), {}, {"stride": 2}),
        ("a.csv", log(time=_ROW // 2, run=_ROW % 2), {}, {"episode": "run"}),
        ("a.csv.gz", log(**_WORDS), {"encoding": "utf-16"}, {"encoding": "utf-16", **_ROLES}),
        ("a.parquet", log(time=_DATES.tz_localize("Europe/Berlin"), **_WORDS), {}, _ROLES),
    ],
)
def test_batches_read_as_the_whole_does(name, table, saving, options, as_large, tmp_path):
    path = tmp_path / name
    if name.endswith("parquet"):
        table.to_parquet(path, row_group_size=600)
    else:
        table.to_csv(path, **{"index": False} | saving)
    if name == "a.csv":
        path.write_text(f"Rig 4\n\n{path.read_text()}# The end\n")
    expected, folder = whyworld.read(path, actions="u", **options), as_large()
    assert_alike(whyworld.read(path, actions="u", **options), expected)
    assert not any(folder.iterdir())


def test_a_folder_of_tables_and_arrays_stays_on_disk(as_large, tmp_path):
    values = log().to_numpy()[:, 1:]
    named = {"observation_names": ["a", "b", "u"], "step": 0.1}
    log().to_csv(tmp_path / "one.csv", index=False)
    np.savez(tmp_path / "two.npz", observations=values.reshape(5, -1, 3), **named)
    np.savez_compressed(tmp_path / "three.npz", observations=np.asfortranarray(values), **named)
    expected, _ = whyworld.read(tmp_path), as_large()
    assert_alike(found := whyworld.read(tmp_path), expected)
    assert not any(episode.observations.flags.writeable for episode in found.episodes)


@pytest.mark.parametrize("line", ["120.0,1,2,3,4", "120.0,oops,2,3", "0,1,2,3"])
def test_a_fault_far_down_has_the_same_message(line, as_large, tmp_path):
    lines = log().to_csv(index=False).splitlines()
    lines[1201] = line
    (path := tmp_path / "a.csv").write_text("\n".join(["# Rig 4", *lines]))
    with pytest.raises(whyworld.DataError, match="line 1203") as expected:
        whyworld.read(path)
    as_large()
    with pytest.raises(whyworld.DataError) as found:
        whyworld.read(path)
    assert str(found.value) == str(expected.value)


def test_units_that_change_between_batches_are_not_dropped(as_large, tmp_path):
    volts = [f"{row} {'mV' if row < 1000 else 'V'}" for row in _ROW]
    log(b=volts).to_csv(path := tmp_path / "a.csv", index=False)
    as_large()
    with pytest.raises(whyworld.DataError, match="'b' has numbers in several units"):
        whyworld.read(path, observations="a,b")


def test_no_copy_has_a_name_even_while_it_is_read_or_after_a_failure(
    as_large, tmp_path, monkeypatch
):
    folder, listings, parse = as_large(), [], pyarrow.csv.read_csv

    def watched(*arguments, **settings):
        listings.append([*folder.glob("*")])
        return parse(*arguments, **settings)

    monkeypatch.setattr(pyarrow.csv, "read_csv", watched)
    (path := tmp_path / "a.csv").write_text(log().to_csv(index=False) + "150,1,2,3,4\n")
    with pytest.raises(whyworld.DataError, match="more cells"):
        whyworld.read(path)
    assert len(listings) > 2 and not any(listings) and not any(folder.iterdir())


def test_the_copies_of_an_earlier_release_are_removed_and_nothing_else(as_large, tmp_path):
    folder = as_large()
    for place in (
        folder / ("0f" * 16),
        folder / "tmpab_4cd9e.part",
        folder / "mine",
        tmp_path / "b",
    ):
        place.mkdir(parents=True)
        (place / "0.npy").touch()
    (folder / ("1e" * 16)).symlink_to(tmp_path / "b")
    whyworld.read(log())
    assert {path.parent.name for path in folder.glob("*/0.npy")} == {"mine", "1e" * 16}


def read_together(*arguments, **options):
    """Read in two threads, which stand for processes."""
    barrier, slot = threading.Barrier(2, timeout=60), {}

    def read(rank):
        def broadcast(content, sender):
            slot[rank] = content
            barrier.wait()
            content = slot[sender]
            barrier.wait()
            return content

        with reading_in(ProcessGroup(rank, 2, broadcast)):
            return whyworld.read(*arguments, **options)

    with ThreadPoolExecutor(2) as pool:
        return [pool.submit(read, rank) for rank in range(2)]


def test_processes_that_share_the_files_read_what_one_does(as_large, tmp_path):
    table = log(time=_DATES.tz_localize("Europe/Berlin"), **_WORDS)
    table.to_csv(tmp_path / "a.csv", index=False, sep=";")
    table.to_parquet(tmp_path / "b.parquet")
    expected, _ = whyworld.read(tmp_path, **_ROLES), as_large()
    for result in read_together(tmp_path, **_ROLES):
        assert_alike(result.result(), expected)
    (tmp_path / "c.csv").write_text("time,a\n")
    assert all("no rows of" in str(done.exception()) for done in read_together(tmp_path, **_ROLES))


def test_processes_share_arrays_and_frames(tmp_path):
    np.savez(tmp_path / "a.npz", observations=log().to_numpy(), step=0.1, environment="warm")
    for clip in range(2):
        (folder := tmp_path / f"clips/{clip}").mkdir(parents=True)
        for frame in range(3):
            Image.new("L", (4, 4), 10 * clip + frame).save(folder / f"{frame}.png")
    for source in (tmp_path / "a.npz", tmp_path / "clips"):
        for result in read_together(source):
            assert_alike(result.result(), whyworld.read(source))


def test_what_cannot_be_unpacked_is_told(as_large, tmp_path, monkeypatch):
    as_large()
    packed = gzip.compress(log().to_csv(index=False).encode())
    (path := tmp_path / "a.csv.gz").write_bytes(packed[:-500])
    with pytest.raises(whyworld.DataError, match="incomplete gzip"):
        whyworld.read(path)
    path.write_bytes(packed)
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    with pytest.raises(whyworld.DataError, match=r"cannot be written.*set XDG_CACHE_HOME"):
        whyworld.read(path)


def test_a_sample_spans_the_input_and_keeps_what_is_rare(monkeypatch):
    monkeypatch.setattr(sample, "most_frames", lambda data: 40_000)
    usual, rare = (np.random.default_rng(0).random((rows, 2)) for rows in (400_000, 4000))
    usual[123_456, 1] = 5
    drawn = sample.to_learn_from(whyworld.read({"normal": usual, "rare": rare}), 0).data
    rows = {
        name: np.concatenate([one.rows for one in drawn.episodes if one.environment == name])
        for name in ("normal", "rare")
    }
    assert len(rows["rare"]) == 4000 and 30_000 < len(rows["normal"]) < 45_000
    assert 123_456 in rows["normal"] and np.histogram(rows["normal"], 4, (0, 400_000))[0].all()


def test_a_model_answers_alike_on_what_stays_on_disk(model, logs, as_large):
    expected = model.diagnose(logs.stiff).scores, model.encode(logs.stiff).to_frame()
    as_large()
    found = model.diagnose(logs.stiff).scores, model.encode(logs.stiff).to_frame()
    for one, other in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(one, other)
