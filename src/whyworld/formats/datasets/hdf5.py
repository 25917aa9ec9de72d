"""HDF5 files, through h5py. Nothing that they say of other files is followed."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from jaxtyping import Int

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.notes import Notes, listed
from whyworld.formats.datasets.dataset import Signals, is_grid, is_picture_shape

_DEEPEST = 6


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file, and turn any damage met inside the block into a refusal."""
    path.open("rb").close()  # So that a lack of permission is not taken for damage.
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, SystemError):
        raise DataError(
            f"{path} cannot be read as HDF5: it is damaged, cut short, compressed by a plug-in or "
            "of another kind. Copy it again, or close whatever is still writing it."
        ) from None


def check_contents(file: h5py.File, path: Path, *, lazily: bool = True) -> None:
    """Refuse links to other files, and more numbers than the limit, before any is read.

    Pictures and grids do not count if they are read `lazily`, or not at all.
    """
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda name, link: links.append((name, link)))
    size = 0
    for name, link in links:
        node = file[name] if isinstance(link, h5py.HardLink) else None
        is_array = isinstance(node, h5py.Dataset)
        if isinstance(link, h5py.ExternalLink) or (is_array and (node.external or node.is_virtual)):
            raise DataError(
                f"In {path}, `{name}` refers to another file, which is never followed. "
                "Copy the data itself into this file."
            )
        if is_array and node.shape:
            limits.check_rows(node.shape[0], str(path))
            if lazily and is_camera(node):
                limits.check_source_frame(node.shape[1:], str(path))
            elif not (lazily and is_grid(node.shape[1:])):
                size += math.prod(node.shape) * max(node.dtype.itemsize, 8)
    limits.check_size(size, limits.MAX_ARRAY_BYTES, str(path))


def arrays_in(group: Any, above: tuple[h5py.Group, ...] = ()) -> dict[str, h5py.Dataset]:
    """Return the arrays with rows, at any depth, by their paths with dots for slashes."""
    found = {}
    for name, node in group.items() if isinstance(group, h5py.Group) else ():
        if isinstance(node, h5py.Dataset) and node.shape:
            found[name] = node
        elif isinstance(node, h5py.Group) and len(above) < _DEEPEST and node not in (*above, group):
            inner = arrays_in(node, (*above, group))
            found |= {f"{name}.{key}": array for key, array in inner.items()}
    return found


def is_camera(array: h5py.Dataset) -> bool:
    """Tell whether an array's rows are pictures."""
    return is_picture_shape(array.shape[1:], array.dtype)


def load(arrays: dict[str, h5py.Dataset], path: Path, notes: Notes) -> Signals:
    """Read the numbers and the labels among these arrays."""
    signals, others = {}, []
    rows = (array.shape[1:] for array in arrays.values() if not is_camera(array))
    limits.check_width(sum(math.prod(row) for row in rows if not is_grid(row)), str(path))
    for key, array in arrays.items():
        if is_camera(array):
            continue
        if array.dtype.kind in "biuf" and not is_grid(array.shape[1:]):
            signals[key] = array[()].astype(array.dtype.newbyteorder("="), copy=False)
        elif h5py.check_string_dtype(array.dtype) and array.ndim == 1:
            signals[key] = array.asstr(errors="replace")[()]
        else:
            others.append(key)
    if others:
        notes.add(f"Left out, as neither columns nor pictures: {listed(others)}", str(path))
    return signals


def frames(
    path: Path, names: Sequence[str], wanted: Int[np.ndarray, " wanted"]
) -> Iterator[np.ndarray]:
    """Yield rows of the first array. The one after its end is the last row of the second."""
    with opened(path) as file:
        arrays: list[Any] = [file[name] for name in names]
        for at in wanted.tolist():
            if at > len(arrays[0]) - 2 + len(arrays):
                raise DataError(f"In {path}, `{names[0]}` lacks some frames. Copy the file again.")
            yield arrays[0][at] if at < len(arrays[0]) else arrays[1][-1]
