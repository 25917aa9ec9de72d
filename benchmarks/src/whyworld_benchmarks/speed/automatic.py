"""The steps of the gradient stages in which `auto` spends most of its time."""

from collections.abc import Collection, Mapping
from typing import Any

from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.speed.race import alone
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.speed.stages import stages_of
from whyworld_benchmarks.suite import OURS, Columns, Trial


def on_particles(own: SpeedSettings, trial: Trial) -> Columns:
    data = trial.simulate("particles", trial.seed, system=trial.seed, episodes=200)
    labels = (
        "Testing curved mechanisms",
        "Learning curved mechanisms",
        "Tuning forecasts",
        "Learning where errors are large",
    )
    return _stages(own, trial, data, {"steps": 50, "gate_steps": 200}, labels)


def on_voronoi(own: SpeedSettings, trial: Trial) -> Columns:
    world = {"system": trial.seed, "episodes": 10, "independent": 0, "triplets": 0}
    # With the variables' number given, a short fit has the steps of a full one.
    settings = {"latents": 6, "family": "interactions", "steps": 200}
    labels = "Finding coordinates", "Untangling the variables"
    return _stages(own, trial, trial.simulate("voronoi", trial.seed, **world), settings, labels)


def _stages(
    own: SpeedSettings,
    trial: Trial,
    data: Trajectories,
    settings: Mapping[str, Any],
    labels: Collection[str],
) -> Columns:
    found = stages_of(trial, data, trial.method, {**settings, **trial.settings}, labels)
    figures = {label: alone(own, steps) for label, steps in found.items()}
    return {OURS: {f"{label}, {row}": x for label in figures for row, x in figures[label].items()}}
