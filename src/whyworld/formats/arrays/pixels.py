"""Pixels of any number type as uint8."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int, Shaped, UInt8

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes
from whyworld.data.spool import Spool, chunks, is_mapped

# Rendering and resizing overshoot by rounding errors.
_SLACK = 1e-3


def as_bytes(
    images: Shaped[np.ndarray, "episode time height width channel"],
    lengths: Int[np.ndarray, " episode"],
    spool: Spool,
    file: str,
    notes: Notes,
) -> UInt8[np.ndarray, "episode time height width channel"]:
    """Return images as uint8, without a copy if they are. Padding may hold anything."""
    if images.dtype == np.uint8:
        return images
    scale = _scale(images, lengths, file)
    what = "Pixels from 0 to 1 were scaled to" if scale > 1 else "Pixels were taken to run from"
    notes.add(f"{what} 0 to 255, as uint8", file)
    parts = (_rounded(part, scale) for episode in images for part in chunks(episode))
    if is_mapped(images):
        return spool.append(parts, images.shape, file)
    result = np.empty(images.shape, np.uint8)
    frames, done = result.reshape(-1, *images.shape[2:]), 0
    for part in parts:
        frames[done : done + len(part)] = part
        done += len(part)
    return result


def _rounded(part: np.ndarray, scale: int) -> UInt8[np.ndarray, "time height width channel"]:
    return np.rint(np.nan_to_num(part.astype(np.float32)).clip(0, 255 / scale) * scale).astype(
        np.uint8
    )


def _in_use(images: np.ndarray, lengths: Int[np.ndarray, " episode"]) -> Iterator[np.ndarray]:
    for episode, length in zip(images, lengths, strict=True):
        yield from chunks(episode[:length])


def _scale(images: np.ndarray, lengths: Int[np.ndarray, " episode"], file: str) -> int:
    kind = images.dtype.kind
    if kind not in "biuf":
        raise DataError(
            f"In {file}, the images hold {images.dtype}, not real numbers. Give them as uint8."
        )
    extremes = np.array([(part.min(), part.max()) for part in _in_use(images, lengths)], float)
    low, high = extremes.min(), extremes.max()
    if np.isnan(low):
        raise DataError(
            f"In {file}, some pixels are NaN, and images cannot have missing values. End the "
            "episode before them with `length`, or write 0 in frames that are to be forecast."
        )
    if kind in "bf" and low >= -_SLACK and high <= 1 + _SLACK:
        return 255
    inside = low >= 0 and high <= 255
    if inside and (kind != "f" or not any((part % 1).any() for part in _in_use(images, lengths))):
        return 1
    raise DataError(
        f"In {file}, `observations` has the axes of images, but its values run from {low:.4g} to "
        f"{high:.4g}{', with fractions' * int(inside)}. Give pixels as whole numbers from 0 to 255 "
        "or as floats from 0 to 1, and measurements with the shape (episodes, time, columns)."
    )
