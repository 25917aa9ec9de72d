"""Forecasts from the first frames of each episode and its actions, with intervals."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.api.arguments import Span, frames
from whyworld.api.fitted import Fitted
from whyworld.api.results.tables import (
    check_result,
    frame_table,
    save_result,
    spelt,
    unpadded,
    with_dates,
)
from whyworld.api.results.viewing import Viewable, plotted
from whyworld.api.text import counted, lines, listing, tell
from whyworld.data.arrays import padded, to_arrays
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.data.windows import Series
from whyworld.evaluation.cases import Cases, model_forecast, openings
from whyworld.evaluation.intervals import COVERAGE
from whyworld.models.inference import Forecast, context_needed
from whyworld.spec.errors import DataError, SettingError
from whyworld.storage.files import RESULT_SUFFIXES, VIDEO_SUFFIX, PathLike
from whyworld.storage.video import write_video

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from whyworld.report.canvas import Drawing

_MOST_VALUES = 200_000_000
_MOST_IN_A_STRIP = 256
_RATE_WITHOUT_A_CLOCK = 10.0


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Viewable):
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

    def to_dict(self) -> dict[str, Any]:
        """A summary, without the values."""
        return {
            "names": self.names,
            "files": self.files,
            "length": self.length.tolist(),
            "context": self.context,
            "environments": self.environments,
            "closed_loop": self.closed_loop,
            "coverage": None if self.lower is None else COVERAGE,
            "what_if": self.what_if,
            "labels": {name: list(own.names) for name, own in self._given.schema.labels.items()},
        }

    def to_frame(self) -> pd.DataFrame:
        if self.lower is None or self.upper is None:
            raise SettingError("A forecast of images is no table. Save it as .npz or .mp4.")
        episodes = np.repeat(np.arange(len(self.length)), self.length)
        own = {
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
        return with_dates(frame_table(own, named), self._given.episodes, times)

    def strip(self, episode: int = 0, *, frames: int = 8) -> np.ndarray:
        """One image of frames from the end of the context on: recorded above, forecast below."""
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
        """An episode beside its recording; by default the first that was forecast."""
        return plotted(self._drawing(episode), figure)

    def _drawing(self, episode: int | None = None) -> "Drawing":
        from whyworld.api.results.plots import forecast_drawing

        first = int(np.argmax(self.length > self.context))
        return forecast_drawing(self, first if episode is None else episode)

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
        own = {key: np.asarray(value) for key in keys if (value := getattr(self, key)) is not None}
        arrays = to_arrays(self._recordings) | own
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


class Outline(NamedTuple):
    """What is to be forecast. All but the context and `driven` have one entry per episode."""

    context: int
    horizons: Int[np.ndarray, " episode"]
    environments: list[str]
    series: list[Series]
    chosen: Int[np.ndarray, " episode"]
    """The first frame whose actions are the controller's, or one past the end."""
    driven: list[int]
    """The actions that it chooses from there."""


Forecaster = Callable[[Cases, list[int]], Forecast]
"""From the openings of some episodes, and which episodes those are."""


def predict(
    fitted: Fitted,
    data: Trajectories,
    context: Span | None,
    horizon: Span | None,
    environment: str | None,
    closed_loop: bool,
) -> Prediction:
    given, horizons = extent(fitted, data, context, horizon)
    environments = fitted.forecast_environments(data, environment)
    outline = outlined(fitted, data, given, horizons, environments, closed_loop)
    return carried_out(fitted, data, outline, lambda cases, _: model_forecast(fitted.world, cases))


def extent(
    fitted: Fitted, data: Trajectories, context: Span | None, horizon: Span | None
) -> tuple[int, Int[np.ndarray, " episode"]]:
    """The context and each episode's horizon, in frames."""
    lengths = np.array([len(episode) for episode in data.episodes])
    wanted = None if horizon is None else frames("horizon", horizon, fitted.manifest.data.step)
    given = choose_context(fitted, context, int(lengths.max()) - (wanted is None))
    return given, _horizons(data, lengths, given, wanted)


def carried_out(
    fitted: Fitted, data: Trajectories, outline: Outline, forecaster: Forecaster
) -> Prediction:
    schema, scaling = fitted.manifest.data, fitted.manifest.observation_scaling
    given, horizons, environments, series, chosen, driven = outline
    values = [episode.observations[:given] for episode in data.episodes]
    widths = [np.zeros(one.shape) for one in values]
    actions = [episode.actions[:given] for episode in data.episodes]
    for index, forecast, done in _forecasts(outline, forecaster):
        piloted = chosen[index] < len(done)
        intervals = fitted.loop.intervals if piloted and fitted.loop else fitted.intervals
        width = intervals.half_widths(series[index].environment, len(forecast))
        values[index] = np.concatenate([values[index], schema.wrapped(scaling.restore(forecast))])
        actions[index] = data.episodes[index].actions.take(range(len(done)), 0, mode="clip")
        own = np.s_[chosen[index] :, driven]
        actions[index][own] = fitted.manifest.action_scaling.restore(done)[own]
        widths[index] = np.concatenate([widths[index], width * np.array(scaling.spread)])
    times = [_times(e, len(v), schema.step) for e, v in zip(data.episodes, values, strict=True)]
    episodes = tuple(map(_as_recorded, data.episodes, values, actions, environments))
    centre, width = padded(values), padded(widths)
    return Prediction(
        observations=centre,
        lower=centre - width,
        upper=centre + width,
        time=padded(times),
        length=np.array([len(one) for one in values]),
        context=given,
        names=list(schema.observations),
        files=[episode.file for episode in data.episodes],
        environments=environments,
        closed_loop=[schema.actions[a] for a in driven if (chosen < given + horizons).any()],
        _recordings=Trajectories(episodes, data.schema),
        _given=data,
    )


