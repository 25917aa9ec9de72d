"""The background of a video, the colours that move before it, and which of them move together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from whyworld.models.codecs.images.codec import Frames
from whyworld.models.codecs.images.palette import Palette, Spots, nearest_colours

_LEAST_THRESHOLD = 16
_MOST_FOREGROUND = 0.4
_MOST_COLOURS = 48
_MOST_PIXELS = 300_000
_LEAST_AREA = 1.5
_LEAST_PRESENCE = 0.5
_LEAST_MOTION = 1.0
_BIN = 16
_MARGIN = 3
_LEAST_BARE = 0.02


class Track(NamedTuple):
    """A track is an object's place and area in each of the sampled frames."""

    places: Float[np.ndarray, "frame 2"]
    areas: Float[np.ndarray, " frame"]
    radius: int
    """Of a window that holds it with room to spare."""

    @property
    def shown(self) -> Bool[np.ndarray, " frame"]:
        """The frames that show at least half of the object."""
        return self.areas > np.median(self.areas) / 2


def find_background(frames: Frames, tracks: list[Track]) -> np.ndarray:
    """Return each pixel's median, over the frames in which no known object is near it."""
    rows, columns = np.indices((frames.shape[1], frames.shape[2]), np.float32, sparse=True)
    bare = np.ones(frames.shape[:3], bool)
    for track in tracks:
        row, column = track.places.astype(np.float32).T[..., None, None]
        bare &= (rows - row) ** 2 + (columns - column) ** 2 > (track.radius - 1) ** 2
    bare |= bare.mean(axis=0) < _LEAST_BARE
    shown = frames | np.repeat(~bare * np.uint8(255), frames.shape[-1]).reshape(frames.shape)
    rank, median = bare.sum(axis=0)[..., None] // 2, np.zeros_like(frames[0])
    # Bit by bit, which is far quicker than sorting.
    for bit in 1 << np.arange(8, dtype=np.uint8)[::-1]:
        median |= bit * (np.sum(shown < median + bit, axis=0, dtype=np.uint16) <= rank)
    return median


def find_palette(frames: Frames, background: np.ndarray) -> tuple[Palette, list[Track]] | None:
    """Return the colours that move before the background, and their objects' tracks.

    It returns None unless there are few, and the background mostly stays bare.
    """
    noise = 1.48 * np.median(np.abs(frames[:50].astype(np.int16) - background))
    nothing = np.zeros((0, frames.shape[-1])), np.zeros(0, int)
    palette = Palette(background, int(min(max(_LEAST_THRESHOLD, 4 * noise), 255)), *nothing)
    if len(palette.differing(frames[:50])[0]) > _MOST_FOREGROUND * frames[:50, ..., 0].size:
        return None
    colours = _modes(palette, frames)
    palette = replace(palette, colours=colours, owners=np.arange(len(colours)))
    tracks = _tracks(palette, frames)
    kept = [index for index, track in enumerate(tracks) if _moves(track)]
    if not kept:
        return None
    together = [[_together(tracks[index], tracks[other]) for index in kept] for other in kept]
    owners = connected_components(np.array(together), directed=False)[1]
    palette = replace(palette, colours=colours[kept], owners=owners)
    return palette, _tracks(palette, frames)


def _modes(palette: Palette, frames: Frames) -> Float[np.ndarray, "colour channel"]:
    """Return the foreground's colours by mean shift, each among the pixels not yet explained."""
    _, seen, behind = palette.differing(frames)
    every = len(seen) // _MOST_PIXELS + 1
    seen, behind = seen[::every].astype(np.float32), behind[::every].astype(np.float32)
    tolerance, bins, colours = 1.5 * palette.threshold, (256 // _BIN,) * seen.shape[1], []
    while len(seen) and len(colours) < _MOST_COLOURS:
        cells = np.ravel_multi_index(tuple((seen // _BIN).astype(int).T), bins)
        counts = np.bincount(cells, minlength=np.prod(bins)).reshape(bins).astype(float)
        density = ndimage.gaussian_filter(counts, tolerance / 2 / _BIN, mode="constant")
        colour, near = seen[density.ravel()[cells].argmax()], np.ones(len(seen), bool)
        for _ in range(4):
            near = np.linalg.norm(seen - colour, axis=1) < tolerance
            colour = seen[near].mean(axis=0)
        if near.sum() * every < _LEAST_AREA * len(frames):
            break
        colours.append(colour)
        miss = seen - behind - opacity(seen, behind, colour)[:, None] * (colour - behind)
        left = (np.linalg.norm(miss, axis=1) > tolerance) & ~near
        seen, behind = seen[left], behind[left]
    return np.array(colours, np.float32).reshape(-1, frames.shape[-1])


def opacity(seen: np.ndarray, behind: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return how much of `colour` over `behind` comes nearest to `seen`."""
    contrast = colour - behind
    return (np.sum((seen - behind) * contrast, -1) / (np.sum(contrast**2, -1) + 1)).clip(0, 1)


def _tracks(palette: Palette, frames: Frames) -> list[Track]:
    if not len(palette.colours):
        return []
    spots, tracks = Spots.of(palette, nearest_colours(palette), frames), []
    for owner in range(palette.owners.max() + 1):
        is_owned = spots.owner == owner
        radius = int(2 * np.sqrt(is_owned.sum() / len(frames))) + _MARGIN
        places, _ = spots.centres(owner, radius)
        apart = np.linalg.norm(spots.place[:, is_owned].T - places[spots.frame[is_owned]], axis=1)
        reach = np.quantile(np.r_[0, apart[apart <= radius]], 0.8)
        radius = int(np.ceil(1.25 * reach)) + _MARGIN
        tracks.append(Track(*spots.centres(owner, radius), radius))
    return tracks


def _moves(track: Track) -> bool:
    present = np.mean(track.areas >= _LEAST_AREA) > _LEAST_PRESENCE
    return bool(present and track.places[track.shown].std(axis=0).max() > _LEAST_MOTION)


def _together(track: Track, other: Track) -> bool:
    """Return whether two tracks hardly ever leave each other, as parts of one object do."""
    apart = np.linalg.norm(track.places - other.places, axis=1)[track.shown & other.shown]
    return bool(len(apart) and np.quantile(apart, 0.9) < track.radius + other.radius - _MARGIN)
