"""Images as the places of a few objects before a still background."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape
from whyworld.models.codecs.images.palette import NOBODY, Palette, Spots, nearest_colours
from whyworld.models.codecs.images.sprite import Corners, Matcher, Places, Sprite

_HIDDEN = 0.06
_WHOLE = 0.9
_OUTSIDE = -2


class ColourTrackingCodec(AbstractImageCodec, eqx.Module):
    """A colour tracker finds objects by their colours, and draws them as sprites.

    Each object gives its column and its row, in pixels from the top left.
    """

    palette: Palette
    sprites: tuple[Sprite, ...]
    """Later ones are drawn over earlier ones."""

    @property
    def shape(self) -> Shape:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.palette.background.shape

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{axis}{n + 1}" for n in range(len(self.sprites)) for axis in "xy")

    @property
    def tracks_positions(self) -> bool:
        return True

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame value"]]:
        matchers = [Matcher(sprite) if len(sprite.looks) == 1 else None for sprite in self.sprites]
        telling = list(map(self._telling, range(len(self.sprites))))
        return partial(self._locate, nearest_colours(self.palette), matchers, telling)

    def _telling(self, owner: int) -> Bool[np.ndarray, "height width"]:
        """Return where the object would show against the background."""
        colours = self.palette.colours[self.palette.owners == owner]
        contrast = np.abs(self.palette.background[..., None, :] - colours).max(axis=-1).min(axis=-1)
        return contrast > 2 * self.palette.threshold

    def _locate(
        self,
        nearest: Int[np.ndarray, " cell"],
        matchers: list[Matcher | None],
        telling: list[Bool[np.ndarray, "height width"]],
        frames: Frames,
    ) -> Float[np.ndarray, "frame value"]:
        """Return the objects' places. A rigid object's shape places it even when partly hidden."""
        spots = Spots.of(self.palette, nearest, frames)
        labels, places = spots.labels(), []
        for owner, (sprite, matcher) in enumerate(zip(self.sprites, matchers, strict=True)):
            place, area = spots.centres(owner, sprite.radius)
            if matcher is not None:
                middle = np.rint(place).astype(int)
                if len(part := np.flatnonzero(area < _WHOLE * sprite.area)):
                    votes = self._votes(owner, telling[owner], labels[part], middle[part])
                    middle[part] += sprite.search(votes)
                place = self._match(owner, matcher, frames, labels, middle)
            places.append(np.where(area[:, None] > _HIDDEN * sprite.area, place[:, ::-1], np.nan))
        return np.hstack(places).astype(np.float32)

    def _votes(
        self, owner: int, telling: np.ndarray, labels: np.ndarray, middle: Corners
    ) -> np.ndarray:
        """Return votes for its own colours, and against background that it would have shown on."""
        reach = 2 * self.sprites[owner].radius - 2
        near = windows(labels, middle, reach, _OUTSIDE)
        bare = (near == NOBODY) & windows(telling[None], middle, reach)
        return np.float32(near == owner) - bare

    def _match(
        self, owner: int, matcher: Matcher, frames: Frames, labels: np.ndarray, middle: Corners
    ) -> Places:
        radius, (height, width, channels) = self.sprites[owner].radius, self.shape
        middle = middle.clip(0, (height - 1, width - 1))
        near = windows(labels, middle, radius + 1, _OUTSIDE)
        # Another object may be in front, and its rim has no pure colour.
        foreign = (near != owner) & (near != NOBODY)
        foreign = foreign[:, :-2] | foreign[:, 1:-1] | foreign[:, 2:]
        foreign = foreign[..., :-2] | foreign[..., 1:-1] | foreign[..., 2:]
        rows, columns = np.divmod(matcher.pixels, 2 * radius + 1)
        at = (middle[:, :1] + rows - radius) * width + middle[:, 1:] + columns - radius
        first = height * width * np.arange(len(frames))[:, None]
        seen, behind = (
            image.reshape(-1, channels).take(index, 0, mode="clip").mT.astype(np.float32, order="C")
            for image, index in ((frames, first + at), (self.palette.background, at))
        )
        return middle + matcher.shifts(seen, behind, ~foreign[:, None, rows, columns])

    def decode_chunk(self, values: Float[np.ndarray, "frame value"]) -> Frames:
        margin = 2 * max(sprite.radius for sprite in self.sprites) + 1
        backdrop = np.pad(self.palette.background, ((margin, margin), (margin, margin), (0, 0)))
        frames = np.repeat(backdrop[None], len(values), axis=0)
        for sprite, place in zip(self.sprites, np.split(values, len(self.sprites), 1), strict=True):
            reach = sprite.radius + 1
            place = np.nan_to_num(place[:, ::-1], nan=-reach)
            place = place.clip(-reach, np.add(self.shape[:2], reach - 1))
            corner = np.floor(place).astype(int) + margin - sprite.radius
            rows, columns = corner.T[..., None] + np.arange(2 * sprite.radius + 1)
            at = np.arange(len(values))[:, None, None], rows[:, :, None], columns[:, None]
            colour, opacity = np.split(sprite.at(place), [-1], axis=-1)
            frames[at] = np.rint(colour + (1 - opacity) * frames[at]).clip(0, 255)
        return frames[:, margin:-margin, margin:-margin]


def windows(planes: np.ndarray, middles: Corners, radius: int, outside: int = 0) -> np.ndarray:
    """Return the square around each middle, from its own plane or from a single one."""
    padded = np.pad(planes, ((0, 0), (radius, radius), (radius, radius)), constant_values=outside)
    views = sliding_window_view(padded, (2 * radius + 1,) * 2, axis=(1, 2))
    return views[np.arange(len(middles)) % len(planes), *middles.T]
