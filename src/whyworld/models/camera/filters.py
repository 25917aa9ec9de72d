"""Linear filters of a picture, each as a matrix that acts along one axis."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from jaxtyping import Float

Picture = Float[np.ndarray, "height width channel"]
Kernel = Callable[[np.ndarray], np.ndarray]

_LOBES = 3


@lru_cache(64)
def gaussian(size: int, knots: int, width: float) -> Float[np.ndarray, "size knot"]:
    """Return the Gaussian smoother from evenly spread knots to pixels. `width` is in knots."""
    gaps = np.linspace(0, knots - 1, size)[:, None] - np.arange(knots)
    # Without its far tails, which single precision would slowly multiply as subnormal numbers.
    weights = np.exp(-0.5 * (gaps / width) ** 2) * (np.abs(gaps) < 5 * width)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def smoothed(
    plane: Float[np.ndarray, "row column"], width: float, shape: tuple[int, ...] | None = None
) -> Float[np.ndarray, "height width"]:
    """Return a plane blurred by a Gaussian of this width, and stretched to `shape` if given."""
    down, across = map(gaussian, shape or plane.shape, plane.shape, (width, width))
    return down @ plane @ across.T


def linear(gaps: np.ndarray) -> np.ndarray:
    """Return the weights of linear interpolation."""
    return np.maximum(1 - np.abs(gaps), 0)


def lanczos(gaps: np.ndarray) -> np.ndarray:
    """Return the weights of Lanczos interpolation, which blurs far less than the linear kind."""
    return np.sinc(gaps) * np.sinc(gaps / _LOBES)


def shifted(
    picture: Float[np.ndarray, "*pixel"], shift: Float[np.ndarray, " 2"], kernel: Kernel = linear
) -> Float[np.ndarray, "*pixel"]:
    """Return the picture moved down and right by so many pixels, with its edges repeated."""
    for axis, distance in enumerate(shift.tolist()):
        if not distance:
            continue
        taps = np.floor(-distance) + np.arange(1 - _LOBES, 1 + _LOBES)
        weights, places = kernel(taps + distance), np.arange(picture.shape[axis])
        moved = np.zeros_like(picture)
        for tap, weight in zip(taps.astype(int), (weights / weights.sum()).tolist(), strict=True):
            if abs(weight) > 1e-6:
                moved += weight * picture.take(places + tap, axis, mode="clip")
        picture = moved
    return picture


def grey(picture: Picture) -> Float[np.ndarray, "height width"]:
    """Return the mean of the channels."""
    channels = picture.shape[-1]
    return picture @ np.full(channels, 1 / channels, np.float32)


def biweight(residuals: np.ndarray, limit: float | np.ndarray) -> np.ndarray:
    """Return Tukey's weights, which are zero for residuals past the limit."""
    return np.maximum(1 - (residuals / limit) ** 2, 0) ** 2
