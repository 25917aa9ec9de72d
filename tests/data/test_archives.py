"""BISCUIT's archives, written here in their layouts.

In each world a frame shows the action that led into it, so reading one row off fails.
"""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from whyworld.core.errors import DataError
from whyworld.data.spool import is_mapped
from whyworld.formats.arrays.format import to_arrays
from whyworld.formats.reading import read

FRAMES = 12
SEEDS = {"train": 0, "val": 1, "test": 2}


def save(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **arrays)


def rewrite(path, **changes):
    with np.load(path) as file:
        arrays = dict(file) | changes
    save(path, **{key: values for key, values in arrays.items() if values is not None})


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def showing(values, *frame):
    """Frames that are filled with one value from 0 to 1 each."""
    shade = np.rint(255 * values).astype(np.uint8)
    return np.broadcast_to(shade.reshape(*shade.shape, *[1] * len(frame)), (*shade.shape, *frame))


def shown(frames):
    return frames[..., 0, 0, 0] / 255


def assert_close(one, other):
    np.testing.assert_allclose(one, other, atol=0.005)


def assert_touched_where_changed(episode):
    touched = episode.truth["interactions"]
    assert 0 < touched.mean() < 1 and not touched[-1].any()
    np.testing.assert_array_equal(touched[:-1], np.diff(episode.truth["variables"], axis=0) != 0)


def redrawn(random, touched):
    """Values that change exactly in the frames that are marked."""
    values = random.random(touched.shape)
    for frame in range(1, len(values)):
        values[frame] = np.where(touched[frame], values[frame], values[frame - 1])
    return values


@pytest.fixture
def voronoi(tmp_path):
    root = tmp_path / "first"
    for split, seed in SEEDS.items():
        random = np.random.default_rng(seed)
        actions = random.uniform(-0.25, 1.25, (FRAMES, 2)).astype(np.float32)
        touched = random.random((FRAMES, 3)) < 0.4
        save(
            root / f"{split}.npz",
            images=showing((actions[:, 0] + 0.25) / 1.5, 8, 8, 3),
            latents=redrawn(random, touched),
            targets=touched[1:].astype(np.float32),
            actions=actions,
            keys=["c0", "c1", "c2"],
        )
        for ending, axes in {"indep": (5 + seed,), "triplets": (2 + seed, 3)}.items():
            latents = random.random((*axes, 3))
            if split != "train":
                images, targets = showing(latents[..., 0], 8, 8, 3), np.ones((axes[0], 3), np.uint8)
                save(
                    root / f"{split}_{ending}.npz", images=images, latents=latents, targets=targets
                )
    graph = [[0, 1, 0], [0, 0, 0], [0, 0, 1]]
    (root / "settings.json").write_text(json.dumps({"temporal_causal_graph": graph}))
    return root


def test_voronoi(voronoi):
    data = read(voronoi)
    (episode,), truth = data.episodes, data.truth
    assert episode.file.endswith("train.npz") and "test.npz" in data.notes[0]
    assert data.schema.image == (8, 8, 3) and is_mapped(episode.observations)
    assert_close((episode.actions[:-1, 0] + 1) / 2, shown(episode.observations[1:]))
    assert_touched_where_changed(episode)
    assert np.argwhere(truth["edges"]).tolist() == [[1, 0], [2, 2]]
    assert truth["names"].tolist() == ["c0", "c1", "c2"]
    assert truth["triplet_mask"].shape == (4, 3)
    for kind in ("independent", "triplet"):
        assert_close(shown(truth[f"{kind}_observations"]), truth[f"{kind}_variables"][..., 0])
    np.testing.assert_equal(to_arrays(read(to_arrays(data))), to_arrays(data))


