"""A real double pendulum in two builds (DFKI; Wiebe et al., 2024)."""

from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

import whyworld
from whyworld.core.errors import SettingError
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.comparison import Part, compare
from whyworld_benchmarks.findings import Edge, edges_of
from whyworld_benchmarks.runs import by_file
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures, Plan, Table

POSITIONS = ("pos_meas1", "pos_meas2")
VELOCITIES = ("vel_meas1", "vel_meas2")
TORQUES = ("tau_con1", "tau_con2")
_WALKS = ("walk1", "walk2", "walk3", "walk4")
_HELD_OUT = ("trajectory_02", "trajectory_05")
HORIZONS = ("0.1s", "0.5s")


def pendulum(plan: Plan) -> Table:
    if plan.path is None or not all((plan.path / build).is_dir() for build in ("A0", "C0")):
        raise SettingError("Give this benchmark the folder that holds the builds A0 and C0.")
    data = whyworld.read(plan.path, observations=POSITIONS + VELOCITIES, actions=TORQUES)
    part = Part(lambda trial: _graph(trial, data) | _forecasts(trial, data), folders=[plan.path])
    return compare("Real double pendulum", plan, {"": part})


def with_walks(data: Trajectories, seed: int) -> Trajectories:
    """Random walks as further columns, which nothing drives and which drive nothing."""
    random = np.random.default_rng(seed)
    episodes = []
    for episode in data.episodes:
        walks = random.normal(size=(len(episode), len(_WALKS))).cumsum(axis=0)
        episodes.append(replace(episode, observations=np.hstack([episode.observations, walks])))
    schema = data.schema.model_copy(update={"observations": data.schema.observations + _WALKS})
    return replace(data, episodes=tuple(episodes), schema=schema)


def edge_figures(edges: set[Edge]) -> Figures:
    """Against rigid-body mechanics, for a graph of the data with walks."""
    needed = zip(VELOCITIES + TORQUES, POSITIONS + VELOCITIES, strict=True)
    true = {(name, name) for name in POSITIONS + _WALKS}
    true |= set(zip(VELOCITIES, POSITIONS, strict=True))
    true |= {(cause, to) for cause in POSITIONS + VELOCITIES + TORQUES for to in VELOCITIES}
    return {
        "velocity-to-position and torque-to-velocity edges, of 4": len(edges & set(needed)),
        "rigid-body edges missed, of 16": len(true - edges),
        "other edges, those of the walks included": len(edges - true),
    }


def forecast_split(data: Trajectories) -> tuple[list[Trajectories], list[Trajectories]]:
    """The runs of A0 to fit on, and the two to forecast."""
    runs = by_file(data, "A0")
    held_out = [run for run in runs if Path(run.episodes[0].file).name.startswith(_HELD_OUT)]
    return [run for run in runs if run not in held_out], held_out


def _graph(trial: Trial, data: Trajectories) -> Figures:
    """Both builds, with random walks as further columns."""
    fit = trial.timed_fit("both builds", with_walks(data, trial.seed))
    model, seconds = fit.model, round(fit.seconds)
    try:
        graph = model.graph().to_dict()
    except whyworld.WhyworldError:
        return {"seconds to fit both builds": seconds}
    changed = set(graph["changes"].get("C0", ()))
    return {
        "seconds to fit both builds": seconds,
        **edge_figures(edges_of(model)),
        "velocities named as changed, of 2": len(changed & set(VELOCITIES)),
        "positions named as changed": len(changed & set(POSITIONS)),
        "walks named as changed": len(changed & set(_WALKS)),
    }


def _forecasts(trial: Trial, data: Trajectories) -> Figures:
    """Fitted on one build without two of its runs, then adapted to each run of the other."""
    training, held_out = forecast_split(data)
    rebuilt = by_file(data, "C0")
    model = trial.fit("A0 without the runs to forecast", training)
    figures: Figures = {}
    with showing(False):
        forecasts = model.evaluate(held_out, horizon=HORIZONS).forecasts
        for name in ("model", "ridge", "persistence"):
            for horizon, errors in zip(HORIZONS, forecasts, strict=True):
                figures[f"error at {horizon} (sd), {name}"] = errors[name]
        for name, group in (("held-out A0", held_out), ("C0", rebuilt)):
            changed = sum(model.diagnose(run).verdict == "changed" for run in group)
            figures[f"{name} runs called changed, of {len(group)}"] = changed
        falls = []
        for run in rebuilt:
            others = [other for other in rebuilt if other is not run]
            before, after = (
                np.array([one["model"] for one in m.evaluate(others, horizon=HORIZONS).forecasts])
                for m in (model, model.adapt(run, seed=trial.seed))
            )
            falls.append(100 * (1 - after / before))
    for horizon, fall in zip(HORIZONS, np.transpose(falls).round(1).tolist(), strict=True):
        figures[f"fall after adapting at {horizon} (%), median run"] = median(fall)
        figures[f"fall after adapting at {horizon} (%), worst run"] = min(fall)
        figures[f"runs that cut it by a third at {horizon}"] = sum(one >= 100 / 3 for one in fall)
    return figures
