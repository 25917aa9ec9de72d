"""The particles: data to fit on, and episodes under the interventions that it does not hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import whyworld
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.runs import subset
from whyworld_benchmarks.suite import Trial

SEEN = (0, 1, 5, 11, 14, 17)
UNSEEN = tuple(number for number in range(19) if number not in SEEN)
FRAMES = 50
_WORLD = "particles"
_RUN = 1000
TRAINING_EPISODES = {"quick": 200, "normal": 2000, "thorough": 2000}


class Sensing(NamedTuple):
    noise: float
    policy: str


CLEAN = Sensing(0.0, "logging")
# Under noise, the logging policy's actions say too little about what they do.
NOISY = Sensing(0.05, "exploring")


def training_data(trial: Trial, sensing: Sensing, **changes: Any) -> Trajectories:
    usual = {"interventions": SEEN, "episodes": TRAINING_EPISODES[trial.effort]}
    return trial.simulate(_WORLD, trial.seed, **_system(trial, sensing), **(usual | changes))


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
    runs = {"interventions": interventions, "episodes": count, "length": _RUN}
    data = whyworld.simulate(_WORLD, seed=seed, settings=_system(trial, sensing) | runs)
    starts = random.integers(_RUN - frames + 1, size=len(data))
    cuts = [one.cut(at, at + frames) for one, at in zip(data.episodes, starts, strict=True)]
    names = data.truth["environments"]
    return [subset(data, (one for one in cuts if one.environment == name)) for name in names]


def _system(trial: Trial, sensing: Sensing) -> dict[str, Any]:
    return {"system": trial.seed, "run": _RUN, **sensing._asdict()}
