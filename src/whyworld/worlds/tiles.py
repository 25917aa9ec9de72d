"""A picture of coloured Voronoi tiles. Places are (x, y) in pixels, with y pointing up."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.spatial.distance import pdist

SIDE = 32
_MARGIN = 4
_SPACING = 10.0
_TRIES = 1000
_BORDER = 0.7
_SAMPLES_PER_PIXEL = 8
_FRAMES_AT_ONCE = 512


def scatter(count: int, random: np.random.Generator) -> Float[np.ndarray, "site 2"]:
    """Return sites that keep their distance, or else the try that came closest."""
    tries = random.uniform(_MARGIN, SIDE - _MARGIN, (_TRIES, count, 2))
    return tries[np.argmax([min(pdist(sites).min(), _SPACING) for sites in tries])]


def nearest(
    places: Float[np.ndarray, "*batch 2"], sites: Float[np.ndarray, "site 2"]
) -> Int[np.ndarray, "*batch"]:
    """Return the index of the site nearest to each place."""
    return np.argmin(np.sum(sites**2, axis=1) - 2 * places @ sites.T, axis=-1)


class Tiles(NamedTuple):
    """Tiles are the Voronoi cells of some sites, as shares of each pixel."""

    sites: Float[np.ndarray, "tile 2"]
    cover: Float[np.ndarray, "pixel tile"]
    """The share of each pixel that a tile colours. The rest is its black border."""

    @classmethod
    def of(cls, sites: Float[np.ndarray, "tile 2"]) -> Self:
        """Return the tiles of these sites."""
        ticks = (np.arange(SIDE * _SAMPLES_PER_PIXEL) + 0.5) / _SAMPLES_PER_PIXEL
        places = np.stack(np.meshgrid(ticks, ticks[::-1]), axis=-1)
        squares = np.sum((places[..., None, :] - sites) ** 2, axis=-1)
        owners = nearest(places, sites)
        apart = np.linalg.norm(sites[owners][..., None, :] - sites, axis=-1)
        to_bisector = (squares - squares.min(axis=-1, keepdims=True)) / (2 * apart + 1e-12)
        clear = np.where(apart > 0, to_bisector, np.inf).min(axis=-1) > _BORDER / 2
        samples = np.eye(len(sites), dtype=np.float32)[owners] * clear[..., None]
        blocks = samples.reshape(SIDE, _SAMPLES_PER_PIXEL, SIDE, _SAMPLES_PER_PIXEL, -1)
        return cls(sites, blocks.mean(axis=(1, 3)).reshape(SIDE * SIDE, -1))

    def paint(self, hues: Float[np.ndarray, "*batch tile"]) -> UInt8[np.ndarray, "*batch 32 32 3"]:
        """Return frames of the tiles in these hues, which are in radians with red at 0."""
        sixths = hues.reshape(-1, hues.shape[-1], 1) * 3 / np.pi
        colours = np.clip(np.abs((sixths + np.array([0, 4, 2])) % 6 - 3) - 1, 0, 1)
        colours = (255 * colours).astype(np.float32).reshape(len(colours), -1)
        brush = np.kron(self.cover.T, np.eye(3, dtype=np.float32))
        frames = np.empty((len(colours), SIDE * SIDE * 3), np.uint8)
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            some = slice(first, first + _FRAMES_AT_ONCE)
            frames[some] = colours[some] @ brush + 0.5
        return frames.reshape(*hues.shape[:-1], SIDE, SIDE, 3)
