"""Between images on the host and the few numbers that a model sees of each."""

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence

import equinox as eqx
import numpy as np
from jaxtyping import Float, UInt8

from whyworld.core.mapped_memory import release
from whyworld.core.threads import side_by_side

Frames = UInt8[np.ndarray, "*batch height width channel"]
Shape = tuple[int, int, int]

_HALF_RANGE = 127.5
_CELLS_AT_ONCE = 4_000_000


class AbstractImageCodec(eqx.Module):
    shape: eqx.AbstractVar[Shape]

    @property
    @abc.abstractmethod
    def names(self) -> tuple[str, ...]:
        """Of the values."""

    @abc.abstractmethod
    def viewer(self) -> Callable[[Frames], Float[np.ndarray, "frame value"]]:
        """Prepared once, for many calls on a few frames each."""

    @abc.abstractmethod
    def draw_few(self, values: Float[np.ndarray, "frame value"]) -> Frames: ...

    def look_at_each(
        self, batches: Iterable[Frames]
    ) -> Iterator[Float[np.ndarray, "*batch value"]]:
        """NaN for what is out of sight. Mapped frames are never all in memory."""
        view = self.viewer()

        def look(batch: Frames) -> Float[np.ndarray, "*batch value"]:
            frames, parts = batch.reshape(-1, *self.shape), []
            for few in self._few(len(frames)):
                parts.append(view(frames[few]))
                release(frames)
            return np.concatenate(parts).reshape(*batch.shape[:-3], -1)

        batches = list(batches)
        return (side_by_side if len(batches) > 1 else map)(look, batches)

    def look(self, frames: Frames) -> Float[np.ndarray, "*batch value"]:
        return next(self.look_at_each([frames]))

    def draw(self, values: Float[np.ndarray, "*batch value"]) -> Frames:
        rows = values.reshape(-1, values.shape[-1]).astype(np.float32)
        frames = np.empty((len(rows), *self.shape), np.uint8)
        for few in self._few(len(rows)):
            frames[few] = self.draw_few(rows[few])
        return frames.reshape(*values.shape[:-1], *self.shape)

    def _few(self, count: int) -> Iterator[slice]:
        size = max(_CELLS_AT_ONCE // int(np.prod(self.shape)), 1)
        return (slice(first, first + size) for first in range(0, count, size))


def some_frames(episodes: Sequence[Frames], most: int, seed: int) -> list[Frames]:
    """At random, and as views."""
    ends = np.cumsum([len(one) for one in episodes])
    picks = np.random.default_rng(seed).choice(ends[-1], min(ends[-1], most), replace=False)
    owners = np.searchsorted(ends, picks, side="right")
    return [episodes[owner][pick - ends[owner]] for owner, pick in zip(owners, picks, strict=True)]


def pooled(frames: Frames, side: int) -> Float[np.ndarray, "frame height width channel"]:
    """Averaged down to at most `side` pixels a side, which count from -1 to 1."""
    block = _block(frames.shape[1:], side)
    sums = frames.astype(np.float32) if block == 1 else _block_sums(frames, block)
    sums /= block**2 * _HALF_RANGE
    sums -= 1
    return sums


def _block_sums(frames: Frames, block: int) -> Float[np.ndarray, "frame height width channel"]:
    edges = [(0, 0), *((0, -length % block) for length in frames.shape[1:3]), (0, 0)]
    frames = np.pad(frames, edges, mode="edge") if np.any(edges) else frames
    rows = np.add.reduce([frames[:, row::block] for row in range(block)], dtype=np.float32)
    return np.add.reduce([rows[:, :, column::block] for column in range(block)])


def enlarged(pixels: Float[np.ndarray, "frame *pixel"], shape: Shape, side: int) -> Frames:
    """The reverse of `pooled`."""
    (height, width, channels), block = shape, _block(shape, side)
    small = np.rint(np.nan_to_num((pixels + 1) * _HALF_RANGE)).clip(0, 255).astype(np.uint8)
    small = small.reshape(len(small), -(-height // block), -1, channels)
    return small.repeat(block, 1).repeat(block, 2)[:, :height, :width]


def _block(shape: Sequence[int], side: int) -> int:
    return -(-max(shape[:2]) // side)
