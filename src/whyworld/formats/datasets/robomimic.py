"""robomimic's layout: a group of arrays for each demonstration."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from jaxtyping import Int

from whyworld.core.errors import DataError
from whyworld.data.columns.names import natural_order
from whyworld.data.notes import Notes
from whyworld.formats.datasets import hdf5
from whyworld.formats.datasets.dataset import DataSet, Signals, joined, under
from whyworld.formats.names import environment_of


def holds(file: h5py.File) -> bool:
    """Tell whether an HDF5 file is in robomimic's layout."""
    data = file.get("data")
    return isinstance(data, h5py.Group) and any(str(name).startswith("demo") for name in data)


def read_robomimic(file: Any, path: Path, notes: Notes) -> DataSet:
    """Read a file in robomimic's layout."""
    masks = hdf5.load(hdf5.arrays_in(file["mask"]), path, notes) if "mask" in file else {}
    members = {f"mask.{name}": set(demos.tolist()) for name, demos in masks.items()}
    episodes: dict[str, Signals] = {}
    lengths, films = [], []
    for name in sorted(file["data"], key=natural_order):
        arrays = hdf5.arrays_in(file["data"][name])
        seen = under("obs", arrays)
        if not seen and not ("states" in arrays and arrays["states"].size):
            raise DataError(
                f"In {path}, data/{name} has neither `obs` nor `states`. Remove it, or extract "
                "the observations with robomimic's dataset_states_to_obs.py."
            )
        # Only what follows the last action is not in `obs` already.
        later = {key[5:]: arrays.pop(key) for key in under("next_obs", arrays)}
        rows = len(arrays[seen[0] if seen else "states"])
        goes_on = bool(seen and rows) and all(
            key in later and later[key].shape == arrays[key].shape for key in seen
        )
        signals = hdf5.load(arrays, path, notes)
        for key in under("obs", signals) if goes_on else ():
            signals[key] = np.concatenate([signals[key], later[key][-1:]])
        if rows:
            lengths.append(rows + goes_on)
            episodes[name] = signals | {
                key: np.full(lengths[-1], name in demos) for key, demos in members.items()
            }
            films.append(
                {
                    key: [arrays[key].name, *([later[key].name] if goes_on else [])]
                    for key in seen
                    if hdf5.is_camera(arrays[key])
                }
            )
    if not episodes:
        raise DataError(f"{path} has only empty demonstrations. Give another file.")
    first = next(iter(episodes.values()))
    observed = under("obs", first) or ([] if films[0] else ["states"])
    actions = under("actions", first)
    return DataSet(
        str(path),
        environment_of(path),
        joined(episodes, lengths, observed, actions, str(path), notes),
        lengths,
        observed,
        actions,
        step=_step(file["data"].attrs.get("env_args")),
        cameras={
            key: partial(_frames, path, [film[key] for film in films])
            for key in films[0]
            if all(key in film for film in films)
        },
    )


def _step(env_args: Any) -> float | None:
    """robosuite's environments state their rate, and others do not."""
    with suppress(TypeError, ValueError, KeyError):
        rate = float(json.loads(env_args)["env_kwargs"]["control_freq"])
        return 1 / rate if 0 < rate < np.inf else None
    return None


def _frames(
    path: Path, names: list[list[str]], episode: int, wanted: Int[np.ndarray, " wanted"]
) -> Iterator[np.ndarray]:
    return hdf5.frames(path, names[episode], wanted)
