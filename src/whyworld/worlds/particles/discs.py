"""Coloured discs, drawn on a fixed background."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

_GREY = 128
_PAPER_COLOURS = np.array([(255, 204, 51), (51, 255, 102), (51, 102, 255), (255, 51, 204)])
_CANDIDATE_COLOURS = 4096
_TEXTURE_CELLS = (3, 7, 17, 43)
_TEXTURE_SD = 55


def paper_colours(count: int) -> UInt8[np.ndarray, "disc 3"]:
    """Return VCD's four colours, and then others that are as unlike them as can be."""
    colours = list(_PAPER_COLOURS[:count])
    candidates = np.random.default_rng(0).integers(256, size=(_CANDIDATE_COLOURS, 3))
    while len(colours) < count:
        colours.append(candidates[_novelty(candidates, colours).argmax()])
    return np.array(colours, np.uint8)


def random_colours(count: int, random: np.random.Generator) -> UInt8[np.ndarray, "disc 3"]:
    """Draw colours that are each far from grey and from those before it."""
    colours: list[np.ndarray] = []
    candidates = random.integers(256, size=(_CANDIDATE_COLOURS, 3))
    while len(colours) < count:
        novelty = _novelty(candidates, colours)
        colours.append(random.choice(candidates[novelty >= novelty.max() / 2]))
    return np.array(colours, np.uint8)


def _novelty(candidates: np.ndarray, taken: list[np.ndarray]) -> Float[np.ndarray, " candidate"]:
    others = np.array([(_GREY,) * 3, *taken])
    return np.linalg.norm(candidates[:, None] - others, axis=-1).min(axis=1)


def plain(size: int) -> UInt8[np.ndarray, "size size 3"]:
    """Return a grey background."""
    return np.full((size, size, 3), _GREY, np.uint8)


def textured(size: int, random: np.random.Generator) -> UInt8[np.ndarray, "size size 3"]:
    """Return a background of coloured blotches, in the same pattern at every size."""
    pixels = (np.arange(size) + 0.5) / size
    texture = np.zeros((3, size, size))
    for cells in _TEXTURE_CELLS:
        blend = np.maximum(1 - np.abs(cells * pixels[:, None] - np.arange(cells + 1)), 0)
        texture += blend @ random.normal(size=(3, cells + 1, cells + 1)) @ blend.T
    texture = _GREY + _TEXTURE_SD * np.moveaxis(texture, 0, -1) / texture.std()
    return np.ascontiguousarray(texture.clip(0, 255).round(), np.uint8)


class Scene(NamedTuple):
    """A scene is a background, and the colours and size of the discs on it."""

    background: UInt8[np.ndarray, "size size 3"]
    colours: UInt8[np.ndarray, "disc 3"]
    diameter: float

    def draw(
        self, centres: Float[np.ndarray, "frame disc 2"]
    ) -> UInt8[np.ndarray, "frame size size 3"]:
        """Return frames of the discs, of which later ones lie on top.

        Centres are (column, row), with pixel i from i to i + 1.
        """
        count, size = len(centres), len(self.background)
        frames = np.repeat(self.background[None], count, axis=0)
        side = min(int(np.ceil(self.diameter)) + 1, size)
        corners = np.floor(centres - self.diameter / 2).clip(0, size - side).astype(int)
        offsets = (corners[..., None] + np.arange(side) + 0.5 - centres[..., None]).astype("f4")
        # Rows and channels share one axis, so that NumPy's inner loops are long.
        patches = np.lib.stride_tricks.sliding_window_view(
            frames.reshape(count, size, 3 * size),
            (side, 3 * side),
            axis=(1, 2),  # pyright: ignore[reportArgumentType]
            writeable=True,
        )
        for disc, colour in enumerate(self.colours):
            across, down = offsets[:, disc, 0].repeat(3, axis=1), offsets[:, disc, 1]
            distance = np.sqrt(across[:, None, :] ** 2 + down[:, :, None] ** 2)
            cover = (self.diameter / 2 + 0.5 - distance).clip(0, 1)
            place = np.arange(count), corners[:, disc, 1], 3 * corners[:, disc, 0]
            under = patches[place].astype(np.float32)
            patches[place] = np.rint(under + cover * (np.tile(colour, side) - under))
        return frames


def with_noise(
    frames: UInt8[np.ndarray, "*shape"], share: float, random: np.random.Generator
) -> UInt8[np.ndarray, "*shape"]:
    """Return the frames with Gaussian noise, whose sd is that share of the full range."""
    if not share:
        return frames
    noisy = random.standard_normal(frames.shape, np.float32)
    noisy *= 255 * share
    noisy += frames
    return np.rint(noisy.clip(0, 255, out=noisy), out=noisy).astype(np.uint8)
