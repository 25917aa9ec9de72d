"""A fault spreads through a plant, so the mechanism that gave way first is the likeliest cause."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.diagnosis.account import Account

_CONTENDER = 1.2
_HANDICAP = 0.75
_FINISH = 7.0
_HEAD_START = 4


def by_precedence(
    scores: Float[np.ndarray, " latent"],
    accounts: Sequence[Account],
    rises: Float[np.ndarray, "time latent"],
    clock: int,
) -> Float[np.ndarray, " latent"]:
    """The scores, each held below those of the mechanisms that gave way before it.

    The clearly changed mechanisms race to gather surprise above the usual, as CUSUMs.
    """
    racing = np.zeros(rises.shape, bool)
    for latent in np.flatnonzero(scores >= _CONTENDER).tolist():
        for start, stop in accounts[latent].stretches:
            racing[max(start - _HEAD_START * clock, 0) : stop, latent] = True
    if racing[:1].any():
        # It began before the recording did, so the order is lost.
        return scores
    totals = np.cumsum(np.where(racing, np.nan_to_num(rises), 0) - _HANDICAP, axis=0) / clock
    gathered = totals - np.minimum(np.minimum.accumulate(totals), 0)
    finished = gathered.max(axis=1) > _FINISH
    leads = gathered[finished.argmax()] * finished.any()
    order = np.lexsort((-scores, -leads * (leads > _FINISH / 4)))
    # A hair apart, so that sorting by score keeps the order.
    apart = 1 + 1e-9 * np.arange(len(scores))
    held = np.empty_like(scores)
    held[order] = np.minimum.accumulate(scores[order]) / apart
    return held
