"""Minari's data sets, in each of its storages. Its own loader would import what a file names."""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Int
from pydantic import BaseModel, Json, PositiveInt, ValidationError

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data import limits
from whyworld.data.columns.names import natural_order
from whyworld.data.notes import Notes, listed
from whyworld.formats.datasets.dataset import (
    DataSet,
    Signals,
    is_grid,
    is_picture_shape,
    joined,
    under,
)
from whyworld.formats.names import MINARI_FILE, in_full

Frames = Callable[[str, Int[np.ndarray, " wanted"]], Iterator[Any]]
"""A camera's stored frames in one episode."""


class _Space(BaseModel):
    type: str
    dtype: Any = None
    shape: tuple[int, ...] = ()
    n: Any = None
    nvec: Any = None
    start: Any = 0
    subspaces: "dict[str, _Space] | list[_Space]" = []

    def leaves(self, name: str) -> "dict[str, _Space]":
        if self.type not in ("Dict", "Tuple"):
            return {name: self}
        parts = self.subspaces
        named = parts.items() if isinstance(parts, dict) else enumerate(parts)
        return {k: leaf for key, part in named for k, leaf in part.leaves(f"{name}.{key}").items()}

    @property
    def is_camera(self) -> bool:
        return self.dtype == "uint8" and is_picture_shape(self.shape, np.dtype(np.uint8))


class _Metadata(BaseModel):
    data_format: Literal["hdf5", "arrow", "parquet"] = "hdf5"
    total_episodes: PositiveInt
    observation_space: Json[_Space]
    action_space: Json[_Space]


def read_minari(folder: Path, notes: Notes) -> DataSet:
    """Read a Minari data set from the folder that holds its metadata.json."""
    root = in_full(folder).parent if in_full(folder).name == "data" else in_full(folder)
    file = str(folder.parent if folder.name == "data" else folder)
    about = _metadata(folder / "metadata.json")
    spaces = about.observation_space.leaves("observations") | about.action_space.leaves("actions")
    filmed = [key for key in under("observations", spaces) if spaces[key].is_camera]
    unused = [key for key, space in spaces.items() if space.type == "Text" or is_grid(space.shape)]
    if others := [key for key in unused if key not in filmed]:
        notes.add(f"Left out, as neither columns nor pictures: {listed(others)}", file)
    is_hdf5 = about.data_format == "hdf5"
    if is_hdf5:
        check_extra("hdf5", f"Reading {file}", DataError, part_of="minari")
    stored = (
        _from_hdf5(folder, filmed + unused) if is_hdf5 else _from_arrow(folder, about.data_format)
    )

    episodes, lengths, films, size = {}, [], [], 0
    for name, signals, frames in stored:
        episodes[name] = {
            key: values for key, values in signals.items() if key not in filmed + unused
        }
        size += sum(8 * values.size for values in episodes[name].values())
        limits.check_size(size, limits.MAX_ARRAY_BYTES, file)
        lengths.append(len(signals.get("rewards", ())) + 1)
        films.append(frames)
    if len(episodes) < about.total_episodes:
        raise DataError(
            f"{file} should have {about.total_episodes} episodes, but has {len(episodes)}. "
            "Copy the whole folder again."
        )
    used = [key for key in spaces if key not in filmed + unused]
    observed, actions = under("observations", used), under("actions", used)
    signals, places = joined(episodes, lengths, observed, actions, file, notes), {}
    for key in used:
        try:
            signals[key], names = _columns(signals[key], spaces[key], file)
        except (KeyError, TypeError, ValueError):
            raise DataError(
                f"In {file}, `{key}` does not fit the space in metadata.json. Copy it again."
            ) from None
        places |= {key: names} if names else {}
    # In the order of the spaces, which not every storage keeps.
    signals = {key: signals[key] for key in used} | signals
    cameras = {key: partial(_frames, films, key, spaces[key].shape) for key in filmed}
    return DataSet(file, root.name, signals, lengths, observed, actions, places, cameras=cameras)


