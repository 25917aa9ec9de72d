"""The scenes that the camera is tried on: clips to fit, healthy ones and faulty ones."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import whyworld
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.video import scenes as bodies

_HEALTHY, _FAULTY = 20, 5
_STREAM = 1_000_000
_SWING_CLIP = 60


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
    """The fault is three times the elbow's damping."""
    training, healthy, faulty, _ = bodies.reacher(np.random.default_rng(trial.seed), _HEALTHY)
    assert faulty is not None
    return Scene(*(whyworld.read(clips.arrays) for clips in (training, healthy, faulty)))
