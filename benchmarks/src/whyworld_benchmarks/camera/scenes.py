"""The scenes that the camera is tried on: clips to fit, healthy ones and faulty ones."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import whyworld
from whyworld.data.trajectories import Trajectories
from whyworld.worlds.gym.camera import RENDER_MODE, photograph
from whyworld_benchmarks.suite import Trial

_HEALTHY, _FAULTY = 20, 5
_STREAM = 1_000_000
_SWING_CLIP = 60
_FROM_ABOVE = {"distance": 0.62, "elevation": -90.0, "lookat": np.zeros(3)}


class Scene(NamedTuple):
    training: Trajectories
    healthy: Trajectories
    faulty: Trajectories | None = None


def swing(path: Path, trial: Trial) -> Scene:
    """One real video. Its first half is fitted, and each later second is a healthy clip."""
    data = whyworld.read(path)
    (whole,) = data.episodes
    half = len(whole) // 2
    starts = range(half, len(whole) - _SWING_CLIP + 1, _SWING_CLIP)
    clips = tuple(whole.cut(start, start + _SWING_CLIP) for start in starts)
    return Scene(replace(data, episodes=(whole.cut(0, half),)), replace(data, episodes=clips))


def particles(trial: Trial) -> Scene:
    """The fault is the first intervention of the paper's table."""

    def film(stream: int, episodes: int, intervention: int) -> Trajectories:
        settings = {"observation": "images", "episodes": episodes, "interventions": intervention}
        return trial.simulate("particles", trial.seed + stream * _STREAM, **settings)

    return Scene(film(0, 100, 0), film(1, _HEALTHY, 0), film(2, _FAULTY, 1))


def kitchen(trial: Trial) -> Scene:
    training, healthy = (
        trial.simulate(
            "kitchen", trial.seed + stream * _STREAM, episodes=n, independent=0, triplets=0
        )
        for stream, n in enumerate((150, _HEALTHY))
    )
    return Scene(training, healthy)


def reacher(trial: Trial) -> Scene:
    """Gymnasium's arm from above, at 64 pixels. The fault is three times the elbow's damping."""
    import gymnasium

    env: Any = gymnasium.make(
        "Reacher-v5",
        render_mode=RENDER_MODE,
        default_camera_config=_FROM_ABOVE,
        width=128,
        height=128,
    ).unwrapped
    env.model.vis.quality.offsamples = env.model.vis.quality.shadowsize = 0
    random = np.random.default_rng(trial.seed)
    try:
        training, healthy = (_reaching(env, count, random) for count in (24, _HEALTHY))
        env.model.dof_damping[1] *= 3
        return Scene(training, healthy, _reaching(env, _FAULTY, random))
    finally:
        env.close()


def _reaching(env: Any, episodes: int, random: np.random.Generator) -> Trajectories:
    """Smooth random torques, and a weak spring that keeps the elbow off its stops."""
    frames, torques = np.empty((episodes, 150, 64, 64, 3), np.uint8), np.zeros((episodes, 150, 2))
    for clip, commands in zip(frames, torques, strict=True):
        env.set_state(np.r_[random.uniform([-3, -2], [3, 2]), env.init_qpos[2:]], np.zeros(4))
        push = np.zeros(2)
        for frame, command in zip(clip, commands, strict=True):
            frame[:], push = photograph(env, 64), random.normal(0.7 * push, 0.06)
            command[:] = push - np.array([0, 0.02]) * env.data.qpos[:2]
            env.step(command)
            # A step leaves the bodies' places as they were before it.
            env.set_state(env.data.qpos.copy(), env.data.qvel.copy())
    return whyworld.read({"observations": frames, "actions": torques})
