"""How a frame is lit: a gain for each channel, times a smooth field of shading."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.models.camera.filters import Picture, biweight, gaussian, grey, smoothed

KNOTS = 20
"""Of the shading, along each side. Anything finer is taken to be part of the scene."""
WHITE = 255
# The sd of a knot's bump, in knots. Such bumps sum to a constant within 0.2%, so they leave no
# ripple, and wider ones would only blur a shadow.
_OVERLAP = 0.6
# From coarse to fine: the width of each pass in knots, and the share by which a pixel may differ
# from the field so far. So a shadow is followed down its slopes, and an object's edge is not.
_PASSES = ((4, 0.4), (2, 0.3), (1, 0.2), (0.5, 0.12), (0.3, 0.08), (0.3, 0.06), (0.3, 0.06))
# In levels. A darker pixel says little of the light.
_DARK = 16
# A quarter of a level of white. Light that is as even as this needs no more passes.
_EVEN = 0.001


class Light(NamedTuple):
    """A light is the factor by which a frame is brighter than the background."""

    gains: Float[np.ndarray, " channel"]
    shading: Float[np.ndarray, "knot knot"]

    def on(self, shape: tuple[int, ...]) -> Picture:
        """Return the factor in every pixel of a picture of this shape."""
        return smoothed(self.shading, _OVERLAP, shape[:2])[..., None] * self.gains


def light_of(
    picture: Picture, background: Picture, steadiness: Float[np.ndarray, "height width"]
) -> Light:
    """Return the light on a frame, from those of its pixels that still show the background."""
    gains = _gains(picture, background, steadiness)
    expected = np.minimum(background * gains, WHITE)
    energy = grey(expected**2) + 1
    ratios = (grey(picture * expected) + 1) / energy
    # A shadow leaves the hue as it was, and most objects do not.
    hue = np.sqrt(grey((picture - ratios[..., None] * expected) ** 2))
    noise = float(np.median(hue[::3, ::3]))
    trust = steadiness * biweight(hue, 4 * noise + 4) * energy / (energy + 4 * _DARK**2)
    trust *= energy > _DARK**2
    slack = 4 * noise / np.sqrt(energy)
    down, across = (gaussian(side, KNOTS, _OVERLAP) for side in ratios.shape)
    # Where under a twentieth of the pixels can be trusted, the coarser passes stand.
    least = 0.05 * float(trust.mean()) * ratios.size / KNOTS**2 + 1e-6
    shading, residuals = np.ones((KNOTS, KNOTS), np.float32), ratios - 1
    for width, share in _PASSES:
        weights = trust * biweight(residuals, share + slack)
        if np.vdot(weights, residuals**2) <= _EVEN**2 * weights.sum():
            break
        pulls, total = (
            smoothed(down.T @ p @ across, width) for p in (weights * residuals, weights)
        )
        shading += pulls / (total + least)
        residuals = ratios - down @ shading @ across.T
    level = max(float(np.median(shading)), 0.1)
    return Light(gains * level, np.maximum(shading / level, 0.1))


def _gains(
    picture: Picture, background: Picture, steadiness: Float[np.ndarray, "height width"]
) -> Float[np.ndarray, " channel"]:
    """Return each channel's median ratio over the steadier pixels that are not dark."""
    few = np.s_[::2, ::2]
    is_steady = steadiness[few] >= 0.5 * steadiness[few].mean()
    gains = np.ones(picture.shape[-1], np.float32)
    for at, (seen, usual) in enumerate(zip(picture[few].T, background[few].T, strict=True)):
        if (kept := is_steady.T & (usual > _DARK)).mean() > 0.02:
            gains[at] = max(np.median(seen[kept] / usual[kept]), 0.05)
    return gains
