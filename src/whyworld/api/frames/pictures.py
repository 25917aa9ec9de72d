"""What a variable is, shown in the picture."""

from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.api.fitted import Fitted
from whyworld.api.frames.conversion import checked_frames, chosen, frames_of, single, variables_of
from whyworld.core.errors import SettingError

_MOST_STEPS = 256
REACH = 1.5
_NUDGE = 0.1


def traverse(fitted: Fitted, frame: Any, variable: str, steps: int) -> np.ndarray:
    """Return a latent traversal: frames in which one variable runs through its range."""
    if not isinstance(steps, int | np.integer) or not 2 <= steps <= _MOST_STEPS:
        raise SettingError(f"steps is a whole number from 2 to {_MOST_STEPS}, not {steps}.")
    z, moved = single(variables_of(fitted, frame)), chosen(fitted, variable)
    ends = np.array([[-REACH], [REACH]]) if (spans := _spans(fitted)) is None else spans
    return frames_of(fitted, np.where(moved, np.linspace(ends[0], ends[1], steps), z))


def sensitivity(fitted: Fitted, frame: Any) -> Float[np.ndarray, "variable *place"]:
    """Return how much each pixel or column moves with each variable, by finite differences."""
    z = single(variables_of(fitted, frame))
    ends, widths = np.array([z - _NUDGE, z + _NUDGE]), 2 * _NUDGE
    if (spans := _spans(fitted)) is not None:
        # A switch shows nothing until it is pushed past its middle.
        ends, widths = spans, spans[1] - spans[0] + 1e-9
    less, more = frames_of(fitted, np.where(np.eye(len(z)), ends[:, None], z)).astype(float)
    slopes = (np.abs(more - less).T / widths).T
    return slopes if fitted.image_codec is None else slopes.mean(axis=-1)


def _spans(fitted: Fitted) -> Float[np.ndarray, "2 variable"] | None:
    return None if fitted.image_codec is None else fitted.image_codec.spans


def places(fitted: Fitted, frame: Any) -> list[dict[str, float] | None]:
    """Return, per variable, the middle and the spread of the pixels that it moves most."""
    found = []
    for slopes in sensitivity(fitted, frame):
        pixels = np.argwhere(slopes > slopes.max() / 4)
        if not len(pixels):
            found.append(None)
            continue
        (y, x), radius = pixels.mean(axis=0), np.sqrt(pixels.var(axis=0).sum())
        found.append({"x": round(x, 1), "y": round(y, 1), "radius": round(radius, 1)})
    return found


def uncertainty(fitted: Fitted, frames: Any) -> Float[np.ndarray, "*batch variable"]:
    """Return the standard error of each variable's reading, which is NaN where it is missing."""
    frames = checked_frames(fitted, frames)
    code = None if fitted.image_codec is None else fitted.image_codec.encode(frames)
    if code is None or not np.any(code.variance):
        raise SettingError("Only the readings of lens=objects have an uncertainty.")
    return np.where(np.isnan(code.mean), np.nan, np.sqrt(code.variance))
