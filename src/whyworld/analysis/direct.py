"""Direct forecasts: one ridge regression for each horizon, so that no error is fed back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int

from whyworld.analysis.cases import Cases, cut_cases
from whyworld.data.clock import filled
from whyworld.data.split import typical_length
from whyworld.data.windows import Series
from whyworld.models.trees import Part
from whyworld.stats.regression import ridge_path

# The past is read as means between these lags. A longer memory is the autoregression's.
_LAGS = np.array([0, 1, 2, 3, 5, 9, 17, 33])
# The coming actions are read as means between these shares of the horizon.
_SHARES = np.array([0, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 7 / 8, 15 / 16, 1])
_PENALTIES = np.logspace(-8, 2, 11)
_FOLDS = 3
# These bound the work, and keep a regression short enough for its rows.
_ROWS, _MOST_FEATURES, _ROWS_PER_FEATURE = 4000, 160, 4


class DirectRidge(Part):
    """A direct ridge regresses each column's change on the recent past and the coming actions.

    Between the horizons that it was fitted to, its weights are interpolated.
    """

    horizons: Int[np.ndarray, " knot"]
    lags: Int[np.ndarray, " edge"]
    penalties: Float[np.ndarray, "knot observation"]
    weights: Float[np.ndarray, "knot feature observation"]

    @property
    def context(self) -> int:
        return int(self.lags[-1])

    def forecast(self, cases: Cases) -> Float[np.ndarray, "case horizon observation"]:
        """Return the forecast of each case. Past its furthest horizon, it stays where it is."""
        reach = min(cases.horizon, int(self.horizons[-1]))
        past, totals = _past(cases, self.lags), _totals(cases)
        lines, pushes = np.split(self.weights, [past.shape[1]], axis=1)
        places = np.interp(np.arange(reach) + 1, self.horizons, range(len(self.horizons)))
        shares = np.maximum(1 - np.abs(places[:, None] - np.arange(len(self.horizons))), 0)
        changes = np.einsum("hk,kco->cho", shares, past @ lines, optimize=True)
        for ahead in range(reach if pushes.size else 0):
            changes[:, ahead] += _coming(totals, ahead + 1) @ np.tensordot(shares[ahead], pushes, 1)
        return filled(cases.context)[:, -1:] + changes.take(range(cases.horizon), 1, mode="clip")

    def fitted_to(self, series: Sequence[Series]) -> "DirectRidge":
        """Return the same form with weights from these series."""
        fits = [
            _ridges(inputs, changes, penalties[None])[0]
            for (inputs, changes), penalties in zip(
                _tables(series, self.lags, self.horizons), self.penalties, strict=True
            )
        ]
        return replace(self, weights=np.array(fits))


def fit_direct(
    series: Sequence[Series], horizons: Int[np.ndarray, " knot"]
) -> tuple[DirectRidge, Float[np.ndarray, "knot observation"]]:
    """Return the ridge that blocked cross-validation prefers, and how much its own rows flatter it.

    That is the ratio of its errors on left-out blocks to those on the fitted rows.
    """
    rows = sum(len(episode.values) for episode in series)
    sources = series[0].values.shape[1] + series[0].actions.shape[1]
    lags = _LAGS[max(typical_length(series) // 4, 1) >= _LAGS]
    room = max(min(_MOST_FEATURES, rows // _ROWS_PER_FEATURE) // sources, 2)
    lags = np.unique(np.r_[0, lags[np.linspace(1, len(lags) - 1, room).round().astype(int)]])
    found = [_tuned(*table) for table in _tables(series, lags, horizons)]
    penalties, weights, flattery = map(np.array, zip(*found, strict=True))
    return DirectRidge(horizons, lags, penalties, weights), flattery


def _past(cases: Cases, lags: Int[np.ndarray, " edge"]) -> Float[np.ndarray, "case feature"]:
    """Return a one, each source's last value, and the differences of its successive means."""
    given = cases.context.shape[1]
    back = np.maximum(given - 1 - np.arange(lags[-1]), 0)
    rows = np.concatenate([filled(cases.context)[:, back], cases.actions[:, back]], 2, dtype=float)
    means = np.array([rows[:, start:stop].mean(axis=1) for start, stop in pairwise(lags)])
    return np.hstack([np.ones((len(rows), 1)), means[0], *np.diff(means, axis=0)])


def _totals(cases: Cases) -> Float[np.ndarray, "time case action"]:
    """Return the running sums of the coming actions, less the last that is in the context."""
    coming = cases.actions[:, cases.context.shape[1] - 1 :].swapaxes(0, 1).astype(float)
    return np.pad(coming - coming[0], ((1, 0), (0, 0), (0, 0))).cumsum(axis=0)


def _coming(
    totals: Float[np.ndarray, "time case action"], ahead: int
) -> Float[np.ndarray, "case feature"]:
    whole, rest = np.divmod(edges := ahead * _SHARES, 1)
    before, after = totals[whole.astype(int)], totals[whole.astype(int) + 1]
    sums = np.diff(before + rest[:, None, None] * (after - before), axis=0)
    return np.hstack([*sums / np.diff(edges)[:, None, None]])


def _tables(
    series: Sequence[Series], lags: Int[np.ndarray, " edge"], horizons: Int[np.ndarray, " knot"]
) -> list[tuple[Float[np.ndarray, "row feature"], Float[np.ndarray, "row observation"]]]:
    """Return each horizon's inputs and changes. Near ones also learn from the ends of episodes."""
    tables = []
    for group in np.array_split(horizons, min(len(horizons), 3)):
        cases, future = cut_cases(series, int(lags[-1]), int(group[-1]), most=_ROWS)
        past, totals = _past(cases, lags), _totals(cases)
        last = filled(cases.context)[:, -1]
        for ahead in group.tolist():
            changes = np.nan_to_num(future[:, ahead - 1].astype(float) - last)
            tables.append((np.hstack([past, _coming(totals, ahead)]), changes))
    return tables


def _ridges(
    inputs: Float[np.ndarray, "row feature"],
    changes: Float[np.ndarray, "row output"],
    penalties: Float[np.ndarray, "penalty #output"],
) -> Float[np.ndarray, "penalty feature output"]:
    """Return the weights at each penalty on standardised inputs, of which the first is a one."""
    if not len(inputs):
        return np.zeros((len(penalties), inputs.shape[1], changes.shape[1]))
    spreads = inputs[:, 1:].std(axis=0)
    scales = np.where(spreads > 1e-9, 1 / (spreads + 1e-300), 0)
    path = ridge_path(inputs[:, 1:] * scales, changes, penalties)
    return np.concatenate([path[:, -1:], path[:, :-1] * scales[:, None]], axis=1)


def _tuned(
    inputs: Float[np.ndarray, "row feature"], changes: Float[np.ndarray, "row output"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's best penalty, the weights at that, and their flattery."""
    folds = np.arange(len(inputs)) * _FOLDS // max(len(inputs), 1)
    squares = np.zeros((len(_PENALTIES), changes.shape[1]))
    for fold in range(_FOLDS):
        left = folds == fold
        weights = _ridges(inputs[~left], changes[~left], _PENALTIES[:, None])
        squares += np.sum((inputs[left] @ weights - changes[left]) ** 2, axis=1)
    penalties = _PENALTIES[squares.argmin(axis=0)]
    weights = _ridges(inputs, changes, penalties[None])[0]
    fitted = np.sum((inputs @ weights - changes) ** 2, axis=0)
    return penalties, weights, np.sqrt((squares.min(axis=0) + 1e-18) / (fitted + 1e-18))
