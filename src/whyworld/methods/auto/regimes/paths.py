"""The cheapest sequence of regimes through each recording, when a switch has a price."""

import numpy as np
from jaxtyping import Float, Int

SWITCH = 40.0
"""Nats."""


def cheapest_path(
    costs: Float[np.ndarray, "stretch regime"], recording: Int[np.ndarray, " stretch"]
) -> Int[np.ndarray, " stretch"]:
    """Viterbi's algorithm, on all recordings at once."""
    first = np.r_[True, np.diff(recording) != 0]
    starts = np.flatnonzero(first)
    lengths = np.diff(np.r_[starts, len(costs)])
    totals = costs.copy()
    for place in range(1, lengths.max()):
        here = starts[lengths > place] + place
        before = totals[here - 1]
        totals[here] += np.minimum(before, before.min(axis=1, keepdims=True) + SWITCH)
    labels = totals.argmin(axis=1)
    for place in range(lengths.max() - 1, 0, -1):
        here = starts[lengths > place] + place - 1
        later = labels[here + 1]
        stays = totals[here, later] <= totals[here].min(axis=1) + SWITCH
        labels[here] = np.where(stays, later, labels[here])
    return labels