def choose_context(fitted: Fitted, context: Span | None, room: int) -> int:
    """The user's choice, or else what the model needs, as far as there is `room`."""
    if context is None:
        given = max(min(fitted.context, room), 1)
    else:
        given = frames("context", context, fitted.manifest.data.step)
    if given < (needed := context_needed(fitted.world)):
        tell(f"The context is {counted(given, 'frame')}. This model does better with {needed}.")
    return given


def _horizons(
    data: Trajectories, lengths: Int[np.ndarray, " episode"], context: int, wanted: int | None
) -> Int[np.ndarray, " episode"]:
    """Frames to forecast in each episode: 0 where it has too few to start from."""
    if wanted is None:
        horizons = np.maximum(lengths - context, 0)
    else:
        horizons = np.where(lengths >= context, wanted, 0)
    if not horizons.any():
        extend = ", or a --horizon to forecast past the end" if lengths.max() == context else ""
        raise DataError(
            f"The longest episode has {counted(int(lengths.max()), 'frame')}, which is too few for "
            f"a context of {context}. Give a shorter --context{extend}."
        )
    if len(data) * (context + int(horizons.max())) * len(data.schema.observations) > _MOST_VALUES:
        raise SettingError(
            f"That forecast has over {_MOST_VALUES:,} values. "
            "Give a shorter --horizon, or fewer episodes at a time."
        )
    for episode, horizon in zip(data.episodes, horizons, strict=True):
        if horizon and np.isnan(episode.observations[:context]).all():
            raise DataError(
                f"The first {counted(context, 'frame')} of {episode.file} are blank, so there is "
                "nothing to forecast from. Give a longer --context, or other --rows."
            )
    if short := int((horizons == 0).sum()):
        tell(f"Too short to forecast, and left as given: {counted(short, 'episode')}.")
    return horizons


def outlined(
    fitted: Fitted,
    data: Trajectories,
    context: int,
    horizons: Int[np.ndarray, " episode"],
    environments: list[str],
    closed_loop: bool,
    dictated: Collection[str] = (),
) -> Outline:
    """Settles who chooses the actions, other than those that are `dictated`."""
    names, ends = [name for name in data.schema.actions if name not in dictated], context + horizons
    steered = [action for action in fitted.driven if data.schema.actions[action] in names]
    driven = [data.schema.actions[action] for action in steered]
    if closed_loop and not fitted.driven:
        raise SettingError(
            "No action followed the state in the data that the model was fitted on, so there is "
            "no controller for --closed-loop. Leave it out."
        )
    recorded = np.array([len(e) if e.commanded is None else e.commanded for e in data.episodes])
    # The last frame's action leads nowhere, so its absence is no reason to speak.
    short = int(((recorded < ends - 1) & (horizons > 0)).sum())
    if names and short:
        tell(f"The horizon passes the end of the recorded actions in {counted(short, 'episode')}.")
    if driven and (short or closed_loop):
        tell(f"The learned controller chooses {listing(driven)}.")
    if short and (held := [name for name in names if name not in driven]):
        tell(f"The last action is held from there for {listing(held)}.")
    first = np.minimum(recorded, context) if closed_loop else recorded
    chosen = np.where((first < ends - 1) & bool(driven) & (horizons > 0), first, ends)
    series = fitted.series(data, environments)
    return Outline(context, horizons, environments, series, chosen, steered)


def _forecasts(
    outline: Outline, forecaster: Forecaster
) -> Iterator[
    tuple[int, Float[np.ndarray, "horizon observation"], Float[np.ndarray, "time action"]]
]:
    context, horizons, _, series, chosen, driven = outline
    # Horizons within a factor of four share a shape, and so a compilation.
    groups = defaultdict(list)
    for index in np.flatnonzero(horizons):
        groups[int(horizons[index]).bit_length() // 2].append(index)
    for members in groups.values():
        cases = openings([series[i] for i in members], context, int(horizons[members].max()))
        for actions, index in zip(cases.actions, members, strict=True):
            if chosen[index] < context + horizons[index]:
                actions[chosen[index] :, driven] = np.nan
        for index, path, actions in zip(members, *forecaster(cases, members), strict=True):
            yield index, path[: horizons[index]], actions[: context + horizons[index]]


def _as_recorded(
    episode: Episode,
    values: Float[np.ndarray, "time observation"],
    actions: Float[np.ndarray, "time action"],
    environment: str,
) -> Episode:
    return Episode(values, actions, environment, episode.file, np.arange(len(values)))


def _times(episode: Episode, length: int, step: float | None) -> Float[np.ndarray, " time"]:
    if episode.times is None or step is None:
        return np.arange(length) * (step or 1.0)
    beyond = episode.times[-1] + step * np.arange(1, length - len(episode) + 1)
    return np.concatenate([episode.times[:length], beyond])
