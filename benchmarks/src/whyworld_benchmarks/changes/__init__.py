"""Diagnosis and adaptation in simulation, where the truth is known, beside the peers."""

from collections.abc import Callable
from functools import partial

from pydantic import Field

from whyworld import catalogue
from whyworld_benchmarks.changes.adaptation import BASELINES, adaptation
from whyworld_benchmarks.changes.detection import detection
from whyworld_benchmarks.changes.graphs import graphs
from whyworld_benchmarks.changes.healthy import healthy
from whyworld_benchmarks.changes.plants import plants
from whyworld_benchmarks.changes.regimes import regimes
from whyworld_benchmarks.changes.speed import speed
from whyworld_benchmarks.suite import (
    Columns,
    SuiteSettings,
    Trial,
    chosen_parts,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Plan, Table


class ChangesSettings(SuiteSettings):
    baseline_steps: int | None = Field(
        default=None, ge=1, description="of fitting each baseline; else set by the effort"
    )


def changes(plan: Plan) -> Table:
    own, settings = split_settings(plan, ChangesSettings)
    plan.refuse_a_path()
    methods = plan.methods or (catalogue.DEFAULT_METHOD, *BASELINES)
    for method in methods:
        catalogue.method(method)
    parts: dict[str, Callable[[Trial], Columns]] = {
        "healthy": healthy,
        "plants": plants,
        "particles": detection,
        "adaptation": partial(adaptation, methods, own.baseline_steps),
        "speed": speed,
        "graphs": graphs,
        "regimes": regimes,
    }
    chosen = {name: parts[name] for name in chosen_parts(own, parts)}
    return tabulate("Changes in simulated systems", plan, own, settings, chosen)
