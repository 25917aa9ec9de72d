"""How far the view has shifted, by registering a frame's fine detail on the background's."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.models.camera.filters import Picture, biweight, grey, smoothed

Plane = Float[np.ndarray, "height width"]

# In pixels. The first takes out shading, and the second makes a fraction of a pixel linear.
_COARSE, _FINE = 2.5, 0.8
# In levels. It keeps the logarithm of black from being all noise.
_PEDESTAL = 32
# Detail of less contrast, about a level, may be the steps of a rounded gradient.
_FAINTEST = 0.004
# Of the frames. What shows less often is something that moves and often rests there.
_LEAST_PRESENCE = 0.8
_SEARCHED, _REFINED = 160, 600
_FURTHEST = 8
_BORDER = 3
_STEPS = 4


class Shift(NamedTuple):
    """A shift is how far the view has moved down and right, in pixels."""

    pixels: Float[np.ndarray, " 2"]
    error: float
    """Its standard error, along the directions that the background shows."""
    is_whole: bool
    """Whether it shows both. A straight line fixes one direction only."""


UNSEEN = Shift(np.zeros(2), np.inf, False)


def _detail(picture: Picture) -> Plane:
    """Return the difference of Gaussians of the log brightness, which no light alters."""
    logs = np.log(grey(picture) + _PEDESTAL)
    return smoothed(logs, _FINE) - smoothed(logs, _COARSE)


def _slopes(plane: Plane) -> tuple[Float[np.ndarray, "height width 2"], Plane]:
    """Return the gradient of the detail, and about how much a shift by a pixel changes it."""
    padded = np.pad(plane, 1, "edge")
    slopes = np.dstack([padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]])
    return slopes / 2, np.hypot(np.linalg.norm(slopes, axis=-1), plane) / 2


def landmarks_of(background: Picture, pictures: Iterable[Picture]) -> Plane:
    """Return the weight of each pixel as a landmark: detail that nearly all pictures share."""
    plane = _detail(background)
    strength = _slopes(plane)[1]
    presence = np.mean([np.abs(_detail(picture) - plane) < strength for picture in pictures], 0)
    weights, inside = np.zeros_like(plane), np.s_[_BORDER:-_BORDER, _BORDER:-_BORDER]
    weights[inside] = (presence * (presence > _LEAST_PRESENCE) * (strength > _FAINTEST))[inside]
    return weights


class Registration:
    """A registration finds the shift of frames from the landmarks of a background."""

    def __init__(self, background: Picture, landmarks: Plane) -> None:
        plane = _detail(background)
        slopes, strength = _slopes(plane)
        reach, worth = min(_FURTHEST, min(plane.shape) // 8), strength * landmarks
        best = np.argsort(-worth, axis=None, kind="stable")[: min(_REFINED, (worth > 0).sum())]
        at = np.unravel_index(best, plane.shape)
        self._values, self._slopes, self._strengths = plane[at], slopes[at], strength[at]
        self._weights, self._margin = landmarks[at], reach + 2
        self._row = plane.shape[1] + 2 * self._margin
        self._places = (at[0] + self._margin) * self._row + at[1] + self._margin
        offsets = np.argwhere(np.ones((2 * reach + 1,) * 2)) - reach
        self._offsets = offsets[np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")]

    def shift(self, picture: Picture) -> Shift:
        """Return the shift of a frame: the best whole one, refined by robust Lucas-Kanade steps."""
        if not len(self._values):
            return UNSEEN
        plane = np.pad(_detail(picture), self._margin, "edge").ravel()
        if (start := self._whole_shift(plane)) is None:
            return UNSEEN
        found = Shift(start.astype(float), np.inf, False)
        for _ in range(_STEPS):
            residuals = self._sampled(plane, found.pixels) - self._values
            noise = 1.48 * float(np.median(np.abs(residuals))) + _FAINTEST / 4
            pulls = (
                self._slopes.T * self._weights * biweight(residuals, self._strengths + 3 * noise)
            )
            strengths, axes = np.linalg.eigh(pulls @ self._slopes)
            if not (is_shown := strengths > max(0.02 * strengths[-1], _FAINTEST**2)).any():
                return UNSEEN
            axes, strengths = axes[:, is_shown], strengths[is_shown]
            step = axes @ (axes.T @ pulls @ residuals / strengths)
            pixels = axes @ axes.T @ (found.pixels - step).clip(start - 1, start + 1)
            # The smoothing leaves about one independent residual in eight.
            error = noise * float(np.sqrt(8 / strengths[0]))
            found = Shift(
                pixels.clip(1 - self._margin, self._margin - 1), error, bool(is_shown.all())
            )
            if np.abs(step).max() < 0.01:
                break
        return found

    def _whole_shift(self, plane: Float[np.ndarray, " pixel"]) -> np.ndarray | None:
        """Return the shortest of the whole shifts that match about as well as the best."""
        few = slice(None, None, -(-len(self._values) // _SEARCHED))
        worth = (self._weights * self._strengths)[few]

        def misfits(offsets: np.ndarray) -> np.ndarray:
            seen = plane.take((offsets @ [self._row, 1])[:, None] + self._places[few])
            errors = np.abs(seen - self._values[few]) / self._strengths[few]
            return np.minimum(errors, 1.5) @ worth / worth.sum()

        if misfits(self._offsets[:1])[0] < 0.2:
            return self._offsets[0]
        costs = misfits(self._offsets)
        # A match that is hardly better than the rest is chance: the landmarks are out of sight.
        if costs.min() > 0.6 * np.median(costs):
            return None
        return self._offsets[np.argmax(costs <= costs.min() + 0.05)]

    def _sampled(self, plane: Float[np.ndarray, " pixel"], shift: np.ndarray) -> np.ndarray:
        (row, column), (down, right) = np.divmod(shift, 1)
        corners = self._places + int(row) * self._row + int(column)
        seen = plane.take(corners[:, None] + [0, 1, self._row, self._row + 1], mode="clip")
        return seen @ np.outer([1 - down, down], [1 - right, right]).ravel()
