"""Layers that are painted once and finely, then averaged down to any size and place."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw
from scipy import ndimage

from whyworld.worlds.kitchen.paints import Outline, Paint, colours

FINEST = 512
_EDGE_SAMPLES = 3

Window = tuple[slice, slice]


class Layer(NamedTuple):
    """A layer is a finely painted part of the picture, with its opacity and its place."""

    pixels: Float[np.ndarray, "channel height width"]
    """Red, green and blue times opacity; opacity; and the cover of solid things alone."""
    bounds: tuple[float, float, float, float]
    """Left, top, right and bottom, as shares of the picture."""

    def placed(self, column: float, row: float, across: float, down: float) -> "Layer":
        """Return the layer with the middle of its picture at a point, and so wide and high."""
        left, top, right, bottom = (edge - 0.5 for edge in self.bounds)
        bounds = column + left * across, row + top * down, column + right * across
        return self._replace(bounds=(*bounds, row + bottom * down))

    def sampled(self, size: int) -> tuple[Window, Float[np.ndarray, "channel rows columns"]]:
        """Return its mean over each pixel that it meets in a frame of this size."""
        left, top, right, bottom = self.bounds
        rows, down = _overlaps(top * size, bottom * size, self.pixels.shape[1], size)
        columns, across = _overlaps(left * size, right * size, self.pixels.shape[2], size)
        return (rows, columns), down @ self.pixels @ across.T


def _overlaps(
    start: float, end: float, cells: int, size: int
) -> tuple[slice, Float[np.ndarray, "pixel cell"]]:
    first, last = max(math.floor(start), 0), min(math.ceil(end), size)
    edges = start + (end - start) / cells * np.arange(cells + 1)
    covered = (edges - np.arange(first, last)[:, None]).clip(0, 1).astype(np.float32)
    return slice(first, last), covered[:, 1:] - covered[:, :-1]


class Canvas:
    """A canvas is painted shape by shape, and then gives a layer."""

    def __init__(self, side: int = FINEST) -> None:
        self._side = side
        self._pixels = np.zeros((5, side, side), np.float32)

    def fill(self, outline: Outline, paint: Paint) -> None:
        """Paint part of a solid thing, which hides what is behind it from a click."""
        self._paint(outline, paint, 1.0, 0.0, solid=True)

    def wash(self, outline: Outline, paint: Paint, opacity: float, blur: float = 0.0) -> None:
        """Paint a shadow, a glow or a reflection."""
        self._paint(outline, paint, opacity, blur, solid=False)

    def layer(self) -> Layer:
        """Return what has been painted, cropped to its bounds."""
        painted = self._pixels[3] > 0
        top, bottom = np.flatnonzero(painted.any(axis=1))[[0, -1]] + (0, 1)
        left, right = np.flatnonzero(painted.any(axis=0))[[0, -1]] + (0, 1)
        bounds = (np.array([left, top, right, bottom]) / self._side).tolist()
        return Layer(self._pixels[:, top:bottom, left:right].copy(), tuple(bounds))

    def _paint(
        self, outline: Outline, paint: Paint, opacity: float, blur: float, *, solid: bool
    ) -> None:
        side = self._side
        corners, margin = outline * side, 3 * blur * side + 1
        left, top = (corners.min(axis=0) - margin).clip(0, side - 1).astype(int).tolist()
        right, bottom = (corners.max(axis=0) + margin + 1).clip(1, side).astype(int).tolist()
        stencil = Image.new("L", ((right - left) * _EDGE_SAMPLES, (bottom - top) * _EDGE_SAMPLES))
        points = (corners - (left, top)) * _EDGE_SAMPLES
        ImageDraw.Draw(stencil).polygon(points.ravel().tolist(), fill=255)
        cover = np.asarray(stencil.reduce(_EDGE_SAMPLES), np.float32) * (opacity / 255)
        if blur:
            cover = ndimage.gaussian_filter(cover, blur * side, mode="nearest", truncate=3)
        rows, columns = np.ogrid[top:bottom, left:right]
        colour = colours(paint, (columns + 0.5) / side, (rows + 0.5) / side).clip(0, 255)
        values = [*np.moveaxis(colour.astype(np.float32), -1, 0), 1, 1][: 5 if solid else 4]
        for channel, value in zip(self._pixels[:, top:bottom, left:right], values, strict=False):
            channel += cover * (value - channel)
