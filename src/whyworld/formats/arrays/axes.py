"""Which axis of a block of pixels is which."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Shaped

from whyworld.core.errors import DataError
from whyworld.core.schema import ImageShape
from whyworld.data import limits
from whyworld.data.notes import Notes

_MOST_COLOURS = 4
_LAST, _FIRST, _GREY = "last", "first", "grey"
_NOTES = {
    _FIRST: "Images were read as channels-first",
    _GREY: "Images were read as grey, with the axes (episodes, time, height, width)",
}


def with_frame_axes(values: np.ndarray, image: ImageShape | None) -> np.ndarray:
    """Return frames with the axes of episode and time, if they lack them.

    A lone frame, or one grey episode, passes for columns unless a model expects that size.
    """
    if image is None or values.ndim > 3:
        return values
    if values.shape == image or (*values.shape[-2:], 1) == image:
        return values.reshape(1, -1, *image)
    return values


def channels_last(
    values: np.ndarray,
    image: ImageShape | None,
    agrees: Callable[[int, int], bool],
    file: str,
    notes: Notes,
) -> Shaped[np.ndarray, "episode time height width channel"]:
    """Return a view with the format's axes.

    Where the shape allows several readings, the `image` that a model expects decides, and then
    whether the other arrays `agree` with so many episodes and frames.
    """
    readings = {}
    if values.size and values.ndim <= 5:
        whole = values if values.ndim == 5 else values[None]
        readings = {_LAST: whole, _FIRST: np.moveaxis(whole, 2, -1)}
        readings |= {_GREY: values[..., None]} if values.ndim == 4 else {}
    readings = {
        how: view for how, view in readings.items() if view.shape[-1] <= limits.MAX_CHANNELS
    }
    if not readings:
        raise DataError(
            f"In {file}, `observations` has the shape {values.shape}. Give images the shape "
            f"(episodes, time, height, width, channels), with at most {limits.MAX_CHANNELS} "
            "channels, and measurements the shape (episodes, time, columns), none of them 0."
        )
    readings = {how: view for how, view in readings.items() if view.shape[2:] == image} or readings
    # Frames of a few columns of pixels are less likely than a misshapen companion array.
    if _LAST in readings and values.shape[-1] <= _MOST_COLOURS:
        readings = {_LAST: readings[_LAST]}
    readings = {how: view for how, view in readings.items() if agrees(*view.shape[:2])} or readings
    how = _likeliest(set(readings), values.shape, file)
    limits.check_frame(readings[how].shape[2:], file)
    if how in _NOTES:
        notes.add(_NOTES[how], file)
    return readings[how]


def _likeliest(possible: set[str], shape: tuple[int, ...], file: str) -> str:
    first, middle, last = shape[-3:]
    if len(possible) == 1:
        return next(iter(possible))
    if _GREY not in possible:
        narrowest = first < min(middle, last)
        return _FIRST if narrowest and (first <= _MOST_COLOURS or middle == last) else _LAST
    if _LAST in possible and first == middle > last:
        return _LAST
    if _FIRST in possible and first in (1, 3, 4):
        raise DataError(
            f"In {file}, `observations` has the shape {shape}, which may be one episode with its "
            "channels first or several grey ones. Add the missing axis: observations[None] for "
            "one episode, or observations[..., None] for grey."
        )
    return _GREY
