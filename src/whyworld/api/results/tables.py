"""Results as tables, and their files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from whyworld.core.kinds import Labels
from whyworld.core.storage.files import PathLike, check_output
from whyworld.core.storage.npz import write_npz
from whyworld.core.storage.tables import Tables, write_csv
from whyworld.data.options import ReadOptions
from whyworld.data.trajectories import Episode
from whyworld.formats.folders import paths_read


def check_result(path: PathLike, suffixes: Sequence[str], files: Iterable[str]) -> Path:
    """Return the path for a result, or refuse one that would overwrite any of its `files`."""
    return check_output(path, suffixes, paths_read(files, ReadOptions()))


def save_result(path: Path, arrays: Mapping[str, np.ndarray], table: Callable[[], Tables]) -> None:
    """Write the table to a .csv file, or else the arrays to an .npz file."""
    if path.suffix.lower() == ".csv":
        write_csv(path, table())
    else:
        write_npz(path, arrays)


def frame_table(
    ours: Mapping[str, object], named: Iterable[tuple[str, np.ndarray]]
) -> pd.DataFrame:
    """Return a table of our columns, then the user's. A name that is taken gets an underscore."""
    columns = dict(ours)
    for name, values in named:
        while name in columns:
            name += "_"
        columns[name] = values
    return pd.DataFrame(columns)


def row_table(
    episodes: Sequence[Episode],
    ours: Mapping[str, np.ndarray],
    named: Iterable[tuple[str, np.ndarray]],
    first_number: int = 0,
) -> pd.DataFrame:
    """Return a table with a line per original row, which has the values of its nearest frame."""
    maps = [episode.row_map for episode in episodes]
    starts = np.cumsum([0, *map(len, episodes[:-1])])
    frames = np.concatenate(
        [start + row_map.frames for start, row_map in zip(starts, maps, strict=True)]
    )
    numbers = np.repeat(np.arange(len(episodes)), [len(row_map.rows) for row_map in maps])
    places = {
        "file": np.array([episode.file for episode in episodes], object)[numbers],
        "episode": first_number + numbers,
        "row": np.concatenate([row_map.rows for row_map in maps]),
    }
    table = frame_table(
        places | {name: values[frames] for name, values in ours.items()},
        ((name, values[frames]) for name, values in named),
    )
    times = [None if e.times is None else e.times[e.row_map.frames] for e in episodes]
    return with_dates(table, episodes, times)


def with_dates(
    table: pd.DataFrame, episodes: Sequence[Episode], times: Sequence[np.ndarray | None]
) -> pd.DataFrame:
    """Return the table with a last column `date`, if every episode's clock was one of dates."""
    dates = [dated for dated in map(Episode.dates, episodes, times) if dated is not None]
    if "date" in table or len(dates) < len(episodes):
        return table
    return table.assign(date=pd.concat(dates, ignore_index=True))


def spelt(values: np.ndarray, labels: Labels | None) -> np.ndarray:
    """Return a column of labels as the user writes it."""
    if labels is None:
        return values
    if labels.codes:
        return np.where(np.isnan(values), np.nan, labels.values[labels.nearest(values)])
    words = (False, True) if labels.names == ("False", "True") else labels.names
    cells = np.array(words, object)[labels.nearest(values)]
    cells[np.isnan(values)] = None
    return cells


def unpadded(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the frames of all episodes, one after another."""
    return values[np.arange(values.shape[1]) < lengths[:, None]]