def test_a_split_takes_its_own_truth_and_the_same_environment(voronoi, monkeypatch):
    monkeypatch.chdir(voronoi)
    for path, count in {".": 7, "val.npz": 6, "test.npz": 7, "..": 7}.items():
        data = read(path)
        assert len(data) == 1 and len(data.truth["independent_variables"]) == count
        assert data.schema.environments == ("first",)
    (voronoi / "val.npz").rename("other.npz")
    assert sorted(read("other.npz").truth) == ["edges", "groups", "kinds", "names"]
    (voronoi / "train.npz").unlink()
    assert read(voronoi).episodes[0].file.endswith("test.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": None}, "lacks actions"),
        ({"images": None}, "lacks images"),
        ({"targets": np.zeros((FRAMES, 3))}, r"`targets`.*\(11, 3\)"),
        ({"images": np.zeros((5, 8, 8, 3), np.uint8)}, r"`images`.*\(12, any"),
        ({"latents": np.float32(1)}, "`latents`"),
        ({"keys": np.array([{}, {}, {}])}, "Python objects"),
    ],
)
def test_incomplete_voronoi(voronoi, changes, message):
    rewrite(voronoi / "train.npz", **changes)
    with pytest.raises(DataError, match=message):
        read(voronoi)


def test_damaged_truth_is_noted_and_damaged_episodes_are_refused(voronoi):
    cut_short(voronoi / "test_indep.npz")
    (voronoi / "settings.json").write_text("{")
    data = read(voronoi)
    assert "triplet_mask" in data.truth and not {"edges", "independent_variables"} & {*data.truth}
    assert sum("left out" in note for note in data.notes) == 2
    for name in ("val_indep.npz", "val_triplets.npz"):
        with pytest.raises(DataError, match="not episodes"):
            read(voronoi / name)
    cut_short(voronoi / "train.npz")
    with pytest.raises(DataError, match=r"train\.npz is damaged"):
        read(voronoi)


def test_the_array_format_is_never_taken_for_an_archive(tmp_path):
    values = np.random.default_rng(0).random((9, 2))
    for name in ("train.npz", "test.npz", "val/observations.npz", "val/a_encodings.npz"):
        save(tmp_path / name, observations=values, images=values, latents=values, frames=values)
    assert len(read(tmp_path)) == 4


COLOURS = ["robot0_color", "robot1_color", "robot2_color", "floor_color", "stage_color"]
COLOURS += ["object_color"]
CUBE = ["object_position_dist", "object_position_angle", "object_orientation_angle"]
CUBE += ["object_velocity"]
CUBE_SCALE = np.array([1] * 6 + [0.2, 1, 1, 1])


def simulator_record(variables):
    *f, distance, bearing, turn, speed = np.moveaxis(variables, -1, 0)

    def vector(*parts):
        return np.stack(np.broadcast_arrays(*parts), axis=-1)

    return {
        "robot_finger_60_link_3/color": vector(0.6, f[0], 0),
        "robot_finger_120_link_3/color": vector(0, 0.6, f[1]),
        "robot_finger_300_link_3/color": vector(f[2], 0, 0.6),
        "floor_color": 0.1 + f[3][..., None] * [0.45, 0.45, 0.9],
        "stage_color": vector(*[(1 + f[4]) / 2] * 3),
        "tool_block/color": vector(0.5, f[5], 0.5),
        "tool_block/cylindrical_position": vector(distance, bearing, 0.03),
        "tool_block/orientation": vector(0, 0, np.sin(turn / 8), np.cos(turn / 8)),
        "tool_block/linear_velocity": vector(0.6 * speed, 0.8 * speed, 0),
        "unread": np.array([{}]),
    }


def robot_episode(seed):
    random = np.random.default_rng(seed)
    touched = (random.random((FRAMES, 7)) < 0.4)[:, [0, 1, 2, 3, 4, 5, 6, 6, 6, 6]]
    return random.random((FRAMES, 9)), touched, redrawn(random, touched) * CUBE_SCALE


