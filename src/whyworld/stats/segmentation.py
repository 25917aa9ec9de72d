"""Where in a sequence something holds."""

import numpy as np
from jaxtyping import Bool, Float, Int, Real

# A ramp has one parameter more than a step, and is the best of about a thousand that are tried.
_CLEAR_RAMP = 15.0


def runs(flags: Bool[np.ndarray, " row"]) -> Int[np.ndarray, "run 2"]:
    """Return the start and the stop of each unbroken run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def run_lengths(flags: Bool[np.ndarray, " row"]) -> Int[np.ndarray, " row"]:
    """Return the length of the run of true flags that each row is in, or 0."""
    lengths, result = np.diff(runs(flags))[:, 0], np.zeros(len(flags), int)
    result[flags] = np.repeat(lengths, lengths)
    return result


def cheapest_path(
    costs: Float[np.ndarray, "row state"], sequence: Int[np.ndarray, " row"], switch: float
) -> Int[np.ndarray, " row"]:
    """Return the Viterbi path of each sequence, given each row's costs and that of a switch."""
    first = np.r_[True, np.diff(sequence) != 0]
    starts = np.flatnonzero(first)
    lengths = np.diff(np.r_[starts, len(costs)])
    totals = costs.copy()
    for place in range(1, lengths.max()):
        here = starts[lengths > place] + place
        before = totals[here - 1]
        totals[here] += np.minimum(before, before.min(axis=1, keepdims=True) + switch)
    labels = totals.argmin(axis=1)
    for place in range(lengths.max() - 1, 0, -1):
        here = starts[lengths > place] + place - 1
        later = labels[here + 1]
        stays = totals[here, later] <= totals[here].min(axis=1) + switch
        labels[here] = np.where(stays, later, labels[here])
    return labels


def two_state_path(odds: Float[np.ndarray, " row"], switch: float) -> Bool[np.ndarray, " row"]:
    """Return the Viterbi path, given each row's log odds of state 1 and the cost of a switch.

    With two states, `cheapest_path` needs only one's lead over the other, which suits long inputs.
    """
    lead, leads = 0.0, []
    for odd in odds.tolist():
        lead = min(max(lead, -switch), switch) + odd
        leads.append(lead)
    # A path switches only where the other state leads by more than a switch costs.
    decided = np.abs(leads) > switch
    decided[-1:] = True
    rows = np.where(decided, np.arange(len(leads)), len(leads))
    return np.array(leads)[np.minimum.accumulate(rows[::-1])[::-1]] > 0


def best_run(odds: Float[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    """Flag the unbroken run with the largest sum (Kadane's algorithm)."""
    totals, rows = np.r_[0, np.cumsum(odds)], np.arange(len(odds))
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return (np.argmin(totals[: stop + 1]) <= rows) & (rows < stop)


def ramp_foot(sums: Float[np.ndarray, " bin"], weights: Real[np.ndarray, " bin"]) -> int | None:
    """Return the bin where a rise from zero begins, if a ramp fits clearly better than any step.

    Each bin's mean is its sum over its weight.
    """
    bins, weights = len(sums), weights + 1e-12
    foot, top = np.triu_indices(bins + 1, 1)
    shapes = np.clip((np.arange(1, bins + 1) - foot[:, None]) / (top - foot)[:, None], 0, 1)
    gains = np.maximum(shapes @ sums, 0) ** 2 / (shapes**2 @ weights)
    best = int(gains.argmax())
    scatter = (np.sum(sums**2 / weights) - gains[best]) / max(bins - 3, 1)
    is_clear = gains[best] - gains[top - foot <= 2].max() > _CLEAR_RAMP * scatter
    # A step that the system takes a while to follow is still a step.
    is_slow = top[best] - foot[best] > (bins - foot[best]) / 4
    return int(foot[best]) if is_clear and is_slow else None


def otsu_threshold(values: Float[np.ndarray, " row"]) -> tuple[float, float]:
    """Return Otsu's threshold between two levels, and the share of variance that they explain."""
    values = np.sort(values.astype(float))
    share = np.arange(1, len(values)) / len(values)
    between = (np.cumsum(values - values.mean())[:-1] / len(values)) ** 2 / (share * (1 - share))
    return float(values[between.argmax()]), float(between.max() / (values.var() + 1e-12))
