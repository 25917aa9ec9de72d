"""Simple forecasters of many columns: persistence, the last cycle and a direct ridge regression.

They share no code with whyworld's own baselines, and choose everything on the training data.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.data.trajectories import Episode, Trajectories
from whyworld_benchmarks.forecasts.windows import Ahead

# The squares of more features would take minutes. It admits 96 lags of 7 columns.
_MOST_FEATURES = 700
# The coming actions enter as their means over at most this many stretches.
_MOST_STRETCHES = 50
_PENALTIES = np.logspace(-10, 3, 27)
_FOLDS = 4


class Cases(NamedTuple):
    """Cases are windows as the simple forecasters see them, with angles unwrapped."""

    past: Float[np.ndarray, "window context observation"]
    """A blank holds the value before it, or else the first in the context."""
    actions: Float[np.ndarray, "window context+step action"]
    future: Ahead
    """It is all blank in the windows that are to be forecast."""

    @classmethod
    def of(cls, windows: Trajectories, context: int, usual: Float[np.ndarray, " column"]) -> Self:
        """Return the cases, with the `usual` value for a column that is blank throughout."""
        values = np.stack([_unwrapped(one, windows.schema.periods) for one in windows.episodes])
        past = np.stack([_held(one[:context]) for one in values])
        actions = np.stack([_held(one.actions) for one in windows.episodes])
        return cls(
            np.where(np.isnan(past), usual, past), np.nan_to_num(actions), values[:, context:]
        )


def last_cycle(cases: Cases, steps: Sequence[int], periods: Int[np.ndarray, " column"]) -> Ahead:
    """Return each column's value a whole number of its periods earlier. Of 1, it is persistence."""
    back = (np.array(steps)[:, None] - 1) % periods - periods
    return cases.past[:, back, np.arange(len(periods))]


def best_periods(training: Cases, step: int) -> Int[np.ndarray, " column"]:
    """Return the period, from 2 frames to the context, that forecasts each column best."""
    _, context, count = training.past.shape
    periods = np.arange(2, context + 1)
    guesses = (last_cycle(training, [step], np.full(count, period))[:, 0] for period in periods)
    errors = [np.nansum((one - training.future[:, step - 1]) ** 2, axis=0) for one in guesses]
    return periods[np.argmin(errors, axis=0)]


def ridge(training: Cases, cases: Cases, steps: Sequence[int], lags: Sequence[int]) -> Ahead:
    """Return a direct forecast of these steps, which count from 1.

    Blocked cross-validation chooses each column's lags and penalty, whether it reads the other
    columns and the actions, and whether it shrinks towards its last value or its mean.
    """
    targets, count = training.future[:, np.array(steps) - 1], training.past.shape[2]
    forecast, least = last_cycle(cases, steps, np.ones(count, int)), np.full(count, np.inf)
    known = np.isfinite(targets.sum(axis=1))
    for design, columns in _designs(training, max(steps), lags):
        inputs, later = design.features(training), design.features(cases)
        start, later_start = design.origin(training), design.origin(cases)
        # Columns that are blank in the same windows share one regression.
        for pattern in np.unique(known[:, columns], axis=1).T:
            if pattern.sum() < 2 * _FOLDS:
                continue
            group = columns[(known[:, columns] == pattern[:, None]).all(axis=0)]
            changes = (targets[:, :, group] - start[:, :, group])[pattern]
            errors, found = _cross_validated(inputs[pattern], changes, later)
            better = errors < least[group]
            least[group[better]] = errors[better]
            forecast[:, :, group[better]] = (later_start[:, :, group] + found)[:, :, better]
    return forecast


