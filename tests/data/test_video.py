"""Videos and folders of frames, with their tables of actions."""

import json
import shutil
import sys
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import whyworld
from whyworld import DataError, OutputError, SettingError
from whyworld.cli import main
from whyworld.core.storage.video import write_video
from whyworld.data import limits
from whyworld.data.options import ReadOptions
from whyworld.data.spool import is_mapped
from whyworld.formats import reading

CODECS = {
    ".mp4": ("libx264", "yuv420p"),
    ".mov": ("libx264", "yuv420p"),
    ".mkv": ("libx264", "yuv420p"),
    ".avi": ("libx264", "yuv420p"),
    ".webm": ("libvpx-vp9", "yuv420p"),
    ".gif": ("gif", "gray"),
    ".mpg": ("mpeg2video", "yuv420p"),
    ".wmv": ("wmv2", "yuv420p"),
    ".flv": ("libx264", "yuv420p"),
    ".ts": ("libx264", "yuv420p"),
    ".mts": ("libx264", "yuv420p"),
    ".m2ts": ("mpeg2video", "yuv420p"),
}


def numbered(count=12, height=16, width=24):
    """Frames whose brightness tells their position."""
    levels = (8 * np.arange(count) % 256).astype(np.uint8)
    return np.broadcast_to(levels[:, None, None, None], (count, height, width, 3)).copy()


def positions(data, episode=0):
    frames = data.episodes[episode].observations
    return np.rint(frames.mean(axis=(1, 2, 3)) / 8).astype(int).tolist()


def film(path, frames=None, rate=10, ticks=None, prepare=None, **options):
    frames = numbered() if frames is None else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    codec, pixels = CODECS[path.suffix.lower()]
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pixels
        if prepare:
            prepare(stream)
        for frame, tick in zip(frames, ticks or range(len(frames)), strict=True):
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            picture.pts, picture.time_base = tick, 1 / Fraction(rate)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def photograph(folder, frames=None, suffixes=(".png",)):
    folder.mkdir(parents=True, exist_ok=True)
    for at, frame in enumerate(numbered() if frames is None else frames):
        Image.fromarray(frame).save(folder / f"frame{at}{suffixes[at % len(suffixes)]}")
    return folder


