"""The array format, to and from episodes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from whyworld.core.errors import DataError
from whyworld.core.schema import ImageShape
from whyworld.data import limits, targets
from whyworld.data.columns.names import numbered, tidy
from whyworld.data.images.frames import is_images, stacked_on_disk
from whyworld.data.notes import Notes, listed
from whyworld.data.recording import Recording
from whyworld.data.spool import Spool
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.formats.arrays.axes import channels_last, with_frame_axes
from whyworld.formats.arrays.pixels import as_bytes

_KEYS = {"observations", "actions", "environment", "length", "step", "stride"}
_KEYS |= {"observation_names", "action_names", "targets"}
_MOST_PIXELS_COPIED = 2**26


def to_arrays(data: Trajectories) -> dict[str, np.ndarray]:
    """Return data in the array format. Shorter episodes are padded, and `length` then given.

    Many images are stacked on disk, and are then read-only.
    """
    data = targets.apart(data)
    episodes, schema = data.episodes, data.schema
    lengths = np.array([len(episode) for episode in episodes])
    arrays = {
        "observations": _stacked([episode.observations for episode in episodes]),
        "environment": np.array([episode.environment for episode in episodes]),
    }
    if schema.actions:
        arrays["actions"] = padded([episode.actions[:-1] for episode in episodes])
    if beside := [e.measurements for e in episodes if e.measurements is not None]:
        arrays |= {
            "measurements": padded(beside),
            "measurement_names": np.array(schema.measurements),
        }
    if (told := targets.stacked(episodes)) is not None:
        arrays["targets"] = told
    if (lengths != lengths[0]).any():
        arrays["length"] = lengths
    if schema.layout == "table":
        arrays["observation_names"] = np.array(schema.observations)
    if schema.actions != numbered("a", len(schema.actions)):
        arrays["action_names"] = np.array(schema.actions)
    if schema.step is not None:
        arrays["step"] = np.array(schema.step)
    if schema.stride != 1:
        arrays["stride"] = np.array(schema.stride)
    for name in episodes[0].truth:
        if all(name in episode.truth for episode in episodes):
            rows = slice(-1 if name == "interactions" else None)
            arrays[f"true_{name}"] = padded([episode.truth[name][rows] for episode in episodes])
    return arrays | {f"true_{name}": np.asarray(values) for name, values in data.truth.items()}


def padded(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Stack ragged episodes along a new first axis, padded with NaN, or with 0 for uint8."""
    longest = max(map(len, parts))
    if all(len(part) == longest for part in parts):
        return np.stack(parts)
    shape, dtypes = (len(parts), longest, *parts[0].shape[1:]), {part.dtype for part in parts}
    if dtypes == {np.dtype(np.uint8)}:
        result = np.zeros(shape, np.uint8)
    else:
        result = np.full(shape, np.nan, np.result_type(np.float32, *dtypes))
    for row, part in zip(result, parts, strict=True):
        row[: len(part)] = part
    return result


def _stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    if is_images(parts[0]) and len(parts) * max(part.size for part in parts) > _MOST_PIXELS_COPIED:
        return parts[0][None] if len(parts) == 1 else stacked_on_disk(parts)
    return padded(parts)


