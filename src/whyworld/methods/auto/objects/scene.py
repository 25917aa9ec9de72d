"""What each object looks like, which is in front, and whether objects explain the video at all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from whyworld.core.threads import side_by_side
from whyworld.methods.auto.objects.colours import Track, find_background, find_palette, opacity
from whyworld.models.codecs.images.codec import Frames, some_frames
from whyworld.models.codecs.images.objects import ColourTrackingCodec
from whyworld.models.codecs.images.palette import Palette, Spots, nearest_colours
from whyworld.models.codecs.images.sprite import Sprite

_SAMPLE = 1000
_SAMPLE_CELLS = 50_000_000
_MOST_CHANNELS = 4
_LOOKS = 128
_RIGID = 0.8
_VALIDATION_ROWS = 200
_CONVINCING = 0.97


def find_objects(episodes: Sequence[Frames], seed: int) -> tuple[ColourTrackingCodec, float] | None:
    """Return a codec of the moving objects, and the share of the foreground that it explains."""
    if episodes[0].shape[-1] > _MOST_CHANNELS:
        return None
    most = min(_SAMPLE, max(_SAMPLE_CELLS // episodes[0][0].size, _VALIDATION_ROWS // 4))
    frames = np.stack(some_frames(episodes, most, seed))
    usual = find_background(frames, [])
    found = _before(usual, frames)
    if found is None or found[1] < _CONVINCING:
        # An object that mostly rests is part of the usual picture, and the least usual lack it.
        oddness = [np.abs(frame - usual.astype(np.int16)).sum() for frame in frames]
        unusual = frames[np.argsort(oddness)[-len(frames) // 5 :]]
        other = _before(find_background(unusual, []), frames)
        found = max(filter(None, (found, other)), key=lambda candidate: candidate[1], default=None)
    return found


def _before(background: np.ndarray, frames: Frames) -> tuple[ColourTrackingCodec, float] | None:
    found = find_palette(frames, background)
    found = found and find_palette(frames, find_background(frames, found[1]))
    if found is None:
        return None
    palette, tracks = _from_back_to_front(*found, frames)
    objects = _dressed(palette, tracks, frames)
    places = np.split(objects.encode_frames(frames), len(tracks), axis=1)
    tracks = [
        track._replace(places=centres[:, ::-1])
        for track, centres in zip(tracks, places, strict=True)
    ]
    objects = _dressed(palette, tracks, frames)
    validation = frames[-_VALIDATION_ROWS:].astype(np.float32)
    left, whole = (
        np.sum(np.maximum(np.abs(validation - picture) - palette.threshold, 0) ** 2)
        for picture in (
            objects.decode(objects.encode_frames(frames[-_VALIDATION_ROWS:])),
            palette.background,
        )
    )
    return objects, float(1 - left / max(whole, 1))


def _from_back_to_front(
    palette: Palette, tracks: list[Track], frames: Frames
) -> tuple[Palette, list[Track]]:
    """Order the objects by depth. The one in front shows midway between two that overlap."""
    labels = Spots.of(palette, nearest_colours(palette), frames).labels()
    wins = np.zeros((len(tracks),) * 2)
    for first, second in np.ndindex(wins.shape):
        track, other = tracks[first], tracks[second]
        close = np.linalg.norm(track.places - other.places, axis=1) < min(
            track.radius, other.radius
        )
        middle = np.rint((track.places + other.places) / 2).astype(int)[close]
        wins[first, second] = np.sum(labels[close, *middle.T] == first)
    order = np.argsort(np.sum(wins > wins.T, axis=1), kind="stable")
    return replace(palette, owners=np.argsort(order)[palette.owners]), [tracks[i] for i in order]


def _dressed(palette: Palette, tracks: list[Track], frames: Frames) -> ColourTrackingCodec:
    sprites = tuple(side_by_side(lambda i: _sprite(palette, tracks, i, frames), range(len(tracks))))
    return ColourTrackingCodec(palette, sprites)  # pyright: ignore[reportCallIssue]


def _sprite(palette: Palette, tracks: list[Track], owner: int, frames: Frames) -> Sprite:
    track = tracks[owner]
    crowded = np.zeros(len(frames), int)
    for other in tracks:
        crowded += np.linalg.norm(other.places - track.places, axis=1) < 1.2 * (
            track.radius + other.radius
        )
    usable = np.flatnonzero(track.shown & np.isfinite(track.places).all(axis=1))
    usable = usable if len(usable) else np.arange(1)
    chosen = usable[np.argsort(crowded[usable], kind="stable")][:_LOOKS]
    places = np.nan_to_num(track.places[chosen])
    seen = np.array(
        [_cut(frames[i], at, track.radius) for i, at in zip(chosen, places, strict=True)]
    )
    behind = np.array([_cut(palette.background, at, track.radius) for at in places])

    colours = palette.colours[palette.owners == owner][:, None, None, None]
    shares = opacity(seen, behind, colours)[..., None]
    best = np.sum((seen - behind - shares * (colours - behind)) ** 2, axis=-1).argmin(axis=0)
    shares = np.take_along_axis(shares, best[None, ..., None], axis=0)[0]
    # Where the background is near the object's colour, the share is mostly noise.
    weights = np.sum((colours - behind) ** 2, axis=-1, keepdims=True).min(axis=0) + 1
    share = np.sum(weights * shares, axis=0) / weights.sum(axis=0)
    colour = np.median(seen - (1 - share) * behind, axis=0)
    left, whole = (
        np.sum(np.maximum(np.abs(seen - picture) - palette.threshold, 0) ** 2, axis=(1, 2, 3))
        for picture in (colour + (1 - share) * behind, behind)
    )
    area = float(np.median(track.areas[chosen]))
    if np.median(left / (whole + 1)) < 1 - _RIGID:
        return Sprite(np.concatenate([colour, share], axis=-1)[None], places[:1], area)
    nearest = colours[best, 0, 0, 0]
    return Sprite(np.concatenate([shares * nearest, shares], axis=-1), places, area)


def _cut(frame: Frames, place: np.ndarray, radius: int) -> Float[np.ndarray, "side side channel"]:
    """Return the window whose middle is exactly at `place`."""
    pixel, reach = np.rint(place).astype(int), np.arange(-radius - 3, radius + 4)
    near = frame.take(pixel[0] + reach, 0, mode="clip").take(pixel[1] + reach, 1, mode="clip")
    planes = np.moveaxis(near.astype(np.float32), -1, 0)
    shifted = [ndimage.shift(plane, pixel - place, mode="nearest") for plane in planes]
    return np.stack(shifted, axis=-1)[3:-3, 3:-3]
