"""MATLAB's files up to version 7.3, through mat-io."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from whyworld.data import limits
from whyworld.data.notes import Notes
from whyworld.formats.channels.tables import clock_among
from whyworld.formats.channels.topics import Topic, check_counts, note_left_out
from whyworld.formats.datasets import hdf5
from whyworld.formats.logs.libraries import DamageError

Leaves = dict[tuple[str, ...], Any]
"""What is no struct, cell or table, by its path. A series is an array of one or two axes."""

_HEADER_BYTES = 128
_COMPRESSED = 15
# Deflate's tables take under 300 bytes, so this many hold the first tag.
_FIRST_BYTES = 1024
_LABEL_FIELDS = ("label", "name", "Name")
_SIMULINK_TIME = "tout"


def read_topics(path: Path, notes: Notes) -> list[Topic]:
    """Return the vectors and matrices, with those of one length beside one clock together."""
    file = str(path)
    _check_size(path)
    leaves = _of_fields(_variables(path))
    series = {key: value for key, value in leaves.items() if _is_series(value)}
    others = (".".join(key) for key in leaves if key not in series)
    note_left_out("as no series of numbers or labels", others, file, notes)
    if len({key[0] for key in series}) == 1 and all(len(key) > 1 for key in series):
        # A lone struct or table is often named after its run.
        series = {key[1:]: values for key, values in series.items()}
    width = sum(min(values.shape) if values.ndim == 2 else 1 for values in series.values())
    check_counts(width, sum(values.size for values in series.values()), file)
    return _topics(series)


def _variables(path: Path) -> dict[str, Any]:
    # Importing mat-io sets this option of pandas, which must not outlast the reading.
    with pd.option_context("future.infer_string", True):
        from matio import load_from_mat

        return {name: value for name, value in load_from_mat(path).items() if name[:2] != "__"}


def _check_size(path: Path) -> None:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            hdf5.check_contents(file, path, lazily=False)
    else:
        limits.check_size(sum(_variable_sizes(path)), limits.MAX_ARRAY_BYTES, str(path))


def _variable_sizes(path: Path) -> Iterator[int]:
    """Yield the unpacked bytes that each variable's tag states. Version 4 has no tags."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(_HEADER_BYTES)[-2:])
        while order and (tag := file.read(8)):
            kind, size = struct.unpack(f"{order}II", tag.ljust(8, b"\xff"))
            if (end := file.tell() + size) > path.stat().st_size:
                raise DamageError("its last variable is shorter than it states")
            if kind == _COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(min(size, _FIRST_BYTES)), 8)
            yield struct.unpack(f"{order}II", tag)[1]
            file.seek(end)


def _is_series(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim in (1, 2) and value.size > 1


def _of_fields(fields: dict[str, Any]) -> Leaves:
    return {
        (name, *key): leaf for name, value in fields.items() for key, leaf in _leaves(value).items()
    }


def _leaves(value: Any) -> Leaves:
    if isinstance(value, pd.DataFrame):
        # A timetable's times are its index.
        is_timed = value.index.dtype.kind in "mM"
        fields = {"time": value.index.to_numpy()} if is_timed else {}
        fields |= {str(name): column.to_numpy() for name, column in value.items()}
        return {(name,): values for name, values in fields.items()}
    if isinstance(value, pd.Categorical):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray) or value.size == 0 or value.dtype.kind == "c":
        return {(): None}
    if names := value.dtype.names:
        records = (_of_fields({name: item[name] for name in names}) for item in value.flat)
        return _of_elements([*records])
    if value.dtype.kind == "O":
        return _of_elements([*map(_leaves, value.flat)]) if _is_vector(value) else {(): None}
    return {(): value.squeeze().astype(object) if value.dtype.kind in "UT" else value.squeeze()}


def _is_vector(array: np.ndarray) -> bool:
    return array.size == max(array.shape, default=1)


def _of_elements(elements: list[Leaves]) -> Leaves:
    """The elements of a cell or a struct array may be rows, runs, or signals side by side."""
    first = elements[0]
    if len(elements) == 1:
        return first
    is_alike = all(element.keys() == first.keys() for element in elements)
    if is_alike and not any(_is_series(leaf) for element in elements for leaf in element.values()):
        return {key: _stacked([element[key] for element in elements]) for key in first}
    labels = [*map(_label, elements)]
    if is_alike and not any(labels) and (runs := _as_runs(elements)):
        return runs
    if not all(labels) or len({*labels}) < len(labels):
        labels = [*map(str, range(len(elements)))]
    return {
        (label, *key): leaf
        for label, element in zip(labels, elements, strict=True)
        for key, leaf in element.items()
    }


def _stacked(cells: list[Any]) -> np.ndarray | None:
    """An empty cell is a missing value."""
    column = pd.Series(
        [cell[()] if np.ndim(cell) == 0 and cell is not None else None for cell in cells]
    )
    return column.to_numpy() if column.notna().any() else None


def _label(element: Leaves) -> str:
    texts = (element.get((field,)) for field in _LABEL_FIELDS)
    return next((str(text) for text in texts if text is not None and text.ndim == 0), "")


def _as_runs(elements: list[Leaves]) -> Leaves | None:
    """Elements that each have a clock follow one another, and a column `run` tells them apart."""
    keys = [key for key, leaf in elements[0].items() if _is_series(leaf)]
    clock = next((key for key in keys if _is_clock(key, elements[0][key])), None)
    if clock is None or not all(_is_series(element[clock]) for element in elements):
        return None
    lengths, runs = [len(element[clock]) for element in elements], dict.fromkeys(elements[0])
    for key in keys:
        parts = [_along(element[key], n) for element, n in zip(elements, lengths, strict=True)]
        if all(part is not None for part in parts) and len({p.shape[1:] for p in parts}) == 1:
            runs[key] = np.concatenate(parts)
    return runs | {(*clock[:-1], "run"): np.repeat(np.arange(len(elements)), lengths)}


def _along(values: Any, length: int) -> Any:
    """Return a series with its axis of this length first, or None if it has none."""
    if not _is_series(values) or length not in values.shape:
        return None
    return values if len(values) == length else values.T


def _clock_name(key: tuple[str, ...]) -> str:
    return "time" if key[-1] == _SIMULINK_TIME else key[-1]


def _is_clock(key: tuple[str, ...], values: np.ndarray) -> bool:
    if not key or values.ndim > 1:
        return False
    return clock_among(Topic("", None, {_clock_name(key): values})) is not None


def _topics(series: Leaves) -> list[Topic]:
    """A series goes with the nearest clock of its length, in its own struct or one around it."""
    clocks: dict[tuple[Any, int], tuple[str, ...]] = {}
    for key, values in series.items():
        if _is_clock(key, values):
            clocks.setdefault((key[:-1], len(values)), key)
    groups: dict[tuple[Any, int], dict[str, np.ndarray]] = defaultdict(dict)
    for key, values in series.items():
        near = ((key[:depth], n) for depth in reversed(range(len(key))) for n in values.shape)
        group = next((place for place in near if place in clocks), (None, max(values.shape)))
        name = _clock_name(key) if clocks.get(group) == key else ".".join(key)
        if (values := _along(values, group[1])).ndim == 1:
            groups[group][name] = values
        else:
            groups[group] |= {f"{name}.{at}": column for at, column in enumerate(values.T)}
    return [
        Topic(".".join(group[0] or clocks.get(group, ())), None, columns)
        for group, columns in groups.items()
    ]
