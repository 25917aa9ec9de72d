"""Images as their leading principal components."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Self

import numpy as np
from jaxtyping import Float

from whyworld.data.columns.names import numbered
from whyworld.models.codecs.images.codec import (
    AbstractImageCodec,
    Frames,
    Shape,
    enlarged,
    pooled,
    some_frames,
)
from whyworld.models.trees import STATIC, Part

_SIDE = 64
MOST_COMPONENTS = 128
SAMPLE = 4000
_SAMPLE_CELLS = 60_000_000
FAINTEST = 0.005
_CACHED_CELLS = 100_000
_FEWEST_AT_ONCE = 32


class PCACodec(AbstractImageCodec, Part):
    """A PCA codec takes an image as its leading principal components.

    Pixels count from -1 to 1, and the components are orthonormal, so distances carry over.
    """

    shape: Shape = field(metadata=STATIC)
    centre: Float[np.ndarray, " pixel"]
    components: Float[np.ndarray, "pixel component"]

    @classmethod
    def of(
        cls,
        episodes: Sequence[Frames],
        seed: int,
        most: int = MOST_COMPONENTS,
        faintest: float = FAINTEST,
    ) -> Self:
        """Fit up to `most` components by randomised SVD of a sample of frames.

        Those weaker than the share `faintest` of the first are left out.
        """
        from sklearn.utils.extmath import randomized_svd

        pixels = pooled(episodes[0][:1], _SIDE).size
        frames = some_frames(episodes, min(SAMPLE, _SAMPLE_CELLS // pixels), seed)
        sample = np.empty((len(frames), pixels), np.float32)
        for row, frame in zip(sample, frames, strict=True):
            row[:] = pooled(frame[None], _SIDE).ravel()
        centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        sample -= centre
        count = min(most, *sample.shape)
        _, sizes, axes = randomized_svd(sample, count, random_state=0)
        kept = sizes > max(faintest * sizes[0], 1e-3)
        return cls(episodes[0].shape[1:], centre, np.ascontiguousarray(axes[kept].T))

    @property
    def names(self) -> tuple[str, ...]:
        return numbered("component", self.components.shape[1])

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame component"]]:
        at_once = max(_CACHED_CELLS // len(self.centre), _FEWEST_AT_ONCE)

        def view(frames: Frames) -> Float[np.ndarray, "frame component"]:
            parts = (frames[first : first + at_once] for first in range(0, len(frames), at_once))
            return np.concatenate([self.centred(part) @ self.components for part in parts])

        return view

    def centred(self, frames: Frames) -> Float[np.ndarray, "frame pixel"]:
        """Return how the pooled frames differ from the mean frame."""
        pixels = pooled(frames, _SIDE).reshape(len(frames), -1)
        pixels -= self.centre
        return pixels

    def decode_chunk(self, values: Float[np.ndarray, "frame component"]) -> Frames:
        return enlarged(values @ self.components.T + self.centre, self.shape, _SIDE)
