"""Gymnasium's Pendulum, with a model of its logs under random actions."""

from whyworld.benchmarks.suite import OURS, Columns, Trial

_WORLD = "gym:Pendulum-v1"


def swing_up(trial: Trial) -> Columns:
    fit = trial.timed_fit("the pendulum", trial.simulate(_WORLD, trial.seed), variables="columns")
    return {OURS: {"CPU seconds to fit": round(fit.cpu_seconds)}}
