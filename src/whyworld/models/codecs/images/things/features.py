"""Plain measurements of a frame, in which a small thing counts for as much as a large one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from whyworld.core.mapped_memory import release
from whyworld.models.codecs.images.codec import Frames, pooled
from whyworld.models.codecs.images.projection import PCACodec

_SIDE = 64
_SHADES = 16
_HUES = 8
_FAINTEST = 12
# One level, where pixels run from -1 to 1.
_BLANK = 2 / 255
_HALF_PRESENT = 2.0
_MOST_COMPONENTS = 256
_MOST_SHADES = 1024
_MOST_PLACES = 640
_FRAMES_AT_ONCE = 128


class Foreground(NamedTuple):
    """The foreground is the pixels that differ from the usual frame."""

    frame: Int[np.ndarray, " pixel"]
    cell: Int[np.ndarray, " pixel"]
    """Counted along the rows, the columns and the cameras."""
    colours: UInt8[np.ndarray, "3 pixel"]

    @classmethod
    def of(cls, views: UInt8[np.ndarray, "frame height width view 3"], usual: np.ndarray) -> Self:
        """Return the foreground of these views, by background subtraction."""
        planes, usual = (np.ascontiguousarray(np.moveaxis(v, -1, 0)) for v in (views, usual[None]))
        cells = np.flatnonzero(differs(planes, usual)).astype(np.int32)
        frame = cells // usual[0].size
        return cls(frame, cells - frame * usual[0].size, planes.reshape(3, -1).take(cells, axis=1))

    def shades(self, levels: int) -> Int[np.ndarray, " pixel"]:
        """Return each pixel's bin in a colour histogram with so many levels per channel."""
        red, green, blue = self.colours // (256 // levels)
        return (red.astype(np.int32) * levels + green) * levels + blue


def differs(
    first: UInt8[np.ndarray, "3 *pixel"], second: UInt8[np.ndarray, "3 *#pixel"]
) -> Bool[np.ndarray, "*pixel"]:
    """Return where two colours differ visibly in any channel."""
    return (np.maximum(first, second) - np.minimum(first, second)).max(axis=0) > _FAINTEST


class ColourFeatures(eqx.Module):
    """Colour features are principal components, which colours show, and where each of them is."""

    projection: PCACodec
    usual: UInt8[np.ndarray, "height width view 3"]
    """Pixels that look as usual are not counted, so what a thing covers leaves no trace."""
    shades: Int[np.ndarray, " shade"]
    places: Int[np.ndarray, " place"]
    """The measurements that vary most, of all that `_colours` makes."""
    views: Int[np.ndarray, "view 3"]
    """The channels of each camera's picture."""
    overlays: Int[np.ndarray, " channel"]
    """Channels that are usually blank, such as motion or a mask. Only their amount is measured."""

    @classmethod
    def of(cls, frames: Sequence[Frames], seed: int) -> Self:
        """Return the features that vary most over these frames."""
        singles = [frame[None] for frame in frames]
        channels, overlays = _sorted_channels(frames)
        views = np.concatenate([small_views(single, channels) for single in singles])
        usual = np.median(views[:256], axis=0).astype(np.uint8)
        parts = [_colours(few, usual) for few in np.array_split(views, len(views) // 64 + 1)]
        spreads = (np.concatenate(each).std(axis=0) for each in zip(*parts, strict=True))
        shades, places = (
            np.argsort(-spread, kind="stable")[: min(most, np.count_nonzero(spread))]
            for spread, most in zip(spreads, (_MOST_SHADES, _MOST_PLACES), strict=True)
        )
        projection = PCACodec.of(singles, seed, _MOST_COMPONENTS, 0.0)
        return cls(projection, usual, shades, places, channels, overlays)

    def __call__(self, frames: Frames) -> Float[np.ndarray, "frame measurement"]:
        parts, view = [], self.projection.encoder()
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            few = frames[first : first + _FRAMES_AT_ONCE]
            shades, places = _colours(small_views(few, self.views), self.usual)
            colours = shades[:, self.shades], places[:, self.places]
            parts.append(np.hstack([view(few), *colours, self._amounts(few)]))
            release(frames)
        return np.concatenate(parts, dtype=np.float32)

    def _amounts(self, frames: Frames) -> Float[np.ndarray, "frame overlay"]:
        """Return how much each overlay differs from its mean, either way."""
        if not len(self.overlays):
            return np.zeros((len(frames), 0))
        usual = self.projection.centre.reshape(-1, frames.shape[-1])[:, self.overlays]
        shown = pooled(frames[..., self.overlays], _SIDE).reshape(len(frames), *usual.shape)
        return np.sqrt(np.abs(shown - usual).sum(axis=1))


def _sorted_channels(
    frames: Sequence[Frames],
) -> tuple[Int[np.ndarray, "view 3"], Int[np.ndarray, " channel"]]:
    """Return the channels that hold a still picture, in threes, and those that do not.

    One that is left over from the threes is a grey view.
    """
    usual = np.median([pooled(frame[None], _SIDE)[0] for frame in frames[:256]], axis=0)
    is_picture = usual.std(axis=(0, 1)) > _BLANK
    if len(is_picture) <= 3 or not is_picture.any():
        is_picture[:] = True
    pictures = np.flatnonzero(is_picture)
    colours, greys = np.split(pictures, [len(pictures) - len(pictures) % 3])
    return np.r_[colours, greys.repeat(3)].reshape(-1, 3), np.flatnonzero(~is_picture)


def small_views(
    frames: Frames, channels: Int[np.ndarray, "view 3"]
) -> UInt8[np.ndarray, "frame height width view 3"]:
    """Return each camera's RGB picture, scaled down to the size that is measured."""
    if max(frames.shape[1:3]) > _SIDE:
        frames = np.rint((pooled(frames, _SIDE) + 1) * 127.5).astype(np.uint8)
    if channels.ravel().tolist() == list(range(frames.shape[-1])):
        return frames.reshape(*frames.shape[:-1], -1, 3)
    return frames.take(channels, axis=-1)


def _colours(
    views: UInt8[np.ndarray, "frame height width view 3"], usual: np.ndarray
) -> tuple[Float[np.ndarray, "frame shade"], Float[np.ndarray, "frame place"]]:
    """Return how surely each fine shade shows, and per camera the middle of each coarse hue."""
    count, height, width, cameras, _ = views.shape
    frame, cells, _ = foreground = Foreground.of(views, usual)
    row, column, camera = np.indices(views.shape[1:4], np.int32).reshape(3, -1)
    shown = np.bincount(
        frame * _SHADES**3 + foreground.shades(_SHADES), minlength=count * _SHADES**3
    )
    hues = (frame * cameras + camera[cells]) * _HUES**3 + foreground.shades(_HUES)
    area, *sums = (
        np.bincount(hues, weights, count * cameras * _HUES**3).reshape(count, -1)
        for weights in (None, (4 * column / width - 2)[cells], (4 * row / height - 2)[cells])
    )
    shown = shown.reshape(count, -1).astype(np.float32)
    places = np.hstack([total / (area + _HALF_PRESENT) for total in sums], dtype=np.float32)
    return shown / (shown + _HALF_PRESENT), places
