"""One method on one Voronoi system. Methods with a frozen autoencoder share it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whyworld.analysis.scores.recovery import linear_r2
from whyworld.analysis.truth import truth_by_frame
from whyworld.core.progress import showing
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures

_EPISODES = {"quick": 15, "normal": 150, "thorough": 150}
_MOST_TEST_EPISODES = 15
_TEST_SEED = 1_000_000


def on_voronoi(
    trial: Trial, episodes: int | None, world: Mapping[str, Any], settings: Mapping[str, Any]
) -> Figures:
    """`settings` are the method's, beside the trial's."""
    world = {"system": trial.seed, "triplets": 0, **world}
    episodes = episodes or _EPISODES[trial.effort]
    training = trial.simulate("voronoi", trial.seed, **world, episodes=episodes, independent=0)
    test = trial.simulate(
        "voronoi", trial.seed + _TEST_SEED, **world, episodes=min(episodes, _MOST_TEST_EPISODES)
    )
    fit = trial.timed_fit(trial.method, training, settings={**trial.settings, **settings})
    with showing(False):
        recovery = fit.model.evaluate(test, horizon=1).recovery or {}
        found = np.concatenate(fit.model.encode(test).variables)
    true = np.concatenate(truth_by_frame(test, "variables"))
    return {
        "R² diag": recovery["r2"]["diag"],
        "R² sep": recovery["r2"]["sep"],
        "R² of the best linear map": linear_r2(true, found),
        "interaction F1": recovery["interaction_f1"],
        "wrong edges": recovery["graph_distance"],
        "CPU seconds to fit": round(fit.cpu_seconds),
    }
