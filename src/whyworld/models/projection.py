"""Images as their leading principal components, which is all that a model sees of them."""

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Float, UInt8

Frames = UInt8[np.ndarray, "*batch height width channel"]

_LONGEST_SIDE = 64
_MOST_COMPONENTS = 128
_SAMPLE = 4000
_SAMPLE_CELLS = 60_000_000
_CELLS_AT_ONCE = 4_000_000
_FAINTEST = 0.005
_HALF_RANGE = 127.5


class Projection(eqx.Module):
    """Pixels count from -1 to 1, and the components are orthonormal, so distances carry over."""

    shape: tuple[int, int, int] = eqx.field(static=True)
    centre: Float[np.ndarray, " pixel"]
    components: Float[np.ndarray, "pixel component"]
    lost: float
    """The summed variance of the pixels that the components leave out."""

    @classmethod
    def of(cls, episodes: Sequence[Frames], seed: int) -> Self:
        from sklearn.utils.extmath import randomized_svd

        shape, ends = episodes[0].shape[1:], np.cumsum([len(one) for one in episodes])
        pixels = _pooled(episodes[0][:1]).size
        count = min(ends[-1], _SAMPLE, _SAMPLE_CELLS // pixels)
        picks = np.sort(np.random.default_rng(seed).choice(ends[-1], count, replace=False))
        owners = np.searchsorted(ends, picks, side="right")
        sample = np.empty((count, pixels), np.float32)
        for row, owner, pick in zip(sample, owners, picks, strict=True):
            row[:] = _pooled(episodes[owner][pick - ends[owner]][None])
        centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        sample -= centre
        _, sizes, axes = randomized_svd(
            sample, min(_MOST_COMPONENTS, *sample.shape), random_state=0
        )
        kept = sizes > max(_FAINTEST * sizes[0], 1e-3)
        lost = (np.einsum("ij,ij", sample, sample, dtype=float) - np.sum(sizes[kept] ** 2)) / count
        return cls(shape, centre, np.ascontiguousarray(axes[kept].T), max(float(lost), 0.0))

    def look(self, frames: Frames) -> Float[np.ndarray, "*batch component"]:
        """A few frames at a time, so that mapped ones are never all in memory."""
        if frames.ndim != 4:
            return (
                self.look(frames[None])[0]
                if frames.ndim == 3
                else np.stack([*map(self.look, frames)])
            )
        size = max(_CELLS_AT_ONCE // np.prod(self.shape), 1)
        parts = (_pooled(frames[first : first + size]) for first in range(0, len(frames), size))
        return np.concatenate([(part - self.centre) @ self.components for part in parts])

    def draw(self, values: Float[np.ndarray, "*batch component"]) -> Frames:
        height, width, channels = self.shape
        rows, block = values.reshape(-1, values.shape[-1]).astype(np.float32), _block(self.shape)
        frames = np.empty((len(rows), *self.shape), np.uint8)
        size = max(_CELLS_AT_ONCE // np.prod(self.shape), 1)
        for first in range(0, len(rows), size):
            pixels = (
                rows[first : first + size] @ self.components.T + self.centre + 1
            ) * _HALF_RANGE
            small = np.rint(np.nan_to_num(pixels)).clip(0, 255).astype(np.uint8)
            small = small.reshape(len(small), -(-height // block), -1, channels)
            frames[first : first + size] = small.repeat(block, 1).repeat(block, 2)[
                :, :height, :width
            ]
        return frames.reshape(*values.shape[:-1], *self.shape)


def _block(shape: Sequence[int]) -> int:
    return -(-max(shape[:2]) // _LONGEST_SIDE)


def _pooled(frames: Frames) -> Float[np.ndarray, "frame pixel"]:
    pixels, block = frames.astype(np.float32), _block(frames.shape[1:])
    if block > 1:
        edges = [(0, 0), *((0, -side % block) for side in frames.shape[1:3]), (0, 0)]
        pixels = np.pad(pixels, edges, mode="edge")
        count, height, width, channels = pixels.shape
        pixels = pixels.reshape(count, height // block, block, width // block, block, channels)
        pixels = pixels.mean(axis=(2, 4))
    return pixels.reshape(len(frames), -1) / _HALF_RANGE - 1
