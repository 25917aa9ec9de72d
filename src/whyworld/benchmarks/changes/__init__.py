"""Diagnosis and adaptation in simulation, where the truth is known, beside the peers."""

from collections.abc import Callable
from functools import partial

from pydantic import Field

from whyworld import catalogue
from whyworld.benchmarks.changes.adaptation import BASELINES, adaptation
from whyworld.benchmarks.changes.detection import detection
from whyworld.benchmarks.changes.graphs import graphs
from whyworld.benchmarks.changes.healthy import healthy
from whyworld.benchmarks.changes.plants import plants
from whyworld.benchmarks.changes.regimes import regimes
from whyworld.benchmarks.changes.speed import speed
from whyworld.benchmarks.suite import (
    Columns,
    SuiteSettings,
    Trial,
    chosen_parts,
    split_settings,
    tabulate,
)
from whyworld.benchmarks.table import Plan, Table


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