def save_robot(folder, joints, touched, variables):
    save(folder / "optimized_images.npz", imgs=showing(joints[..., 0], 12, 8, 8))
    save(folder / "step_infos.npz", joint_positions=joints, **simulator_record(variables))
    columns = np.moveaxis(touched[..., :7], -1, 0).astype(np.uint8)
    save(folder / "interventions.npz", **dict(zip([*COLOURS, "object_pos"], columns, strict=True)))


@pytest.fixture
def causal_world(tmp_path):
    root, episodes = tmp_path / "second", [robot_episode(seed) for seed in range(2)]
    for number, episode in enumerate(episodes):
        save_robot(root / f"train/seq_{number:04}", *episode)
    save_robot(root / "test", *map(np.stack, zip(*episodes, strict=True)))
    variables = episodes[0][2]
    save(root / "test_indep/causal_vars.npz", **dict(zip(COLOURS + CUBE, variables.T, strict=True)))
    save(root / "test_indep/optimized_images.npz", imgs=showing(variables[:, 0], 12, 8, 8))
    triplets = np.resize(variables, (8, 3, 10))
    save(root / "test_triplets/infos.npz", **simulator_record(triplets))
    save(root / "test_triplets/optimized_images.npz", imgs=showing(triplets[..., 0], 12, 8, 8))
    save(root / "test_triplets/triplet_masks.npz", mask=np.eye(8, dtype=np.uint8))
    return root


@pytest.mark.parametrize(
    ("path", "count"),
    [("", 2), ("train", 2), ("test", 2), ("train/seq_0000", 1), ("test/step_infos.npz", 2)],
)
def test_causal_world(causal_world, path, count):
    data = read(causal_world / path)
    assert (len(data), data.schema.image, data.schema.reference) == (count, (8, 8, 12), "second")
    for seed, episode in enumerate(data.episodes):
        joints, _, variables = robot_episode(seed)
        assert_close(episode.actions[:-1, 0], shown(episode.observations[1:]))
        assert_close(episode.actions[:-1], np.hstack([joints[1:], joints[:-1]]))
        assert_close(episode.truth["variables"], variables)
        assert_touched_where_changed(episode)
    truth = data.truth
    assert_close(truth["independent_variables"], robot_episode(0)[2])
    for kind in ("independent", "triplet"):
        assert_close(shown(truth[f"{kind}_observations"]), truth[f"{kind}_variables"][..., 0])
    mixed = [truth["names"][row == 1].tolist() for row in truth["triplet_mask"]]
    assert mixed[:3] == [[], ["stage_color"], ["floor_color"]]
    assert mixed[3:] == [*([name] for name in COLOURS[:3]), ["object_color"], CUBE]
    assert truth["names"][truth["kinds"] == "angle"].tolist() == CUBE[1:3]
    assert truth["names"][truth["groups"] == 6].tolist() == CUBE


def test_causal_world_from_its_full_renderings(causal_world):
    folder = causal_world / "train/seq_0000"
    (folder / "optimized_images.npz").unlink()
    colour = np.zeros((FRAMES, 3, 16, 16, 3), np.uint8)
    motion = np.zeros((FRAMES, 3, 16, 16, 1), np.int32)
    colour[5, 1, 2, 6:8, 2], motion[5, 2, 2:4, 6:8] = 200, -255
    save(folder / "observations.npz", obs=colour)
    with pytest.raises(DataError, match=r"diff_frames\.npz is missing"):
        read(folder)
    save(folder / "diff_frames.npz", diff=motion)
    expected = np.tile([0, 0, 0, 127], (FRAMES, 8, 8, 3))
    expected[5, 1, 3, [6, 11]] = 100, 0
    np.testing.assert_array_equal(read(causal_world).episodes[0].observations, expected)


def test_incomplete_causal_world(causal_world):
    folder = causal_world / "train/seq_0001"
    with pytest.raises(DataError, match="not episodes"):
        read(causal_world / "test_indep")
    (folder / "interventions.npz").unlink()
    (causal_world / "test_triplets/infos.npz").unlink()
    data = read(folder)
    assert "interactions" not in data.episodes[0].truth and "triplet_mask" not in data.truth
    for damage, message in [
        (lambda path: rewrite(path, imgs=np.zeros((5, 12, 8, 8), np.uint8)), "shape"),
        (cut_short, "is damaged"),
        (lambda path: path.unlink(), "is missing"),
    ]:
        damage(folder / "optimized_images.npz")
        with pytest.raises(DataError, match=message):
            read(causal_world)


