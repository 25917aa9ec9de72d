"""What the tests are given, and the moving means that they read from it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Real

from whyworld.core.kinds import shortest

# In standard deviations of its column. White noise seldom leaves both neighbours so far behind.
_SPIKE = 3.0


class Signals(NamedTuple):
    """Signals are episodes laid end to end, in standard units, with the model's errors on them.

    The sources are the variables and then the actions. NaN marks what is not known.
    """

    values: Float[np.ndarray, "time source"]
    errors: Float[np.ndarray, "time source"]
    """Of one step. An action's are those of its controller."""
    scales: Float[np.ndarray, "time source"]
    """The size of error that the model expected."""
    age: Int[np.ndarray, " time"]
    """How many frames of its episode come before each frame."""
    floors: Float[np.ndarray, "time _source"]
    """The error with which a changed picture may show each value. Tables have no such columns."""

    @classmethod
    def joined(cls, parts: Iterable["Signals"]) -> Self:
        """Return these signals end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def cut(self, start: int, stop: int) -> "Signals":
        """Return a stretch of the frames, which has no past before its first."""
        values, errors, scales, age, floors = (part[start:stop] for part in self)
        return Signals(values, errors, scales, np.minimum(age, np.arange(len(age))), floors)


class Term(NamedTuple):
    """A term is the mean of one source over `width` frames, which end `lag` frames ago."""

    source: int
    lag: int = 0
    width: int = 1
    differenced: bool = False
    """Whether the mean of the `width` frames before those is taken off."""

    @property
    def reach(self) -> int:
        """The number of earlier frames that it needs."""
        return self.lag + self.width * (1 + self.differenced) - 1


class History:
    """A history reads features from signals. A feature that lacks half of its frames is NaN."""

    def __init__(self, signals: Signals, periods: Float[np.ndarray, " source"]) -> None:
        self.signals, self._periods = signals, periods
        self._values = np.ascontiguousarray(signals.values.T)
        self._totals: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.signals.age)

    def read(self, features: Sequence[Term]) -> Float[np.ndarray, "time feature"]:
        """Return the values of several features side by side."""
        return np.reshape([*map(self.column, features)], (len(features), len(self))).T

    def column(self, feature: Term) -> Float[np.ndarray, " time"]:
        """Return a feature's values, with NaN where it reaches back past an episode's start."""
        source, lag, width, differenced = feature
        means = self._means(source, width)
        result = delayed(means, lag)
        if differenced:
            result -= delayed(means, lag + width)
        if self._periods[source]:
            result = shortest(result, self._periods[source])
        result[self.signals.age < feature.reach] = np.nan
        return result

    def spikes(self, features: Sequence[Term]) -> Float[np.ndarray, "time feature"]:
        """Return how much of each moving mean comes from rows far from both their neighbours."""
        sizes, (spikes, has_any) = np.zeros((len(features), len(self))).T, self._spikes
        for at, feature in enumerate(features):
            if feature.width > 1 and has_any[feature.source]:
                sizes[:, at] = np.abs(np.nan_to_num(spikes.column(feature)))
        return sizes

    @cached_property
    def _spikes(self) -> tuple["History", Bool[np.ndarray, " source"]]:
        """Each spike stands a frame late, where it can first be told from a step."""
        values, spikes = self.signals.values, np.zeros(self.signals.values.shape, np.float32)
        before, row, after = values[:-2], values[1:-1], values[2:]
        excess = row - row.clip(np.minimum(before, after), np.maximum(before, after))
        np.copyto(spikes[2:], excess, where=np.abs(excess) > _SPIKE)
        spikes[self.signals.age < 2] = 0
        history = History(self.signals._replace(values=spikes), 0 * self._periods)
        return history, np.count_nonzero(spikes, axis=0) > 0

    def _means(self, source: int, width: int) -> Float[np.ndarray, " time"]:
        values = self._values[source]
        if width == 1:
            return values
        if source not in self._totals:
            known = np.isfinite(values)
            self._totals[source] = np.cumsum(np.where(known, values, 0)), np.cumsum(known)
        sums, counts = (total - delayed(total, width, 0) for total in self._totals[source])
        counts[counts <= width / 2] = np.nan
        return np.divide(sums, counts, out=sums)


def delayed(
    values: Real[np.ndarray, " time"], frames: int, fill: float = np.nan
) -> Float[np.ndarray, " time"]:
    """Return a copy in which each value comes so many frames later."""
    result = np.empty(len(values))
    result[:frames] = fill
    result[frames:] = values[: max(len(values) - frames, 0)]
    return result
