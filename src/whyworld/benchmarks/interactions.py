"""BISCUIT's Voronoi experiment, on our re-creation of its world."""

import sys
import time
from collections.abc import Mapping
from typing import Any

import whyworld
from whyworld import catalogue
from whyworld.api.text import tell
from whyworld.benchmarks.table import Figures, Plan, Table
from whyworld.spec.errors import SettingError

_WORLD = "voronoi"
_TEST_SEED = 1_000_000
_TEST = {"episodes": 15}
_NO_TRUTH = {"independent": 0, "triplets": 0}
_PUBLISHED = {
    "K=6, random": ("0.989", "0.019"),
    "K=6, minimal": ("0.989", "0.017"),
    "K=9, random": ("0.985", "0.018"),
    "K=9, minimal": ("0.984", "0.005"),
}


def interactions(plan: Plan) -> Table:
    """Settings that the world has go to the world, and the rest to every method."""
    if plan.path is not None:
        raise SettingError("This benchmark simulates its data. Leave out the path.")
    kind = catalogue.world(_WORLD).settings()
    world = {name: value for name, value in plan.settings.items() if name in kind.model_fields}
    settings = {name: value for name, value in plan.settings.items() if name not in world}
    methods = plan.methods or (catalogue.DEFAULT_METHOD,)
    kind.parse(world)
    for method in methods:
        catalogue.method(method).recipe().settings.parse(settings)
    systems = {
        f"K={count}, {pattern}": {**world, "variables": count, "interactions": pattern}
        for count in ([world["variables"]] if "variables" in world else (6, 9))
        for pattern in (
            [world["interactions"]] if "interactions" in world else ("random", "minimal")
        )
    }

    runs: dict[str, list[Figures]] = {method: [{} for _ in plan.seeds] for method in methods}
    for label, system in systems.items():
        for place, seed in enumerate(plan.seeds):
            own = {"system": seed, **system}
            training = whyworld.simulate(_WORLD, seed=seed, settings=own | _NO_TRUTH)
            test = whyworld.simulate(_WORLD, seed=seed + _TEST_SEED, settings=own | _TEST)
            for method in methods:
                tell(f"{method}, {label}, seed {seed}")
                started = time.perf_counter()
                model = whyworld.fit(
                    training, method=method, effort=plan.effort, seed=seed, settings=settings
                )
                seconds = round(time.perf_counter() - started)
                figures = _figures(model.evaluate(test, horizon=1).recovery or {})
                figures |= {"warnings": len(model.warnings), "seconds to fit": seconds}
                runs[method][place] |= {f"{label}: {row}": one for row, one in figures.items()}
    published = {
        f"{label}: R² {row}": figure
        for label, figures in _PUBLISHED.items()
        for row, figure in zip(("diag", "sep"), figures, strict=True)
    }
    changed = "".join(f", {name}={value}" for name, value in plan.settings.items())
    title = f"Voronoi (a re-creation), effort {plan.effort}{changed}"
    return Table(title, plan.seeds, runs, {"published BISCUIT": published}, _memory())


def _figures(recovery: Mapping[str, Any]) -> Figures:
    r2, spearman, triplets = (recovery[name] or {} for name in ("r2", "spearman", "triplet_error"))
    return {
        "R² diag": r2.get("diag"),
        "R² sep": r2.get("sep"),
        "Spearman diag": spearman.get("diag"),
        "Spearman sep": spearman.get("sep"),
        "interaction F1": recovery["interaction_f1"],
        "wrong edges": recovery["graph_distance"],
        "triplet error": triplets.get("model"),
        "triplet error of real frames": triplets.get("floor"),
        "variables": recovery["variables"],
    }


def _memory() -> list[str]:
    if sys.platform != "linux":
        return []
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [f"Peak memory, with the simulated frames: {peak:.2f} GB."]