KITCHEN = ["Cabinet_47_open", "Egg_af_broken", "Egg_af_center_x", "Egg_af_pickedup"]
KITCHEN += ["Microwave_d8_on", "Microwave_d8_open"]


@pytest.fixture
def ithor(tmp_path):
    root = tmp_path / "third"
    for split, count in {"train": 3, "test": 1, "test_indep": 2}.items():
        for seed in range(count):
            random = np.random.default_rng([seed, count])
            actions = random.random((FRAMES, 2), np.float32)
            touched = (random.random((FRAMES, 4)) < 0.4)[:, [0, 1, 1, 1, 2, 3]]
            actions[0], touched[0] = 0, False
            latents, stem = redrawn(random, touched), root / split / f"{split}_seq_{seed}"
            values = latents[:, 0] if split == "test_indep" else actions[:, 0]
            save(
                stem.with_suffix(".npz"),
                frames=showing(values, *((8, 6, 3) if seed == 1 else (3, 8, 6))),
                actions=actions,
                latents=latents,
                targets=touched * np.array([1, 0, 1, 1, 1, 1], np.uint8),
                causal_keys=KITCHEN,
                segm_Egg=np.array([{}]),
            )
            save(stem.with_name(f"{stem.name}_encodings.npz"), encodings=latents)
            stem.with_name(f"{stem.name}_infos.json").write_text("{}")
    return root


def test_ithor(ithor):
    data, truth = read(ithor), read(ithor).truth
    assert (len(data), data.schema.image, len(data.notes)) == (3, (8, 6, 3), 2)
    for episode in data.episodes:
        assert_close((episode.actions[:-1, 0] + 1) / 2, shown(episode.observations[1:]))
        assert_touched_where_changed(episode)
    assert truth["groups"].tolist() == [0, 1, 1, 1, 2, 3]
    assert truth["names"][truth["kinds"] != "categorical"].tolist() == ["Egg_af_center_x"]
    assert truth["independent_observations"].shape == (2 * FRAMES, 8, 6, 3)
    assert_close(shown(truth["independent_observations"]), truth["independent_variables"][:, 0])
    np.testing.assert_equal(to_arrays(read(sorted(ithor.glob("train/*")))), to_arrays(data))
    assert read(ithor / "test/test_seq_0.npz").schema == data.schema


def test_incomplete_ithor(ithor):
    first, second, third = (ithor / f"train/train_seq_{seed}.npz" for seed in range(3))
    changed = {"actions": np.full((FRAMES, 2), np.nan), "latents": np.zeros((FRAMES, 6))}
    save(first, causal_keys=KITCHEN, **changed)
    changed["actions"] = np.zeros((FRAMES, 2))
    save(second, causal_keys=KITCHEN, frames=showing(np.zeros(FRAMES), 3, 8, 6), **changed)
    cut_short(ithor / "test_indep/test_indep_seq_1.npz")
    data = read(ithor)
    assert ["interactions" in episode.truth for episode in data.episodes] == [False, True]
    assert "NaN actions were skipped: 1" in " ".join(data.notes)
    assert "independent_variables" not in data.truth
    with pytest.raises(DataError, match=r"No episode is left.*NaN actions"):
        read(first)
    cut_short(third)
    with pytest.raises(DataError, match=r"seq_2\.npz is damaged"):
        read(ithor)


def test_a_folder_that_would_fill_the_disk_is_refused_at_once(ithor, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4000))
    assert len(read(ithor / "train/train_seq_0.npz")) == 1
    with pytest.raises(DataError, match="TMPDIR"):
        read(ithor)
