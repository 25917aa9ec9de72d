import subprocess
import sys

import numpy as np
import pytest

import whyworld
from whyworld.cli import main
from whyworld.core.errors import SettingError

gymnasium = pytest.importorskip("gymnasium")

OWN_MODULE = """
import gymnasium
from gymnasium import spaces

class Counter(gymnasium.Env):
    observation_space = spaces.Dict(count=spaces.Box(0, 99, (1,)), odd=spaces.Discrete(2))
    action_space = spaces.MultiBinary(2)
    spare, count = 1.0, 0

    def __init__(self, gain=1.0):
        self.gain, self._stride = gain, gain

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        return self.observe(), 0.0, False, False, {}

    def observe(self):
        return {"count": [self._stride * self.count], "odd": self.count % 2}

gymnasium.register("Counter-v0", Counter, disable_env_checker=True)
"""


def record(name, seed=0, **settings):
    settings = {"episodes": 2, "length": 12} | settings
    return whyworld.simulate(f"gym:{name}", seed=seed, settings=settings)


def test_each_pendulum_follows_its_own_law_under_the_action_in_its_row(tmp_path):
    path = str(tmp_path / "swing.npz")
    settings = ["--set=changes=g=20; m=2, l=1.5", "--set=episodes=1", "--set=length=8"]
    with pytest.raises(SystemExit, match="0"):
        main(["simulate", "gym:Pendulum-v1", "-o", path, *settings])
    data = whyworld.read(path)
    assert data.schema.observations == ("cos_angle", "sin_angle", "angular_velocity")
    assert data.schema.step == 0.05
    laws = {"undisturbed": (10, 1, 1), "g=20": (20, 1, 1), "m=2,l=1.5": (10, 2, 1.5)}
    assert [episode.environment for episode in data.episodes] == list(laws)
    for episode, (gravity, mass, rod) in zip(data.episodes, laws.values(), strict=True):
        _, sine, speed = episode.observations.T
        gain = 1.5 * gravity / rod * sine + 3 / (mass * rod**2) * episode.actions[:, 0]
        assert np.allclose(speed[1:], (speed + 0.05 * gain).clip(-8, 8)[:-1], atol=1e-5)


def test_episodes_depend_on_the_seed_and_not_on_the_other_environments():
    def last(**settings):
        return record("Pendulum-v1", changes={"g": 20}, **settings).episodes[-1].observations

    assert np.array_equal(last(), last(undisturbed=False))
    assert not np.array_equal(last(), last(seed=1))


def test_actions_are_held_and_length_outlasts_the_time_limit():
    (episode,) = record("Pendulum-v1", episodes=1, length=241, hold=4).episodes
    held = episode.actions[:-1].reshape(60, 4)
    assert (held == held[:, :1]).all() and len(np.unique(held)) == 60


def test_a_heavier_cart_is_slower_and_episodes_stop_where_the_pole_falls():
    data = record("CartPole-v1", changes="masscart=4", episodes=3, length=200)
    assert data.schema.actions == ("push_right",) and not data.notes
    assert len({len(episode) for episode in data.episodes}) > 1
    for episode in data.episodes:
        fallen = np.abs(episode.observations[:, 2]) > np.radians(12)
        assert fallen[-1] and not fallen[:-1].any()
        gain = np.diff(episode.observations[:, 1]) * (2 * episode.actions[:-1, 0] - 1)
        assert np.allclose(gain, 0.195 if episode.environment == "undisturbed" else 0.05, rtol=0.1)


def test_choices_are_one_hot_or_an_index():
    hot, index = (record("Acrobot-v1", discrete=how).episodes[0] for how in ("one-hot", "index"))
    assert np.array_equal(hot.actions, np.eye(3)[index.actions[:, 0].astype(int)])


def test_ragged_images_show_the_state_that_is_their_truth(tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("DISPLAY", raising=False)
    settings = {"observation": "images", "size": 32, "episodes": 3, "length": 40, "hold": 9}
    whyworld.simulate("gym:CartPole-v1", settings=settings, output=tmp_path / "film.npz")
    assert not capfd.readouterr().out
    states = record("CartPole-v1", episodes=3, length=40, hold=9).episodes
    assert len({len(episode) for episode in states}) > 1
    for filmed, state in zip(whyworld.read(tmp_path / "film.npz").episodes, states, strict=True):
        assert filmed.observations.shape == (len(state), 32, 32, 3)
        assert np.array_equal(filmed.truth["variables"], state.observations)
        assert (filmed.observations[:, 0, 0] == 255).all()
        pole = 255.0 - filmed.observations[-1, 14:19].mean(axis=(0, 2))
        lean = pole @ (np.arange(32) - 15.5) / pole.sum() - state.observations[-1, 0] * 32 / 4.8
        assert np.sign(lean) == np.sign(state.observations[-1, 2])


def test_an_environment_from_the_users_module(tmp_path, monkeypatch):
    (tmp_path / "own_counter.py").write_text(OWN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    name = "own_counter:Counter-v0"
    data = record(name, changes="gain=2,spare=5", undisturbed=False, length=3)
    assert data.episodes[0].observations.tolist() == [[0, 1, 0], [2, 0, 1], [4, 1, 0]]
    assert data.schema.step is None
    assert [note.split()[0] for note in data.notes if "no difference" in note] == ["spare=5"]
    with pytest.raises(SettingError, match="sets count anew"):
        record(name, changes="count=4")
    with pytest.raises(SettingError, match="does not render"):
        record(name, observation="images")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Pendulm-v1", {}, "Did you mean: `Pendulum`"),
        ("no_such_module:Thing-v0", {}, "No module named 'no_such_module'"),
        ("", {}, "gym:ID"),
        ("Pendulum-v1", {"changes": "gravity=3"}, "no parameter 'gravity'.*g=10, l=1, m=1"),
        ("Pendulum-v1", {"changes": "g=heavy"}, "not NAME=NUMBER"),
        ("Pendulum-v1", {"changes": "g=2;g=2.0"}, "named twice"),
        ("Pendulum-v1", {"changes": "m=0"}, "fails with m=0"),
        ("Pendulum-v1", {"changes": "dt=0.1"}, "different time steps"),
        ("Pendulum-v1", {"undisturbed": False}, "nothing to record"),
        ("Pendulum-v1", {"episodes": 10**9}, "Ask for fewer"),
    ],
)
def test_a_mistake_is_named(name, settings, message):
    with pytest.raises(SettingError, match=message):
        record(name, **settings)


def test_without_the_extra_it_is_listed_and_says_what_to_install(tmp_path):
    script = """
import sys
sys.modules["gymnasium"] = None
import whyworld.cli
print(whyworld.list())
assert "jax" not in sys.modules
whyworld.cli.main(["simulate", "gym:Pendulum-v1", "-o", sys.argv[1]])
"""
    command = [sys.executable, "-c", script, str(tmp_path / "none.npz")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "world gym:ID" in done.stdout
    assert done.returncode == 2 and "pip install 'whyworld[gym]'" in done.stderr


def test_a_mujoco_environment_leaves_no_log_behind(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (episode,) = record("HalfCheetah-v5", episodes=1, length=5).episodes
    assert episode.observations.shape == (5, 17)
    assert not any(tmp_path.iterdir()) and "WARNING" not in "".join(capfd.readouterr())
