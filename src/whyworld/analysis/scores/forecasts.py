"""How far forecasts fall from what happened."""

import numpy as np
import scipy
from jaxtyping import Float, UInt8

_NEAREST = 5


def column_errors(
    forecast: Float[np.ndarray, "case *batch column"],
    actual: Float[np.ndarray, "case *batch column"],
) -> Float[np.ndarray, "*batch column"]:
    """Return the RMSE over the values that were recorded, or NaN where none was.

    A forecast that is not finite makes the error infinite: it is never skipped.
    """
    recorded = np.isfinite(actual)
    errors = np.where(np.isfinite(forecast), forecast.astype(np.float64) - actual, np.inf)
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.where(recorded, errors**2, 0.0).sum(axis=0) / recorded.sum(axis=0))


def pixel_error(
    forecast: UInt8[np.ndarray, "case *pixel"], actual: UInt8[np.ndarray, "case *pixel"]
) -> float:
    """Return the RMSE in the standard deviation of all pixels together, or NaN if none varies."""
    mean = actual.mean(axis=0, dtype=np.float32)
    error = sum(
        np.sum((np.float32(frame) - other) ** 2)
        for frame, other in zip(forecast, actual, strict=True)
    )
    spread = sum(np.sum((frame - mean) ** 2) for frame in actual)
    return float(np.sqrt(error / spread)) if spread else np.nan


def hits(
    forecast: Float[np.ndarray, "case latent"], actual: Float[np.ndarray, "case latent"]
) -> float:
    """Return VCD's H@5: how often what happened is among the five cases nearest its forecast."""
    complete = np.isfinite(actual).all(axis=1)
    if complete.sum() <= 2 * _NEAREST:
        return np.nan
    distances = scipy.spatial.distance.cdist(forecast[complete], actual[complete])
    # Ties count against it, as does a forecast that is not finite.
    farther = np.sum(distances > np.diag(distances)[:, None], axis=1)
    return float(np.mean(farther >= len(distances) - _NEAREST))


def spreads(values: Float[np.ndarray, "row column"]) -> Float[np.ndarray, " column"]:
    """Return standard deviations, or NaN for a column that is constant or empty."""
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    result = np.full(values.shape[1], np.nan)
    result[varies] = np.nanstd(values[:, varies], axis=0, dtype=np.float64)
    return result