def log(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def for_model(source, like, **options):
    return reading.read(source, ReadOptions(**options), like=like.schema)


def noted(data, words):
    return any(words in note for note in data.notes)


@pytest.mark.parametrize("suffix", CODECS)
def test_a_video_is_an_episode_on_its_own_clock(tmp_path, suffix):
    film(tmp_path / "normal" / f"run{suffix.upper()}", rate=25)
    data = whyworld.read(tmp_path)
    assert positions(data) == [*range(12)] and is_mapped(data.episodes[0].observations)
    assert (data.schema.step, data.schema.image) == (0.04, (16, 24, 3))
    assert data.schema.environments == ("normal",) and not data.notes


@pytest.mark.parametrize("rows", [29, 30])
@pytest.mark.parametrize("kind", ["video", "frames", "frames around the table"])
def test_an_action_shows_in_the_very_next_frame(tmp_path, kind, rows):
    lamp = np.random.default_rng(0).integers(0, 2, 30)
    frames = np.zeros((30, 16, 16, 3), np.uint8)
    frames[1:] = 255 * lamp[:-1, None, None, None]
    if kind == "video":
        film(tmp_path / "run1.mp4", frames)
    else:
        photograph(tmp_path / "run1", frames)
    table = "run1/actions.csv" if "table" in kind else "run1.csv"
    log(tmp_path / table, frame=range(rows), time=np.arange(rows) / 10, lamp=lamp[:rows])
    for source in (tmp_path, sorted(tmp_path.iterdir(), reverse=True), tmp_path.glob("*")):
        data = whyworld.read(source)
        (episode,) = data.episodes
        assert (data.schema.actions, data.schema.step) == (("lamp",), 0.1)
        lit = episode.observations.mean(axis=(1, 2, 3)) > 128
        np.testing.assert_array_equal(lit[1:], episode.actions[:-1, 0])


def test_frames_are_in_natural_order_whatever_their_suffix(tmp_path, monkeypatch):
    folder = photograph(tmp_path / "icy" / "run", suffixes=(".png", ".PNG", ".JPG", ".jpeg"))
    Image.new("RGB", (5, 5)).save(folder / "thumbnail.png")
    log(tmp_path / "icy" / "run.csv", push=np.arange(12) % 3)
    monkeypatch.chdir(folder)
    for source in (tmp_path, folder, "."):
        data = whyworld.read(source)
        assert positions(data) == [*range(12)] and noted(data, "thumbnail.png")
        assert (data.schema.environments, data.schema.actions) == (("icy",), ("push",))
        assert data.schema.step is None


def test_deep_grey_frames_keep_their_range(tmp_path):
    data = whyworld.read(photograph(tmp_path, numbered()[..., 0].astype(np.uint16) * 256))
    assert positions(data) == [*range(12)] and data.schema.image == (16, 24, 1)


def test_the_table_takes_the_options_of_tables(tmp_path, write):
    video = film(tmp_path / "run.mp4")
    rows = "".join(f"{50 * row};{row // 2},5;7\n" for row in range(24))
    write(f"Zeit_ms;Kräfte;score\n{rows}".encode("latin-1"), "run.csv")
    options = {"time": "Zeit_ms", "encoding": "latin-1", "rename": "Kräfte=push", "separator": ";"}
    data = whyworld.read(video, actions="push", where="push < 3 and push > 1", **options)
    assert positions(data) == [1, 2] and data.schema.actions == ("push",)
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], [1.5, 2.5])


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (np.arange(48) / 40, 4 * np.arange(12) + 1.5),
        (np.arange(6) / 5, np.arange(12) // 2),
        (1.7e9 + np.arange(6) / 5, np.arange(12) // 2),
        (np.arange(-2, 7) / 5, np.arange(12) // 2 + 2),
        (np.arange(12), np.arange(12)),
    ],
)
def test_actions_are_brought_to_the_clock_of_the_frames(tmp_path, time, expected):
    log(tmp_path / "run.csv", time=time, push=range(len(time)))
    data = whyworld.read(film(tmp_path / "run.mp4"))
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], expected, atol=1e-4)
    assert data.schema.step == 0.1 and noted(data, "step of 0.1 s")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"push": range(9)}, "9 rows, but .* 12 frames. Give 11 or 12 rows"),
        ({"time": np.arange(9) / 20, "push": range(9)}, "from 0 to 0.4 s, but .* lasts 1.2 s"),
        ({"time": np.arange(24) * 50, "push": range(24)}, "time_ms"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, columns, message):
    film(tmp_path / "run.mp4")
    log(tmp_path / "run.csv", **columns)
    with pytest.raises(DataError, match=message):
        whyworld.read(tmp_path)


def test_rows_and_stride_count_frames(tmp_path):
    log(tmp_path / "run.csv", push=range(12))
    data = whyworld.read(film(tmp_path / "run.mp4"), rows="2:10", stride=3)
    assert positions(data) == [2, 5, 8] and data.schema.step == pytest.approx(0.3)
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], [3, 6, 8.5])


def test_a_pause_in_a_variable_rate_holds_the_frame_before_it(tmp_path):
    log(tmp_path / "run.csv", push=range(8))
    video = film(tmp_path / "run.mkv", numbered(8), ticks=[0, 1, 2, 3, 8, 9, 10, 11])
    data = whyworld.read(video)
    assert positions(data) == [0, 1, 2, 3, 3, 3, 3, 3, 4, 5, 6, 7] and noted(data, "rate varies")
    np.testing.assert_allclose(data.episodes[0].actions[:, 0], positions(data))


def test_rounded_times_are_no_variable_rate(tmp_path):
    data = whyworld.read(film(tmp_path / "run.mkv", numbered(30), Fraction(30000, 1001)))
    assert data.schema.step == pytest.approx(1001 / 30000, rel=1e-4) and not data.notes