def array_recording(
    arrays: Mapping[str, Any],
    file: str,
    environment: str,
    notes: Notes,
    spool: Spool,
    expected: ImageShape | None = None,
) -> Recording:
    """Return episodes that are views of the arrays, wherever nothing has to be mended.

    The frames that a model has `expected` only settle which axis is which.
    """
    if "observations" not in arrays:
        raise DataError(
            f"{file} has no array named 'observations', only: {listed(map(str, arrays))}. "
            "Save the recordings under that name, with the shape (episodes, time, columns)."
        )
    observations = _observations(arrays, expected, file, notes)
    count, frames, *frame = observations.shape
    image, width = ((frame[0], frame[1], frame[2]), 0) if len(frame) == 3 else (None, frame[0])
    actions = _actions(arrays.get("actions"), count, frames, file)
    limits.check_width(width + actions.shape[2], file)
    lengths = _lengths(arrays.get("length"), count, frames, file)
    if image is not None and "observation_names" in arrays:
        raise DataError(f"{file} holds images, which have no columns. Remove `observation_names`.")
    names = _names(arrays, "observation_names", numbered("o", width), file)
    action_names = _names(arrays, "action_names", numbered("a", actions.shape[2]), file)
    if actions.shape[1] < frames or "length" in arrays:
        actions = _with_last_action(actions, lengths, frames)
    inside = np.arange(frames) < lengths[:, None]
    if image is None:
        _check_finite(observations, inside, names, file)
    else:
        observations = as_bytes(observations, lengths, spool, file, notes)
    _check_finite(actions, inside, action_names, file)
    beside = _measurements(arrays, count, frames, image, file)
    measured = _names(arrays, "measurement_names", numbered("m", beside.shape[2]), file)
    _check_finite(beside, inside, measured, file)
    labels = _environments(arrays.get("environment", environment), count, file)
    step, stride = _positive(arrays, "step", file), _positive(arrays, "stride", file)
    truth = {key[5:]: np.asarray(arrays[key]) for key in arrays if str(key).startswith("true_")}
    per_frame = {}
    if "variables" in truth:
        per_frame["variables"] = _variables(truth.pop("variables"), count, frames, file)
    if "interactions" in truth:
        per_frame["interactions"] = _interactions(truth.pop("interactions"), lengths, frames, file)
    used = _KEYS | ({"measurements", "measurement_names"} if image else set())
    if unused := [str(key) for key in arrays if key not in used and str(key)[:5] != "true_"]:
        notes.add(f"Arrays that were not used: {listed(unused)}", file)
    told = arrays.get("targets")
    told = None if told is None else targets.per_frame(told, lengths, frames, file, notes)

    rows = np.arange(frames)
    times = None if step is None else step * rows
    episodes = []
    for at, length in enumerate(lengths.tolist()):
        episodes.append(
            Episode(
                observations[at, :length],
                actions[at, :length],
                labels[at],
                file,
                rows[:length],
                None if times is None else times[:length],
                {name: values[at, :length] for name, values in per_frame.items()},
                targets=None if told is None else told[at, :length],
                measurements=beside[at, :length] if measured else None,
            )
        )
    layout = "table" if "observation_names" in arrays else "array"
    return Recording(
        file,
        layout,
        names,
        action_names,
        episodes,
        step=step,
        stride=int(stride or 1),
        truth=truth,
        image=image,
        measurements=measured,
    )


def _misshapen(file: str, key: str, values: np.ndarray, expected: str) -> DataError:
    return DataError(
        f"In {file}, `{key}` has the shape {values.shape}. Give it the shape {expected}."
    )


