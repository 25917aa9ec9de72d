"""VCD's mixed-state experiment, on our re-creation of its world."""

import time
from collections.abc import Mapping
from typing import Any

import whyworld
from whyworld import catalogue
from whyworld.api.text import tell
from whyworld.benchmarks.table import Plan, Table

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


def particles(plan: Plan) -> Table:
    """Settings that the world has go to the world, and the rest to every method."""
    known = catalogue.world(_WORLD).settings().model_fields
    world = {name: value for name, value in plan.settings.items() if name in known}
    settings = {name: value for name, value in plan.settings.items() if name not in known}
    methods = plan.methods or _METHODS
    for method in methods:
        catalogue.method(method).recipe().settings.parse(settings)

    runs: dict[str, list[dict[str, float | None]]] = {method: [] for method in methods}
    for seed in plan.seeds:
        system = {"system": seed, **world}
        training = whyworld.simulate(_WORLD, seed=seed, settings=system)
        test = whyworld.simulate(_WORLD, seed=seed + _TEST_SEED, settings={**system, **_TEST})
        for method in methods:
            tell(f"{method}, seed {seed}")
            started = time.perf_counter()
            model = whyworld.fit(
                training, method=method, effort=plan.effort, seed=seed, settings=settings
            )
            seconds = time.perf_counter() - started
            recovery = model.evaluate(test, horizon=50).recovery or {}
            runs[method].append({**recovery_figures(recovery), "seconds to fit": round(seconds)})
    changed = "".join(f", {name}={value}" for name, value in plan.settings.items())
    title = f"Mixed-state particles (a re-creation), effort {plan.effort}{changed}"
    return Table(title, plan.seeds, runs, {"published VCD": _PUBLISHED})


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
        "variables": recovery["variables"],
        "edges on": sparsity.get("on"),
        "edges possible": sparsity.get("possible"),
    }
