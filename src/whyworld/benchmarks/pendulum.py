"""A real double pendulum in two builds (DFKI; Wiebe et al., 2024)."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

import whyworld
from whyworld import catalogue
from whyworld.benchmarks.table import Plan, Table
from whyworld.data.trajectories import Trajectories
from whyworld.spec.errors import SettingError
from whyworld.spec.progress import showing

_POSITIONS = ("pos_meas1", "pos_meas2")
_VELOCITIES = ("vel_meas1", "vel_meas2")
_TORQUES = ("tau_con1", "tau_con2")
_WALKS = ("walk1", "walk2", "walk3", "walk4")
_HELD_OUT = ("trajectory_02", "trajectory_05")
_HORIZONS = ("0.1s", "0.5s")
_Figures = dict[str, float | None]


def pendulum(plan: Plan) -> Table:
    if plan.path is None or not all((plan.path / build).is_dir() for build in ("A0", "C0")):
        raise SettingError("Give this benchmark the folder that holds the builds A0 and C0.")
    data = whyworld.read(plan.path, observations=_POSITIONS + _VELOCITIES, actions=_TORQUES)
    runs = {
        method: [
            {**_graph(plan, method, seed, data), **_forecasts(plan, method, seed, data)}
            for seed in plan.seeds
        ]
        for method in plan.methods or [catalogue.DEFAULT_METHOD]
    }
    return Table(f"Real double pendulum, effort {plan.effort}", plan.seeds, runs, {})


def _fit(plan: Plan, method: str, seed: int, data: object) -> whyworld.Model:
    return whyworld.fit(data, method=method, effort=plan.effort, seed=seed, settings=plan.settings)


def _graph(plan: Plan, method: str, seed: int, data: Trajectories) -> _Figures:
    """Both builds, with random walks as further columns."""
    random = np.random.default_rng(seed)
    episodes = []
    for episode in data.episodes:
        walks = random.normal(size=(len(episode), len(_WALKS))).cumsum(axis=0)
        episodes.append(replace(episode, observations=np.hstack([episode.observations, walks])))
    schema = data.schema.model_copy(update={"observations": data.schema.observations + _WALKS})
    started = time.perf_counter()
    model = _fit(plan, method, seed, replace(data, episodes=tuple(episodes), schema=schema))
    seconds = round(time.perf_counter() - started)
    try:
        graph = model.graph().to_dict()
    except whyworld.WhyworldError:
        return {"seconds to fit both builds": seconds}
    edges = {(edge["from"], edge["to"]) for edge in graph["edges"]}
    needed = zip(_VELOCITIES + _TORQUES, _POSITIONS + _VELOCITIES, strict=True)
    true = {(name, name) for name in _POSITIONS + _WALKS}
    true |= set(zip(_VELOCITIES, _POSITIONS, strict=True))
    true |= {(cause, to) for cause in _POSITIONS + _VELOCITIES + _TORQUES for to in _VELOCITIES}
    changed = set(graph["changes"].get("C0", ()))
    return {
        "seconds to fit both builds": seconds,
        "velocity-to-position and torque-to-velocity edges, of 4": len(edges & set(needed)),
        "rigid-body edges missed, of 16": len(true - edges),
        "other edges, those of the walks included": len(edges - true),
        "velocities named as changed, of 2": len(changed & set(_VELOCITIES)),
        "positions named as changed": len(changed & set(_POSITIONS)),
        "walks named as changed": len(changed & set(_WALKS)),
    }


def _forecasts(plan: Plan, method: str, seed: int, data: Trajectories) -> _Figures:
    """Fitted on one build without two of its runs, then adapted to each run of the other."""

    def runs(build: str, held_out: bool = False) -> list[Trajectories]:
        schema = data.schema.model_copy(update={"environments": (build,)})
        return [
            Trajectories((one,), schema)
            for one in data.episodes
            if one.environment == build
            and (build == "A0" and Path(one.file).name.startswith(_HELD_OUT)) == held_out
        ]

    model = _fit(plan, method, seed, runs("A0"))
    figures: _Figures = {}
    with showing(False):
        held_out, rebuilt = runs("A0", held_out=True), runs("C0")
        forecasts = model.evaluate(held_out, horizon=_HORIZONS).forecasts
        for name in ("model", "ridge", "persistence"):
            for horizon, errors in zip(_HORIZONS, forecasts, strict=True):
                figures[f"error at {horizon} (sd), {name}"] = errors[name]
        for name, group in (("held-out A0", held_out), ("C0", rebuilt)):
            changed = sum(model.diagnose(run).verdict == "changed" for run in group)
            figures[f"{name} runs called changed, of {len(group)}"] = changed
        falls = []
        for run in rebuilt:
            others = [other for other in rebuilt if other is not run]
            before, after = (
                np.array([one["model"] for one in m.evaluate(others, horizon=_HORIZONS).forecasts])
                for m in (model, model.adapt(run, seed=seed))
            )
            falls.append(100 * (1 - after / before))
    for horizon, fall in zip(_HORIZONS, np.transpose(falls).round(1).tolist(), strict=True):
        figures[f"fall after adapting at {horizon} (%), median run"] = median(fall)
        figures[f"fall after adapting at {horizon} (%), worst run"] = min(fall)
        figures[f"runs that cut it by a third at {horizon}"] = sum(one >= 100 / 3 for one in fall)
    return figures
