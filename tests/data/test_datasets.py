"""HDF5, Minari and LeRobot, on a system whose action shows in the very next frame."""

import io
import json
import shutil
import sys
from fractions import Fraction

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from PIL import Image
from rig import recording

import whyworld
from whyworld import DataError, SettingError
from whyworld.data import limits
from whyworld.data.options import ReadOptions
from whyworld.formats import reading

# Over ten, so that an order by spelling shows.
STEPS = [5, 7, 4, *[3] * 8]


def episodes():
    """Pushes, and the places before and after them. A frame's brightness is its first place."""
    for number, steps in enumerate(STEPS):
        pushes = np.random.default_rng(number).integers(8, 25, (steps, 2)).astype(np.float32)
        places = np.cumsum([[number, 0], *pushes], axis=0, dtype=np.float32)
        frames = np.tile(places[:, 0, None, None, None], (1, 32, 48, 3)).astype(np.uint8)
        yield places, pushes, frames


def assert_actions_lead(data, frames_over_steps):
    assert [len(one) - frames_over_steps for one in data.episodes] == STEPS
    for number, one in enumerate(data.episodes):
        if data.schema.image:
            seen = one.observations.mean(axis=(1, 2, 3))
            np.testing.assert_allclose(np.diff(seen), one.actions[:-1, 0], atol=2.5)
            assert abs(seen[0] - number) < 2
        else:
            np.testing.assert_array_equal(np.diff(one.observations, axis=0), one.actions[:-1])
            assert one.observations[0, 0] == number


