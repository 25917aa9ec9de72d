"""Plain measurements of a frame, in which a small thing counts for as much as a large one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from whyworld.core.mapped_memory import release
from whyworld.core.pixels import as_views
from whyworld.models.codecs.images.codec import Frames, pooled
from whyworld.models.codecs.images.projection import PCACodec

_SIDE = 64
_SHADES = 16
_HUES = 8
_FAINTEST = 12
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

    @classmethod
    def of(cls, frames: Sequence[Frames], seed: int) -> Self:
        """Return the features that vary most over these frames."""
        singles = [frame[None] for frame in frames]
        views = np.concatenate([small_views(single) for single in singles])
        usual = np.median(views[:256], axis=0).astype(np.uint8)
        parts = [_colours(few, usual) for few in np.array_split(views, len(views) // 64 + 1)]
        spreads = (np.concatenate(each).std(axis=0) for each in zip(*parts, strict=True))
        shades, places = (
            np.argsort(-spread, kind="stable")[: min(most, np.count_nonzero(spread))]
            for spread, most in zip(spreads, (_MOST_SHADES, _MOST_PLACES), strict=True)
        )
        return cls(PCACodec.of(singles, seed, _MOST_COMPONENTS, 0.0), usual, shades, places)

    def __call__(self, frames: Frames) -> Float[np.ndarray, "frame measurement"]:
        parts, view = [], self.projection.encoder()
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            few = frames[first : first + _FRAMES_AT_ONCE]
            shades, places = _colours(small_views(few), self.usual)
            colours = shades[:, self.shades], places[:, self.places]
            parts.append(np.hstack([view(few), *colours, self._stirred(few)]))
            release(frames)
        return np.concatenate(parts, dtype=np.float32)

    def _stirred(self, frames: Frames) -> Float[np.ndarray, "frame camera"]:
        """Return how much each camera's fourth channel shows, which may be motion either way."""
        if frames.shape[-1] % 4:
            return np.zeros((len(frames), 0))
        usual = self.projection.centre.reshape(-1, frames.shape[-1])[:, 3::4]
        fourth = pooled(frames[..., 3::4], _SIDE).reshape(len(frames), *usual.shape)
        return np.sqrt(np.abs(fourth - usual).sum(axis=1))


def small_views(frames: Frames) -> UInt8[np.ndarray, "frame height width view 3"]:
    """Return each camera's RGB picture, scaled down to the size that is measured."""
    if max(frames.shape[1:3]) > _SIDE:
        frames = np.rint((pooled(frames, _SIDE) + 1) * 127.5).astype(np.uint8)
    return as_views(frames)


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
