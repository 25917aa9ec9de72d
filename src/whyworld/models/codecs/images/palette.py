"""Which pixels differ from a still background, and whose colours they have."""

from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Float, Int, UInt8

from whyworld.models.codecs.images.codec import Frames

NOBODY = -1
_DROPPED_BITS = 3
_LEVELS = 256 >> _DROPPED_BITS
_NEARER = 0.6


class Palette(eqx.Module):
    """A palette is a still background, and the colours of the objects that move before it."""

    background: UInt8[np.ndarray, "height width channel"]
    threshold: int
    """A pixel that differs from the background by no more in every channel is background."""
    colours: Float[np.ndarray, "colour channel"]
    owners: Int[np.ndarray, " colour"]
    """The object that has each colour."""

    def differing(self, frames: Frames) -> tuple[Int[np.ndarray, " pixel"], np.ndarray, np.ndarray]:
        """Return the flat indices of the foreground, the colours there, and the background's."""
        channels = frames.shape[-1]
        far = np.maximum(frames, self.background) - np.minimum(frames, self.background)
        far = (far > self.threshold).reshape(-1, channels)
        at = np.flatnonzero(np.logical_or.reduce([far[:, channel] for channel in range(channels)]))
        behind = self.background.reshape(-1, channels)
        return at, frames.reshape(-1, channels).take(at, 0), behind.take(at % len(behind), 0)


class Spots(NamedTuple):
    """Spots are the pixels that have an object's colour."""

    frame: Int[np.ndarray, " pixel"]
    place: Int[np.ndarray, "2 pixel"]
    owner: Int[np.ndarray, " pixel"]
    shape: tuple[int, ...]
    """Frames, height and width."""

    @classmethod
    def of(cls, palette: Palette, nearest: Int[np.ndarray, " cell"], frames: Frames) -> Self:
        """Return the spots in these frames. `nearest` is from `nearest_colours`."""
        at, seen, behind = palette.differing(frames)
        cells, seen = np.zeros(len(at), np.int32), np.ascontiguousarray(seen.T)
        for channel in seen:
            cells = cells * _LEVELS + (channel >> _DROPPED_BITS)
        colour, seen = nearest.take(cells), seen.astype(np.float32)
        miss, change = seen - palette.colours.T.take(colour, 1), seen - behind.T
        owned = np.sum(miss**2, axis=0) < _NEARER**2 * np.sum(change**2, axis=0)
        # `unravel_index` and `divmod` are several times slower.
        at, (height, width) = at[owned], frames.shape[1:3]
        line = at // width
        frame = line // height
        place = np.array([line - frame * height, at - line * width])
        return cls(frame, place, palette.owners.take(colour[owned]), frames.shape[:3])

    def labels(self) -> Int[np.ndarray, "frame height width"]:
        """Return each pixel's object, or `NOBODY`."""
        labels = np.full(self.shape, NOBODY, np.int8)
        labels[self.frame, *self.place] = self.owner
        return labels

    def centres(self, owner: int, radius: int) -> tuple[Float[np.ndarray, "frame 2"], np.ndarray]:
        """Return the centre and area of an object's densest cluster of spots in each frame."""
        owned, count = np.flatnonzero(self.owner == owner), self.shape[0]
        frame, place = self.frame.take(owned), self.place.take(owned, 1)
        areas = np.bincount(frame, None, count).astype(float)
        centres = np.array([np.bincount(frame, axis, count) for axis in place]) / np.maximum(
            areas, 1
        )
        far = np.maximum(*np.abs(place - centres.take(frame, 1))) > radius
        if len(strayed := np.unique(frame[far])):
            among = np.isin(frame, strayed)
            found = self._densest(np.searchsorted(strayed, frame[among]), place[:, among], radius)
            centres[:, strayed], areas[strayed] = found
        return centres.T, areas

    def _densest(
        self, frame: Int[np.ndarray, " pixel"], place: Int[np.ndarray, "2 pixel"], radius: int
    ) -> tuple[Float[np.ndarray, "2 frame"], np.ndarray]:
        count, sides, cell = frame[-1] + 1, self.shape[1:], max(radius // 2, 2)
        grid = (count, *(side // cell + 1 for side in sides))
        counts = np.bincount(
            np.ravel_multi_index((frame, *place // cell), grid), None, np.prod(grid)
        )
        density = scipy.ndimage.uniform_filter(
            counts.astype(np.float32).reshape(grid), 3, mode="constant", axes=(1, 2)
        )
        best = np.unravel_index(density.reshape(count, -1).argmax(axis=1), grid[1:])
        centres, areas = cell * (np.array(best) + 0.5), np.zeros(count)
        for reach in (radius + cell, radius):
            near = np.maximum(*np.abs(place - centres[:, frame])) <= reach
            areas = np.bincount(frame, near, count)
            centres = np.array([np.bincount(frame, near * axis, count) for axis in place])
            centres = centres / np.maximum(areas, 1)
        return centres, areas


def nearest_colours(palette: Palette) -> Int[np.ndarray, " cell"]:
    """Return a lookup table from every colour, coarsely rounded, to the palette's nearest."""
    channels = palette.colours.shape[1]
    cells = (np.indices((_LEVELS,) * channels).reshape(channels, -1).T + 0.5) * 2**_DROPPED_BITS
    return (np.sum(palette.colours**2, axis=1) - 2 * cells @ palette.colours.T).argmin(axis=1)
