"""Per-frame results as padded arrays and as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from whyworld.storage.files import RESULT_SUFFIXES, PathLike, check_output, write_npz
from whyworld.storage.tables import write_csv


def save_result(
    path: PathLike, arrays: Mapping[str, np.ndarray], table: Callable[[], pd.DataFrame]
) -> None:
    path = check_output(path, RESULT_SUFFIXES)
    if path.suffix.lower() == ".csv":
        write_csv(path, table())
    else:
        write_npz(path, arrays)


def frame_table(own: Mapping[str, object], named: Iterable[tuple[str, np.ndarray]]) -> pd.DataFrame:
    """Our columns, then the user's. A name that is taken gets an underscore after it."""
    columns = dict(own)
    for name, values in named:
        while name in columns:
            name += "_"
        columns[name] = values
    return pd.DataFrame(columns)


def padded(episodes: Sequence[np.ndarray]) -> np.ndarray:
    """Ragged episodes along a new first axis, with NaN after each one's end."""
    result = np.full((len(episodes), max(map(len, episodes)), *episodes[0].shape[1:]), np.nan)
    for row, values in zip(result, episodes, strict=True):
        row[: len(values)] = values
    return result


def unpadded(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The frames of all episodes, one after another."""
    return values[np.arange(values.shape[1]) < lengths[:, None]]
