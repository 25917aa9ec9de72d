"""DoWhy's kernel test of whether a variable follows from its parents as it did before."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from whyworld_benchmarks.peers.outside import Outside
from whyworld_benchmarks.peers.residuals import Values
from whyworld_benchmarks.peers.rows import spread_evenly

DOWHY = "DoWhy"
# The test's time grows with the cube of the rows.
_ROWS = 200
_PARENTS = 6
# Its p-values are one minus a probability, so smaller ones are lost to rounding.
_LEAST_P_VALUE = 1e-16


def dowhy_surprises(
    comparisons: Sequence[tuple[Sequence[Values], Sequence[Sequence[Values]]]],
    count: int,
    columns: int,
    outside: Outside,
) -> Float[np.ndarray, "run variable"] | None:
    """-log p for each of `count` variables, where a comparison is normal episodes and some runs.

    The last comparison's normal episodes choose the parents.
    """

    def table(episodes: Sequence[Values]) -> Float[np.ndarray, "row variable+candidate"]:
        """Each step, and then the row and the step before it."""
        steps = [np.diff(one[:, :count], axis=0) for one in episodes]
        pairs = zip(episodes, steps, strict=True)
        return np.concatenate([np.hstack([s[1:], one[1:-1, :columns], s[:-1]]) for one, s in pairs])

    def sample(episodes: Sequence[Values]) -> Float[np.ndarray, "row variable+candidate"]:
        rows = table(episodes)
        return rows[spread_evenly(len(rows), _ROWS)]

    samples = []
    for normal, runs in comparisons:
        before = sample(normal)
        samples += [one for run in runs for one in (before, sample(run))]
    steps, candidates = np.split(table(comparisons[-1][0]), [count], axis=1)
    question = {
        "rows": np.concatenate(samples),
        "lengths": [len(one) for one in samples],
        "parents": [count + _best_predictors(candidates, step) for step in steps.T],
    }
    if (answer := outside.call(DOWHY, question)) is None:
        return None
    return -np.log(np.clip(np.nan_to_num(answer["p_values"], nan=1.0), _LEAST_P_VALUE, 1))


def _best_predictors(
    candidates: Float[np.ndarray, "row candidate"], target: Float[np.ndarray, " row"]
) -> Int[np.ndarray, " parent"]:
    """Forward selection. DoWhy has to be given a graph, and a full one blunts its kernels."""
    left, chosen = candidates - candidates.mean(axis=0), []
    for _ in range(min(_PARENTS, left.shape[1])):
        lengths = np.linalg.norm(left, axis=0) + 1e-9
        gains = np.abs(target @ left) / lengths
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        direction = left[:, best] / lengths[best]
        left = left - np.outer(direction, direction @ left)
    return np.array(chosen)
