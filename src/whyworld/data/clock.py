"""A coarser clock: steps of several frames, each the mean of its frames.

Averaging lowers sensor noise while the motion per step grows, so it decides whether dynamics can
be seen at all. Time is the second axis from the end throughout.
"""

import numpy as np
import scipy
from jaxtyping import Float

from whyworld.data.windows import Series


class Coarse(Series):
    """A series that is on the coarser clock already, which `coarsen` leaves as it is."""


def bridge_gaps(values: Float[np.ndarray, "time value"]) -> Float[np.ndarray, "time value"]:
    """Interpolate missing cells, holding the nearest value past either end."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    values, frames = values.copy(), np.arange(len(values))
    for column in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):
        seen = ~missing[:, column]
        values[:, column] = np.interp(frames, frames[seen], values[seen, column])
    return values


def filled(
    values: Float[np.ndarray, "*batch time column"],
) -> Float[np.ndarray, "*batch time column"]:
    """Hold the last value through each gap. Before the first take 0, which is the mean."""
    seen = np.isfinite(values)
    if seen.all():
        return values
    latest = np.maximum.accumulate(seen * np.arange(values.shape[-2])[:, None], axis=-2)
    return np.take_along_axis(np.where(seen, values, 0), latest, axis=-2)


def moving_mean(
    values: Float[np.ndarray, "*batch time value"], width: int
) -> Float[np.ndarray, "*batch shorter value"]:
    """Return the mean of each `width` consecutive frames."""
    if width == 1:
        return values
    totals = np.cumsum(values, axis=-2, dtype=np.float64)
    sums = totals[..., width - 1 :, :].copy()
    sums[..., 1:, :] -= totals[..., :-width, :]
    return sums / width


def coarse_actions(
    actions: Float[np.ndarray, "*batch time action"], clock: int
) -> Float[np.ndarray, "*batch shorter action"]:
    """Return the actions of steps that are `clock` frames long.

    Row t leads from the mean of the frames from t on to the mean one step later.

    That change is a mean of sums of single-frame changes, so the weights form a triangle.
    """
    held = np.repeat(actions[..., -1:, :], clock - 1, axis=-2)
    return moving_mean(moving_mean(np.concatenate([actions, held], axis=-2), clock), clock)


def coarsen(series: Series, clock: int) -> Series:
    """Return the series on a clock whose steps are `clock` frames long.

    Row t is the step that starts at frame t, so every `clock`-th row makes one sequence.
    """
    if clock == 1 or isinstance(series, Coarse):
        return series
    if len(series.values) < clock:
        return series.cut(0, 0)
    missing = np.isnan(series.values)
    means = moving_mean(np.nan_to_num(bridge_gaps(series.values)), clock)
    if missing.any():
        means[moving_mean(missing.astype(float), clock) > 0.5] = np.nan
    return series._replace(values=means, actions=coarse_actions(series.actions, clock))


def refine(
    means: Float[np.ndarray, "*batch step value"], clock: int
) -> Float[np.ndarray, "*batch time value"]:
    """Return a value for every frame, by a cubic spline that keeps the mean of each step."""
    if clock == 1:
        return means
    totals = np.cumsum(means, axis=-2, dtype=np.float64) * clock
    totals = np.concatenate([np.zeros_like(totals[..., :1, :]), totals], axis=-2)
    edges = clock * np.arange(totals.shape[-2])
    spline = scipy.interpolate.CubicSpline(edges, totals, axis=-2)
    return np.diff(spline(np.arange(edges[-1] + 1)), axis=-2)