@pytest.mark.parametrize(("degrees", "mirror"), [(90, 0), (-90, 0), (180, 0), (0, 1), (90, 1)])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, degrees, mirror):
    frames = np.zeros((2, 16, 32, 3), np.uint8)
    frames[:, :8, :8] = 255
    video = film(
        tmp_path / "run.mov", frames, prepare=lambda s: s.set_display_rotation(degrees, mirror)
    )
    shown = np.rot90(frames, degrees // 90, axes=(1, 2))[:, :, :: -1 if mirror else 1]
    np.testing.assert_array_equal(whyworld.read(video).episodes[0].observations > 128, shown > 128)


@pytest.mark.parametrize(
    "stray",
    [
        lambda logs: Image.new("RGB", (9, 9)).save(logs / "run1.png"),
        lambda logs: photograph(logs, numbered(3)),
        lambda logs: photograph(logs / "plots"),
        lambda logs: (logs / "demo.mp4").write_bytes(b"never opened"),
    ],
)
@pytest.mark.parametrize("runs", [1, 2])
def test_logs_with_a_plot_or_a_stray_video_stay_tables(tmp_path, stray, runs):
    for run in range(runs):
        log(tmp_path / f"run{run}.csv", x=np.sin(range(40)))
    stray(tmp_path)
    data = whyworld.read(tmp_path)
    assert (len(data), data.schema.observations) == (runs, ("x",)) and noted(data, "Skipped")


def test_the_greater_part_of_a_folder_decides(tmp_path):
    for run in ("run1", "run2", "summary"):
        log(tmp_path / f"{run}.csv", x=np.sin(range(12)))
    film(tmp_path / "run1.mp4")
    assert whyworld.read(tmp_path).schema.image is None
    film(tmp_path / "run2.mp4")
    data = whyworld.read(tmp_path)
    assert (len(data), data.schema.actions) == (2, ("x",)) and noted(data, "summary.csv")


def test_large_video_is_shrunk_unless_a_size_is_given(tmp_path, capsys):
    video = film(tmp_path / "run.mp4", numbered(3, 180, 320))
    facts = whyworld.inspect(video).to_dict()
    assert facts["image"] == [72, 128, 3] and "shrunk to 72 x 128" in facts["notes"][0]
    for size, sides in [(320, (180, 320)), ("32", (18, 32)), ((10, 12), (10, 12))]:
        data = whyworld.read(video, size=size)
        assert data.episodes[0].observations.shape == (3, *sides, 3) and not data.notes
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(video), "--size", "20x30", "--json"])
    assert json.loads(capsys.readouterr().out)["image"] == [20, 30, 3]


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_arrays_and_their_true_frames_are_resized(channels):
    frames = numbered(4, 200, 300)[..., [0] * channels]
    arrays = {"observations": frames, "true_triplet_observations": frames[None, :3]}
    assert whyworld.read(arrays).schema.image == (200, 300, channels)
    data = whyworld.read(arrays, size=30)
    assert positions(data) == [0, 1, 2, 3] and data.schema.image == (20, 30, channels)
    assert data.truth["triplet_observations"].shape == (1, 3, 20, 30, channels)


def test_later_data_takes_the_size_and_the_rate_of_the_model(tmp_path):
    model = whyworld.read(film(tmp_path / "first.mp4"))
    data = for_model(film(tmp_path / "fast.mp4", numbered(12, 32, 48), rate=24), model)
    assert positions(data) == [0, 2, 5, 7, 10] and data.schema.image == (16, 24, 3)
    assert noted(data, "resized to the model's") and noted(data, "resampled to a step of 0.1 s")
    assert for_model(numbered(3, 8, 12), model).episodes[0].observations.shape == (3, 16, 24, 3)
    square = film(tmp_path / "square.mp4", numbered(3, 32, 32))
    with pytest.raises(DataError, match=r"aspect ratios differ.*--size 16x24"):
        for_model(square, model)
    assert for_model(square, model, size="16x24").schema.image == (16, 24, 3)
    driven = whyworld.read(numbered()[..., :1], actions=np.ones((11, 1)))
    with pytest.raises(DataError, match=r"Put first\.csv beside it"):
        for_model(tmp_path / "first.mp4", driven)
    log(tmp_path / "first.csv", other=range(12), a1=np.ones(12))
    assert positions(for_model(tmp_path / "first.mp4", driven)) == [*range(12)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "--size takes"),
        ({"size": "64x"}, "--size takes"),
        ({"size": 5000}, "to 4096"),
        ({"actions": "push"}, "no table of actions"),
        ({"observations": "x"}, "no table of actions"),
    ],
)
def test_options_that_do_not_apply_are_refused(tmp_path, options, message):
    with pytest.raises(SettingError, match=message):
        whyworld.read(film(tmp_path / "run.mp4"), **options)


