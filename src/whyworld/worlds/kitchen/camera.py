"""A fixed pinhole camera, placed so that the counter falls where the published layout has it."""

import math
from typing import NamedTuple

from whyworld.worlds.kitchen.state import Position

_EYE = (-0.55, 2.24, -1.03)
_FOCAL_LENGTH = 0.8
_HORIZON = 0.07


class View(NamedTuple):
    """A view is where a point of the kitchen falls in the picture, and at what scale."""

    column: float
    row: float
    scale: float
    """Shares of the picture per metre."""
    flatness: float
    """Height over width of a level disc."""


def view(position: Position) -> View:
    """Project a position through the pinhole camera."""
    depth, drop = position[0] - _EYE[0], _EYE[1] - position[1]
    scale = _FOCAL_LENGTH / depth
    column = 0.5 + scale * (_EYE[2] - position[2])
    return View(column, _HORIZON + scale * drop, scale, drop / math.hypot(depth, drop))
