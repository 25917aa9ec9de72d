"""Regimes found with the labels hidden, scored against those labels."""

import time
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from whyworld.api.fitting.regimes import labelled
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.suite import OURS, Columns

STATES = "k-means of states, told how many"


def regime_figures(
    name: str, data: Trajectories, seed: int, truth: Sequence[np.ndarray] | None = None
) -> Columns:
    """`truth` has a label for each frame of each episode, and is by default its environment."""
    truth = truth or [np.full(len(one), one.environment) for one in data.episodes]
    true, started = np.concatenate(truth), time.process_time()
    with showing(False):
        parts, regimes = labelled(data, None, seed)
    seconds, count = time.process_time() - started, len(set(true))
    ours: dict[str, float | None] = {f"{name}, regimes found, of {count}": len(regimes)}
    if count == 1:
        return {OURS: ours}
    row = f"{name}, adjusted Rand index"
    found = np.concatenate([np.full(len(one), one.environment) for one in parts.episodes])
    ours |= {row: float(adjusted_rand_score(true, found)), f"{name}, CPU seconds": seconds}
    if len(data) < count:
        return {OURS: ours}
    return {OURS: ours, STATES: {row: float(adjusted_rand_score(true, _by_states(data, count)))}}


def _by_states(data: Trajectories, count: int) -> np.ndarray:
    """A label per frame, from the mean, spread and pace of each column in its episode."""
    values = [one.observations for one in data.episodes]
    table = np.array([[*v.mean(0), *v.std(0), *np.diff(v, axis=0).std(0)] for v in values])
    table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-12)
    return np.repeat(KMeans(count, random_state=0).fit_predict(table), [*map(len, values)])
