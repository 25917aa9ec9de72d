"""Simulated logs with their labels hidden."""

import numpy as np
import pandas as pd

import whyworld
from whyworld_benchmarks.changes.interventions import CLEAN, NOISY, training_data
from whyworld_benchmarks.changes.systems import SYSTEMS, record, steps, waves
from whyworld_benchmarks.regimes import regime_figures
from whyworld_benchmarks.suite import Columns, Trial, merged

_GAINS = (1.0, 0.7, 1.0, 1.4, 0.7, 1.0, 1.4, 1.0)


def regimes(trial: Trial) -> Columns:
    particles = {
        "particles": training_data(trial, CLEAN),
        "undisturbed particles": training_data(trial, CLEAN, interventions=0),
        "noisy particles": training_data(trial, NOISY),
    }
    return merged(
        *(regime_figures(name, data, trial.seed) for name, data in particles.items()),
        _long_log(trial.seed),
        _other_states(trial.seed),
    )


def _long_log(seed: int) -> Columns:
    """Runs of the tanks with pumps of three strengths, joined end to end."""
    random, tanks = np.random.default_rng(seed), SYSTEMS["tanks"]
    sizes = random.integers(300, 900, len(_GAINS))
    runs = [record(tanks, random, 1, n, gain=g)[0] for n, g in zip(sizes, _GAINS, strict=True)]
    data = whyworld.read(pd.concat(runs, ignore_index=True), actions=tanks.actions)
    return regime_figures("one long log", data, seed, [np.repeat(_GAINS, sizes).astype(str)])


def _other_states(seed: int) -> Columns:
    """One servo, driven by steps, by waves, and around a set point far from both."""
    random, servo = np.random.default_rng(seed), SYSTEMS["servo"]
    patterns = steps, waves, lambda *arguments: 2 + 0.3 * steps(*arguments)
    runs = [run for one in patterns for run in record(servo, random, 5, 400, pattern=one)]
    data = whyworld.read(runs, actions=servo.actions)
    return regime_figures("one servo in three uses", data, seed)
