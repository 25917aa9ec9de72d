"""How the training frames appeared. Whatever varied among them belongs to the scene."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from whyworld.models.camera.background import Appearance
from whyworld.models.trees import Part

# Frames that are near in time are nearly alike, so each is compared with those of other stretches.
_STRETCHES = 8
# New healthy frames go somewhat past the furthest of a sample.
_MARGIN = 1.5
# The least change that counts: a level of white, what noise does to the shading, and a shift that
# registration can be sure of.
_LEAST_GAIN, _LEAST_SHADING, LEAST_SHIFT = 0.004, 0.03, 0.15
# In the log of sharpness: room for the poses that a sample misses. Resampling by half a pixel
# takes over ten times as much from a sharp edge.
_LEAST_SHARPNESS = 0.04


class Examples(Part):
    """Examples are the values that one aspect of the picture took in training.

    They are kept one by one, since a lamp that was on or off was never half on.
    """

    values: Float[np.ndarray, "example *value"]
    tolerance: float
    """A value that is no further than this from an example is usual."""

    @classmethod
    def of(cls, values: Sequence[np.ndarray], least: float) -> Self:
        """Take the values of frames in order of time, and the least tolerance."""
        stacked = np.array(values, np.float32)
        stretches = np.arange(len(values)) * _STRETCHES // len(values)
        gaps = [
            np.min(_distances(stacked, value), where=stretches != stretch, initial=np.inf)
            for value, stretch in zip(stacked, stretches, strict=True)
        ]
        return cls(stacked, max(_MARGIN * float(np.nan_to_num(max(gaps), posinf=0)), least))

    def nearest(self, value: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the example that is most like this value, and their largest difference."""
        distances = _distances(self.values, value.astype(np.float32))
        return self.values[distances.argmin()], float(distances.min())


def _distances(values: np.ndarray, value: np.ndarray) -> Float[np.ndarray, " example"]:
    return np.abs(values - value).reshape(len(values), -1).max(axis=1)


class Usual(Part):
    """What is usual is the light, the view, the noise and the sharpness of the training frames."""

    gains: Examples
    """As logarithms, and so is the shading."""
    shadings: Examples
    shifts: Examples
    wander: float
    """The RMS spread of the shifts, in pixels."""
    noise: float
    mottle: float
    """The most of each."""
    sharpness: Float[np.ndarray, "2 2"]
    """The least and the most."""

    @classmethod
    def of(cls, appearances: Sequence[Appearance]) -> Self:
        """Take the appearances of a sample of frames, in order of time."""
        lights, shifts, noises, mottles, sharpness = zip(*appearances, strict=True)
        views = [shift.pixels for shift in shifts]
        return cls(
            Examples.of([np.log(light.gains) for light in lights], _LEAST_GAIN),
            Examples.of([np.log(light.shading) for light in lights], _LEAST_SHADING),
            Examples.of(views, LEAST_SHIFT),
            float(np.sqrt(np.var(views, axis=0).mean())),
            max(noises),
            max(mottles),
            np.array(
                [np.min(sharpness, 0) - _LEAST_SHARPNESS, np.max(sharpness, 0) + _LEAST_SHARPNESS]
            ),
        )

    def nearest_view(self, shift: Float[np.ndarray, " 2"]) -> tuple[np.ndarray, float]:
        """Return the nearest view of training, and how far this shift is from all of them."""
        view, distance = self.shifts.nearest(shift)
        # The shifts of a steady camera are only the errors of registration.
        return np.zeros(2) if self.wander < LEAST_SHIFT else view, distance


def excess(size: float, usual: float, least: float) -> float:
    """Return what was added to the usual noise to give this size, or 0 if that is not clear."""
    return float(np.sqrt(size**2 - usual**2)) if size > 1.2 * usual + least else 0.0
