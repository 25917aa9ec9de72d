"""Forecasts of the particles under a new intervention, after adapting on a few episodes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import whyworld
from whyworld import catalogue
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.changes.interventions import (
    CLEAN,
    UNSEEN,
    independent_episodes,
    training_data,
)
from whyworld_benchmarks.runs import subset
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures
from whyworld_benchmarks.workspace import plug_in_code

BASELINES = ("rssm", "multi-rssm")
EPISODES = (1, 4, 16, 100)
_OUR_EPISODES = EPISODES[:3]
# Steps of adapting by the number of episodes. Few episodes are soon overfitted, so a baseline
# tries each budget at each rate and keeps the pair that tests best, which flatters it.
_BASELINE_BUDGETS = {1: (50, 500), 4: (50, 500), 16: (200, 1000), 100: (2000,)}
# A trained transition wants a low rate, and a fresh one a high rate.
_BASELINE_RATES = {"rssm": (5e-5, 5e-4), "multi-rssm": (5e-3,)}
_BUDGET_SHARE = {"quick": 0.05, "normal": 1.0, "thorough": 2.5}
_TEST_EPISODES = {"quick": 64, "normal": 128, "thorough": 256}
# `rollout_error_50` observes 101 frames and forecasts 50.
_TEST_FRAMES = 151


class Outcome(NamedTuple):
    """Under one intervention."""

    error: float
    targets: Mapping[str, int] | None
    """How many of the changed mechanisms are right, missed and false, where a model says."""


def adaptation(methods: Sequence[str], steps: int | None, trial: Trial) -> Columns:
    return {
        OURS if method == catalogue.DEFAULT_METHOD else method: trial.remembered(
            f"adapting {method} {plug_in_code(method=method)}",
            partial(_figures, trial, method, steps),
        )
        for method in methods
    }


def lessons_and_tests(
    trial: Trial, interventions: Sequence[int]
) -> tuple[list[Trajectories], list[Trajectories]]:
    count = _TEST_EPISODES[trial.effort]
    return (
        independent_episodes(trial, CLEAN, interventions, max(EPISODES), stream=4),
        independent_episodes(trial, CLEAN, interventions, count, stream=5, frames=_TEST_FRAMES),
    )


def outcomes(
    trial: Trial,
    method: str,
    model: "whyworld.Model",
    counts: Sequence[int],
    lessons: Sequence[Trajectories],
    tests: Sequence[Trajectories],
) -> dict[int, list[Outcome]]:
    """By the number of episodes that were adapted on. 0 is the model as it was."""

    def adapted(count: int, settings: Mapping[str, Any]) -> list[Outcome]:
        result = []
        for lesson, test in zip(lessons, tests, strict=True):
            # Under its true name, so that its targets are scored.
            few, name = subset(lesson, lesson.episodes[:count]), lesson.episodes[0].environment
            new = model.adapt(few, name=name, seed=trial.seed, settings=settings)
            result.append(_outcome(new, test, name))
        return result

    def attempts(count: int) -> list[dict[str, float]]:
        if method not in BASELINES or "adapt_steps" in trial.settings:
            return [{}]
        share = _BUDGET_SHARE[trial.effort]
        return [
            {"adapt_steps": round(share * budget), "adapt_rate": rate}
            for budget in _BASELINE_BUDGETS[count]
            for rate in _BASELINE_RATES[method]
        ]

    with showing(False):
        result = {0: [_outcome(model, test, model.environments[0]) for test in tests]}
        for count in counts:
            tried = (adapted(count, settings) for settings in attempts(count))
            result[count] = min(tried, key=lambda some: sum(one.error for one in some))
    return result


def episodes_named(count: int) -> str:
    return f"{count} episode{'s' * (count > 1)}" if count else "unadapted"


def _figures(trial: Trial, method: str, steps: int | None) -> Figures:
    ours = method == catalogue.DEFAULT_METHOD
    settings = trial.settings if ours else {"steps": steps} if steps else {}
    fit = trial.timed_fit(method, training_data(trial, CLEAN), method=method, settings=settings)
    counts = _OUR_EPISODES if ours else EPISODES
    results = outcomes(trial, method, fit.model, counts, *lessons_and_tests(trial, UNSEEN))
    errors = {count: np.array([one.error for one in some]) for count, some in results.items()}
    figures: Figures = {"seconds to fit": round(fit.seconds)}
    worse: Figures = {}
    for count in (0, *EPISODES):
        after, episodes = errors.get(count), episodes_named(count)
        figures[f"rollout error, {episodes}"] = None if after is None else float(after.mean())
        if count:
            worse[f"worse than unadapted, {episodes}, of {len(UNSEEN)}"] = (
                None if after is None else int((after > errors[0]).sum())
            )
    return figures | worse


def _outcome(model: "whyworld.Model", test: Trajectories, environment: str) -> Outcome:
    recovery = model.evaluate(test, horizon=1, as_environment=environment).recovery or {}
    error = recovery["rollout_error_50"]
    # A forecast that blew up must lose, not drop out of the mean.
    error = error if error is not None and np.isfinite(error) else np.inf
    return Outcome(error, recovery["targets"])
