"""Which recordings belong to which machine, and whether they have changed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from whyworld.api.fleet.excerpts import Excerpt, Rows, split_file, split_frame
from whyworld.api.recordings import Data
from whyworld.core.errors import DataError, SettingError
from whyworld.core.paths import expanded
from whyworld.core.storage.digests import digest
from whyworld.data.columns.names import natural_order
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.formats.folders import walk
from whyworld.formats.inputs import Inputs
from whyworld.formats.names import (
    HIDDEN_PREFIXES,
    in_full,
    is_arrays,
    is_data_set,
    is_table,
    is_video,
)

Source = Path | pd.DataFrame | Rows
"""A source is some of one machine's recordings."""
Sent = Path | pd.DataFrame | Excerpt
"""This is a source as it goes to a worker."""


def machines_in(
    data: Data, each: str | int | None, options: ReadOptions
) -> dict[str, list[Source]]:
    """Return each machine's sources, by its name."""
    found = defaultdict[str, list[Source]](list)
    if isinstance(data, Mapping):
        if each is not None:
            raise SettingError("A mapping names its machines already. Leave out `each`.")
        pairs = ((str(name), source) for name, own in data.items() for source in given(own))
    else:
        pairs = _by_entry(given(data)) if each is None else _by_column(given(data), each, options)
    for machine, source in pairs:
        found[machine].append(source)
    if not found:
        raise DataError(
            "No machine was found. Give a folder with a file or a folder for each, or tables "
            "whose column --each names them."
        )
    return dict(found)


def given(data: Data) -> list[Path | pd.DataFrame]:
    """Return the DataFrames and the paths. Those are absolute, as workers have other folders."""
    if isinstance(data, str | os.PathLike):
        return [in_full(expanded(data))]
    if isinstance(data, pd.DataFrame):
        return [data]
    if isinstance(data, list | tuple):
        return [source for inner in data for source in given(inner)]
    raise DataError(
        f"A fleet cannot be read from the type {type(data).__name__}. Give paths or DataFrames, "
        "or a mapping from each machine to those."
    )


def sent(source: Source) -> Sent:
    """Return what a worker needs of a source."""
    return source.excerpt() if isinstance(source, Rows) else source


def content_of(source: Source) -> str:
    """Return a digest of a source's content, and of the paths that a result would quote."""
    item = sent(source)
    if isinstance(item, Excerpt):
        return digest(str(item.path), item.units, item.decimal, content_of(item.cells))
    if isinstance(item, pd.DataFrame):
        # The rows of other machines move a plain index, which is not read.
        is_read = any(item.index.names) or item.index.dtype.kind in "mM"
        worded = item.astype({name: str for name, kind in item.dtypes.items() if kind == "object"})
        rows = pd.util.hash_pandas_object(worded, index=is_read)  # pyright: ignore[reportAttributeAccessIssue]
        return digest(repr([*item.dtypes.items(), *item.index.names]), rows.to_numpy())
    try:
        return digest([(str(file), _bytes_digest(file)) for file in _files_at(item)])
    except OSError as error:
        # Reading it says what is wrong, for this machine alone.
        return str(error)


def _files_at(path: Path) -> list[Path]:
    found = walk(path, Notes()) if path.is_dir() else [path]
    every = (file for one in found for file in (one.rglob("*") if one.is_dir() else [one]))
    return sorted(file for file in every if file.is_file())


def _bytes_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _by_entry(sources: Sequence[Path | pd.DataFrame]) -> Iterator[tuple[str, Source]]:
    for source in sources:
        if isinstance(source, pd.DataFrame):
            raise SettingError("Say with `each` which column of the DataFrame names the machines.")
        for entry in _entries(source):
            name = entry.name if entry.is_dir() else Path(entry.name.removesuffix(".gz")).stem
            yield name, entry


def _entries(path: Path) -> list[Path]:
    """Return the recordings and the folders in a folder. A file stands for itself."""
    _check_exists(path)
    if not path.is_dir():
        return [path]
    kinds = Path.is_dir, is_table, is_arrays, is_video, is_data_set
    try:
        shown = [one for one in path.iterdir() if not one.name.startswith(HIDDEN_PREFIXES)]
        return sorted((one for one in shown if any(kind(one) for kind in kinds)), key=natural_order)
    except OSError as error:
        raise _unreadable(path, error) from None


def _by_column(
    sources: Sequence[Path | pd.DataFrame], each: str | int, options: ReadOptions
) -> Iterator[tuple[str, Source]]:
    paths = [source for source in sources if isinstance(source, Path)]
    inputs = Inputs(paths, options)
    for path in paths:
        _check_exists(path)
        try:
            files = filter(is_table, walk(path, Notes())) if path.is_dir() else [path]
            for file in sorted(files, key=natural_order):
                yield from split_file(file, each, options, inputs)
        except OSError as error:
            raise _unreadable(path, error) from None
    for frame in (source for source in sources if isinstance(source, pd.DataFrame)):
        yield from split_frame(frame, each, options)


def _check_exists(path: Path) -> None:
    # Unlike `Path.exists`, it does not raise where a folder may not be searched.
    if not os.access(path, os.F_OK):
        raise DataError(f"There is no file or folder {str(path)!r}. Check the path.")


def _unreadable(path: Path, error: OSError) -> DataError:
    return DataError(
        f"{error.filename or path} cannot be read: {error.strerror}. Check its permissions."
    )
