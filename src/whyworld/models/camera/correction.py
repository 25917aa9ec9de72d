"""Taking the camera out of frames: each is brought to the nearest light and view of training."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from whyworld.models.camera.background import Appearance, Background, Glance
from whyworld.models.camera.filters import Picture, grey, lanczos, shifted, smoothed
from whyworld.models.camera.lighting import WHITE, Light
from whyworld.models.camera.usual import Usual, excess

Frames = UInt8[np.ndarray, "frame height width channel"]

# A shaking camera passes through its usual place, and is no steadier for it.
_REMEMBERED = 24
# In pixels. Blur shows that the camera moves but not how far, so a whole pixel is assumed.
_UNSEEN_SHAKE = 1.0
# In standard errors.
_SURE = 3.0
# A rare pose may have unusual edges too, but only for a frame or two.
_VOTES = 6
# In pixels. A shift that is this near a whole one hardly blurs.
_WHOLE = 0.1
# In levels: what rounding leaves, once the light is taken out.
_ROUNDING = 0.4
# Frames are glanced at in batches of about so many cells, which stay in the processor's cache.
_CELLS = 100_000


class Changes(NamedTuple):
    """Changes are how a frame differs from those of training. Each is 0 where it does not."""

    light: float = 0.0
    """The log of the gain."""
    shading: float = 0.0
    """The same, where it is furthest from even."""
    shift: float = 0.0
    """In pixels."""
    noise: float = 0.0
    """In levels."""
    compression: float = 0.0
    """The mottle in levels, from 1."""
    blur: float = 0.0
    """1 where edges are softer."""
    misalignment: float = 0.0
    """How many pixels off the view may still be."""


def with_hidden_shift(
    changes: Float[np.ndarray, "frame change"], pixels: float, first: int
) -> Float[np.ndarray, "frame change"]:
    """Return the changes of frames whose view, from the `first` on, may be so many pixels off."""
    marked = changes.copy()
    marked[max(first, 0) :, Changes._fields.index("misalignment")] = pixels
    return marked


class Corrector:
    """A corrector takes the frames of one run in order. A usual frame is left exactly as it is."""

    def __init__(self, background: Background, usual: Usual) -> None:
        self._background, self._usual = background, usual
        self._shift = np.median(usual.shifts.values, axis=0)
        self._has_seen_shift = False
        self._signs: deque[tuple[bool, bool]] = deque(maxlen=_VOTES)
        """Whether each of the last frames looked compressed, and blurred."""
        self._recent: deque[Changes] = deque([Changes()], _REMEMBERED)
        self._calm, self._widest = 0, np.zeros(2)
        """The number of usual frames on end, and the largest gaps of those that were measured."""

    def correct(self, frames: Frames) -> tuple[Frames, Float[np.ndarray, "frame change"]]:
        """Return the next frames as in training, and the largest recent `Changes` at each."""
        corrected, changes = np.array(frames), np.zeros((len(frames), len(Changes._fields)))
        for frame, row, glance in zip(corrected, changes, self._glances(frames), strict=True):
            if self._is_plainly_usual(glance):
                self._calm += 1
                continue
            picture = frame.astype(np.float32)
            seen = self._background.appearance(picture, self._shift)
            self._shift = seen.shift.pixels
            self._has_seen_shift |= seen.shift.is_whole
            light, shift, now = self._compared(seen)
            if now.noise or light is not seen.light or shift is not seen.shift.pixels:
                frame[:] = self._redrawn(picture, seen, light, shift, now.noise)
            self._recent.append(now)
            recent = np.array(self._recent)
            largest = Changes(*recent[np.abs(recent).argmax(axis=0), range(len(row))])
            row[:] = largest._replace(misalignment=self._misalignment(seen, largest))
            is_usual = not row.any() and not np.any(self._signs)
            self._calm = (self._calm + 1) * is_usual
            self._widest = np.maximum(self._widest, glance.gaps) * is_usual
        return corrected, changes

    def _glances(self, frames: Frames) -> Iterator[Glance]:
        count = max(_CELLS // self._background.picture.size, 1)
        for start in range(0, len(frames), count):
            yield from self._background.glance(frames[start : start + count])

    def _is_plainly_usual(self, glance: Glance) -> bool:
        """Return whether a frame is within what the usual ones just before it showed.

        Some are measured all the same, since a body's gap can hide a slow drift of the light.
        """
        least, most = self._usual.sharpness
        is_due = self._calm < _REMEMBERED or self._calm % _REMEMBERED == 0
        is_sharp = (glance.sharpness >= least).all() and glance.sharpness[1] <= most[1]
        return not is_due and bool(is_sharp and (glance.gaps <= self._widest).all())

    def _compared(self, seen: Appearance) -> tuple[Light, np.ndarray, Changes]:
        """Return the light and the shift that a frame should have, and how it differs."""
        usual, light, shift = self._usual, seen.light, seen.shift.pixels
        noise = excess(seen.noise, usual.noise, _ROUNDING)
        mottle = excess(seen.mottle, usual.mottle, _ROUNDING / 4)
        gains, gain = usual.gains.nearest(np.log(light.gains))
        shadings, shading = usual.shadings.nearest(np.log(light.shading))
        # Noise unsettles the estimate of the shading, by about a hundredth for each level.
        shading *= shading > usual.shadings.tolerance + 0.01 * (noise + 2 * mottle)
        gain *= gain > usual.gains.tolerance + 0.001 * noise
        gain *= np.sign(np.sum(np.log(light.gains) - gains))
        if gain or shading:
            light = Light(np.exp(gains), np.exp(shadings) if shading else light.shading)

        view, distance = usual.nearest_view(shift)
        was_moved = any(earlier.shift for earlier in self._recent)
        doubt = 0 if np.isinf(seen.shift.error) else _SURE * seen.shift.error
        is_moved = distance > usual.shifts.tolerance + doubt and (doubt > 0 or was_moved)
        distance = float(np.linalg.norm(shift - view)) * is_moved
        shift = view if is_moved or was_moved else shift

        # Moving back leaves some mottle, and so does a shadow.
        innocent = 4 * (shading + distance + was_moved) + _ROUNDING * bool(gain) + noise / 3
        is_compressed, is_blurred = self._edges(seen, mottle > innocent, mottle >= noise / 3)
        # Moving back by part of a pixel blurs too.
        fractions = (shift - seen.shift.pixels) % 1
        is_resampled = (np.minimum(fractions, 1 - fractions) > _WHOLE + doubt / _SURE).any()
        blur = float(is_blurred or is_resampled)
        compression = max(mottle, 1) * is_compressed
        return light, shift, Changes(gain, shading, distance, noise, compression, blur)

    def _edges(self, seen: Appearance, is_mottled: bool, is_quiet: bool) -> tuple[bool, bool]:
        """Return whether most of the last few frames look compressed, and else whether blurred."""
        least, most = self._usual.sharpness
        # Compression makes blocks of colour, but noise hardens every edge too.
        is_blocky = is_mottled or (is_quiet and seen.sharpness[1] > most[1])
        self._signs.append((bool(is_blocky), bool((seen.sharpness < least).any())))
        is_compressed, is_soft = (2 * np.sum(self._signs, axis=0) >= len(self._signs)).tolist()
        return is_compressed, is_soft and not is_compressed

    def _misalignment(self, seen: Appearance, recent: Changes) -> float:
        movement = max(recent.shift, _UNSEEN_SHAKE * recent.blur)
        if np.isinf(seen.shift.error) and not recent.blur and self._has_seen_shift:
            # A camera that rests stays where it was last seen.
            return 0.0
        # Within the range of training the view is left alone, however fast it shakes.
        error = np.hypot(seen.shift.error, self._usual.wander) if seen.shift.is_whole else np.inf
        return min(movement, error)

    def _redrawn(
        self, picture: Picture, seen: Appearance, light: Light, shift: np.ndarray, noise: float
    ) -> Picture:
        """Lay what differs from the background on a clean one, which so stays sharp and whole."""
        rest = picture - self._background.shown(seen.light, seen.shift.pixels)
        if noise:
            # A local Wiener filter, whose margin clears the background of all noise.
            rest *= np.maximum(1 - (2 * noise**2 / (smoothed(grey(rest**2), 0.8) + 1e-6)) ** 2, 0)[
                ..., None
            ]
        if light is not seen.light:
            rest *= light.on(picture.shape) / seen.light.on(picture.shape)
        rest = shifted(rest, shift - seen.shift.pixels, lanczos)
        return np.rint(self._background.shown(light, shift) + rest).clip(0, WHITE)
