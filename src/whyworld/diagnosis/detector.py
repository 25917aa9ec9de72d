"""The detector: a scan of every statistic over windows of every length."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from jaxtyping import Bool, Int

from whyworld.diagnosis.calibration import Calibration, Residuals
from whyworld.diagnosis.residuals import Test
from whyworld.diagnosis.windows import Scanner, WindowMeans

# Of a recording, or of what normal data allowed. Below these, a mechanism has not been tested.
_FEWEST_STEPS = 4
_LEAST_COVERAGE = 0.5
_MOST_BLIND = 0.1
# A shorter run of unjudged steps is a hiccup.
_PATIENCE_STEPS = 32


class Detector:
    """A detector is fed one recording's residuals in order, and keeps the strongest evidence.

    What it finds does not depend on how they are batched. Frames count from its first.
    """

    def __init__(self, calibration: Calibration, rate: float, frames: float = np.inf) -> None:
        """`rate` is the number of false alarms per frame, and `frames` how many will come."""
        self.calibration = calibration
        self.fresh = partial(Detector, calibration, rate, frames)
        """It returns a detector with the same thresholds, which has seen nothing."""
        statistics, sources = len(calibration.owners), len(calibration.periods)
        self._thresholds = calibration.thresholds(rate, frames)
        # Most windows are short, and most statistics have no threshold for those.
        self._scanner = Scanner(
            calibration.lengths, calibration.null.coverage, ~np.isinf(self._thresholds)
        )
        self.scores = np.zeros(statistics)
        """Each statistic's largest mean over its threshold."""
        self.z_scores = np.zeros(statistics)
        """Each one's largest mean over its spread, with no allowance for scarce normal data."""
        self.peaks = np.zeros((statistics, 2), int)
        """The window that gave each score."""
        self.earliest = np.iinfo(int).max, 0, 0
        """The stop, the length and the strongest statistic of the plant's first crossing."""
        self._is_plant = np.array(
            [regression.test != Test.CONTROLLER for regression in calibration.regressions], bool
        )[calibration.owners]
        self.span = [np.iinfo(int).max, 0]
        """From the start of the first crossing to the end of the last."""
        self._sums = np.zeros(sources)
        self.judged, self.excused, self._blind, self.unjudged = np.zeros((4, sources), int)
        """Counts of frames. `unjudged` are those since the last that was judged."""
        self.patience = np.maximum(2 * calibration.gaps, _PATIENCE_STEPS * calibration.clock)
        """A longer run of unjudged frames is a blind stretch."""

    @property
    def frames(self) -> int:
        return self._scanner.frames

    @property
    def worst(self) -> float:
        """The highest score of any test of the plant."""
        return float(self.scores[self._is_plant].max(initial=0))

    def update(self, residuals: Residuals) -> list[WindowMeans]:
        """Take the next frames, and return the scores of those windows that hold a crossing."""
        self._sums += np.sum(residuals.sizes, axis=0, where=residuals.judged, dtype=float)
        self.judged += residuals.judged.sum(axis=0)
        self.excused += residuals.excused.sum(axis=0)
        waits = self.waits(residuals.judged)
        self._blind += np.sum(waits > self.patience, axis=0)
        self._blind += self.patience * np.sum(waits == self.patience + 1, axis=0)
        self.unjudged = waits[-1] if len(waits) else self.unjudged
        return self._weigh(self._scanner.update(residuals.scores))

    def finish(self) -> list[WindowMeans]:
        """As `update`, for the windows that the end of the recording cuts short."""
        return self._weigh(self._scanner.unfinished())

    def waits(self, judged: Bool[np.ndarray, "time source"]) -> Int[np.ndarray, "time source"]:
        """Return what `unjudged` would be after each of these next frames."""
        frames = np.arange(len(judged))
        latest = np.where(judged.T, frames, -1 - self.unjudged[:, None])
        return (frames - np.maximum.accumulate(latest, axis=1)).T

    def untested(self) -> Bool[np.ndarray, " source"]:
        """Flag the mechanisms of which too little was judged to call them unchanged."""
        calibration, usual = self.calibration, np.ones(len(self.judged))
        for source, at in calibration.first_tests.items():
            usual[source] = calibration.nulls[at].coverage.max()
        fewest = np.maximum(
            _FEWEST_STEPS * calibration.clock, _LEAST_COVERAGE * usual * self.frames
        )
        is_blind = (self._blind > _MOST_BLIND * self.frames) | (self.unjudged > self.patience)
        return (self.judged < fewest) | is_blind

    def offset(self, source: int) -> float:
        """Return the size of the mean residual of a mechanism's first test, in standard units."""
        return abs(self._sums[source]) / self.judged[source] if self.judged[source] else np.nan

    def admit(self, statistic: int, score: float, start: int, stop: int) -> None:
        """Count a crossing that another detector found in the same frames."""
        if score > self.scores[statistic]:
            self.scores[statistic], self.peaks[statistic] = score, (start, stop)
        self.span = [min(self.span[0], start), max(self.span[1], stop)]

    def _weigh(self, found: Iterable[WindowMeans]) -> list[WindowMeans]:
        crossed = []
        for level, start, stop, means in found:
            chosen = self._scanner.statistics[level]
            sizes, thresholds = means.T, self._thresholds[level, chosen]
            np.abs(sizes, out=sizes, where=~self.calibration.one_sided[chosen, None])
            best = np.fmax(sizes, 0, out=sizes).argmax(axis=1)
            largest = sizes[np.arange(len(chosen)), best]
            scores = largest / thresholds
            z_scores = largest / self.calibration.spreads[level, chosen]
            self.z_scores[chosen] = np.maximum(self.z_scores[chosen], z_scores)
            higher = scores > self.scores[chosen]
            self.scores[chosen[higher]] = scores[higher]
            self.peaks[chosen[higher]] = np.column_stack([start[best], stop[best]])[higher]
            if (scores >= 1).any():
                rows = (sizes >= thresholds[:, None]).any(axis=0)
                ratios = np.zeros((np.count_nonzero(rows), len(self.scores)))
                ratios[:, chosen] = sizes[:, rows].T / thresholds
                windows = WindowMeans(level, start[rows], stop[rows], ratios)
                plant, length = windows.means * self._is_plant, int(self.calibration.lengths[level])
                for row in np.flatnonzero(plant.max(axis=1) >= 1)[:1]:
                    first = int(windows.stop[row]), length, int(plant[row].argmax())
                    self.earliest = min(self.earliest, first)
                self.span = [
                    min(self.span[0], windows.start[0]),
                    max(self.span[1], windows.stop[-1]),
                ]
                crossed.append(windows)
        return crossed
