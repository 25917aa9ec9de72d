"""One method on one world, with BISCUIT's scores."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import whyworld
from whyworld import catalogue
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld.methods.biscuit.flows import FlowSettings
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures

TEST_SEED = 1_000_000
_NO_TRUTH = {"independent": 0, "triplets": 0}
# The authors have 32 or 40 latents and 6 blocks, at several times the cost of a step.
_HARD_WORLDS = {"sees_state": True, "logit_penalty": 4e-3, "latents": 24, "blocks": 2}


class Identified(NamedTuple):
    model: "whyworld.Model"
    test: Trajectories
    figures: Figures


def as_the_authors(trial: Trial) -> Trial:
    """With their settings for the kitchen and the hand, unless the run has its own."""
    kind = catalogue.method(trial.method).recipe().settings
    if not issubclass(kind, FlowSettings):
        return trial
    usual = {name: value for name, value in _HARD_WORLDS.items() if name in kind.model_fields}
    return replace(trial, settings={**usual, **trial.settings})


def identified(trial: Trial, world: str, settings: Mapping[str, Any], episodes: int) -> Identified:
    """Tested on so many new episodes."""
    training = trial.simulate(world, trial.seed, **{**settings, **_NO_TRUTH})
    test = trial.simulate(world, trial.seed + TEST_SEED, **{**settings, "episodes": episodes})
    _forget_peak()
    fit = trial.timed_fit(trial.method, training)
    peak = None if fit.reused else _peak()
    with showing(False):
        recovery = fit.model.evaluate(test, horizon=1).recovery or {}
    r2, spearman, triplets = (recovery[name] or {} for name in ("r2", "spearman", "triplet_error"))
    figures = {
        "R² diag": r2.get("diag"),
        "R² sep": r2.get("sep"),
        "Spearman diag": spearman.get("diag"),
        "Spearman sep": spearman.get("sep"),
        "interaction F1": recovery["interaction_f1"],
        "wrong edges": recovery["graph_distance"],
        "triplet error": triplets.get("model"),
        "triplet error of real frames": triplets.get("floor"),
        "variables": recovery["variables"],
        "warnings": len(fit.model.warnings),
        "seconds to fit": round(fit.seconds),
        "CPU seconds to fit": round(fit.cpu_seconds),
        "peak GB in the fit": peak,
    }
    return Identified(fit.model, test, figures)


def _forget_peak() -> None:
    """Only Linux can, so there is no figure elsewhere."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _peak() -> float | None:
    with suppress(OSError):
        kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        return round(int(kilobytes) * 1024 / 1e9, 2)
    return None
