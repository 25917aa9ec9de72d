"""For DCDI, curved mechanisms on a random acyclic graph, with every variable intervened on once.

The seed draws the graph, the mechanisms and the samples.
"""

import time

import numpy as np

import whyworld
from whyworld.core.settings import Effort
from whyworld_benchmarks.table import Figures

_VARIABLES = 10
_EDGES = 15
_ROWS = 1000
_NOISE = 0.5


def dcdi_known(seed: int, effort: Effort) -> Figures:
    return _measure(seed, effort, known=True)


def dcdi_unknown(seed: int, effort: Effort) -> Figures:
    return _measure(seed, effort, known=False)


def samples(seed: int, variables: int, edges: int, rows: int) -> dict[str, np.ndarray]:
    """In the array format, with a reference and an environment per variable. A variable is a sum
    of curves of its causes, and noise. As a target, it is noise around another mean."""
    random = np.random.default_rng(seed)
    graph = np.zeros((variables, variables), bool)
    pairs = random.permutation(np.argwhere(np.tri(variables, k=-1)))[:edges]
    graph[*pairs.T] = True
    weights = graph * random.uniform(0.5, 1, graph.shape) * random.choice([-1, 1], graph.shape)
    bends, shifts = random.uniform(-1, 1, graph.shape), random.choice([-1.0, 1.0], variables)
    environment = np.arange(variables + 1).repeat(rows)
    targets = np.eye(variables + 1, variables, -1, bool)
    values = np.zeros((len(environment), variables))
    for at in range(variables):
        effects = (np.tanh(values + bends[at]) + values / 4) @ weights[at]
        usual = effects + _NOISE * random.standard_normal(len(values))
        # In standard units, the variances do not give the order away.
        usual = (usual - usual[:rows].mean()) / usual[:rows].std()
        forced = shifts[at] + random.standard_normal(len(values))
        values[:, at] = np.where(targets[environment, at], forced, usual)
    order = random.permutation(variables)
    return {
        "observations": values[:, None, order],
        "environment": environment,
        "targets": targets[environment][:, order],
        "true_edges": graph[np.ix_(order, order)],
        "true_environments": np.arange(variables + 1),
        "true_targets": targets[:, order],
    }


def _measure(seed: int, effort: Effort, *, known: bool) -> Figures:
    data = samples(seed, _VARIABLES, _EDGES, _ROWS)
    if not known:
        del data["targets"]
    started = time.process_time()
    model = whyworld.fit(data, method="dcdi", effort=effort, seed=seed, progress=False)
    seconds = round(time.process_time() - started)
    recovery = model.evaluate(data).recovery or {}
    targets = recovery["targets"]
    return {
        "wrong edges": recovery["graph_distance"],
        "wrong targets": None if known else targets["missed"] + targets["false"],
        "CPU seconds to fit": seconds,
    }
