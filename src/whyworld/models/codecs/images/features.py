"""Cluttered images as a few linear functions of their features."""

from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING

import numpy as np
import scipy
from jaxtyping import Float, Int, UInt8

from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape, enlarged, pooled
from whyworld.models.trees import STATIC, Part

if TYPE_CHECKING:
    from whyworld.models.codecs.images.backbone import Backbone

DRAWN_SIDE = 64
# Spatial frequencies per axis, chosen by cross-validation. With 128 features to a cell, a few
# place things well, and finer ones learn the training episodes by heart.
_PRETRAINED_WAVES, _PIXEL_WAVES = 3, 16


class FeatureCodec(AbstractImageCodec, Part):
    """A feature codec reads its values off a frame's features, and draws a blur from them."""

    shape: Shape = field(metadata=STATIC)
    poses: int = field(metadata=STATIC)
    """So many of the first values are what the picture shows of an action."""
    backbone: "Backbone | None"
    """Without one, the features are the pixels."""
    centre: Float[np.ndarray, " feature"]
    weights: Float[np.ndarray, "feature value"]
    looks: Float[np.ndarray, "1+value pixel"]
    """The mean frame, and what each value adds to it."""
    lingering: Float[np.ndarray, "height width 1"]
    """By spatial frequency, the share of what is not drawn that is still there a frame later."""

    @property
    def names(self) -> tuple[str, ...]:
        counts = {"pose": self.poses, "scene": self.weights.shape[1] - self.poses}
        return tuple(f"{kind}{at + 1}" for kind, count in counts.items() for at in range(count))

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame value"]]:
        return lambda frames: (features_of(frames, self.backbone) - self.centre) @ self.weights

    def decode_chunk(self, values: Float[np.ndarray, "frame value"]) -> Frames:
        return enlarged(self.looks[0] + values @ self.looks[1:], self.shape, DRAWN_SIDE)

    def decode_after(
        self, z: Float[np.ndarray, "frame value"], last: Frames, ahead: Int[np.ndarray, " #frame"]
    ) -> UInt8[np.ndarray, "frame height width channel"]:
        """Let the last frame fade into the drawn one, fine detail first, as by a Wiener filter."""
        frames = self.decode(z)
        last, steps = np.broadcast_to(last, frames.shape), np.broadcast_to(ahead, len(z)).tolist()
        for frame, seen, step in zip(frames, last, steps, strict=True):
            waves = self.lingering**step * spectrum(seen.astype(np.float32) - frame)
            detail = np.asarray(scipy.fft.idctn(waves, axes=(0, 1), norm="ortho"))
            frame[:] = np.rint(frame + detail).clip(0, 255)
        return frames


def spectrum(maps: Float[np.ndarray, "*batch height width channel"]) -> np.ndarray:
    """Return the discrete cosine transform of each channel."""
    return np.asarray(scipy.fft.dctn(maps, axes=(-3, -2), norm="ortho"))


def features_of(frames: Frames, backbone: "Backbone | None") -> Float[np.ndarray, "frame feature"]:
    """Return the lowest terms of the cosine transform of each feature map."""
    maps = pooled(frames, DRAWN_SIDE) if backbone is None else backbone(frames)
    waves = _PIXEL_WAVES if backbone is None else _PRETRAINED_WAVES
    return spectrum(maps)[:, :waves, :waves].reshape(len(frames), -1)
