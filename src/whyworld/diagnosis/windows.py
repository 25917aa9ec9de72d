"""Means over windows of every doubling length, in memory that does not grow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

# Windows of one length overlap by three quarters, which costs a stretch at most 6% of its z-score.
_HOPS = 4
# With less than this share of its usual rows, a window is left to the shorter ones.
_LEAST_FILL = 1 / 3


class WindowMeans(NamedTuple):
    """These are the means over the windows of one length."""

    level: int
    """The place of that length among the scanner's."""
    start: Int[np.ndarray, " window"]
    stop: Int[np.ndarray, " window"]
    means: Float[np.ndarray, "window statistic"]
    """Shrunk where rows are missing, to vary no more than a full window's. NaN if too many are."""


class Scanner:
    """A scanner is fed scores in order. Its windows do not depend on how they are batched."""

    def __init__(
        self, lengths: Int[np.ndarray, " length"], coverage: Float[np.ndarray, " statistic"]
    ) -> None:
        """`coverage` is the share of frames in which each statistic is known in normal data."""
        self._lengths, self._coverage = lengths.tolist(), coverage
        self._hops = [length // np.gcd(length, _HOPS) for length in self._lengths]
        # Running sums and counts: up to now, and up to the last few hops of each length.
        self._total = np.zeros((1, 2, len(coverage)))
        self._marks = [
            self._total.repeat(length // hop, axis=0)
            for length, hop in zip(self._lengths, self._hops, strict=True)
        ]
        self.frames = 0

    def update(self, scores: Float[np.ndarray, "time statistic"]) -> Iterator[WindowMeans]:
        """Yield the windows that these frames complete. Take them all."""
        known = np.isfinite(scores)
        totals = np.cumsum(np.stack([np.where(known, scores, 0), known], axis=1), 0, float)
        totals += self._total
        before, self.frames = self.frames, self.frames + len(scores)
        self._total = totals[-1:].copy() if len(scores) else self._total
        for level, (length, hop) in enumerate(zip(self._lengths, self._hops, strict=True)):
            stops = np.arange((before // hop + 1) * hop, self.frames + 1, hop)
            if len(stops):
                marks = np.concatenate([self._marks[level], totals[stops[0] - before - 1 :: hop]])
                self._marks[level] = marks[len(stops) :].copy()
                yield self._windows(
                    level, stops - length, stops, marks[length // hop :] - marks[: len(stops)]
                )

    def unfinished(self) -> Iterator[WindowMeans]:
        """Yield the window of each length that the last frame cuts short."""
        for level, (length, hop) in enumerate(zip(self._lengths, self._hops, strict=True)):
            if self.frames % hop:
                start = np.array([(self.frames // hop + 1) * hop - length])
                totals = self._total - self._marks[level][:1]
                yield self._windows(level, start, np.array([self.frames]), totals)

    def _windows(
        self,
        level: int,
        start: Int[np.ndarray, " window"],
        stop: Int[np.ndarray, " window"],
        totals: Float[np.ndarray, "window 2 statistic"],
    ) -> WindowMeans:
        sums, counts = totals.swapaxes(0, 1)
        usual = self._lengths[level] * self._coverage
        counts[counts <= _LEAST_FILL * usual] = np.nan
        return WindowMeans(
            level, start.clip(0), stop, sums / np.sqrt(counts * np.maximum(counts, usual))
        )
