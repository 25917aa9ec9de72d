"""What differs from a still background, as pictures and as clouds of points."""

from dataclasses import field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Complex, Float, UInt8

from whyworld.models.codecs.images.codec import Frames
from whyworld.models.trees import STATIC, Part

Pictures = Float[np.ndarray, "channel _frame height width"]
"""Frames at the working size, in levels from 0 to 255."""


class Clouds(NamedTuple):
    """A cloud is a sample of a frame's foreground pixels. A place is column + row * 1j."""

    places: Complex[np.ndarray, "frame point"]
    colours: Float[np.ndarray, "frame channel point"]


class Backdrop(Part):
    """A backdrop is the still background, and the size at which frames are compared with it."""

    frame: UInt8[np.ndarray, "height width channel"]
    threshold: float
    """A pixel whose colour is no further from the background's is background."""
    block: int = field(metadata=STATIC)
    """So many pixels a side are averaged into one."""

    @classmethod
    def of(cls, picture: Float[np.ndarray, "channel height width"], threshold: float) -> Self:
        """Return the backdrop that works on a picture at its full size."""
        return cls(np.moveaxis(picture, 0, -1).round().astype(np.uint8, order="C"), threshold, 1)

    @cached_property
    def picture(self) -> Float[np.ndarray, "channel height width"]:
        """The background at the working size."""
        return as_pictures(self.frame[None], self.block)[:, 0]

    def contrast(self, pictures: Pictures) -> Float[np.ndarray, "frame height width"]:
        """Return each pixel's squared distance from the background."""
        return sum(
            np.square(plane - behind) for plane, behind in zip(pictures, self.picture, strict=True)
        )  # pyright: ignore[reportReturnType]

    def clouds(self, pictures: Pictures, points: int) -> Clouds:
        """Return a systematic sample of each foreground, in proportion to its contrast."""
        channels, count, height, width = pictures.shape
        contrast = self.contrast(pictures).reshape(count, -1)
        # One faint pixel keeps the sample of an empty frame within that frame.
        contrast[:, 0] = np.maximum(contrast[:, 0], 1.0001 * self.threshold**2)
        at = np.flatnonzero(contrast > self.threshold**2)
        mass = np.r_[0, np.cumsum(np.sqrt(contrast.ravel()[at]) - self.threshold, dtype=float)]
        ends = mass[np.searchsorted(at, height * width * np.arange(count + 1))]
        ticks = ends[:-1, None] + np.diff(ends)[:, None] * (np.arange(points) + 0.5) / points
        chosen = at[np.searchsorted(mass, ticks) - 1]
        rows, columns = np.divmod(chosen % (height * width), width)
        colours = pictures.reshape(channels, -1)[:, chosen].swapaxes(0, 1)
        return Clouds((columns + 1j * rows).astype(np.complex64), colours)


def as_pictures(frames: Frames, block: int) -> Pictures:
    """Return frames averaged over blocks. Rows and columns that fill no block are left out."""
    if block > 1:
        height, width = (side - side % block for side in frames.shape[1:3])
        rows = frames[:, 0:height:block, :width].astype(np.uint16)
        for row in range(1, block):
            rows += frames[:, row:height:block, :width]
        planes = np.moveaxis(rows, -1, 0)
        sums = planes[..., 0::block].astype(np.float32, order="C")
        for column in range(1, block):
            sums += planes[..., column::block]
        return sums / np.float32(block**2)
    return np.moveaxis(frames, -1, 0).astype(np.float32, order="C")
