"""Redundant sensors: columns that predict each other only because they read one quantity."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from whyworld.core.knowledge import Knowledge
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.methods.auto.links import find_links

_ROWS = 5000
# Two readings of one quantity agree at least this well, unless a tenth of each is noise.
_LEAST_CORRELATION = 0.9
# In standard errors of an autocorrelation.
_CHANCE = 4.0


def without_twin_edges(series: Sequence[Series], knowledge: Knowledge, clock: int) -> Knowledge:
    """Forbid the edges between columns that differ by white noise, with no direction in the row."""
    variables = series[0].values.shape[1]
    if not (alike := _differ_by_white_noise(series)).any():
        return knowledge
    links = find_links(
        series, np.zeros((variables, len(knowledge.required)), bool), knowledge, clock
    )
    twins = np.pad(alike, (0, len(knowledge.required) - variables)) & links.undirected()
    return knowledge._replace(forbidden=knowledge.forbidden | (twins & ~knowledge.required))


def _differ_by_white_noise(series: Sequence[Series]) -> Bool[np.ndarray, "variable variable"]:
    steps = transitions(series, 1, 1, _ROWS)
    rows, variables = steps.outcomes.shape
    if rows <= _CHANCE**2:
        return np.zeros((variables, variables), bool)
    now, before = (
        (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
        for values in (steps.outcomes, steps.history[:, 0, :variables])
    )
    together, lagged = now.T @ now / rows, now.T @ before / rows
    # The variance of each pair's difference, and its covariance with the one a row earlier.
    variance, autocovariance = 2 * (1 - np.abs(together)), np.diag(lagged)
    lasting = autocovariance + autocovariance[:, None] - np.sign(together) * (lagged + lagged.T)
    is_white = np.abs(lasting) <= _CHANCE / np.sqrt(rows) * variance + 1e-9
    return is_white & (np.abs(together) > _LEAST_CORRELATION) & ~np.eye(variables, dtype=bool)
