"""Placing a body that changes its shape by the centroid of its pixels, where no template holds."""

import numpy as np
from jaxtyping import Complex, Float

from whyworld.models.codecs.images.keypoints.foreground import Backdrop, Pictures

# In lengths of the template's half, so that a body may swell to twice its usual size.
_REACH = 2
_SHIFTS = 3


def centroids(
    backdrop: Backdrop,
    pictures: Pictures,
    colours: Float[np.ndarray, "keypoint channel"],
    starts: Complex[np.ndarray, " frame"],
    reach: float,
) -> tuple[Complex[np.ndarray, " frame"], Float[np.ndarray, " frame"]]:
    """Return the centroid of the foreground of these colours near each start, by mean shift.

    The second result is its variance per axis, were the pixels drawn independently.
    """
    contrast = backdrop.contrast(pictures)
    frame, row, column = at = np.nonzero(contrast > backdrop.threshold**2)
    unlike = np.sum((pictures[:, *at] - colours[..., None]) ** 2, axis=1).min(axis=0)
    # A pixel counts wholly at the body's colour, and not at all halfway to the background's.
    weights, places = (1 - unlike / contrast[at]).clip(0), column + 1j * row
    middles, variances = starts.astype(complex), np.zeros(len(starts))
    for _ in range(_SHIFTS):
        apart = np.nan_to_num(places - middles[frame], nan=1e6)
        near = weights * (np.abs(apart) < _REACH * reach)
        terms = 1, np.real(apart), np.imag(apart), np.abs(apart) ** 2
        mass, x, y, square = (np.bincount(frame, near * term, len(starts)) for term in terms)
        middles = middles + (x + 1j * y) / (mass + 1e-9)
        variances = square / (2 * mass**2 + 1e-9)
    return middles, variances
