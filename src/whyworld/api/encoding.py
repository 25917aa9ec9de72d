"""The model's variables, frame by frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.api.fitted import Fitted
from whyworld.api.tables import row_table, save_result, unpadded
from whyworld.api.text import counted, lines, listing
from whyworld.data.arrays import padded
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.models import inference
from whyworld.storage.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    variables: Float[np.ndarray, "episode time variable"]
    """In the user's units where they are columns. NaN where missing, and past an episode's end."""
    names: list[str]
    length: Int[np.ndarray, " episode"]
    files: list[str]
    _episodes: tuple[Episode, ...]

    def to_dict(self) -> dict[str, Any]:
        """A summary, without the values."""
        return {"names": self.names, "files": self.files, "length": self.length.tolist()}

    def to_frame(self) -> pd.DataFrame:
        """A line per row of the data."""
        columns = unpadded(self.variables, self.length).T
        return row_table(self._episodes, {}, zip(self.names, columns, strict=True))

    def save(self, path: PathLike) -> None:
        """Write an .npz or a .csv file."""
        arrays = {"variables": self.variables, "names": np.array(self.names), "length": self.length}
        save_result(path, arrays, self.to_frame)

    def __str__(self) -> str:
        return lines(
            f"Encoded {counted(len(self.length), 'episode')} with "
            f"{counted(int(self.length.sum()), 'frame')} as {listing(self.names)}."
        )

    __repr__ = __str__


def encode(fitted: Fitted, data: Trajectories) -> Encoding:
    codes = inference.encode(fitted.world, fitted.series(data))
    return Encoding(
        fitted.units.restore(padded([one.values for one in codes])),
        list(fitted.manifest.names),
        np.array([len(episode) for episode in data.episodes]),
        [episode.file for episode in data.episodes],
        data.episodes,
    )
