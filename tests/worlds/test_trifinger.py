import sys

import numpy as np
import pytest
from scipy.special import logit

import whyworld
from whyworld.core.errors import SettingError

pytest.importorskip("mujoco")

from whyworld.worlds.trifinger import scene
from whyworld.worlds.trifinger.cameras import Cameras
from whyworld.worlds.trifinger.physics import Robot

SIZE = 32
SMALL = {"size": SIZE, "episodes": 2, "length": 250, "independent": 30, "triplets": 12}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("trifinger") / "world.npz"
    data = whyworld.simulate("trifinger", seed=1, settings=SMALL, output=path)
    with np.load(path) as file:
        return data, dict(file)


@pytest.fixture(scope="module")
def arrays(recorded):
    return recorded[1]


def test_the_file_and_the_result_carry_the_truth(recorded):
    data, arrays = recorded
    assert arrays["observations"].shape == (2, 250, SIZE, SIZE, 12)
    assert arrays["true_independent_observations"].shape == (30, SIZE, SIZE, 12)
    assert arrays["true_triplet_observations"].shape == (12, 3, SIZE, SIZE, 12)
    assert len(arrays["true_group_names"]) == len(set(arrays["true_groups"])) == 7
    kept = {f"true_{name}" for name in (*data.truth, *data.episodes[0].truth)}
    assert kept == {key for key in arrays if key.startswith("true_")}


def test_a_seed_fixes_the_episodes_whatever_else_is_asked_for(arrays):
    settings = SMALL | {"episodes": 1, "length": 20, "independent": 0, "triplets": 0}
    for seed in (1, 2):
        frames = whyworld.simulate("trifinger", seed=seed, settings=settings).episodes[0]
        assert np.array_equal(frames.observations, arrays["observations"][0, :20]) == (seed == 1)


def test_the_angles_after_a_step_trigger_the_frictions(arrays):
    after, before = np.split(arrays["actions"], 2, axis=-1)
    assert np.array_equal(after[:, :-1], before[:, 1:])
    second, third = after[..., 1::3], after[..., 2::3]
    triggers = [(third < -1.8).any(-1), (third > 1.8).any(-1), (second > 0.15).all(-1)]
    assert np.array_equal(arrays["true_interactions"][..., 3:6], np.stack(triggers, axis=-1))
    assert after.reshape(-1, 3).std(axis=0) == pytest.approx([0.34, 0.34, 0.9], rel=0.2)


def test_a_surface_drifts_until_a_touch_redraws_it(arrays):
    levels, touched = logit(arrays["true_variables"][..., :6]), arrays["true_interactions"][..., :6]
    surprises = levels[:, 1:] - 0.95 * levels[:, :-1]
    for surface in range(6):
        own, hit = surprises[..., surface], touched[..., surface] == 1
        assert 0.01 < hit.mean() < 0.2
        assert own[~hit].std() == pytest.approx(0.15, rel=0.15)
        assert own[hit].std() > 1


def test_the_cube_speeds_up_when_it_is_hit(arrays):
    gains, hit = np.diff(arrays["true_variables"][..., 9]), arrays["true_interactions"][..., 9] == 1
    assert gains[hit].mean() > 0.03 and gains[~hit].mean() < 0


def test_the_cube_slides_farther_on_a_brighter_floor():
    def slid(floor):
        robot, surfaces = Robot(), np.array([0, 0, 0, floor, 0, 0.0])
        robot.place_cube(0, 0, 0)
        robot._data.qpos[:9] = raised = np.tile([0, 1.0, 1.0], 3)
        robot._data.qvel[9] = 0.2
        for _ in range(3):
            robot.step(raised, surfaces)
        return robot.state(surfaces).cube[0, 0]

    assert slid(0.0) == pytest.approx(0.2**2 / (2 * 0.3 * 0.3 * 9.81), rel=0.2)
    assert slid(0.9) > 2 * slid(0.0)


def test_a_triplet_mixes_whole_variables_under_the_first_pose(arrays):
    first, second, mixed = np.moveaxis(arrays["true_triplet_variables"], 1, 0)
    mask, joints = arrays["true_triplet_mask"], arrays["true_triplet_joints"]
    assert np.array_equal(mixed, np.where(mask, second, first))
    assert (mask[:, 6:] == mask[:, 6:7]).all() and (np.ptp(mask, axis=1) == 1).all()
    assert np.array_equal(joints[:, 2], joints[:, 0])


def test_every_surface_shows_in_colour_and_only_the_cube_in_motion():
    robot = Robot()
    robot.place_cube(0.12, 0.5, 0.3)
    still = robot.state(np.full(6, 0.2))
    earlier = still.cube - np.outer([1, 0, 0, 0], [0.02, 0, 0])
    changed = [still._replace(surfaces=still.surfaces + 0.7 * one) for one in np.eye(6)]
    states = scene.HandState.stack([still, still._replace(earlier_cube=earlier), *changed])
    (frames,) = Cameras(SIZE).film(states)
    views = frames.reshape(-1, SIZE, SIZE, 3, 4).astype(int)
    colours, motion = views[..., :3], views[..., 3]
    assert (np.delete(motion, 1, axis=0) == 127).all()
    assert np.array_equal(colours[0], colours[1])
    changes = np.abs(colours[2:] - colours[0]).max(axis=(1, 2, 3))
    assert (changes > 20).astype(int).tolist() == [
        [0, 1, 0], [0, 0, 1], [1, 0, 0], [1, 1, 1], [1, 1, 1], [0, 1, 0]
    ]  # fmt: skip
    # The second camera looks along y, so the cube has moved to its right.
    moved = motion[1, :, :, 1] - 127
    assert np.nonzero(moved > 10)[1].mean() > np.nonzero(moved < -10)[1].mean() > SIZE / 2


def test_a_missing_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    for name in ("recording", "physics"):
        monkeypatch.delitem(sys.modules, f"whyworld.worlds.trifinger.{name}", raising=False)
    with pytest.raises(SettingError, match=r"pip install 'whyworld\[mujoco\]'"):
        whyworld.simulate("trifinger")


@pytest.mark.parametrize("settings", [{"episodes": 2000}, {"size": 256}])
def test_too_much_is_refused(settings):
    with pytest.raises(SettingError, match="Ask for fewer"):
        whyworld.simulate("trifinger", settings=settings)
