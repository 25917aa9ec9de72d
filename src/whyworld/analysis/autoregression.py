"""Forecasts of each column from its own long past, and from its last cycle."""

from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Float, Int

from whyworld.data.clock import filled
from whyworld.data.windows import Series

# As white noise on top of the signal, this keeps the equations of a smooth one well posed.
_NUGGET = 1e-6
# A cycle's autocorrelation must rise by this much after its first fall.
_CLEAR_CYCLE = 0.1
# Of several turns that correlate nearly as well, the first is the cycle.
_NEARLY = 0.02


def autocovariances(series: Sequence[Series], lags: int) -> Float[np.ndarray, "lag observation"]:
    """Return each column's autocovariance around 0, in the form that is positive definite."""
    total, frames = np.zeros((lags + 1, series[0].values.shape[1])), 0
    for episode in series:
        size = 1 << (len(episode.values) + lags).bit_length()
        spectrum = np.abs(np.fft.rfft(filled(episode.values), size, axis=0)) ** 2
        total += np.fft.irfft(spectrum, axis=0)[: lags + 1]
        frames += len(episode.values)
    return total / frames


def autoregression_forecast(
    covariances: Float[np.ndarray, "lag observation"],
    context: Float[np.ndarray, "case context observation"],
    horizon: int,
) -> Float[np.ndarray, "case horizon observation"]:
    """Continue each column by the Yule-Walker equations, of the order that the context allows."""
    order = min(context.shape[1], len(covariances) - 1)
    slopes = np.zeros((covariances.shape[1], order, 1))
    for column, own in enumerate(covariances.T):
        first = own[:order] + (own[0] * _NUGGET + 1e-12) * (np.arange(order) == 0)
        slopes[column, ::-1, 0] = scipy.linalg.solve_toeplitz(first, own[1 : order + 1])
    path = np.zeros((len(slopes), len(context), order + horizon))
    path[..., :order] = filled(context)[:, -order:].transpose(2, 0, 1)
    for time in range(horizon):
        path[..., order + time] = (path[..., time : order + time] @ slopes)[..., 0]
    return path[..., order:].transpose(1, 2, 0)


def cycle_lengths(
    covariances: Float[np.ndarray, "lag observation"],
) -> Int[np.ndarray, " observation"]:
    """Return the lag at which each column's autocorrelation peaks again, or 1 if it never does."""
    correlations = covariances / (covariances[0] + 1e-12)
    rises = correlations - np.minimum.accumulate(correlations)
    peaks = np.where(rises > _CLEAR_CYCLE, correlations, -np.inf)
    is_peak = (peaks >= np.roll(peaks, 1, axis=0)) & (peaks >= np.roll(peaks, -1, axis=0))
    return np.maximum(np.argmax(is_peak & (peaks >= peaks.max(axis=0) - _NEARLY), axis=0), 1)


def last_cycle(
    context: Float[np.ndarray, "case context observation"],
    lengths: Int[np.ndarray, " observation"],
    horizon: int,
) -> Float[np.ndarray, "case horizon observation"]:
    """Return the seasonal naive forecast, or persistence where the context holds no whole cycle."""
    lengths = np.where(lengths <= context.shape[1], lengths, 1)
    frames = np.arange(horizon)[:, None] % lengths - lengths
    return filled(context)[:, frames, np.arange(len(lengths))]
