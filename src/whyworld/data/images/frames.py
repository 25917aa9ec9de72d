"""Picking, stacking and comparing frames without bringing them all into memory."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int, UInt8

from whyworld.data.spool import Spool, chunks, is_mapped

Frames = UInt8[np.ndarray, "time height width channel"]

_SAMPLED_FRAMES = 16


def is_images(values: np.ndarray) -> bool:
    """Tell whether an array holds frames rather than measurements."""
    return values.dtype == np.uint8 and values.ndim > 3


def picked(
    frames: Frames, kept: Int[np.ndarray, " new"], spool: Spool, file: str
) -> UInt8[np.ndarray, "new height width channel"]:
    """Return the frames at these positions, on disk if they were."""
    if not is_mapped(frames):
        return frames[kept]
    return spool.append((frames[at] for at in kept), (len(kept), *frames.shape[1:]), file)


def stacked_on_disk(
    episodes: Sequence[Frames],
) -> UInt8[np.ndarray, "episode time height width channel"]:
    """Read-only, with black frames after each episode's end."""
    shape = (len(episodes), max(map(len, episodes)), *episodes[0].shape[1:])

    def parts() -> Iterator[Frames]:
        for frames in episodes:
            yield from chunks(frames)
            yield from chunks(np.broadcast_to(np.uint8(0), (shape[1] - len(frames), *shape[2:])))

    return Spool().append(parts(), shape, "the data")


def spread(count: int) -> Int[np.ndarray, " sample"]:
    """Return a few evenly spread positions among so many."""
    return np.linspace(0, count - 1, min(count, _SAMPLED_FRAMES)).astype(int)


def look_alike(first: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether two sets of images agree in their shape and in a sample of frames."""
    return first.shape == other.shape and all(
        np.array_equal(first[at], other[at]) for at in spread(len(first))
    )
