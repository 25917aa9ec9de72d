"""How far forecasts fall from what happened."""

import numpy as np
from jaxtyping import Float


def column_errors(
    forecast: Float[np.ndarray, "case column"], actual: Float[np.ndarray, "case column"]
) -> Float[np.ndarray, " column"]:
    """RMSE over the values that were recorded, or NaN where none was.

    A forecast that is not finite makes the error infinite: it is never skipped.
    """
    recorded = np.isfinite(actual)
    errors = np.where(np.isfinite(forecast), forecast.astype(np.float64) - actual, np.inf)
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.where(recorded, errors**2, 0.0).sum(axis=0) / recorded.sum(axis=0))


def pixel_error(
    errors: Float[np.ndarray, " component"], sizes: Float[np.ndarray, " component"], lost: float
) -> Float[np.ndarray, "1"]:
    """From errors in each principal component's sd to one in that of all pixels together.

    No forecast has the variance `lost` to the components, so it counts as error.
    """
    squares = np.nansum((errors * sizes) ** 2, keepdims=True)
    return np.sqrt((squares + lost) / (np.nansum(sizes**2) + lost))


def spreads(values: Float[np.ndarray, "row column"]) -> Float[np.ndarray, " column"]:
    """Standard deviations, or NaN for a column that is constant or empty."""
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    result = np.full(values.shape[1], np.nan)
    result[varies] = np.nanstd(values[:, varies], axis=0, dtype=np.float64)
    return result
