"""D4RL's layout: every episode in the same flat arrays, with flags on the last row of each."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from jaxtyping import Bool, Int

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes, listed
from whyworld.formats.datasets import hdf5
from whyworld.formats.datasets.dataset import DataSet, Signals, under
from whyworld.formats.names import environment_of

_FLAGS = ("terminals", "timeouts")


def holds(file: h5py.File) -> bool:
    """Tell whether an HDF5 file is in D4RL's layout."""
    return "observations" in file and "actions" in file


def read_d4rl(file: h5py.File, path: Path, flag: object, notes: Notes) -> DataSet:
    """Read a file in D4RL's layout.

    `flag` is what --episode names. If it is one of the flags, the other ends no episode.
    """
    arrays = hdf5.arrays_in(file)
    arrays = {key: arrays[key] for key in arrays if key not in under("metadata", arrays)}
    needed = under("observations", arrays) + under("actions", arrays)
    rows = len(arrays[needed[0]]) if needed else 0
    needed += [key for key in _FLAGS if key in arrays] + under("next_observations", arrays)
    flagged = [key for key in _FLAGS if key in arrays and arrays[key].size == rows]
    if not rows or not flagged or any(len(arrays[key]) != rows for key in needed):
        shapes = listed(f"{key} {arrays[key].shape}" for key in needed)
        raise DataError(
            f"{path} is not in D4RL's layout, where `observations`, `actions` and `terminals` "
            f"have a row for every step. It has {shapes}. "
            "Save it in that layout, or as an .npz."
        )
    signals = hdf5.load(
        {k: array for k, array in arrays.items() if len(array) == rows}, path, notes
    )
    for key in {*flagged, "rewards"} & signals.keys():
        signals[key] = signals[key].reshape(-1) if signals[key].size == rows else signals[key]
    observed = under("observations", signals)
    later = {key[5:]: signals.pop(key) for key in under("next_observations", signals)}
    filmed = [key for key in under("observations", arrays) if hdf5.is_camera(arrays[key])]
    has_outcomes = not filmed and all(
        key in later and later[key].shape == signals[key].shape for key in observed
    )

    chosen = [key for key in flagged if key == flag]
    ends = np.any([signals[key] != 0 for key in chosen or flagged], axis=0)
    if has_outcomes:
        unflagged = _breaks(signals, later, observed) & ~ends
        notes.add(
            "Episodes ended where `next_observations` is not the next row, though no flag is set",
            str(path),
            count=int(unflagged.sum()),
        )
        ends |= unflagged
    elif "timeouts" not in flagged:
        notes.add(
            "With no `timeouts`, an episode that ran out of time is joined to the next", str(path)
        )
    ends[-1] = True
    for key in chosen:
        # --episode takes a label for each run, which the flag now becomes.
        signals[key] = np.cumsum(ends) - ends
    stops = np.flatnonzero(ends) + 1
    lengths, actions = np.diff(stops, prepend=0), under("actions", signals)
    if has_outcomes:
        for key, values in signals.items():
            last = (later[key] if key in observed else values)[stops - 1]
            if values.dtype.kind == "f" and key not in observed + actions:
                last = np.full_like(last, np.nan)
            signals[key] = np.insert(values, stops, last, axis=0)
    cameras = {
        key: partial(_frames, path, str(arrays[key].name), stops - lengths) for key in filmed
    }
    lengths = (lengths + has_outcomes).tolist()
    return DataSet(
        str(path), environment_of(path), signals, lengths, observed, actions, cameras=cameras
    )


def _breaks(signals: Signals, later: Signals, observed: list[str]) -> Bool[np.ndarray, " row"]:
    """The rows whose outcome is not what the next row starts from."""
    breaks = np.zeros(len(next(iter(signals.values()))), bool)
    for key in observed:
        if signals[key].dtype.kind != "O":
            same = np.isclose(later[key][:-1], signals[key][1:], equal_nan=True)
            breaks[:-1] |= ~same.all(axis=tuple(range(1, same.ndim)))
    return breaks


def _frames(
    path: Path,
    name: str,
    starts: Int[np.ndarray, " episode"],
    episode: int,
    wanted: Int[np.ndarray, " wanted"],
) -> Iterator[np.ndarray]:
    return hdf5.frames(path, [name], starts[episode] + wanted)
