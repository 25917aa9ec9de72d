"""BISCUIT's three experiments, on our re-creations of its worlds."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from whyworld import catalogue
from whyworld_benchmarks.comparison import Part, compare, world_settings
from whyworld_benchmarks.interactions.identifying import identified
from whyworld_benchmarks.interactions.kitchen import in_kitchen
from whyworld_benchmarks.interactions.pictures import gather_pictures
from whyworld_benchmarks.interactions.trifinger import on_trifinger
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures, Plan, Table

_PUBLISHED = {
    "K=6, random": ("0.989", "0.019"),
    "K=6, minimal": ("0.989", "0.017"),
    "K=9, random": ("0.985", "0.018"),
    "K=9, minimal": ("0.984", "0.005"),
    "kitchen": ("0.96", "0.15"),
    "trifinger": ("0.97", "0.01"),
}
_BEST_BASELINES = {"kitchen": ("0.63", "0.45"), "trifinger": ("0.32", "0.00")}
_PUBLISHED_F1 = "0.71"


def interactions(plan: Plan) -> Table:
    """Settings that a world has go to the world, and the rest to every method."""
    voronoi = world_settings(plan, "voronoi")
    counts = [voronoi["variables"]] if "variables" in voronoi else (6, 9)
    patterns = [voronoi["interactions"]] if "interactions" in voronoi else ("random", "minimal")
    measures = {
        f"K={count}, {pattern}": partial(
            _on_voronoi, world=voronoi | {"variables": count, "interactions": pattern}
        )
        for count in counts
        for pattern in patterns
    }
    taken, notes = set(voronoi), []
    for world, measure in (("kitchen", in_kitchen), ("trifinger", on_trifinger)):
        # A setting that only Voronoi has asks for Voronoi alone.
        if voronoi.keys() - catalogue.world(world).settings().model_fields.keys():
            continue
        if world == "trifinger" and find_spec("mujoco") is None:
            notes.append("trifinger was left out. It needs pip install 'whyworld[mujoco]'.")
            continue
        own = world_settings(plan, world)
        measures[world] = partial(measure, world=own)
        taken |= own.keys()
    parts = {label: Part(one, published=_published(label)) for label, one in measures.items()}
    table = compare("BISCUIT's worlds (re-creations)", plan, parts, taken=taken, notes=notes)
    return replace(table, notes=[*table.notes, *gather_pictures(plan, table)])


def _on_voronoi(trial: Trial, world: dict[str, object]) -> Figures:
    return identified(trial, "voronoi", {"system": trial.seed, **world}, 15).figures


def _published(label: str) -> dict[str, dict[str, str]]:
    columns = {"published BISCUIT": _PUBLISHED, "best published baseline": _BEST_BASELINES}
    found: dict[str, dict[str, str]] = {
        column: dict(zip(("R² diag", "R² sep"), figures[label], strict=True))
        for column, figures in columns.items()
        if label in figures
    }
    if label == "trifinger":
        found["published BISCUIT"]["mean of the F1 matrix's diagonal"] = _PUBLISHED_F1
    return found
