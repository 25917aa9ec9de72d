"""Episodes laid end to end, in so few bins that a plot of any length needs little memory."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.data.trajectories import Episode
from whyworld.report.names import file_labels

Entry = Mapping[str, Any]
Marks = Mapping[str, Sequence[Entry]]
"""Per variable, the stretches that every plot marks as changed."""

# About one for every two pixels of a wide plot.
_BINS = 500
_SUFFIXES = re.compile(r"(?<=.)(\.[a-z]\w*)+$")


@dataclass(frozen=True, eq=False)
class Timeline:
    """A timeline gives each frame of some episodes a position, and each position a bin."""

    episodes: Sequence[Episode]

    @cached_property
    def starts(self) -> Int[np.ndarray, " episode+1"]:
        """The position of each episode's first frame, and then the number of frames."""
        return np.cumsum([0, *map(len, self.episodes)])

    @property
    def frames(self) -> int:
        return int(self.starts[-1])

    @property
    def bins(self) -> int:
        return min(_BINS, self.frames)

    @property
    def middles(self) -> Float[np.ndarray, " bin"]:
        return (np.arange(self.bins) + 0.5) * self.frames / self.bins

    @cached_property
    def is_continuous(self) -> bool:
        """Whether it is one log, perhaps with gaps, in which a row names a moment."""
        return all(
            earlier.file == later.file and earlier.rows[-1] < later.rows[0]
            for earlier, later in pairwise(self.episodes)
        )

    @cached_property
    def runs(self) -> list[str]:
        """Each episode's name: that of its file, or its number where all share a file."""
        files = file_labels(episode.file for episode in self.episodes)
        if len(files) == 1:
            return [f"episode {number}" for number in range(len(self.episodes))]
        stems = {file: _SUFFIXES.sub("", name) for file, name in files.items()}
        files = stems if len({*stems.values()}) == len(files) else files
        return [files[episode.file] for episode in self.episodes]

    def positions(self, episode: int, rows: Int[np.ndarray, " row"]) -> Int[np.ndarray, " row"]:
        """Return the position of the first frame at or after each of an episode's rows."""
        return self.starts[episode] + np.searchsorted(self.episodes[episode].rows, rows)

    def span(self, stretch: Entry) -> tuple[int, int]:
        """Return the position at which a stretch starts, and its length."""
        rows = np.array([stretch["start"], stretch["stop"]])
        start, stop = self.positions(stretch["episode"], rows).tolist()
        return start, stop - start

    def moment(self, position: int) -> tuple[int, pd.Timestamp | None]:
        """Return the row at a position, and its date if the log has dates."""
        number = int(np.searchsorted(self.starts, position, "right")) - 1
        episode, frame = self.episodes[number], position - int(self.starts[number])
        dates = episode.dates(None if episode.times is None else episode.times[frame : frame + 1])
        return int(episode.rows[frame]), None if dates is None else dates.iloc[0]

    def bins_of(self, positions: Int[np.ndarray, " row"]) -> Int[np.ndarray, " row"]:
        """Return the bin of each position."""
        return np.minimum(positions * self.bins // self.frames, self.bins - 1)

    def marks(self, mechanisms: Sequence[Entry], episodes: Sequence[Entry]) -> Marks:
        """Return where each mechanism changed, given a diagnosis's keys of these names.

        Separate runs are each judged alone. A change that shows only in all of them together
        keeps the stretches of that finding.
        """
        alone: dict[str, list[Entry]] = {}
        for episode in () if self.is_continuous else episodes:
            for entry in (*episode["mechanisms"], *episode["controller"]):
                alone.setdefault(entry["variable"], []).extend(entry["stretches"])
        return {e["variable"]: alone.get(e["variable"]) or e["stretches"] for e in mechanisms}


class Binned:
    """Binned columns have a mean and extremes in each bin, which are NaN where it has no value."""

    def __init__(self, timeline: Timeline, columns: int) -> None:
        self._timeline = timeline
        self._sums, self._counts = np.zeros((2, timeline.bins, columns))
        self.lowest, self.highest = np.full((2, timeline.bins, columns), np.nan)

    def add(
        self, positions: Int[np.ndarray, " row"], values: Float[np.ndarray, "row column"]
    ) -> None:
        """Take in more rows, whose positions do not fall."""
        bins, firsts = np.unique(self._timeline.bins_of(positions), return_index=True)
        known = np.isfinite(values)
        self._sums[bins] += np.add.reduceat(np.where(known, values, 0), firsts)
        self._counts[bins] += np.add.reduceat(known, firsts, dtype=int)
        self.lowest[bins] = np.fmin(self.lowest[bins], np.fmin.reduceat(values, firsts))
        self.highest[bins] = np.fmax(self.highest[bins], np.fmax.reduceat(values, firsts))

    @property
    def means(self) -> Float[np.ndarray, "bin column"]:
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)
