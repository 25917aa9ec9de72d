"""A forecast as arrays, a table, a file or a picture."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.analysis.intervals import COVERAGE
from whyworld.api.results.tables import (
    check_result,
    frame_table,
    save_result,
    spelt,
    unpadded,
    with_dates,
)
from whyworld.api.results.viewing import Viewable, plotted
from whyworld.core.errors import SettingError
from whyworld.core.storage.files import RESULT_SUFFIXES, VIDEO_SUFFIX, PathLike
from whyworld.core.storage.video import write_video
from whyworld.data.trajectories import Trajectories
from whyworld.formats.arrays.format import to_arrays
from whyworld.report.text import counted, lines, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from whyworld.report.canvas import Drawing

_MOST_IN_A_STRIP = 256
_RATE_WITHOUT_A_CLOCK = 10.0


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Viewable):
    """A prediction is a forecast of each episode, with its 90% interval, in the user's units."""

    observations: Float[np.ndarray, "episode time observation"]
    """The context as it was given, then the forecast, then NaN past the episode's `length`.
    Images are uint8, and black past it."""
    lower: Float[np.ndarray, "episode time observation"] | None
    upper: Float[np.ndarray, "episode time observation"] | None
    """The bounds of the 90% interval. Images have none."""
    time: Float[np.ndarray, "episode time"]
    """In seconds, or in frames where the data has no clock."""
    length: Int[np.ndarray, " episode"]
    context: int
    names: list[str]
    files: list[str]
    environments: list[str]
    """What each episode was forecast as."""
    closed_loop: list[str]
    """The actions that the learned controller chose, in some frame at least."""
    _recordings: Trajectories
    """The forecast as data, with the actions that it followed."""
    _given: Trajectories
    """What was recorded, to compare with."""
    what_if: dict[str, Any] | None = None
    """What was asked beyond a plain forecast, which actions were replayed, and the warnings."""
    measurements: "Prediction | None" = None
    """For a video with measured columns: the forecast of those, with its intervals."""

    def to_dict(self) -> dict[str, Any]:
        """Return a summary, without the values."""
        return {
            "names": self.names,
            "files": self.files,
            "length": self.length.tolist(),
            "context": self.context,
            "environments": self.environments,
            "closed_loop": self.closed_loop,
            "coverage": None if self.lower is None else COVERAGE,
            "what_if": self.what_if,
            "labels": {
                name: list(labels.names) for name, labels in self._given.schema.labels.items()
            },
        }

    def to_frame(self) -> pd.DataFrame:
        """Return a table with a line for each frame, and each column's bounds beside it."""
        if self.measurements is not None:
            return self.measurements.to_frame()
        if self.lower is None or self.upper is None:
            raise SettingError("A forecast of images is no table. Save it as .npz or .mp4.")
        episodes = np.repeat(np.arange(len(self.length)), self.length)
        ours = {
            "file": np.array(self.files, object)[episodes],
            "episode": episodes,
            "time": unpadded(self.time, self.length),
            "forecast": np.concatenate([np.arange(n) >= self.context for n in self.length]) * 1,
        }
        parts = (("", self.observations), ("_lower", self.lower), ("_upper", self.upper))
        labels = self._given.schema.labels
        named = [
            (name + suffix, spelt(column, labels.get(name)))
            for suffix, values in parts
            for name, column in zip(self.names, unpadded(values, self.length).T, strict=True)
        ]
        times = [time[:length] for time, length in zip(self.time, self.length, strict=True)]
        return with_dates(frame_table(ours, named), self._given.episodes, times)

    def strip(self, episode: int = 0, *, frames: int = 8) -> np.ndarray:
        """Return one image of frames from the context's end on: recorded above, forecast below."""
        if self.lower is not None:
            raise SettingError("A strip shows images, and this is a forecast of columns.")
        if episode not in range(len(self.length)) or frames not in range(2, _MOST_IN_A_STRIP + 1):
            raise SettingError(
                f"Give an episode from 0 to {len(self.length) - 1}, and from 2 to "
                f"{_MOST_IN_A_STRIP} frames."
            )
        last = self.length[episode] - 1
        times = np.unique(np.linspace(min(self.context - 1, last), last, frames).round()).astype(
            int
        )
        recorded = self._given.episodes[episode].observations
        above = [recorded[time] if time < len(recorded) else 0 * recorded[0] for time in times]
        return np.vstack([np.hstack(above), np.hstack(list(self.observations[episode, times]))])

    def plot(self, episode: int | None = None, *, figure: "Figure | None" = None) -> "Figure":
        """Plot an episode beside its recording; by default the first that was forecast."""
        return plotted(self._drawing(episode), figure)

    def _drawing(self, episode: int | None = None) -> "Drawing":
        from whyworld.report.curves import forecast_curves
        from whyworld.report.frames import forecast_sheet

        forecast = np.flatnonzero(self.length > self.context)
        episode = int(forecast[0]) if episode is None else episode
        if not isinstance(episode, Integral) or episode not in forecast:
            raise SettingError(f"The episode {episode} was not forecast. Give another, from 0.")
        length, recorded = self.length[episode], self._given.episodes[episode].observations
        if self.upper is None:
            return forecast_sheet(recorded, self.observations[episode, :length], self.context)
        clock, time = "seconds" if self._given.schema.step else "frame", self.time[episode, :length]
        ahead = np.s_[episode, self.context : length]
        return forecast_curves(
            self.names, clock, time, recorded, self.observations[ahead], self.upper[ahead]
        )

    def save(self, path: PathLike) -> None:
        """Write a .csv file, or an .npz in the array format, which the model can read again.

        Images may also be written as an .mp4, with the episodes one after another.
        """
        files = (episode.file for episode in self._recordings.episodes)
        path = check_result(path, (*RESULT_SUFFIXES, VIDEO_SUFFIX), files)
        if path.suffix.lower() == VIDEO_SUFFIX:
            self._save_video(path)
            return
        keys = ("lower", "upper", "time", "length", "context")
        extra = {
            key: np.asarray(value) for key in keys if (value := getattr(self, key)) is not None
        }
        arrays = to_arrays(self._recordings) | extra
        save_result(path, arrays, self.to_frame)

    def _save_video(self, path: PathLike) -> None:
        schema, episodes = self._recordings.schema, self._recordings.episodes
        if schema.image is None:
            raise SettingError("A forecast of columns is no video. Save it as .csv or .npz.")
        pictures = (frame for episode in episodes for frame in episode.observations)
        write_video(path, pictures, 1 / schema.step if schema.step else _RATE_WITHOUT_A_CLOCK)

    def __str__(self) -> str:
        horizons = self.length[self.length > self.context] - self.context
        most = "up to " if horizons.min() < horizons.max() else ""
        return lines(
            f"Forecast {most}{counted(int(horizons.max()), 'frame')} of "
            f"{counted(len(horizons), 'episode')} from the first {self.context}, "
            f"as {listing(dict.fromkeys(self.environments))}.",
            *([self.what_if["summary"]] if self.what_if else []),
        )

    __repr__ = __str__
