"""The interface of image codecs, and the resizing that they share."""

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from whyworld.core.kinds import Angle, periods_of
from whyworld.core.mapped_memory import release
from whyworld.core.threads import side_by_side
from whyworld.models.codecs.codec import AbstractCodec, Code

Frames = UInt8[np.ndarray, "*batch height width channel"]
Shape = tuple[int, int, int]

_HALF_RANGE = 127.5
_CELLS_AT_ONCE = 4_000_000


class AbstractImageCodec(AbstractCodec):
    """An image codec maps uint8 frames to a few named values and back, on the host.

    A value is NaN while what it describes is out of sight.
    """

    shape: Shape

    @property
    @abc.abstractmethod
    def names(self) -> tuple[str, ...]:
        """The name of each value."""

    @abc.abstractmethod
    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame value"]]:
        """Return a function that encodes a chunk of frames, with its tables built once."""

    @abc.abstractmethod
    def decode_chunk(self, values: Float[np.ndarray, "frame value"]) -> Frames:
        """Decode as many frames as fit in memory as floats."""

    @property
    def groups(self) -> Int[np.ndarray, " value"] | None:
        """The object that each value belongs to, where an action touches them as one."""
        return None

    @property
    def spans(self) -> Float[np.ndarray, "2 value"] | None:
        """The lowest and highest of each value that can be decoded, where there are such."""
        return None

    @property
    def angles(self) -> dict[str, Angle]:
        """The values that wrap, by name."""
        return {}

    @property
    def periods(self) -> Float[np.ndarray, " value"] | None:
        """Of each value, with 0 for all but angles. None where there is no angle."""
        return periods_of(self.names, self.angles)

    @property
    def tracks_positions(self) -> bool:
        """Whether the values are the column and row of each object, in pixels."""
        return False

    def linked(
        self, values: Float[np.ndarray, "*time value"], known: int = 0
    ) -> Float[np.ndarray, "*time value"]:
        """Return a run of values with look-alikes told apart by their paths.

        The first `known` frames have been through this already.
        """
        return values

    def stale_pixels(
        self, before: Float[np.ndarray, "*#batch value"], after: Float[np.ndarray, "*#batch value"]
    ) -> Bool[np.ndarray, "..."]:
        """Return a mask of the pixels that may differ between frames of these values."""
        return np.array(True)

    def encode(self, frame: Frames) -> Code:
        values = self.encode_frames(frame)
        return Code(values, np.zeros_like(values))

    def decode(self, z: Float[np.ndarray, "*batch value"]) -> Frames:
        rows = z.reshape(-1, z.shape[-1]).astype(np.float32)
        frames = np.empty((len(rows), *self.shape), np.uint8)
        for chunk in self.chunks(len(rows)):
            frames[chunk] = self.decode_chunk(rows[chunk])
        return frames.reshape(*z.shape[:-1], *self.shape)

    def decode_after(
        self,
        z: Float[np.ndarray, "frame value"],
        last: UInt8[np.ndarray, "#frame height width channel"],
        ahead: Int[np.ndarray, " #frame"],
    ) -> Frames:
        """Decode a forecast that is so many frames `ahead` of the `last` that was seen."""
        return self.decode(z)

    def encode_frames(self, frames: Frames) -> Float[np.ndarray, "*batch value"]:
        return next(self.encode_each([frames]))

    def decode_frames(self, z: Float[np.ndarray, "*batch value"]) -> Frames:
        return self.decode(z)

    def encode_each(self, batches: Iterable[Frames]) -> Iterator[np.ndarray]:
        """Yield `encode_frames` of each batch, in threads. Mapped frames stay on disk."""
        encoder = self.encoder()

        def encode(batch: Frames) -> Float[np.ndarray, "*batch value"]:
            frames, parts = batch.reshape(-1, *self.shape), []
            for chunk in self.chunks(len(frames)):
                parts.append(encoder(frames[chunk]))
                release(frames)
            return self.linked(np.concatenate(parts).reshape(*batch.shape[:-3], -1))

        batches = list(batches)
        return (side_by_side if len(batches) > 1 else map)(encode, batches)

    def chunks(self, count: int) -> Iterator[slice]:
        """Yield slices of so many frames, each few enough to hold as floats."""
        size = max(_CELLS_AT_ONCE // int(np.prod(self.shape)), 1)
        return (slice(first, first + size) for first in range(0, count, size))


def owners_of(codec: AbstractImageCodec | None, variables: int) -> Int[np.ndarray, " variable"]:
    """Return the object of each variable. Unless the codec groups them, each is one of its own."""
    return np.arange(variables) if codec is None or codec.groups is None else codec.groups


def some_frames(episodes: Sequence[Frames], most: int, seed: int) -> list[Frames]:
    """Return up to `most` frames from all the episodes, at random, and as views."""
    ends = np.cumsum([len(episode) for episode in episodes])
    picks = np.random.default_rng(seed).choice(ends[-1], min(ends[-1], most), replace=False)
    owners = np.searchsorted(ends, picks, side="right")
    return [episodes[owner][pick - ends[owner]] for owner, pick in zip(owners, picks, strict=True)]


def some_runs(episodes: Sequence[Frames], most: int, length: int, seed: int) -> list[Frames]:
    """Return up to `most` runs of up to `length` frames, at random, and as views."""
    starts = [(frames, start) for frames in episodes for start in range(0, len(frames), length)]
    chosen = (starts[at] for at in np.random.default_rng(seed).permutation(len(starts))[:most])
    return [frames[start : start + length] for frames, start in chosen]


def pooled(frames: Frames, side: int) -> Float[np.ndarray, "frame height width channel"]:
    """Return the frames averaged down to at most `side` pixels a side, which run from -1 to 1."""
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
    """Return frames of this shape from what `pooled` made of them."""
    (height, width, channels), block = shape, _block(shape, side)
    small = np.rint(np.nan_to_num((pixels + 1) * _HALF_RANGE)).clip(0, 255).astype(np.uint8)
    small = small.reshape(len(small), -(-height // block), -1, channels)
    return small.repeat(block, 1).repeat(block, 2)[:, :height, :width]


def _block(shape: Sequence[int], side: int) -> int:
    return -(-max(shape[:2]) // side)
