"""The whole of a default fit, from the command to the saved model, and how accurate it is."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import whyworld
from whyworld.core.errors import SettingError
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.particles import recovery_figures
from whyworld_benchmarks.scale.commands import fit_options, run_verb, scratch
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

_TEST_SEED = 1_000_000
_EARLIER = "earlier"


class Experiment(NamedTuple):
    world: str
    settings: Mapping[str, Any]
    test: Mapping[str, Any]
    """The settings of the recordings that it is scored on."""
    score: Callable[["whyworld.Model", Trajectories], Figures]


def _graph(recovery: Mapping[str, Any]) -> Figures:
    found = recovery_figures(recovery)
    wrong = {
        f"wrong {kind}": sum(found[f"{kind} {way}"] or 0 for way in ("missed", "false"))
        for kind in ("edges", "targets")
    }
    return {"MCC": found["MCC"], **wrong}


def _mixed(model: "whyworld.Model", test: Trajectories) -> Figures:
    recovery = model.evaluate(test, horizon=50).recovery or {}
    return _graph(recovery) | {"rollout error, 50 steps": recovery["rollout_error_50"]}


def _filmed(model: "whyworld.Model", test: Trajectories) -> Figures:
    evaluation = model.evaluate(test, horizon=25, context=25)
    error = evaluation.forecasts[0]["model"]
    return _graph(evaluation.recovery or {}) | {"pixel error (sd), 25 ahead": error}


def _tiles(model: "whyworld.Model", test: Trajectories) -> Figures:
    recovery = model.evaluate(test, horizon=1).recovery or {}
    r2 = {f"R² {part}": recovery["r2"][part] for part in ("diag", "sep")}
    return r2 | {"wrong edges": recovery["graph_distance"]}


_IMAGES = {"observation": "images"}
MIXED = Experiment("particles", {}, {"length": 200, "episodes": 400}, _mixed)
VORONOI = Experiment("voronoi", {"independent": 0, "triplets": 0}, {"episodes": 15}, _tiles)
VIDEO = Experiment("particles", _IMAGES | {"episodes": 200}, _IMAGES | {"episodes": 64}, _filmed)


def whole_fit(experiment: Experiment, own: SpeedSettings, trial: Trial) -> Columns:
    """Starting, reading and compiling count."""
    if own.earlier is not None and not (own.earlier / "whyworld" / "__main__.py").is_file():
        raise SettingError(f"{own.earlier} holds no whyworld. Name the folder src of a checkout.")
    world, system, columns = experiment.world, {"system": trial.seed}, {}
    sources = {OURS: None} | ({_EARLIER: own.earlier} if own.earlier else {})
    test = trial.simulate(world, trial.seed + _TEST_SEED, **system, **experiment.test)
    with scratch(trial) as folder, showing(False):
        data, model = folder / "data.npz", folder / "model.safetensors"
        settings = {**system, **experiment.settings}
        whyworld.simulate(world, seed=trial.seed, settings=settings, output=data)
        for name, source in sources.items():
            words = "fit", data, "-o", model, *fit_options(trial)
            run = run_verb(*words, cache=folder / name, source=source)
            times = {"seconds": round(run.seconds, 1), "CPU seconds": round(run.cpu_seconds, 1)}
            columns[name] = times | experiment.score(whyworld.load(model), test)
    if _EARLIER in columns:
        ratio = columns[_EARLIER]["seconds"] / columns[OURS]["seconds"]
        columns[OURS]["times faster"] = round(ratio, 2)
    return columns
