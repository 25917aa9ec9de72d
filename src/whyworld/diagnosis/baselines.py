"""Two simple monitors, for a backtest to hold the detector against."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from whyworld.diagnosis.fitting import Normal
from whyworld.diagnosis.recording import SignalReader
from whyworld.diagnosis.signals import Signals
from whyworld.diagnosis.windows import Scanner
from whyworld.stats.regression import solve
from whyworld.stats.selection import fold_grams

NAMES = ("level", "ridge")
WINDOWS = 4 ** np.arange(1, 6)
_LAGS = 2
_PENALTIES = (1e-6, 1e-4, 1e-2, 1.0)
# The usual rule of thumb: alarm at half as much again as normal data ever showed.
_MARGIN = 1.5


class Peaks(NamedTuple):
    """What each monitor, with each window, makes of one recording."""

    scores: Float[np.ndarray, "monitor window variable"]
    """1 is the threshold."""
    alarms: Float[np.ndarray, "monitor window"]
    """The frame of the first alarm, or infinity."""


@dataclass(frozen=True, eq=False)
class Baselines:
    """The baselines watch moving means of each variable, and of a ridge model's errors."""

    centre: Float[np.ndarray, " variable"]
    weights: Float[np.ndarray, "input variable"]
    limits: Float[np.ndarray, "window 2*variable"]

    @classmethod
    def of(cls, normal: Normal, variables: int) -> Self:
        """Fit both. The penalty and the limits come from folds that are left out in turn."""
        values, inputs = normal.signals.values[:, :variables], _lagged(normal.signals)
        targets, width = np.nan_to_num(values), inputs.shape[1]
        known = normal.signals.age >= _LAGS
        table, places = np.hstack([inputs, targets]) * known[:, None], np.unique(normal.folds)
        grams = fold_grams(table, normal.folds)

        def ridge(gram: np.ndarray, penalty: float) -> Float[np.ndarray, "input variable"]:
            shrunk = gram[:width, :width] + penalty * len(table) * np.diag(np.arange(width) > 0)
            return solve(shrunk, gram[:width, width:])

        def left_out(penalty: float) -> Float[np.ndarray, "time variable"]:
            errors = np.where(known[:, None], values, np.nan)
            for fold, rest in zip(places, grams.sum(axis=0) - grams, strict=True):
                errors[normal.folds == fold] -= inputs[normal.folds == fold] @ ridge(rest, penalty)
            return errors

        penalty = min(
            _PENALTIES, key=lambda candidate: np.log(_mean(left_out(candidate) ** 2) + 1e-12).sum()
        )
        levels = values.copy()
        for fold in places:
            levels[normal.folds == fold] -= _mean(values[normal.folds != fold])
        residuals = np.hstack([levels, left_out(penalty)])
        limits = np.full((len(WINDOWS), 2 * variables), np.inf)
        for level, _, _, means in Scanner(WINDOWS, np.ones(2 * variables)).update(residuals):
            spreads = np.sqrt(_mean(means**2)).reshape(2, -1) + 1e-9
            worst = np.nan_to_num(np.abs(means)).max(axis=0).reshape(2, -1) / spreads
            if worst.any(axis=1).all():
                limits[level] = (_MARGIN * worst.max(axis=1, keepdims=True) * spreads).ravel()
        return cls(_mean(values), ridge(grams.sum(axis=0), penalty).astype(np.float32), limits)

    def peaks(self, recording: SignalReader) -> Peaks:
        """Return each monitor's highest score and first alarm, for each length of window."""
        variables = len(self.centre)
        scanner = Scanner(WINDOWS, np.ones(2 * variables))
        scores, alarms = np.zeros((2, len(WINDOWS), variables)), np.full((2, len(WINDOWS)), np.inf)
        for excerpt in chain(recording.excerpts(0, recording.frames), [None]):
            if excerpt is None:
                found = scanner.unfinished()
            else:
                values, age = excerpt.signals.values[:, :variables], excerpt.signals.age
                errors = values - _lagged(excerpt.signals) @ self.weights
                errors[age < _LAGS] = np.nan
                found = scanner.update(np.hstack([values - self.centre, errors])[excerpt.lead :])
            for level, _, stop, means in found:
                ratios = np.nan_to_num(np.abs(means) / self.limits[level]).reshape(-1, 2, variables)
                scores[:, level] = np.maximum(scores[:, level], ratios.max(axis=0))
                firsts = np.where(ratios.max(axis=2) >= 1, stop[:, None] - 1, np.inf).min(axis=0)
                alarms[:, level] = np.minimum(alarms[:, level], firsts)
        return Peaks(scores, alarms)


def _lagged(signals: Signals) -> Float[np.ndarray, "time input"]:
    """Return a constant and the rows before each. A missing value counts as its column's mean."""
    values = np.nan_to_num(signals.values)
    earlier = (np.roll(values, lag, axis=0) for lag in range(1, _LAGS + 1))
    return np.hstack([np.ones((len(values), 1)), *earlier])


def _mean(values: Float[np.ndarray, "time column"]) -> Float[np.ndarray, " column"]:
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
