"""Forecasts of each column from its own long past, and from its last cycle."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from whyworld.data.clock import filled
from whyworld.data.windows import Series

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


def partial_autocorrelations(
    series: Sequence[Series], lags: int
) -> Float[np.ndarray, "lag observation"]:
    """Return each column's reflection coefficients by Burg's method, up to Akaike's order.

    Unlike the Yule-Walker equations, it keeps a sharp cycle sharp, and every order is stable.
    """
    forward = np.concatenate([filled(episode.values) for episode in series], dtype=float).T.copy()
    age = np.concatenate([np.arange(len(episode.values)) for episode in series])
    backward, found = forward.copy(), np.zeros((lags, len(forward)))
    for lag, reflection in enumerate(found):
        forward, backward = forward[:, 1:], backward[:, :-1]
        # No error may span two episodes.
        starts = np.flatnonzero(age[lag + 1 :] <= lag)
        forward[:, starts] = backward[:, starts] = 0
        energy = np.vecdot(forward, forward) + np.vecdot(backward, backward)
        reflection[:] = 2 * np.vecdot(forward, backward) / (energy + 1e-300)
        forward, backward = (
            forward - reflection[:, None] * backward,
            backward - reflection[:, None] * forward,
        )
    criterion = np.cumsum(np.log1p(-np.minimum(found**2, 1 - 1e-12)) + 2 / len(age), axis=0)
    return found * (np.arange(lags)[:, None] <= criterion.argmin(axis=0))


def autoregression_forecast(
    reflections: Float[np.ndarray, "lag observation"],
    context: Float[np.ndarray, "case context observation"],
    horizon: int,
) -> Float[np.ndarray, "case horizon observation"]:
    """Continue each column by its autoregression, of the order that the context allows."""
    order = min(context.shape[1], len(reflections))
    weights = np.zeros((0, reflections.shape[1]))
    # Levinson's recursion, with the oldest lag first.
    for reflection in reflections[:order]:
        weights = np.vstack([reflection, weights - reflection * weights[::-1]])
    slopes = weights.T[..., None].copy()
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
