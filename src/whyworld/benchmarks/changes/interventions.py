"""The particles: data to fit on, and episodes under the interventions that it does not hold."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import whyworld
from whyworld.benchmarks.runs import subset
from whyworld.benchmarks.suite import Trial
from whyworld.data.trajectories import Trajectories

SEEN = (0, 1, 5, 11, 14, 17)
UNSEEN = tuple(number for number in range(19) if number not in SEEN)
FRAMES = 50
_RUN = 1000
_TRAINING_EPISODES = {"quick": 200, "normal": 2000, "thorough": 2000}


class Sensing(NamedTuple):
    noise: float
    policy: str


CLEAN = Sensing(0.0, "logging")
# Under noise, the logging policy's actions say too little about what they do.
NOISY = Sensing(0.05, "exploring")


class Fit(NamedTuple):
    model: whyworld.Model
    seconds: float


class Fits:
    """The default method's models, so that the parts of one seed share them."""

    def __init__(self) -> None:
        self._fits: dict[tuple[int, Sensing], Fit] = {}

    def of(self, trial: Trial, sensing: Sensing) -> Fit:
        key = trial.seed, sensing
        if key not in self._fits:
            label = f"the particles with noise {sensing.noise:g}"
            self._fits[key] = timed_fit(trial, label, training_data(trial, sensing))
        return self._fits[key]


def timed_fit(trial: Trial, label: str, data: Trajectories, **arguments: Any) -> Fit:
    started = time.perf_counter()
    return Fit(trial.fit(label, data, **arguments), time.perf_counter() - started)


def training_data(trial: Trial, sensing: Sensing) -> Trajectories:
    episodes = _TRAINING_EPISODES[trial.effort]
    return _simulate(trial, sensing, trial.seed, interventions=SEEN, episodes=episodes)


def independent_episodes(
    trial: Trial,
    sensing: Sensing,
    interventions: Sequence[int],
    count: int,
    *,
    stream: int,
    frames: int = FRAMES,
) -> list[Trajectories]:
    """For each intervention, `count` episodes of the trial's system. Streams share none.

    Each is cut from a run of its own at a random place, so they are as varied as those in training.
    """
    random = np.random.default_rng([trial.seed, stream])
    seed = int(random.integers(2**30, 2**31))
    data = _simulate(trial, sensing, seed, interventions=interventions, episodes=count, length=_RUN)
    starts = random.integers(_RUN - frames + 1, size=len(data))
    cuts = [one.cut(at, at + frames) for one, at in zip(data.episodes, starts, strict=True)]
    names = data.truth["environments"]
    return [subset(data, (one for one in cuts if one.environment == name)) for name in names]


def _simulate(trial: Trial, sensing: Sensing, seed: int, **settings: Any) -> Trajectories:
    settings = {"system": trial.seed, "run": _RUN, **sensing._asdict(), **settings}
    return whyworld.simulate("particles", seed=seed, settings=settings)
