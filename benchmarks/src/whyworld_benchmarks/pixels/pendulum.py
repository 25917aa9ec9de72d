"""Gymnasium's Pendulum, from MP4 files of its own rendering."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import whyworld
from whyworld.analysis.scores.disentanglement import disentanglement
from whyworld.analysis.scores.scalars import Scalars
from whyworld.core.progress import showing
from whyworld.core.storage.video import write_video
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.suite import OURS, Columns, Trial

_TRAINING_EPISODES = 40
_TEST_EPISODES = 10
_DOUBLED = {"changes": "g=20", "undisturbed": False}


def pendulum(trial: Trial) -> Columns:
    with tempfile.TemporaryDirectory() as name:
        fitted, same, heavier = (Path(name) / part for part in ("normal", "same", "heavier"))
        _record(fitted, 3 * trial.seed, episodes=_TRAINING_EPISODES)
        test = _record(same, 3 * trial.seed + 1, episodes=_TEST_EPISODES)
        _record(heavier, 3 * trial.seed + 2, episodes=_TEST_EPISODES, **_DOUBLED)
        model = trial.fit("the pendulum's videos", fitted)
        with showing(False):
            learned = np.nan_to_num(np.concatenate(model.encode(same).variables))
            alike, doubled = (model.diagnose(folder) for folder in (same, heavier))
    cos, sin, _ = np.concatenate([episode.truth["variables"] for episode in test.episodes]).T
    angle = np.arctan2(sin, cos)[:, None]
    read = disentanglement(angle, learned, Scalars.of(angle, ["angle"]), np.zeros(1, int))
    figures = {"variables": len(model.variables), "R² of the angle": read.r2.diag}
    for name, diagnosis, right in (
        ("doubled gravity", doubled, "changed"),
        ("more of the same", alike, "unchanged"),
    ):
        verdicts = [one["verdict"] for one in diagnosis.episodes]
        figures[f"{name} is {right}, of {len(verdicts)} videos"] = verdicts.count(right)
        figures[f"{name} is {right}, all together"] = int(diagnosis.verdict == right)
    return {OURS: dict(figures)}


def _record(folder: Path, seed: int, **settings: Any) -> Trajectories:
    settings = {"observation": "images", "size": 128, **settings}
    data = whyworld.simulate("gym:Pendulum-v1", seed=seed, settings=settings)
    folder.mkdir()
    for number, episode in enumerate(data.episodes):
        path = folder / f"run{number:02}.mp4"
        write_video(path, episode.observations, 1 / (data.schema.step or 1))
        actions = pd.DataFrame(episode.actions[:-1], columns=list(data.schema.actions))
        actions.to_csv(path.with_suffix(".csv"), index=False)
    return data
