"""What the physics and the cameras must agree on. Lengths are in metres, and z points up."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

FINGERS = 3
HEIGHT = 0.34
BEARINGS = np.radians([90, 330, 210])
"""Of the shoulders, which are level beams that point at the middle of the bowl."""
SHOULDER_SPAN, SHOULDER_RADIUS = (0.05, 0.2), 0.02
LINK_RADII = (0.02, 0.013, 0.011)
"""Of a finger's upper link, lower link and tip."""
FLOOR_RADIUS, RIM_RADIUS, RIM_HEIGHT = 0.21, 0.245, 0.25
FLARE = (RIM_RADIUS - FLOOR_RADIUS) / RIM_HEIGHT
CUBE_EDGE = 0.065

# Of the six scalars that set a colour, the fingertips' come first.
FLOOR, WALL, CUBE = 3, 4, 5
SURFACES = 6


class HandState(NamedTuple):
    """A state is all that a frame shows. A pose is a position, followed by three axes as rows."""

    surfaces: Float[np.ndarray, "*batch surface"]
    joints: Float[np.ndarray, "*batch joint"]
    links: Float[np.ndarray, "*batch link end=2 3"]
    cube: Float[np.ndarray, "*batch 4 3"]
    earlier_cube: Float[np.ndarray, "*batch 4 3"]
    speed: Float[np.ndarray, "*batch"]

    @classmethod
    def stack(cls, states: Iterable[Self]) -> Self:
        """Return many states as one, with a leading axis."""
        return cls(*(np.stack(parts, dtype=np.float32) for parts in zip(*states, strict=True)))
