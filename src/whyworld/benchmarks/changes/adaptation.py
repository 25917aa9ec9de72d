"""Forecasts of the particles under a new intervention, after adapting on a few episodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

import whyworld
from whyworld import catalogue
from whyworld.benchmarks.changes.interventions import (
    CLEAN,
    UNSEEN,
    Fits,
    independent_episodes,
    timed_fit,
    training_data,
)
from whyworld.benchmarks.runs import subset
from whyworld.benchmarks.suite import OURS, Columns, Trial
from whyworld.benchmarks.table import Figures
from whyworld.data.trajectories import Trajectories
from whyworld.spec.progress import showing

BASELINES = ("rssm", "multi-rssm")
_OUR_EPISODES = (1, 4, 16)
# Meant to last as long as the default method's fit. The table shows both times.
_BASELINE_STEPS = {"quick": 300, "normal": 25_000, "thorough": 100_000}
# Steps of adapting by the number of episodes. Few episodes are soon overfitted, so a baseline
# tries each budget and keeps the one that tests best, which flatters it.
_BASELINE_BUDGETS = {1: (100, 500), 4: (100, 500), 16: (200, 1000), 100: (2000,)}
_BUDGET_SHARE = {"quick": 0.05, "normal": 1.0, "thorough": 2.5}
_TEST_EPISODES = {"quick": 16, "normal": 64, "thorough": 256}
# `rollout_error_50` observes 101 frames and forecasts 50.
_TEST_FRAMES = 151

_Attempts = Mapping[int, Sequence[Mapping[str, Any]]]
"""By the number of episodes, the settings to adapt with."""


def adaptation(fits: Fits, methods: Sequence[str], steps: int | None, trial: Trial) -> Columns:
    lessons = independent_episodes(trial, CLEAN, UNSEEN, max(_BASELINE_BUDGETS), stream=4)
    tests = independent_episodes(
        trial, CLEAN, UNSEEN, _TEST_EPISODES[trial.effort], stream=5, frames=_TEST_FRAMES
    )
    columns: Columns = {}
    for method in methods:
        if method == catalogue.DEFAULT_METHOD:
            column, fit = OURS, fits.of(trial, CLEAN)
            attempts = {count: [{}] for count in _OUR_EPISODES}
        else:
            settings = {"steps": steps or _BASELINE_STEPS[trial.effort]}
            data = training_data(trial, CLEAN)
            column, fit = method, timed_fit(trial, method, data, method=method, settings=settings)
            share = _BUDGET_SHARE[trial.effort]
            attempts = {
                count: [{"adapt_steps": round(share * budget)} for budget in budgets]
                for count, budgets in _BASELINE_BUDGETS.items()
            }
        with showing(False):
            figures = _figures(fit.model, attempts, lessons, tests, trial.seed)
        columns[column] = {"seconds to fit": round(fit.seconds), **figures}
    return columns


def _figures(
    model: whyworld.Model,
    attempts: _Attempts,
    lessons: Sequence[Trajectories],
    tests: Sequence[Trajectories],
    seed: int,
) -> Figures:
    def adapted(count: int, settings: Mapping[str, Any]) -> Float[np.ndarray, " intervention"]:
        few = (subset(lesson, lesson.episodes[:count]) for lesson in lessons)
        models = (model.adapt(one, name="new", seed=seed, settings=settings) for one in few)
        return np.array([_error(m, test, "new") for m, test in zip(models, tests, strict=True)])

    before = np.array([_error(model, test, model.environments[0]) for test in tests])
    figures: Figures = {"rollout error, unadapted": float(before.mean())}
    worse: Figures = {}
    for count in _BASELINE_BUDGETS:
        tried = [adapted(count, settings) for settings in attempts.get(count, ())]
        after = min(tried, key=lambda errors: errors.mean(), default=None)
        episodes = f"{count} episode{'s' * (count > 1)}"
        figures[f"rollout error, {episodes}"] = None if after is None else float(after.mean())
        worse[f"worse than unadapted, {episodes}, of {len(tests)}"] = (
            None if after is None else int((after > before).sum())
        )
    return figures | worse


def _error(model: whyworld.Model, test: Trajectories, environment: str) -> float:
    recovery = model.evaluate(test, horizon=1, as_environment=environment).recovery or {}
    error = recovery["rollout_error_50"]
    # A forecast that blew up must lose, not drop out of the mean.
    return error if error is not None and np.isfinite(error) else np.inf