def _floats(values: Any, key: str, file: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(float)
    except (TypeError, ValueError):
        raise DataError(
            f"In {file}, `{key}` is not a block of real numbers. Remove any text, and give "
            "episodes of different lengths as a list of arrays, or padded and with `length`."
        ) from None
    return np.where(values.mask, np.nan, array) if np.ma.isMaskedArray(values) else array


def _observations(
    arrays: Mapping[str, Any], expected: ImageShape | None, file: str, notes: Notes
) -> np.ndarray:
    """With the axes (episode, time), and then those of columns or of a frame."""
    values, block = arrays["observations"], np.empty(0)
    with suppress(TypeError, ValueError):  # `_floats` says what is wrong.
        block = with_frame_axes(np.asarray(values), expected)
    if block.ndim > 3:
        return channels_last(block, expected, partial(_agrees, arrays), file, notes)
    array = _floats(values, "observations", file)
    if array.size == 0 or not 1 <= array.ndim <= 3:
        raise _misshapen(file, "observations", array, "(episodes, time, columns), none of them 0")
    array = array[:, None] if array.ndim == 1 else array
    return array[None] if array.ndim == 2 else array


def _agrees(arrays: Mapping[str, Any], count: int, frames: int) -> bool:
    """Whether the arrays beside the observations fit so many episodes and frames."""
    try:
        _actions(arrays.get("actions"), count, frames, "")
        _lengths(arrays.get("length"), count, frames, "")
        _environments(arrays.get("environment", ""), count, "")
        if "true_variables" in arrays:
            _variables(np.asarray(arrays["true_variables"]), count, frames, "")
    except DataError:
        return False
    return True


def _variables(values: np.ndarray, count: int, frames: int, file: str) -> np.ndarray:
    values = values[None] if values.ndim == 2 and count == 1 else values
    if values.shape[:2] != (count, frames):
        raise _misshapen(file, "true_variables", values, f"({count}, {frames}, variables)")
    return values


def _interactions(
    values: np.ndarray, lengths: Int[np.ndarray, " episode"], frames: int, file: str
) -> UInt8[np.ndarray, "episode time variable"]:
    """With a row for every frame, which is zero from each episode's last frame on."""
    count = len(lengths)
    values = values[None] if values.ndim == 2 and count == 1 else values
    if values.ndim != 3 or values.shape[:2] != (count, frames - 1):
        raise _misshapen(file, "true_interactions", values, f"({count}, {frames - 1}, variables)")
    steps = np.arange(frames) < lengths[:, None] - 1
    given = values[steps[:, :-1]]
    if given.dtype.kind not in "biuf" or not np.isin(given, (0, 1)).all():
        raise DataError(
            f"In {file}, `true_interactions` holds other values than 0 and 1. Write 1 where a "
            "step touches a variable, and 0 elsewhere."
        )
    touched = np.zeros((count, frames, values.shape[2]), np.uint8)
    touched[steps] = given
    return touched


def _actions(
    values: Any, count: int, frames: int, file: str
) -> Float[np.ndarray, "episode _time action"]:
    if values is None:
        return np.zeros((count, frames, 0), np.float32)
    array = _floats(values, "actions", file)
    for shaped in (array, array[None], array[..., None], array[None, ..., None]):
        if shaped.ndim == 3 and shaped.shape[:2] in ((count, frames - 1), (count, frames)):
            return shaped
    raise _misshapen(file, "actions", array, f"({count}, {frames - 1}, actions)")


def _measurements(
    arrays: Mapping[str, Any], count: int, frames: int, image: ImageShape | None, file: str
) -> Float[np.ndarray, "episode time measurement"]:
    if image is None or arrays.get("measurements") is None:
        return np.zeros((count, frames, 0), np.float32)
    array = _floats(arrays["measurements"], "measurements", file)
    for shaped in (array, array[None], array[..., None], array[None, ..., None]):
        if shaped.ndim == 3 and shaped.shape[:2] == (count, frames):
            return shaped
    raise _misshapen(file, "measurements", array, f"({count}, {frames}, columns)")


def _with_last_action(
    actions: Float[np.ndarray, "episode _given action"],
    lengths: Int[np.ndarray, " episode"],
    frames: int,
) -> Float[np.ndarray, "episode time action"]:
    """Repeat each episode's last action, unless one is given for its last frame."""
    given = actions.shape[1]
    whole = np.zeros((len(actions), frames, actions.shape[2]), actions.dtype)
    whole[:, :given] = actions
    if given < frames:
        episodes = np.arange(len(actions))
        before = whole[episodes, np.maximum(lengths - 2, 0)]
        whole[episodes, lengths - 1] = np.where((lengths > 1)[:, None], before, 0)
    return whole


def _lengths(values: Any, count: int, frames: int, file: str) -> Int[np.ndarray, " episode"]:
    if values is None:
        return np.full(count, frames)
    lengths = np.atleast_1d(_floats(values, "length", file))
    if lengths.shape != (count,) or not np.isin(lengths, np.arange(1, frames + 1)).all():
        raise DataError(
            f"In {file}, `length` does not fit the observations. Give {count} whole numbers "
            f"from 1 to {frames}, one per episode."
        )
    return lengths.astype(int)


def _strings(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "S":
        return [value.decode(errors="replace") for value in values.tolist()]
    if values.dtype.kind == "f":
        return [f"{value:.15g}" for value in values.tolist()]
    return [str(value) for value in values.tolist()]


def _names(
    arrays: Mapping[str, Any], key: str, default: tuple[str, ...], file: str
) -> tuple[str, ...]:
    names = np.atleast_1d(arrays.get(key, default))
    if names.shape != (len(default),):
        raise _misshapen(file, key, names, f"({len(default)},), a name per column")
    return tuple(tidy(name) or other for name, other in zip(_strings(names), default, strict=True))


def _environments(values: Any, count: int, file: str) -> list[str]:
    labels = np.asarray(values)
    if labels.shape not in ((), (count,)):
        raise _misshapen(file, "environment", labels, f"({count},), a label per episode")
    return _strings(np.broadcast_to(labels, count))


def _positive(arrays: Mapping[str, Any], key: str, file: str) -> float | None:
    if key not in arrays:
        return None
    value = _floats(arrays[key], key, file)
    if value.size != 1 or not 0 < value.item() < np.inf or (key == "stride" and value.item() % 1):
        kind = "whole number" if key == "stride" else "number of seconds"
        raise DataError(f"In {file}, `{key}` must be one positive {kind}. Correct or remove it.")
    return value.item()


def _check_finite(
    values: Float[np.ndarray, "episode time column"],
    inside: Bool[np.ndarray, "episode time"],
    names: tuple[str, ...],
    file: str,
) -> None:
    infinite = np.isinf(values)
    if infinite.any() and len(places := np.argwhere(infinite & inside[..., None])):
        episode, row, column = places[0]
        raise DataError(
            f"In {file}, episode {episode}, row {row}, column {names[column]!r} is infinite. "
            "Correct it, or write NaN for a missing value."
        )
