"""The still part of a scene, and how a frame differs from it in light, view, noise and blur."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, UInt8

from whyworld.models.camera.filters import Picture, grey, shifted, smoothed
from whyworld.models.camera.lighting import WHITE, Light, light_of
from whyworld.models.camera.registration import Plane, Registration, Shift, landmarks_of
from whyworld.models.trees import Part

# The light is smooth, so so many pixels a side show it.
_SIDE = 64
# In levels. Below it, a difference from the background is not taken for an object.
_FAINT = 8
# In pixels. Registration cannot find a shift more precisely.
_FINEST = 0.05
# In pixels. A shift with a larger standard error is a guess.
_ROUGHEST = 0.5
# In pixels. A view that has moved further since the last frame needs a better match.
_STEP = 2.0


class Appearance(NamedTuple):
    """An appearance is how the camera shows one frame."""

    light: Light
    shift: Shift
    noise: float
    """The standard deviation of what differs from pixel to pixel, in levels."""
    mottle: float
    """That of what neighbouring pixels of the background share, as compression leaves it."""
    sharpness: Float[np.ndarray, " 2"]
    """The log ratio of curvature to slope at edges, of brightness and of colour."""


class Glance(NamedTuple):
    """A glance is the little that shows whether a frame needs a closer look."""

    gaps: Float[np.ndarray, " 2"]
    """Its summed difference from the steady background, and from the landmarks."""
    sharpness: Float[np.ndarray, " 2"]


class Background(Part):
    """A background is each pixel's median, and how steadily the pixel shows it."""

    picture: UInt8[np.ndarray, "height width channel"]
    steadiness: Plane
    """From 1 where the background always shows, to 0 where it is covered half of the time."""
    landmarks: Plane
    """How much each pixel says of where the camera points."""

    @classmethod
    def of(cls, frames: UInt8[np.ndarray, "frame height width channel"]) -> Self:
        """Return the background of a sample of frames."""
        picture = np.median(frames, axis=0).round().astype(np.uint8)
        gaps = np.stack([np.abs(f - picture.astype(np.int16)).max(axis=-1) for f in frames])
        covered = np.mean(gaps > _FAINT + 3 * np.median(gaps[:, ::2, ::2]), axis=0)
        # The rim of what moves is suspect too.
        covered = np.maximum(covered, smoothed(covered, 1.5))
        steadiness = (np.maximum(1 - 2 * covered, 0) ** 4).astype(np.float32)
        pictures = (frame.astype(np.float32) for frame in frames)
        return cls(picture, steadiness, landmarks_of(picture.astype(np.float32), pictures))

    @cached_property
    def _floats(self) -> Picture:
        return self.picture.astype(np.float32)

    @cached_property
    def _registration(self) -> Registration:
        return Registration(self._floats, self.landmarks)

    def appearance(self, picture: Picture, last: Float[np.ndarray, " 2"]) -> Appearance:
        """Measure a frame. Where it does not show its shift, the `last` one is kept."""
        shift = self._registration.shift(picture)
        # With its landmarks covered, a frame may match far off, and then not well.
        if shift.error * max(float(np.linalg.norm(shift.pixels - last)) / _STEP, 1) > _ROUGHEST:
            shift = Shift(last, np.inf, False)
        step = -(-max(picture.shape[:2]) // _SIDE)
        few, pixels = np.s_[::step, ::step], shift.pixels * (np.abs(shift.pixels) > _FINEST)
        seen, behind = picture[few].copy(), shifted(self._floats, pixels)[few].copy()
        steadiness = shifted(self.steadiness, np.rint(pixels))[few]
        light = light_of(seen, behind, steadiness)
        rest = seen - np.minimum(behind * light.on(seen.shape), WHITE)
        sharpness = _sharpness(picture / light.on(picture.shape).clip(0.5, 2))
        return Appearance(light, shift, _noise(rest), _mottle(rest, steadiness), sharpness)

    def glance(self, frames: UInt8[np.ndarray, "frame height width channel"]) -> list[Glance]:
        """Measure many frames at once, in a small share of the time that `appearance` takes."""
        pictures = frames.astype(np.float32)
        # A body that covers the background counts for no more than a faint change does.
        gaps = np.minimum(np.abs(pictures - self._floats), _FAINT)
        gaps = np.stack(
            [np.einsum("fijc,ij->f", gaps, w) for w in (self.steadiness, self.landmarks)]
        )
        return [*map(Glance, gaps.T, _sharpness(pictures))]

    def shown(self, light: Light, shift: Float[np.ndarray, " 2"]) -> Picture:
        """Return the background in this light and view."""
        return np.minimum(shifted(self._floats, shift) * light.on(self.picture.shape), WHITE)


def _noise(rest: Picture) -> float:
    """Return Donoho's estimate: the median size of the finest diagonal wavelet coefficients."""
    rows = rest[:-1:2] - rest[1::2]
    coefficients = (rows[:, :-1:2] - rows[:, 1::2]) / 2
    return 1.48 * float(np.median(np.abs(coefficients))) if coefficients.size else 0.0


def _mottle(rest: Picture, steadiness: Plane) -> float:
    squares = grey(rest**2)
    weights = steadiness * (squares < _FAINT**2 + 9 * np.median(squares[::2, ::2]))
    weights = weights[1:] * weights[:-1]
    # White noise shares a little by chance, which is taken off.
    shared = np.vdot(weights, grey(rest[1:] * rest[:-1]) - 0.1 * squares[1:])
    return float(np.sqrt(max(shared, 0) / (weights.sum() + 1e-6)))


def _sharpness(
    pictures: Float[np.ndarray, "*frame height width channel"],
) -> Float[np.ndarray, "*frame 2"]:
    """Compression alters the edges of colour most, and a moving camera blurs brightness too."""
    planes = np.ascontiguousarray(np.moveaxis(pictures, -1, -3))
    brightness, ratios = planes.mean(axis=-3, keepdims=True), []
    for part in (brightness, planes - brightness):
        # A plain picture has a ratio of 1.
        slope = curvature = np.float64(_FAINT**2)
        for lines in (part, part.mT):
            first = lines[..., 1:, :] - lines[..., :-1, :]
            second = first[..., 1:, :] - first[..., :-1, :]
            slope = slope + np.einsum("...cij,...cij->...", first, first)
            curvature = curvature + np.einsum("...cij,...cij->...", second, second)
        ratios.append(curvature / slope)
    return np.log(np.stack(ratios, axis=-1))