def save(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        for key, values in arrays.items():
            file[key] = values
    return path


def d4rl(path, *without, filmed=False):
    places, pushes, frames = zip(*episodes(), strict=True)
    ends = np.concatenate([np.arange(steps) == steps - 1 for steps in STEPS])
    first = np.arange(len(ends)) < STEPS[0]
    arrays = {
        "observations": np.concatenate([one[:-1] for one in (frames if filmed else places)]),
        "next_observations": np.concatenate([one[1:] for one in places]),
        "actions": np.concatenate(pushes),
        "rewards": np.ones((len(ends), 1)),
        "terminals": ends & first,
        "timeouts": ends & ~first,
        "infos/goal": first.astype(int),
        "metadata/algorithm": "SAC",
        "metadata/policy/bias": np.zeros(len(ends)),
    }
    return save(path, {key: arrays[key] for key in arrays if key not in without})


def robomimic(path, later=True):
    arrays = {"mask/valid": np.array(["demo_1"], "S")}
    for number, (places, pushes, frames) in enumerate(episodes()):
        seen = {"eef": places, "front": frames, "wrist": 255 - frames}
        demo = {"actions": pushes, "dones": np.ones(len(pushes), int), "states": pushes[:, :0]}
        demo |= {f"obs/{key}": values[:-1] for key, values in seen.items()}
        demo |= {f"next_obs/{key}": values[1:] for key, values in seen.items() if later}
        arrays |= {f"data/demo_{number}/{key}": values for key, values in demo.items()}
    with h5py.File(save(path, arrays), "a") as file:
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
    return path


def minari(root, storage, seen, done, parts, **settings):
    root.mkdir(parents=True)
    store = MinariStorage.new(root / "data", seen, done, data_format=storage, **settings)
    store.update_episodes(
        EpisodeBuffer(
            observations=observations,
            actions=actions,
            rewards=[1.0] * steps,
            terminations=[False] * steps,
            truncations=[False] * (steps - 1) + [True],
        )
        for steps, (observations, actions) in zip(STEPS, parts, strict=False)
    )
    return root


def minari_rig(root, storage="hdf5", **settings):
    box = spaces.Box(-np.inf, np.inf, (2,))
    seen = spaces.Dict(eef=box, front=spaces.Box(0, 255, (32, 48, 3), np.uint8))
    parts = [({"eef": places, "front": frames}, pushes) for places, pushes, frames in episodes()]
    return minari(root, storage, seen, box, parts, **settings)


def film(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, options={"g": "4", "crf": "5"})
        stream.height, stream.width = frames.shape[1:3]
        for at, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            picture.pts, picture.time_base = at, Fraction(1, 30)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def png(frame):
    Image.fromarray(frame).save(content := io.BytesIO(), "PNG")
    return {"bytes": content.getvalue(), "path": None}


def lerobot(root, version=3, state="observation.state", action="action", **changes):
    joints = {"dtype": "float32", "shape": [2], "names": ["pan", "lift"]}
    features = {
        state: joints,
        action: joints | {"names": {"motors": ["pan", "lift"]}},
        "observation.images.top": {"dtype": "video", "shape": [32, 48, 3]},
        "observation.images.side": {"dtype": "image", "shape": [3, 32, 48]},
        "timestamp": {"dtype": "float32", "shape": [1]},
        "episode_index": {"dtype": "int64", "shape": [1]},
    }
    name = "file-{file_index:03d}" if version == 3 else "episode_{episode_index:06d}"
    chunk = "chunk-{chunk_index:03d}" if version == 3 else "chunk-{episode_chunk:03d}"
    info = {"codebase_version": {2: "v2.1", 3: "v3.0"}[version], "fps": 30, "features": features}
    info |= {"chunks_size": 8, "total_episodes": len(STEPS)}
    info |= {"data_path": f"data/{chunk}/{name}.parquet"}
    info |= {"video_path": f"videos/{{video_key}}/{chunk}/{name}.mp4"}
    tables, videos, entries, top = {}, {}, [], "observation.images.top"
    for number, (places, pushes, frames) in enumerate(episodes()):
        fields = {"episode_index": number, "episode_chunk": number // 8, "chunk_index": 0}
        columns = {state: [*places[:-1]], action: [*pushes]}
        columns["observation.images.side"] = [*map(png, frames[:-1])]
        columns["timestamp"] = np.arange(len(pushes), dtype=np.float32) / 30
        columns["episode_index"] = [number] * len(pushes)
        table = info["data_path"].format(**fields, file_index=number // 4)
        tables.setdefault(table, []).append(pa.table(columns))
        video = info["video_path"].format(**fields, file_index=number // 6, video_key=top)
        entries.append({"episode_index": number, "length": len(pushes)})
        if version == 3:
            entries[-1] |= {"data/chunk_index": 0, "data/file_index": number // 4}
            entries[-1] |= {f"videos/{top}/chunk_index": 0, f"videos/{top}/file_index": number // 6}
            entries[-1][f"videos/{top}/from_timestamp"] = len(videos.get(video, [])) / 30
        videos.setdefault(video, []).extend(frames[:-1])
    tables["meta/episodes/chunk-000/file-000.parquet"] = [pa.Table.from_pylist(entries)]
    for path, parts in tables.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.concat_tables(parts), root / path)
    for path, frames in videos.items():
        film(root / path, np.array(frames))
    if version == 2:
        shutil.rmtree(root / "meta/episodes")
        (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, entries)))
    (root / "meta/info.json").write_text(json.dumps(info | changes))
    return root


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("without", "extra"), [((), 1), (("timeouts",), 1), (("next_observations",), 0)]
)
def test_d4rl(tmp_path, without, extra):
    data = whyworld.read(d4rl(tmp_path / "normal/set.hdf5", *without))
    assert_actions_lead(data, extra)
    assert data.schema.observations == ("observations.0", "observations.1")
    assert data.schema.environments == ("normal",)


def test_d4rl_with_frames(tmp_path):
    assert_actions_lead(whyworld.read(d4rl(tmp_path / "a.h5", "next_observations", filmed=True)), 0)


def test_d4rl_ends_episodes_by_the_flag_that_is_named_and_keeps_the_tail(tmp_path):
    path = d4rl(tmp_path / "set.hdf5", "next_observations")
    data = whyworld.read(path, episode="terminals")
    assert [*map(len, data.episodes)] == [5, sum(STEPS) - 5]
    assert len(reading.read(path, like=data.schema)) == 2
    data = whyworld.read(d4rl(tmp_path / "bare.hdf5", "next_observations", "timeouts"))
    assert "With no `timeouts`" in " ".join(data.notes)


def test_the_column_options_apply_to_a_data_set(tmp_path):
    path = d4rl(tmp_path / "set.hdf5")
    data = whyworld.read(
        path,
        observations="x,actions.1",
        rename={"observations.0": "x", "actions.0": "push"},
        environment="infos.goal",
        rows="4:",
        where="x > 0",
        stride=2,
    )
    assert (data.schema.observations, data.schema.actions) == (("x", "actions.1"), ("push",))
    assert [one.rows.tolist() for one in data.episodes] == [[4], [4, 6], [4]]
    assert [one.environment for one in data.episodes] == ["1", "0", "0"]
    assert len(reading.read(path, like=data.schema)) == len(STEPS)
    assert [*map(len, whyworld.read(path, where="episode < 2").episodes)] == [6, 8]
    assert len(whyworld.read(path, environment="episode").schema.environments) == len(STEPS)
    with pytest.raises(DataError, match=r"longest episode .* only 8 rows"):
        whyworld.read(path, rows="8:")


def test_a_model_of_unnamed_arrays_takes_the_columns_in_order(tmp_path):
    like = whyworld.read({"observations": np.eye(2), "actions": np.eye(2)}).schema
    assert_actions_lead(reading.read(d4rl(tmp_path / "set.h5"), like=like), 1)


@pytest.mark.parametrize("later", [True, False])
def test_robomimic(tmp_path, later):
    path = robomimic(tmp_path / "lift.hdf5", later)
    data = whyworld.read(path)
    assert_actions_lead(data, later)
    assert (data.schema.observations, data.schema.step) == (("obs.eef.0", "obs.eef.1"), 0.05)
    assert "obs.front, obs.wrist" in " ".join(data.notes)
    assert_actions_lead(whyworld.read(path, observations="obs.front"), later)
    assert [*map(len, whyworld.read(path, where="mask.valid == 1").episodes)] == [7 + later]


def test_a_model_remembers_its_camera(tmp_path):
    path = robomimic(tmp_path / "lift.hdf5")
    like = whyworld.read(whyworld.read(path, observations="*wrist", size=12)).schema
    (_, later, *_) = reading.read(path, ReadOptions(rows="2:"), like=like).episodes
    frames = [*episodes()][1][2]
    np.testing.assert_array_equal(later.observations, 255 - frames[2:, :8, :12])
    with pytest.raises(SettingError, match="columns and one camera at most"):
        whyworld.read(path, observations="obs.front,obs.wrist")
    both = whyworld.read(path, observations="obs.front,obs.eef").episodes[1]
    assert both.observations.ndim == 4 and len(both.measurements) == len(frames)


def test_hdf5_that_is_cut_foreign_uneven_or_huge_is_refused(tmp_path, write):
    cut(d4rl(tmp_path / "cut.h5"))
    write("x\n1\n", "text.h5")
    save(tmp_path / "weights.h5", {"layers/0": [1.0]})
    save(d4rl(tmp_path / "short.h5", "actions"), {"actions": np.zeros((3, 2))})
    save(robomimic(tmp_path / "demos.h5"), {"data/demo_11/obs/eef": np.zeros((3, 5))})
    with h5py.File(d4rl(tmp_path / "huge.h5"), "a") as file:
        file.create_dataset("infos/all", (limits.MAX_ARRAY_BYTES // 500, 100), "f4", chunks=True)
    for name, message in [
        ("cut", "damaged, cut short"),
        ("text", "of another kind"),
        ("weights", "holds layers, which is neither D4RL's"),
        ("short", r"actions \(3, 2\)"),
        ("demos", "`actions` of demo_11 is missing"),
        ("huge", "once unpacked"),
    ]:
        with pytest.raises(DataError, match=message):
            whyworld.read(tmp_path / f"{name}.h5")


@pytest.mark.parametrize("how", ["link", "storage", "virtual"])
def test_hdf5_never_reads_another_file(tmp_path, how):
    other = str(d4rl(tmp_path / "other.h5"))
    with h5py.File(d4rl(tmp_path / "runs/set.h5", "actions"), "a") as file:
        shape = (sum(STEPS), 2)
        if how == "link":
            file["actions"] = h5py.ExternalLink(other, "actions")
        elif how == "storage":
            file.create_dataset("actions", shape, "u1", external=[(other, 0, 1000)])
        else:
            layout = h5py.VirtualLayout(shape, "f4")
            layout[:] = h5py.VirtualSource(other, "actions", shape)
            file.create_virtual_dataset("actions", layout)
    with pytest.raises(DataError, match="`actions` refers to another file"):
        whyworld.read(tmp_path / "runs")


@pytest.mark.parametrize(
    ("storage", "jpeg"), [("hdf5", True), ("hdf5", False), ("arrow", True), ("parquet", False)]
)
def test_minari(tmp_path, storage, jpeg):
    root = minari_rig(tmp_path / "push/expert-v0", storage, jpeg_encoding=jpeg)
    data = whyworld.read(tmp_path)
    assert_actions_lead(data, 1)
    assert data.schema.environments == ("expert-v0",)
    assert all(one.actions[-1].all() for one in data.episodes), "the padding is no action"
    assert_actions_lead(whyworld.read(root / "data", observations="observations.front"), 1)


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minari_gives_each_choice_a_column(tmp_path, storage):
    seen = spaces.Tuple([spaces.Discrete(2, start=4), spaces.MultiDiscrete([2, 3])])
    parts = [((np.array([4, 5] * 3), np.array([[1, 2]] * 6)), np.array([-1, 0, 1, 1, -1]))]
    data = whyworld.read(
        minari(tmp_path / "v0", storage, seen, spaces.Discrete(3, start=-1), parts)
    )
    assert data.schema.actions == ("actions.is_-1", "actions.is_0", "actions.is_1")
    assert data.episodes[0].actions.argmax(axis=1).tolist() == [0, 1, 2, 2, 0, 0]
    assert data.episodes[0].observations[:2].tolist() == [[0, 1, 0, 0, 1], [1, 1, 0, 0, 1]]


def test_minari_with_a_part_cut_or_missing_is_refused(tmp_path):
    root = minari_rig(tmp_path / "v0", "arrow")
    shutil.rmtree(root / "data/4")
    with pytest.raises(DataError, match="should have 11 episodes, but has 10"):
        whyworld.read(root)
    for part in ("2/part-0.arrow", "metadata.json"):
        cut(root / "data" / part)
        with pytest.raises(DataError, match=f"{part} cannot be read.*cut short"):
            whyworld.read(root)


@pytest.mark.parametrize("version", [2, 3])
def test_lerobot(tmp_path, version):
    root = lerobot(tmp_path / "me/pick", version)
    data = whyworld.read(tmp_path)
    assert_actions_lead(data, 0)
    assert data.schema.observations == ("observation.state.pan", "observation.state.lift")
    assert data.schema.actions == ("action.pan", "action.lift")
    assert (data.schema.step, data.schema.environments) == (pytest.approx(1 / 30), ("pick",))
    for camera in ("top", "side"):
        assert_actions_lead(whyworld.read(root, observations=f"observation.images.{camera}"), 0)


def test_lerobot_may_list_an_episode_twice(tmp_path):
    index = lerobot(tmp_path, 2) / "meta/episodes.jsonl"
    index.write_text(f"{index.read_text()}\n{index.read_text().splitlines()[-1]}")
    assert_actions_lead(whyworld.read(tmp_path), 0)


def test_hdf5_with_an_unknown_filter(tmp_path):
    with h5py.File(d4rl(tmp_path / "set.h5", "actions"), "a") as file:
        shape, unknown = (sum(STEPS), 2), {"compression": 32_999, "allow_unknown_filter": True}
        actions = file.create_dataset("actions", shape, "f4", chunks=shape, **unknown)
        actions.id.write_direct_chunk((0, 0), b"packed")
    with pytest.raises(DataError, match="compressed by a plug-in"):
        whyworld.read(tmp_path / "set.h5")


def test_lerobot_with_a_part_cut_or_missing_is_refused(tmp_path):
    root = lerobot(tmp_path / "pick")
    film(root / "videos/observation.images.top/chunk-000/file-001.mp4", next(episodes())[2])
    with pytest.raises(DataError, match=r"file-001.mp4 .* no frame at 0.2 s"):
        whyworld.read(root, observations="*.top")
    (root / "data/chunk-000/file-002.parquet").unlink()
    with pytest.raises(DataError, match=r"file-002.parquet is missing"):
        whyworld.read(root)
    for part in ("data/chunk-000/file-000.parquet", "meta/info.json"):
        cut(root / part)
        with pytest.raises(DataError, match="damaged"):
            whyworld.read(root)


def test_lerobot_stays_inside_its_folder_or_the_store_of_a_cache(tmp_path):
    root, table = lerobot(tmp_path / "pick"), "data/chunk-000/file-000.parquet"
    info, store = json.loads((root / "meta/info.json").read_text()), tmp_path / "blobs"
    store.mkdir()
    (root / table).symlink_to((root / table).rename(store / "table"))
    for path in ("../blobs/table", str(store / "table"), table):
        (root / "meta/info.json").write_text(json.dumps(info | {"data_path": path}))
        with pytest.raises(DataError, match="leads out of"):
            whyworld.read(root)
    (store / "info").write_text(json.dumps(info))
    (root / "meta/info.json").unlink()
    (root / "meta/info.json").symlink_to(store / "info")
    assert_actions_lead(whyworld.read(root), 0)


@pytest.mark.parametrize(
    ("make", "module", "extra"),
    [(d4rl, "h5py", "hdf5"), (minari_rig, "h5py", "minari")],
)
def test_a_missing_extra_names_the_command(tmp_path, monkeypatch, make, module, extra):
    path = make(tmp_path / "set.h5")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=rf"pip install 'whyworld\[{extra}\]'"):
        whyworld.read(path)


def test_a_model_of_text_diagnoses_a_data_set(tmp_path, model):
    run = recording(8, stiffness=4)
    arrays = {"observations": run[["position", "speed"]], "actions": run[["push"]]}
    path = save(tmp_path / "today.h5", arrays | {"terminals": np.zeros(len(run), bool)})
    roles = {"observations": "observations", "actions": "actions"}
    ours, theirs = model.diagnose(path, **roles).to_dict(), model.diagnose(run).to_dict()
    assert ours["verdict"] == "changed" and ours["mechanisms"] == theirs["mechanisms"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([["pan", "lift"]], ("pan", "lift")),
        ({"arm": ["pan"], "hand": ["grip"]}, ("pan", "grip")),
        ({"left": ["pan"], "right": ["pan"]}, ("left.pan", "right.pan")),
        ({"lift": 1, "pan": 0}, ("pan", "lift")),
        (["state"], ("0", "1")),
    ],
)
def test_lerobot_with_plain_features_and_nested_names(tmp_path, names, expected):
    root = lerobot(tmp_path / "pick", state="state", action="actions")
    info = json.loads((root / "meta/info.json").read_text())
    info["features"]["state"]["names"] = names
    (root / "meta/info.json").write_text(json.dumps(info))
    data = whyworld.read(root)
    assert_actions_lead(data, 0)
    assert data.schema.observations == tuple(f"state.{name}" for name in expected)
    assert data.schema.actions == ("actions.pan", "actions.lift")
