"""The array format, in memory and as `.npz`."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data import limits
from whyworld.data.columns import numbered, tidy
from whyworld.data.notes import Notes, listed
from whyworld.data.recording import Recording
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.spec.errors import DataError

_KEYS = {"observations", "actions", "environment", "length", "step", "stride"}
_KEYS |= {"observation_names", "action_names"}


def to_arrays(data: Trajectories) -> dict[str, np.ndarray]:
    """The array format. Shorter episodes are padded with NaN, and `length` is then given."""
    episodes, schema = data.episodes, data.schema
    lengths = np.array([len(episode) for episode in episodes])
    arrays = {
        "observations": padded([episode.observations for episode in episodes]),
        "environment": np.array([episode.environment for episode in episodes]),
    }
    if schema.actions:
        arrays["actions"] = padded([episode.actions[:-1] for episode in episodes])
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
            arrays[f"true_{name}"] = padded([episode.truth[name] for episode in episodes])
    return arrays | {f"true_{name}": np.asarray(values) for name, values in data.truth.items()}


def padded(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Ragged episodes along a new first axis, with NaN after each one's end."""
    longest = max(map(len, parts))
    if all(len(part) == longest for part in parts):
        return np.stack(parts)
    dtype = np.result_type(np.float32, *{part.dtype for part in parts})
    result = np.full((len(parts), longest, *parts[0].shape[1:]), np.nan, dtype)
    for row, part in zip(result, parts, strict=True):
        row[: len(part)] = part
    return result


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an `.npz`, or an `.npy` as observations. Nothing is ever unpickled."""
    try:
        if path.suffix.lower() == ".npy":
            limits.check_size(path.stat().st_size, limits.MAX_ARRAY_BYTES, str(path))
            with path.open("rb") as stream:
                return {"observations": np.lib.format.read_array(stream, allow_pickle=False)}
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_size(size, limits.MAX_ARRAY_BYTES, str(path))
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(name), allow_pickle=False
                )
                for name in archive.namelist()
            }
    except PermissionError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        TokenError,
        SyntaxError,
        ValueError,
        EOFError,
        OSError,
        RuntimeError,
        MemoryError,
    ) as error:
        if "allow_pickle" in str(error):
            raise DataError(
                f"{path} holds Python objects, which are never loaded since they can run code. "
                "Save arrays of numbers or strings, and pad ragged episodes and give `length`."
            ) from None
        raise DataError(
            f"{path} is damaged, or is not a NumPy file. Copy it again, or save it with "
            "numpy.savez."
        ) from None


def array_recording(
    arrays: Mapping[str, Any], file: str, environment: str, notes: Notes
) -> Recording:
    """Episodes that are views of the arrays, wherever nothing has to be mended."""
    if "observations" not in arrays:
        raise DataError(
            f"{file} has no array named 'observations', only: {listed(map(str, arrays))}. "
            "Save the recordings under that name, with the shape (episodes, time, columns)."
        )
    observations = _observations(arrays["observations"], file)
    count, frames, width = observations.shape
    actions = _actions(arrays.get("actions"), count, frames, file)
    limits.check_width(width + actions.shape[2], file)
    lengths = _lengths(arrays.get("length"), count, frames, file)
    names = _names(arrays, "observation_names", numbered("o", width), file)
    action_names = _names(arrays, "action_names", numbered("a", actions.shape[2]), file)
    if actions.shape[1] < frames or "length" in arrays:
        actions = _with_last_action(actions, lengths, frames)
    inside = np.arange(frames) < lengths[:, None]
    _check_finite(observations, inside, names, file)
    _check_finite(actions, inside, action_names, file)
    labels = _environments(arrays.get("environment", environment), count, file)
    step, stride = _positive(arrays, "step", file), _positive(arrays, "stride", file)
    truth = {key[5:]: np.asarray(arrays[key]) for key in arrays if str(key).startswith("true_")}
    variables = truth.pop("variables", None)
    if variables is not None:
        variables = variables[None] if variables.ndim == 2 and count == 1 else variables
        if variables.shape[:2] != (count, frames):
            raise _misshapen(file, "true_variables", variables, f"({count}, {frames}, variables)")
    if unused := [str(key) for key in arrays if key not in _KEYS and str(key)[:5] != "true_"]:
        notes.add(f"Arrays that were not used: {listed(unused)}", file)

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
                {} if variables is None else {"variables": variables[at, :length]},
            )
        )
    layout = "table" if "observation_names" in arrays else "array"
    return Recording(
        file, layout, names, action_names, episodes, step=step, stride=int(stride or 1), truth=truth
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


def _observations(values: Any, file: str) -> Float[np.ndarray, "episode time observation"]:
    if getattr(values, "ndim", 0) > 3:
        raise DataError(
            f"In {file}, `observations` has the shape {values.shape}, like images, which cannot "
            "be read yet. Give measurements with the shape (episodes, time, columns)."
        )
    array = _floats(values, "observations", file)
    if array.size == 0 or not 1 <= array.ndim <= 3:
        raise _misshapen(file, "observations", array, "(episodes, time, columns), none of them 0")
    array = array[:, None] if array.ndim == 1 else array
    return array[None] if array.ndim == 2 else array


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