def _metadata(path: Path) -> _Metadata:
    try:
        return _Metadata.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        reason = f"`{place[0]}` is missing or wrong" if place else "it is of another kind"
    except (ValueError, RecursionError):
        reason = "it is damaged or cut short"
    raise DataError(
        f"{path} cannot be read as Minari's metadata: {reason}. Copy it again, or save the data "
        "set with Minari 0.5 or later."
    )


def _columns(values: np.ndarray, space: _Space, file: str) -> tuple[np.ndarray, list[str]]:
    """A choice among more than two becomes a column of 0 and 1 for each value."""
    if space.type not in ("Discrete", "MultiDiscrete"):
        shape = space.shape if space.type == "Box" else (-1,)
        return values.reshape(len(values), *shape), []
    is_single = space.type == "Discrete"
    counts = np.ravel(space.n if is_single else space.nvec).astype(int)
    starts = np.broadcast_to(np.ravel(space.start), counts.shape).astype(int)
    limits.check_width(int(counts.sum()), file)
    limits.check_size(8 * len(values) * int(counts.sum()), limits.MAX_ARRAY_BYTES, file)
    choices = values.reshape(len(values), len(counts)) - starts
    if ((choices < 0) | (choices >= counts)).any():
        raise ValueError
    if is_single and counts[0] <= 2:
        return choices[:, 0], []
    columns = {}
    for at, (count, start) in enumerate(zip(counts.tolist(), starts.tolist(), strict=True)):
        if count <= 2:
            columns[str(at)] = choices[:, at] == 1
        for choice in range(count if count > 2 else 0):
            columns[f"{at}." * (not is_single) + f"is_{start + choice}"] = choices[:, at] == choice
    return np.stack([*columns.values()], axis=1), [*columns]


def _frames(
    films: list[Frames],
    key: str,
    shape: tuple[int, ...],
    episode: int,
    wanted: Int[np.ndarray, " wanted"],
) -> Iterator[Any]:
    """Whatever has not the size of the space is a JPEG, whether or not the metadata says so."""
    for frame in films[episode](key, wanted):
        is_raw = isinstance(frame, np.ndarray) and frame.size == math.prod(shape)
        yield frame.reshape(shape) if is_raw else frame


def _from_hdf5(folder: Path, unread: list[str]) -> Iterator[tuple[str, Signals, Frames]]:
    from whyworld.formats.datasets import hdf5

    def frames(names: dict[str, Any], key: str, wanted: np.ndarray) -> Iterator[np.ndarray]:
        return hdf5.frames(path, [names.get(key, key)], wanted)

    path = folder / MINARI_FILE
    with hdf5.opened(path) as file:
        hdf5.check_contents(file, path)
        groups = (name for name in map(str, file) if name.startswith("episode_"))
        for name in sorted(groups, key=natural_order):
            found = hdf5.arrays_in(file[name])
            arrays = {key.replace("._index_", "."): array for key, array in found.items()}
            names = {key: array.name for key, array in arrays.items()}
            wanted = {key: array for key, array in arrays.items() if key not in unread}
            yield name, hdf5.load(wanted, path, Notes()), partial(frames, names)


def _from_arrow(folder: Path, suffix: str) -> Iterator[tuple[str, Signals, Frames]]:
    from whyworld.formats.datasets.arrow import load_signals

    def load(files: list[Path]) -> Signals:
        parts = [load_signals(file) for file in files]
        try:
            return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        except (KeyError, ValueError):
            raise DataError(
                f"The parts in {files[0].parent} differ in their columns. Copy the data set again."
            ) from None

    def frames(files: list[Path], key: str, wanted: np.ndarray) -> Iterator[Any]:
        if (stored := load(files).get(key)) is None:
            raise DataError(f"{files[0]} lacks `{key}`. Copy the data set again.")
        return iter(stored[wanted])

    for episode in sorted(folder.iterdir(), key=natural_order):
        files = sorted(episode.glob(f"part-*.{suffix}"), key=natural_order)
        if episode.name.isdecimal() and files:
            # After the last frame there is no step, and these columns are padded with zeros.
            signals = {
                key: values if key.startswith(("observations", "infos")) else values[:-1]
                for key, values in load(files).items()
                if not is_grid(values.shape[1:])
            }
            yield f"episode {episode.name}", signals, partial(frames, files)