class _Design(NamedTuple):
    sources: Int[np.ndarray, " source"]
    lags: int
    stretches: int
    """Of the coming actions. With none, it reads no action."""
    reach: int
    anchored: bool
    """Whether the past and the target are measured from the last row."""

    def origin(self, cases: Cases) -> Float[np.ndarray, "window 1 observation"]:
        return self.anchored * cases.past[:, -1:]

    def features(self, cases: Cases) -> Float[np.ndarray, "window feature"]:
        context = cases.past.shape[1]
        past = cases.past[:, context - self.lags :, self.sources]
        parts = [past[:, :-1] - self.anchored * past[:, -1:], past[:, -1:]]
        if self.stretches:
            # The actions of a row lead to the next one.
            coming = cases.actions[:, context - 1 : context - 1 + self.reach]
            parts += [one.mean(axis=1) for one in np.array_split(coming, self.stretches, axis=1)]
            parts.append(cases.actions[:, context - self.lags : context - 1])
        return np.hstack([part.reshape(len(part), -1) for part in parts])


def _designs(
    training: Cases, reach: int, lags: Sequence[int]
) -> Iterator[tuple[_Design, Int[np.ndarray, " column"]]]:
    """Yield each design with the columns that it forecasts, which are those that it reads."""
    count, actions = training.past.shape[2], training.actions.shape[2]
    scopes = [np.array([column]) for column in range(count)] + [np.arange(count)] * (count > 1)
    stretches = sorted({0, 1, min(reach, _MOST_STRETCHES)}) if actions else [0]
    for sources, lag, parts, anchored in product(scopes, lags, stretches, (True, False)):
        if lag * len(sources) + bool(parts) * (lag + parts) * actions <= _MOST_FEATURES:
            yield _Design(sources, lag, parts, reach, anchored), sources


def _cross_validated(
    inputs: Float[np.ndarray, "window feature"],
    targets: Float[np.ndarray, "window step column"],
    later: Float[np.ndarray, "case feature"],
) -> tuple[Float[np.ndarray, " column"], Float[np.ndarray, "case step column"]]:
    """Return each column's least held-out error, and its forecast of `later` at that penalty."""
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0)
    spread = np.where(np.ptp(inputs, axis=0) > 0, spread, np.inf)
    x, later = (inputs - centre) / spread, (later - centre) / spread
    level = targets.mean(axis=0)
    y = (targets - level).reshape(len(x), -1)
    gram, moments = x.T @ x, x.T @ y
    squares = np.zeros((len(_PENALTIES), y.shape[1]))
    for u, v in zip(np.array_split(x, _FOLDS), np.array_split(y, _FOLDS), strict=True):
        # All rows sum to zero, so the means of the other folds follow from this one's sums.
        kept = len(x) - len(u)
        mean_x, mean_y = -u.sum(axis=0) / kept, -v.sum(axis=0) / kept
        values, axes = np.linalg.eigh((gram - u.T @ u) / kept - np.outer(mean_x, mean_x))
        projected = axes.T @ ((moments - u.T @ v) / kept - np.outer(mean_x, mean_y))
        rotated = (u - mean_x) @ axes
        for place, penalty in enumerate(_PENALTIES):
            guess = mean_y + rotated @ (projected / (values[:, None] + penalty))
            squares[place] += ((guess - v) ** 2).sum(axis=0)
    errors = squares.reshape(-1, *level.shape).sum(axis=1)
    penalties = np.broadcast_to(_PENALTIES[errors.argmin(axis=0)], level.shape).ravel()
    values, axes = np.linalg.eigh(gram / len(x))
    weights = axes @ (axes.T @ moments / len(x) / (values[:, None] + penalties))
    return errors.min(axis=0), level + (later @ weights).reshape(-1, *level.shape)


def _held(values: Float[np.ndarray, "time column"]) -> Float[np.ndarray, "time column"]:
    if np.isfinite(values).all():
        return values.astype(float)
    return pd.DataFrame(values).ffill().bfill().to_numpy(float)


def _unwrapped(
    window: Episode, periods: Float[np.ndarray, " observation"] | None
) -> Float[np.ndarray, "time observation"]:
    values = window.observations.astype(float)
    for column, period in enumerate(() if periods is None else periods):
        if period:
            known = np.isfinite(values[:, column])
            values[known, column] = np.unwrap(values[known, column], period=period)
    return values
