"""The still background of a video."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

from whyworld.models.codecs.images.codec import Frames
from whyworld.models.codecs.images.keypoints.foreground import Backdrop, Pictures, as_pictures

# In levels per channel. Compression and flicker stay below it.
_LEAST_THRESHOLD = 12
# Gaussian noise leaves about one pixel in 50,000 so many sd beyond its typical distance.
_NOISE_SDS = 3.3
# A median is the background only where that shows over half of the time. This leaves a margin.
_MOST_FOREGROUND = 0.4
# A body's half width after shrinking. Its edges still place it to a fiftieth of a pixel.
_HALF_WIDTH = 4
_FRAMES_TO_MEASURE = 40
# The rim of a body that lingers is covered half of the time, so it is well above this.
_OFTEN = 0.25


def find_backdrop(frames: Frames) -> Backdrop | None:
    """Return the background, or None where nothing moves or most of the picture does."""
    pictures = as_pictures(frames, 1)
    median = np.median(pictures, axis=1)
    few, root = pictures[:, :_FRAMES_TO_MEASURE], len(pictures) ** 0.5
    noise = 1.48 * float(np.median(np.abs(few - median[:, None])))
    backdrop = Backdrop.of(median, max(_LEAST_THRESHOLD * root, (root + _NOISE_SDS) * noise))
    moving = backdrop.contrast(pictures) > backdrop.threshold**2
    if not 0 < moving.mean() < _MOST_FOREGROUND:
        return None
    backdrop = _without_ghosts(backdrop, pictures, moving)
    block = max(int(_half_width(backdrop.contrast(few) > backdrop.threshold**2) / _HALF_WIDTH), 1)
    return Backdrop(backdrop.frame, backdrop.threshold, block)


def pieces(mask: Bool[np.ndarray, "height width"]) -> tuple[Int[np.ndarray, "height width"], int]:
    """Return the connected components of a mask, numbered from 1, and how many there are."""
    return ndimage.label(mask, np.ones((3, 3)))  # pyright: ignore[reportReturnType]


def _without_ghosts(
    backdrop: Backdrop, pictures: Pictures, moving: Bool[np.ndarray, "frame height width"]
) -> Backdrop:
    """Take out of the median whatever lingers in one place.

    A region is refilled if that steadies the foreground's area, as a true background does.
    """
    regions, count = pieces(np.asarray(ndimage.binary_fill_holes(moving.mean(axis=0) > _OFTEN)))
    doubtful = ndimage.binary_dilation(regions > 0)
    if not count or doubtful.all():
        return backdrop
    refilled = _refilled(backdrop, pictures, doubtful)
    other = Backdrop.of(refilled, backdrop.threshold).contrast(pictures) > backdrop.threshold**2
    picture, areas = backdrop.picture.copy(), moving.sum(axis=(1, 2))
    for region in (regions == number + 1 for number in range(count)):
        changed = areas + other[:, region].sum(axis=1) - moving[:, region].sum(axis=1)
        if changed.std() < 0.9 * areas.std():
            picture[:, region], areas = refilled[:, region], changed
    return Backdrop.of(picture, backdrop.threshold)


def _refilled(
    backdrop: Backdrop, pictures: Pictures, doubtful: Bool[np.ndarray, "height width"]
) -> Float[np.ndarray, "channel height width"]:
    """Fill doubtful pixels from the nearest sure ones, or with like colours of their own."""
    nearest = ndimage.distance_transform_edt(doubtful, return_distances=False, return_indices=True)
    picture = backdrop.picture[:, *np.asarray(nearest)]
    guess, seen = picture[:, doubtful], pictures[:, :, doubtful]
    for reach in (2 * backdrop.threshold, backdrop.threshold):
        near = np.sum((seen - guess[:, None]) ** 2, axis=0) < reach**2
        guess = (guess + np.sum(near * seen, axis=1)) / (1 + near.sum(axis=0))
    picture[:, doubtful] = guess
    return picture


def _half_width(moving: Bool[np.ndarray, "frame height width"]) -> float:
    """Return half the width of the thinner bodies. Specks of under four pixels are noise."""
    widths = []
    for mask in moving:
        labels, count = pieces(mask)
        numbers = 1 + np.flatnonzero(np.bincount(labels.ravel(), minlength=count + 1)[1:] >= 4)
        if len(numbers):
            widths += [*ndimage.maximum(ndimage.distance_transform_edt(mask), labels, numbers)]
    return float(np.quantile(widths, 0.2)) if widths else 0.0
