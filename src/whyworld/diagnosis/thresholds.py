"""How high normal data takes the mean of a statistic over a window."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import Self

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from whyworld.diagnosis.windows import Scanner

TAIL = 0.1
"""The share of normal windows that the exponential tail is fitted to."""
LEAST_FREEDOM = 5.0
"""The index of the heaviest tail that is allowed for. Below it, no fault could pass Student's t."""
# A short sample understates autocorrelation, so its effective size is taken at this share.
_TRUST = 0.5
# Windows are pooled with those 2 ** 3 times shorter, unless their variance is this many times what
# those imply for independent residuals.
_POOLED_LEVELS, _POOLED_RATIO = 3, 2.5
# Most autocorrelations end within so many lags, which cost far less than a Fourier transform.
_NEAR_LAGS = 48


@dataclass(frozen=True, eq=False)
class Null:
    """A null is the distribution of each statistic's window means in cross-fitted normal data."""

    coverage: Float[np.ndarray, " statistic"]
    """The share of frames in which each is known."""
    spread: Float[np.ndarray, "length statistic"]
    """The root mean square, which is infinite where normal data has no such window."""
    freedom: Float[np.ndarray, "length statistic"]
    """The effective number of independent windows."""
    edge: Float[np.ndarray, "length statistic"]
    """Where the tail begins."""
    excess: Float[np.ndarray, "length statistic"]
    """How far past its edge the tail lies on average."""

    @classmethod
    def of(
        cls,
        scores: Float[np.ndarray, "time statistic"],
        lengths: Int[np.ndarray, " length"],
        one_sided: Bool[np.ndarray, " statistic"],
        is_white: Bool[np.ndarray, " statistic"],
    ) -> Self:
        """`is_white` flags the statistics that are uncorrelated in time if the model is right."""
        coverage = np.isfinite(scores).mean(axis=0)
        measured = np.zeros((4, len(lengths), len(coverage)))
        measured[0] = np.inf
        for level, _, stop, means in Scanner(lengths, coverage).update(scores):
            table = means[stop >= lengths[level]].T
            for statistic in np.flatnonzero(np.isfinite(table).any(axis=1)):
                windows = table[statistic][np.isfinite(table[statistic])]
                tail = _tail(windows if one_sided[statistic] else np.abs(windows))
                spread = np.sqrt(windows @ windows / len(windows))
                measured[:, level, statistic] = spread, _effective_size(windows), *tail
        return cls(coverage, *_pooled(measured[0], measured[1], is_white), *measured[2:])

    @classmethod
    def joined(cls, parts: Sequence["Null"]) -> Self:
        """Put the statistics of several nulls side by side."""
        return cls(
            *(np.concatenate([getattr(p, field.name) for p in parts], -1) for field in fields(cls))
        )

    def no_lower_than(self, other: "Null") -> "Null":
        """Return `other`, made wider wherever this one is wider."""
        spread = np.maximum(np.where(np.isfinite(self.spread), self.spread, 0), other.spread)
        tail = np.maximum(self.edge, other.edge), np.maximum(self.excess, other.excess)
        return Null(other.coverage, spread, other.freedom, *tail)

    def memory(self, frames: int) -> Float[np.ndarray, "length statistic"]:
        """Return the frames from one independent window to the next, in normal data that long."""
        return _TRUST * frames * self.coverage / np.maximum(self.freedom, 1)

    def bounds(
        self,
        chances: Float[np.ndarray, "length statistic"],
        spread: Float[np.ndarray, "length statistic"],
        one_sided: Bool[np.ndarray, " statistic"],
    ) -> tuple[Float[np.ndarray, "length statistic"], Float[np.ndarray, "length statistic"]]:
        """Return two bounds on the size of mean that a normal window passes with these chances.

        Student's t allows for few independent windows, and the exponential tail (peaks over a
        threshold) for windows that are far from Gaussian.
        """
        freedom = np.maximum(self.freedom, LEAST_FREEDOM)
        student = -scipy.special.stdtrit(freedom, chances / np.where(one_sided, 1, 2))
        return student * spread, self.edge + self.excess * np.log(np.maximum(TAIL / chances, 1))


def _pooled(
    spread: Float[np.ndarray, "length statistic"],
    freedom: Float[np.ndarray, "length statistic"],
    is_white: Bool[np.ndarray, " statistic"],
) -> tuple[Float[np.ndarray, "length statistic"], Float[np.ndarray, "length statistic"]]:
    """Lend long windows the freedom of shorter ones, where nothing lasts from one to the next.

    Without this, a few long windows would have to prove again that white residuals are white.
    Only a statistic that should be white passes on what it was lent.
    """
    measured = np.stack([spread, freedom])
    pooled = measured.copy()
    for level in range(_POOLED_LEVELS, len(spread)):
        shorter, sure = np.where(is_white, pooled, measured)[:, level - _POOLED_LEVELS]
        implied = shorter / 2 ** (_POOLED_LEVELS / 2)
        agrees = spread[level] ** 2 <= _POOLED_RATIO * implied**2
        pooled[:, level] = np.maximum(measured[:, level], np.where(agrees, [implied, sure], 0))
    return pooled[0], pooled[1]


def _tail(sizes: Float[np.ndarray, " window"]) -> tuple[float, float]:
    """Return where the tail begins, and its mean excess. `np.quantile` takes thrice as long."""
    below, along = divmod((1 - TAIL) * (len(sizes) - 1), 1)
    upper = np.partition(sizes, int(below))[int(below) :]
    edge = upper[0] + along * (upper[1:].min() - upper[0]) if along else upper[0]
    return float(edge), float(np.mean(sizes[sizes >= edge] - edge))


def _effective_size(values: Float[np.ndarray, " window"]) -> float:
    """Return how many independent values these are worth, by their autocorrelation about zero."""
    near = (
        values[lag:] @ values[: len(values) - lag] for lag in range(min(_NEAR_LAGS, len(values)))
    )
    covariance = np.array([*takewhile(lambda product: product > 0, near), 0])
    if len(covariance) > _NEAR_LAGS:
        size = scipy.fft.next_fast_len(2 * len(values), real=True)
        powers = np.abs(scipy.fft.rfft(values, size)) ** 2
        covariance = scipy.fft.irfft(powers, size)[: len(values)]
    correlation = covariance / (covariance[0] + 1e-300)
    return _TRUST * len(values) / max(2 * np.sum(correlation * np.cumprod(correlation > 0)) - 1, 1)
