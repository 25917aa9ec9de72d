"""A controller hides a weakened actuator: the motion stays as it was, and the command rises.

One-step errors hardly show that, since feedback leaves too little freedom to learn what each
action does. The commands' mean levels do, against how they differ between normal runs.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Bool, Float

from whyworld.data.windows import Series

_FEWEST_RUNS = 4
_MOST_RUNS = 400
_BLOCKS = 8
_FOLDS = 20
_SAME_MOTION = 0.5
_LEAST_SHIFT = 0.02
_CLEAR_STEP = 4.0


class Balance(NamedTuple):
    action: int
    """The one that explains most."""
    scores: Float[np.ndarray, " action"]
    """1 is the most that chance allows that one."""
    onset: int
    shift: float
    """From the onset on, how far its mean is from where the others put it."""
    level: float
    same_motion: bool


class Trim(eqx.Module):
    centre: Float[np.ndarray, " latent+action"]
    precision: Float[np.ndarray, "action action"]
    """Of the actions' means over a run. 0 for an action that never moves."""
    spread: Float[np.ndarray, " action"]
    """Of the shifts of runs that were left out."""
    jitter: Float[np.ndarray, " action"]
    """The variance of a short stretch's shift, times its frames."""
    frames: float
    """Of a typical run."""
    runs: int

    @classmethod
    def of(cls, runs: Sequence[Sequence[Series]]) -> Self | None:
        """From encoded recordings, or blocks of them where there are few."""
        tables = [_table(run) for run in runs]
        if len(tables) < _FEWEST_RUNS:
            tables = np.array_split(np.concatenate(tables), 2 * _FEWEST_RUNS)
        tables = [table for table in tables if len(table) >= 2 * _BLOCKS]
        actions = slice(runs[0][0].values.shape[1], None)
        if len(tables) < _FEWEST_RUNS:
            return None
        moving = np.ptp(np.concatenate(tables)[:, actions], axis=0) > 0
        if not moving.any():
            return None
        blocks = np.array([[b.mean(axis=0) for b in np.array_split(t, _BLOCKS)] for t in tables])
        means = blocks.mean(axis=1)[:, actions]
        wander = (blocks[..., actions] - means[:, None]).reshape(-1, len(moving))
        within = wander.T @ wander / len(wander)

        def precision(rows: Bool[np.ndarray, " run"]) -> Float[np.ndarray, "action action"]:
            # A few runs cannot show every way in which they may differ. Their blocks can.
            covariance = np.atleast_2d(np.cov(means[rows].T)) + within / _BLOCKS
            covariance = covariance * np.outer(moving, moving) + 1e-6 * np.eye(len(moving))
            return np.linalg.inv(covariance) * np.outer(moving, moving)

        folds, left_out = np.arange(len(means)) % _FOLDS, np.zeros(means.shape)
        for fold in np.unique(folds):
            rest = folds != fold
            left_out[~rest] = _shifts(precision(rest), means[~rest] - means[rest].mean(axis=0))
        whole, frames = precision(folds >= 0), float(np.median([len(table) for table in tables]))
        jitter = np.mean(_shifts(whole, wander) ** 2, axis=0) * frames / _BLOCKS
        own, weights = np.mean(left_out**2, axis=0), np.diag(whole)
        # A few runs measure each action's spread poorly, so half of it is what all of them share.
        shared = np.mean((own * weights)[moving]) * moving / (weights + 1e-12)
        spread = np.sqrt((own + shared) / 2)
        return cls(blocks.mean(axis=(0, 1)), whole, spread, jitter, frames, len(tables))

    def moved_to(self, series: Sequence[Series]) -> "Trim":
        """For another environment, whose runs are taken to differ as these do."""
        spread = np.sqrt(self.spread**2 + self._variance(len(table := _table(series))))
        return Trim(table.mean(axis=0), self.precision, spread, self.jitter, self.frames, self.runs)

    def balance(self, series: Sequence[Series], false_alarm: float) -> Balance:
        table, weights = _table(series), np.diag(self.precision)
        motion, offsets = np.split(table - self.centre, [-len(weights)], axis=1)
        shifts, tested = _shifts(self.precision, offsets.mean(axis=0)), np.count_nonzero(weights)
        freedom = (self.runs - 1) / (0.25 + 0.75 / tested)
        limit = scipy.special.stdtrit(freedom, 1 - false_alarm / 2 / tested)
        explained = np.abs(shifts) * np.sqrt(weights)
        best = int(explained.argmax())
        allowed = max(limit * np.sqrt(self._variance(len(table))[best]), _LEAST_SHIFT)
        scores = explained / (explained[best] + 1e-12) * abs(shifts[best]) / allowed
        same = bool(np.median(np.abs(motion.mean(axis=0))) < _SAME_MOTION)
        onset = self._onset(_shifts(self.precision, offsets)[:, best], best)
        shift = float(_shifts(self.precision, offsets[onset:].mean(axis=0))[best])
        return Balance(best, scores, onset, shift, table[onset:, best - len(weights)].mean(), same)

    def _onset(self, offsets: Float[np.ndarray, " time"], action: int) -> int:
        """Where a step fits best, if the frames before it are enough to show that it is one."""
        sums, frames = np.cumsum(offsets[::-1])[::-1], np.arange(len(offsets), 0, -1)
        onset = int(np.argmax(sums**2 / frames))
        step = sums[onset] / frames[onset]
        if not onset or abs(offsets[:onset].mean()) > abs(step) / _CLEAR_STEP:
            return 0
        return onset if step**2 > _CLEAR_STEP**2 * self._variance(onset)[action] else 0

    def _variance(self, frames: int) -> Float[np.ndarray, " action"]:
        return self.spread**2 + self.jitter * max(1 / frames - 1 / self.frames, 0)


def measure_trims(runs: Sequence[Sequence[Sequence[Series]]]) -> tuple[Trim | None, ...]:
    """From the encoded runs of each environment."""
    return tuple(Trim.of(own[:: -(-len(own) // _MOST_RUNS)]) for own in runs)


def _table(series: Sequence[Series]) -> Float[np.ndarray, "time latent+action"]:
    return np.nan_to_num(np.concatenate([np.hstack(one[:2]) for one in series]))


def _shifts(
    precision: Float[np.ndarray, "action action"], offsets: Float[np.ndarray, "*run action"]
) -> Float[np.ndarray, "*run action"]:
    return offsets @ precision / (np.diag(precision) + 1e-12)
