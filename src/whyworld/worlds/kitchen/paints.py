"""Outlines and paints. A point is (column, row), as shares of the picture."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from PIL import ImageColor
from scipy import ndimage

Point = tuple[float, float]
Outline = Float[np.ndarray, "corner 2"]
Colours = Float[np.ndarray, "*shape 3"]
Paint = str | Callable[[np.ndarray, np.ndarray], Colours]
"""A colour, or the colours at given columns and rows."""

_TURN = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)
_NOISE = np.random.default_rng(0).standard_normal((97, 97))


def polygon(*corners: Point | np.ndarray) -> Outline:
    """Return the outline through these corners."""
    return np.array(corners)


def oval(column: float, row: float, across: float, down: float) -> Outline:
    """Return the outline of an ellipse with this centre and these radii."""
    return _CIRCLE * (across, down) + (column, row)


def box(left: float, top: float, right: float, bottom: float, radius: float = 0.0) -> Outline:
    """Return the outline of a rectangle with rounded corners."""
    corners = polygon((right, bottom), (left, bottom), (left, top), (right, top))
    centres = corners - radius * polygon((1, 1), (-1, 1), (-1, -1), (1, -1))
    return centres.repeat(len(_CIRCLE) // 4, axis=0) + radius * _CIRCLE


def line(start: Point, end: Point, width: float) -> Outline:
    """Return the outline of a straight stroke."""
    along = np.subtract(end, start)
    aside = along[::-1] * (1, -1) * width / 2 / np.hypot(*along)
    return np.array([start + aside, end + aside, end - aside, start - aside])


def colours(paint: Paint, columns: np.ndarray, rows: np.ndarray) -> Colours:
    """Return a paint's colour at each point."""
    return np.array(ImageColor.getrgb(paint)) if isinstance(paint, str) else paint(columns, rows)


def _ramp(shares: np.ndarray, stops: tuple[str, ...]) -> Colours:
    channels = np.array([ImageColor.getrgb(stop) for stop in stops]).T
    places = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(shares, places, channel) for channel in channels], axis=-1)


def downwards(top: float, bottom: float, *stops: str) -> Paint:
    """Return a paint that blends through its stops from top to bottom."""
    return lambda _, rows: _ramp((rows - top) / (bottom - top), stops)


def rightwards(left: float, right: float, *stops: str) -> Paint:
    """Return a paint that blends through its stops from left to right."""
    return lambda columns, _: _ramp((columns - left) / (right - left), stops)


def outwards(column: float, row: float, across: float, down: float, *stops: str) -> Paint:
    """Return a paint that blends through its stops from a centre outwards."""
    return lambda x, y: _ramp(np.hypot((x - column) / across, (y - row) / down), stops)


def grained(paint: Paint, across: float, down: float, strength: float) -> Paint:
    """Return a paint with light and dark flecks, so many to the picture's width and height."""

    def flecked(columns: np.ndarray, rows: np.ndarray) -> Colours:
        places = np.broadcast_arrays(rows * down, columns * across)
        noise = ndimage.map_coordinates(_NOISE, places, order=1, mode="grid-wrap")
        return colours(paint, columns, rows) * (1 + strength * noise[..., None])

    return flecked
