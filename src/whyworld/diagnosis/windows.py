"""Means over windows of every doubling length, in memory that does not grow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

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
        self,
        lengths: Int[np.ndarray, " length"],
        coverage: Float[np.ndarray, " statistic"],
        wanted: Bool[np.ndarray, "length statistic"] | None = None,
    ) -> None:
        """`coverage` is the share of frames in which each statistic is known in normal data.

        The windows of each length hold only its `wanted` statistics, which by default are all.
        """
        self._lengths, self._coverage = lengths.tolist(), coverage
        self._hops = [length // np.gcd(length, _HOPS) for length in self._lengths]
        wanted = np.ones((len(lengths), len(coverage)), bool) if wanted is None else wanted
        self.statistics = [np.flatnonzero(row) for row in wanted]
        """Per length, the statistics that its windows hold."""
        # Running sums and counts: up to now, and up to the last few hops of each length.
        # Time comes last, since NumPy is several times quicker along a long axis.
        self._total = np.zeros((2, len(coverage), 1))
        self._marks = [
            np.zeros((2, len(chosen), length // hop))
            for chosen, length, hop in zip(self.statistics, self._lengths, self._hops, strict=True)
        ]
        self.frames = 0

    def update(self, scores: Float[np.ndarray, "time statistic"]) -> Iterator[WindowMeans]:
        """Yield the windows that these frames complete. Take them all."""
        if not len(scores):
            return
        totals, known = np.zeros((2, *scores.T.shape)), np.isfinite(scores.T)
        np.copyto(totals[0], scores.T, where=known)
        totals[1] = known
        totals[..., :1] += self._total
        np.cumsum(totals, axis=-1, out=totals)
        before, self.frames = self.frames, self.frames + len(scores)
        self._total = totals[..., -1:].copy()
        for level, (length, hop) in enumerate(zip(self._lengths, self._hops, strict=True)):
            stops = np.arange((before // hop + 1) * hop, self.frames + 1, hop)
            if len(stops) and len(chosen := self.statistics[level]):
                fresh = totals[:, chosen, stops[0] - before - 1 :: hop]
                marks = np.concatenate([self._marks[level], fresh], axis=-1)
                self._marks[level] = marks[..., len(stops) :].copy()
                inside = marks[..., length // hop :] - marks[..., : len(stops)]
                yield self._windows(level, stops - length, stops, inside)

    def unfinished(self) -> Iterator[WindowMeans]:
        """Yield the window of each length that the last frame cuts short."""
        for level, (length, hop) in enumerate(zip(self._lengths, self._hops, strict=True)):
            if self.frames % hop and len(chosen := self.statistics[level]):
                start = np.array([(self.frames // hop + 1) * hop - length])
                totals = self._total[:, chosen] - self._marks[level][..., :1]
                yield self._windows(level, start, np.array([self.frames]), totals)

    def _windows(
        self,
        level: int,
        start: Int[np.ndarray, " window"],
        stop: Int[np.ndarray, " window"],
        totals: Float[np.ndarray, "2 statistic window"],
    ) -> WindowMeans:
        sums, counts = totals
        usual = self._lengths[level] * self._coverage[self.statistics[level], None]
        counts[counts <= _LEAST_FILL * usual] = np.nan
        counts *= np.maximum(counts, usual)
        sums /= np.sqrt(counts, out=counts)
        return WindowMeans(level, start.clip(0), stop, sums.T)
