"""Single frames and actions as users give them, to the model's variables and back."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from whyworld.api.fitted import Fitted
from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import describe_image
from whyworld.report.text import listing


def numbers(values: Any, what: str) -> np.ndarray:
    """Return the values as an array of finite floats, or refuse them by the name `what`."""
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise DataError(f"The {what} must be an array of numbers.") from None
    if not np.isfinite(array).all():
        raise DataError(f"The {what} has missing or infinite values. Give a complete one.")
    return array


def row_of(what: str, values: Any, names: Sequence[str]) -> Float[np.ndarray, " column"]:
    """Return one number for each name, as a copy, since callers reuse their buffers."""
    row = np.array(numbers(values, what), ndmin=1)
    if row.shape != (len(names),):
        raise DataError(f"The {what} has the shape {row.shape}. Give one row of: {listing(names)}.")
    return row


def checked_frames(fitted: Fitted, frames: Any) -> np.ndarray:
    """Return images or rows of observations as an array, or refuse a wrong shape or type."""
    schema = fitted.manifest.data
    shape = schema.image or (len(schema.observations),)
    values = np.asarray(frames) if schema.image else numbers(frames, "frame")
    if (
        values.shape[-len(shape) :] != shape
        or not values.size
        or (schema.image and values.dtype != np.uint8)
    ):
        wanted = f"uint8 {describe_image(schema.image)}" if schema.image else f"{shape[0]} columns"
        raise DataError(
            f"The frame has the shape {values.shape} and the type {values.dtype}. "
            f"The model takes {wanted}."
        )
    return values


def variables_of(fitted: Fitted, frames: Any) -> Float[np.ndarray, "*batch variable"]:
    """Return the model's variables in these frames, which are images or rows of observations."""
    values = checked_frames(fitted, frames)
    values = values if fitted.image_codec is None else fitted.image_codec.encode_frames(values)
    return fitted.world.codec.encode_frames(fitted.manifest.observation_scaling.standardise(values))


def frames_of(fitted: Fitted, z: Float[np.ndarray, "*batch variable"]) -> np.ndarray:
    """Return the images, or the rows in the user's units, that show these variables."""
    values = fitted.manifest.observation_scaling.restore(fitted.world.codec.decode_frames(z))
    return (
        fitted.manifest.data.wrapped(values)
        if fitted.image_codec is None
        else fitted.image_codec.decode(values)
    )


def redrawn(
    fitted: Fitted,
    frames: np.ndarray,
    before: Float[np.ndarray, "*#batch variable"],
    after: Float[np.ndarray, "*#batch variable"],
) -> np.ndarray:
    """Return the frames of `after`, keeping the pixels of `frames` that cannot have changed."""
    decoded, codec = frames_of(fitted, after), fitted.image_codec
    return (
        decoded if codec is None else np.where(codec.stale_pixels(before, after), decoded, frames)
    )


def actions_of(fitted: Fitted, action: Any) -> Float[np.ndarray, "*batch action"]:
    """Return actions as an array in the user's units, or refuse a wrong shape."""
    names, values = fitted.manifest.data.actions, np.atleast_1d(numbers(action, "action"))
    if values.shape[-1] != len(names):
        raise DataError(
            f"The action has the shape {values.shape}. Give a value for each of: {listing(names)}."
        )
    return values


def single(z: np.ndarray) -> Float[np.ndarray, " variable"]:
    """Return the variables of one frame, or refuse those of several."""
    if z.size != z.shape[-1]:
        raise DataError("Give one frame, not several.")
    return z.ravel()


def matched(first: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both arrays with their leading axes broadcast together."""
    try:
        batch = np.broadcast_shapes(first.shape[:-1], other.shape[:-1])
    except ValueError:
        raise DataError(
            f"Batches of the shapes {first.shape[:-1]} and {other.shape[:-1]} do not match. "
            "Give as many of each, or a single one."
        ) from None
    return np.broadcast_to(first, (*batch, first.shape[-1])), np.broadcast_to(
        other, (*batch, other.shape[-1])
    )


def chosen(fitted: Fitted, variables: str | Iterable[str]) -> Bool[np.ndarray, " variable"]:
    """Return a mask of the variables with these names."""
    names = fitted.manifest.names
    several = isinstance(variables, Iterable) and not isinstance(variables, str)
    asked = list(variables) if several else [variables]
    for name in asked:
        if name not in names:
            raise SettingError(f"There is no variable {name!r}. Choose from: {listing(names)}.")
    return np.array([name in asked for name in names])