def test_size_is_not_for_tables():
    with pytest.raises(SettingError, match="--size is for images"):
        whyworld.read(np.eye(3), size=8)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi", ".webm", ".gif"])
def test_cut_and_foreign_files_get_one_error(tmp_path, suffix, capfd):
    noise = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), np.uint8)
    index_first = {"movflags": "faststart"} if suffix == ".mp4" else {}
    video = film(tmp_path / f"run{suffix}", noise, **index_first)
    whole = video.read_bytes()
    for content in (whole[: len(whole) * 2 // 3], whole[:40], b"", b"time,x\n0,1\n"):
        video.write_bytes(content)
        with pytest.raises(DataError, match="cannot be read as a video"):
            whyworld.read(video)
    assert not capfd.readouterr().err


def test_a_bad_frame_is_named(tmp_path):
    frame = photograph(tmp_path) / "frame5.png"
    frame.write_bytes(frame.read_bytes()[:50])
    with pytest.raises(DataError, match=r"frame5\.png cannot be read"):
        whyworld.read(tmp_path)
    Image.new("RGB", (5, 5)).save(frame)
    with pytest.raises(DataError, match=r"frame5\.png has 5 x 5 pixels"):
        whyworld.read(tmp_path)
    with pytest.raises(DataError, match="single picture"):
        whyworld.read(frame)


def test_only_the_given_file_is_opened(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    video = film(tmp_path / "real.mp4")
    with pytest.raises(DataError, match="cannot be read as a video"):
        whyworld.read(write("ffconcat version 1.0\nfile real.mp4\n", "list.mp4"))
    video.rename("take:1.mp4")
    assert whyworld.read("take:1.mp4").frames == 12


def test_limits_count_only_the_frames_that_are_kept(tmp_path, monkeypatch):
    video = film(tmp_path / "run.mp4")
    usage = shutil.disk_usage(tmp_path)._replace(free=6 * 16 * 24 * 3)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DataError, match="--size, --stride or --rows"):
        whyworld.read(video)
    assert whyworld.read(video, stride=3).frames == 4
    monkeypatch.setattr(limits, "MAX_CLIP_FRAMES", 10)
    with pytest.raises(DataError, match="more than 10 frames"):
        whyworld.read(video)


def test_a_missing_extra_names_the_command(tmp_path, monkeypatch):
    video = film(tmp_path / "run.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(DataError, match=r"pip install 'whyworld\[video\]'"):
        whyworld.read(video)
    with pytest.raises(OutputError, match=r"pip install 'whyworld\[video\]'"):
        write_video(video, numbered(), 10)
    assert whyworld.read(photograph(tmp_path / "frames"), size=12).frames == 12


@pytest.mark.parametrize(("shape", "rate"), [((16, 24, 3), 30), ((15, 21, 3), 0.5), ((9, 8, 1), 7)])
def test_a_written_video_reads_back(tmp_path, shape, rate):
    frames = numbered(12, *shape[:2])[..., : shape[2]] + np.uint8([100, 50, 0])[: shape[2]]
    write_video(tmp_path / "out.mp4", frames, rate)
    data = whyworld.read(tmp_path / "out.mp4")
    assert data.schema.step == pytest.approx(1 / rate)
    assert np.abs(data.episodes[0].observations.astype(int) - frames).max() <= 5


def test_a_failed_write_replaces_nothing(tmp_path, write):
    path = write(b"earlier", "out.mp4")
    with pytest.raises(OutputError, match="one shape"):
        write_video(path, [*numbered(), *numbered(1, 8, 8)], 10)
    assert [*tmp_path.iterdir()] == [path] and path.read_bytes() == b"earlier"


def test_a_transport_stream_may_start_between_key_frames_but_not_start_again(tmp_path):
    def keyed(stream):
        stream.options = {"g": "10", "sc_threshold": "0"}

    whole = film(tmp_path / "whole.ts", numbered(30), prepare=keyed).read_bytes()
    # A capture starts at any of the stream's packets of 188 bytes.
    (tmp_path / "late.ts").write_bytes(whole[188 * (len(whole) // 188 // 5) :])
    assert positions(whyworld.read(tmp_path / "late.ts")) == [*range(10, 30)]
    (tmp_path / "joined.ts").write_bytes(2 * whole)
    with pytest.raises(DataError, match=r"several recordings|damaged"):
        whyworld.read(tmp_path / "joined.ts")
