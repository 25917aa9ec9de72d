"""The time and memory of a default fit of a short video, as a command in a new process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import whyworld
from whyworld.core.progress import showing
from whyworld_benchmarks.scale.commands import fit_options, run_verb, scratch
from whyworld_benchmarks.suite import Columns, Trial
from whyworld_benchmarks.video.scenes import Scene

WORLDS: dict[str, dict[str, Any]] = {
    "particles": {"observation": "images", "interventions": 0, "episodes": 100},
    "kitchen": {"episodes": 50, "independent": 0, "triplets": 0},
    "voronoi": {"episodes": 5, "independent": 0, "triplets": 0},
}
"""Each has 5,000 frames."""


def of_scene(film: Callable[[np.random.Generator], Scene], trial: Trial) -> Columns:
    """The training clips and the healthy ones together have 5,100 frames."""
    scene = film(np.random.default_rng(trial.seed))
    first, second = scene.training.arrays, scene.healthy.arrays
    arrays: dict[str, Any] = {name: np.concatenate([first[name], second[name]]) for name in first}
    with scratch(trial) as folder:
        np.savez(data := folder / "data.npz", **arrays)
        return _cost(data, trial)


def of_world(world: str, trial: Trial) -> Columns:
    with scratch(trial) as folder, showing(False):
        data = folder / "data.npz"
        whyworld.simulate(world, seed=trial.seed, settings=WORLDS[world], output=data)
        return _cost(data, trial)


def of_robot(folder: Path, trial: Trial) -> Columns:
    """All the episodes that there are. Fetching the pretrained features counts."""
    return _cost(folder, trial, actions="command_*")


def _cost(data: Path, trial: Trial, **options: Any) -> Columns:
    flags = (f"--{name}={value}" for name, value in options.items())
    with scratch(trial) as folder, showing(False):
        model = folder / "model.safetensors"
        run = run_verb("fit", data, "-o", model, *flags, *fit_options(trial), cache=folder)
        frames = sum(map(len, whyworld.read(data, **options).episodes))
        variables = len(whyworld.load(model).variables)
    figures = {"frames": frames, "variables": variables, "seconds": round(run.seconds)}
    figures |= {"CPU seconds": round(run.cpu_seconds), "GB": round(run.gigabytes, 2)}
    return {column: {"fit": figure} for column, figure in figures.items()}
