"""Where a thing that moves about is, to a fraction of a pixel, by the shades that go with it."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int, UInt8

from whyworld.core.mapped_memory import release
from whyworld.models.codecs.images.codec import Frames
from whyworld.models.codecs.images.things.features import ColourFeatures, Foreground, small_views

LEVELS = 32
# From the whole picture in, so that the search ends on the heaviest patch and not the nearest.
_WIDTHS = (32.0, 16.0, 8.0, 4.0, 2.0, 0.0, 0.0)
_HIDDEN = 0.02
_AROUND = 2
_CROWD = 8
_FRAMES_AT_ONCE = 256


class Locator(eqx.Module):
    """A locator follows a moving object by mean shift over the pixels of its shades."""

    weights: Float[np.ndarray, " shade"]
    """From 0 to 1: how surely an unusual pixel of this shade belongs to the thing."""
    area: float
    """The weight of all its pixels, as a rule."""
    home: Float[np.ndarray, " axis"]
    """Its place in each camera's picture while it does not show there."""

    def __call__(
        self, views: UInt8[np.ndarray, "frame height width view 3"], foreground: Foreground
    ) -> Float[np.ndarray, "frame axis"]:
        """Return its place in pixels: across and down, for each camera."""
        count, (picture, spots, weights) = (
            pictures_in(views),
            own_pixels(self.weights, views, foreground),
        )

        def middles(pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mass, *sums = (np.bincount(picture, pulls * factor, count) for factor in (1, *spots.T))
            return np.transpose(sums) / (mass[:, None] + 1e-30), mass

        places, mass = middles(weights)
        for width in _WIDTHS:
            squares = np.sum((spots - places[picture]) ** 2, axis=1)
            places, mass = middles(weights * np.exp(-squares / (2 * max(width**2, self.area))))
        shows = np.repeat(mass > _HIDDEN * self.area, 2).reshape(len(views), -1)
        return np.where(shows, places.reshape(shows.shape), self.home).astype(np.float32)


def pictures_in(views: UInt8[np.ndarray, "frame height width view 3"]) -> int:
    """Return the number of frames times the number of cameras."""
    return len(views) * views.shape[3]


def own_pixels(
    shades: Float[np.ndarray, " shade"],
    views: UInt8[np.ndarray, "frame height width view 3"],
    foreground: Foreground,
) -> tuple[Int[np.ndarray, " pixel"], Int[np.ndarray, "pixel 2"], Float[np.ndarray, " pixel"]]:
    """Return the picture, place and weight of each pixel that has an object's shades.

    A speck of its shade inside another object counts little.
    """
    _, height, width, cameras, _ = views.shape
    row, column, camera = np.unravel_index(foreground.cell, (height, width, cameras))
    picture, weights = foreground.frame * cameras + camera, shades[foreground.shades(LEVELS)]
    rows, pitch = height + 2 * _AROUND, width + 2 * _AROUND
    cells = (picture * rows + row + _AROUND) * pitch + column + _AROUND
    foreign = np.zeros(pictures_in(views) * rows * pitch, np.uint8)
    foreign[cells] = weights == 0
    owned, ticks = np.flatnonzero(weights), range(-_AROUND, _AROUND + 1)
    crowd = sum(foreign[cells[owned] + down * pitch + right] for down in ticks for right in ticks)
    spots = np.column_stack([column[owned], row[owned]])
    return picture[owned], spots, weights[owned] / (1 + (crowd / _CROWD) ** 4)


def places_in(
    frames: Frames, features: ColourFeatures, locators: Sequence[Locator]
) -> Float[np.ndarray, "frame axis"]:
    """Return the places that all the locators find in each frame, side by side."""
    places = np.zeros((len(frames), sum(len(locator.home) for locator in locators)), np.float32)
    for first in range(0, len(frames) if locators else 0, _FRAMES_AT_ONCE):
        views = small_views(frames[(few := slice(first, first + _FRAMES_AT_ONCE))], features.views)
        foreground = Foreground.of(views, features.usual)
        places[few] = np.hstack([locator(views, foreground) for locator in locators])
        release(frames)
    return places
