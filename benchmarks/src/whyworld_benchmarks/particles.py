"""VCD's mixed-state experiment, on our re-creation of its world."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from whyworld_benchmarks.comparison import Part, compare, world_settings
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures, Plan, Table

_WORLD = "particles"
_METHODS = ("auto", "vcd", "rssm", "multi-rssm")
_TEST = {"length": 200, "episodes": 400}
_TEST_SEED = 1_000_000
_PUBLISHED = {
    "MCC": "0.975",
    "edges missed": "7",
    "edges false": "8",
    "targets missed": "0",
    "targets false": "5",
    "rollout error, 50 steps": "about 2.6",
    "rollout error, 99 steps": "about 9.4",
    "variables": "16",
    "edges on": "42",
    "edges possible": "288",
}
_PUBLISHED_RSSM = {
    "MCC": "0.728",
    "rollout error, 50 steps": "about 5.5",
    "rollout error, 99 steps": "about 18.8",
}


def particles(plan: Plan) -> Table:
    """Settings that the world has go to the world, and the rest to the methods."""
    world = world_settings(plan, _WORLD)
    published = {"published VCD": _PUBLISHED, "published RSSM": _PUBLISHED_RSSM}
    part = Part(partial(_measure, world), _METHODS, published)
    return compare("Mixed-state particles (a re-creation)", plan, {"": part}, taken=world)


def _measure(world: Mapping[str, Any], trial: Trial) -> Figures:
    system = {"system": trial.seed, **world}
    fit = trial.timed_fit(trial.method, trial.simulate(_WORLD, trial.seed, **system))
    test = trial.simulate(_WORLD, trial.seed + _TEST_SEED, **(system | _TEST))
    figures = recovery_figures(fit.model.evaluate(test, horizon=50).recovery or {})
    times = {"seconds to fit": fit.seconds, "CPU seconds to fit": fit.cpu_seconds}
    return figures | {row: round(seconds) for row, seconds in times.items()}


def recovery_figures(recovery: Mapping[str, Any]) -> dict[str, float | None]:
    edges, targets, sparsity = (recovery[name] or {} for name in ("edges", "targets", "sparsity"))
    return {
        "MCC": recovery["mcc"],
        "edges missed": edges.get("missed"),
        "edges false": edges.get("false"),
        "targets missed": targets.get("missed"),
        "targets false": targets.get("false"),
        "rollout error, 50 steps": recovery["rollout_error_50"],
        "rollout error, 99 steps": recovery["rollout_error_99"],
        "mean rollout error, 50 steps": recovery["mean_rollout_error_50"],
        "mean rollout error, 99 steps": recovery["mean_rollout_error_99"],
        "variables": recovery["variables"],
        "edges on": sparsity.get("on"),
        "edges possible": sparsity.get("possible"),
    }
