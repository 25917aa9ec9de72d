"""The cross-entropy method, with smooth samples and a memory of the last plan.

It only ranks costs, so unlike MPPI it has no temperature to match to their unit.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from jaxtyping import Float

Costs = Callable[[Float[np.ndarray, "sample step action"]], Float[np.ndarray, " sample"]]

ROUNDS = 3
_ELITE_SHARE = 0.1
_WIDTHS = (0.02, 2.0)
_STEPS_PER_SWING = 5


def search(
    costs: Costs, guess: Float[np.ndarray, "step action"], samples: int, random: np.random.Generator
) -> Float[np.ndarray, "step action"]:
    """Return actions between -1 and 1 that cost no more than `guess`."""
    best = centre = guess
    # Bold samples escape a poor guess, and timid ones polish a good one.
    width = np.geomspace(*_WIDTHS, samples)[:, None, None]
    for _ in range(ROUNDS):
        noise = _smoothing(len(guess)) @ random.standard_normal((samples, *guess.shape))
        tried = (centre + width * noise).clip(-1, 1)
        tried[:2] = best, centre
        order = np.argsort(costs(tried), kind="stable")
        elite = tried[order[: max(round(_ELITE_SHARE * samples), 2)]]
        best, centre, width = elite[0], elite.mean(axis=0), elite.std(axis=0) + _WIDTHS[0]
    return best


@cache
def _smoothing(steps: int) -> Float[np.ndarray, "step step"]:
    """Return the map from white noise to Ornstein-Uhlenbeck noise, which inertia lets through."""
    apart = np.abs(np.subtract.outer(np.arange(steps), np.arange(steps)))
    return np.linalg.cholesky(np.exp(-apart / _STEPS_PER_SWING))
