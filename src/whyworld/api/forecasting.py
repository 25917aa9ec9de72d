"""Forecasts from the first frames of each episode and its actions, with intervals."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float, Int

from whyworld.analysis.cases import stops
from whyworld.analysis.episodes import ForecastTask, forecast_episodes, undated_widths
from whyworld.analysis.forecasts import Intervention
from whyworld.analysis.intervals import Intervals
from whyworld.analysis.widening import widening
from whyworld.api.arguments import Span, frames
from whyworld.api.environments import environments_of, forecast_environments
from whyworld.api.fitted import Fitted
from whyworld.api.results.prediction import Prediction
from whyworld.core.errors import DataError, SettingError
from whyworld.core.memory import usable_bytes
from whyworld.data.long.stretches import Piece, taken
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.data.windows import Series
from whyworld.formats.arrays.format import padded
from whyworld.models.inference import context_needed
from whyworld.report.text import caution, counted, listing, tell

# A forecast and its table were measured to hold up to eight doubles for each value at once. As much
# again is left for writing the table, and for whatever else the machine runs.
_BYTES_PER_VALUE = 2 * 8 * 8


def predict(
    fitted: Fitted,
    data: Trajectories,
    context: Span | None,
    horizon: Span | None,
    environment: str | None,
    closed_loop: bool,
) -> Prediction:
    """Return a plain forecast of each episode, from its first frames and its actions."""
    given, horizons = context_and_horizons(fitted, data, context, horizon)
    data = first_frames(data, given + horizons)
    environments = forecast_environments(fitted, data, environment, given)
    task = forecast_task(fitted, data, given, horizons, environments, closed_loop)
    return prediction_of(fitted, data, task)


def context_and_horizons(
    fitted: Fitted, data: Trajectories, context: Span | None, horizon: Span | None
) -> tuple[int, Int[np.ndarray, " episode"]]:
    """Return the context and each episode's horizon, in frames."""
    lengths = np.array([len(episode) for episode in data.episodes])
    wanted = None if horizon is None else frames("horizon", horizon, fitted.manifest.data.step)
    given = choose_context(fitted, context, int(lengths.max()) - (wanted is None))
    _check_memory(fitted, len(data), int(lengths.max()) if wanted is None else given + wanted)
    return given, _horizons(data, lengths, given, wanted)


def first_frames(data: Trajectories, counts: Int[np.ndarray, " episode"]) -> Trajectories:
    """Return up to so many frames of each episode, so that the rest of a long log stays on disk."""
    ends = np.minimum(counts, [len(episode) for episode in data.episodes]).tolist()
    return taken(data, (Piece(episode, 0, stop) for episode, stop in enumerate(ends)))


def _check_memory(fitted: Fitted, episodes: int, length: int) -> None:
    """Refuse a forecast of so many episodes, all padded to this length, if it cannot fit."""
    width = max(len(fitted.manifest.observation_scaling.centre), len(fitted.manifest.names))
    # A frame's time takes the room of one more value.
    per_frame = _BYTES_PER_VALUE * episodes * (width + len(fitted.manifest.data.actions) + 1)
    if length * per_frame > (usable := usable_bytes()):
        raise SettingError(
            f"A forecast to frame {length:,} of {counted(episodes, 'episode')} does not fit in the "
            f"{usable / 2**30:.1f} GiB of free memory, which hold about {usable // per_frame:,} "
            "frames of each. Give a shorter --horizon, or fewer episodes at a time."
        )


def prediction_of(
    fitted: Fitted,
    data: Trajectories,
    task: ForecastTask,
    intervention: Intervention | None = None,
    recordings: Sequence[Series] | None = None,
) -> Prediction:
    """Run the task's forecasts, and return them with intervals, in the user's names and units."""
    schema, scaling = fitted.manifest.data, fitted.manifest.observation_scaling
    given, horizons, series, handover, driven = task
    environments = [schema.environments[episode.environment] for episode in series]
    values = [episode.observations[:given] for episode in data.episodes]
    widths = [np.zeros(frames_given.shape) for frames_given in values]
    actions = [episode.actions[:given] for episode in data.episodes]
    factors = _widening(fitted, data, task)
    # A counterfactual keeps the recording's own noise, and the calendar with it.
    undated = {} if recordings else undated_widths(fitted.world, task, intervention)
    if undated:
        caution(
            "The model follows the calendar, and the data has no dates. So the forecast is for an "
            "average date, with wider intervals. Give the data a column of dates."
        )
    for index, forecast, done in forecast_episodes(fitted.world, task, intervention, recordings):
        intervals = intervals_of(fitted, closed_loop=handover[index] < len(done))
        width = intervals.half_widths(series[index].environment, len(forecast), factors[index])
        width = np.hypot(width, undated.get(index, 0))
        values[index] = np.concatenate([values[index], schema.wrapped(scaling.restore(forecast))])
        actions[index] = data.episodes[index].actions.take(range(len(done)), 0, mode="clip")
        steered = np.s_[handover[index] :, driven]
        actions[index][steered] = fitted.manifest.action_scaling.restore(done)[steered]
        widths[index] = np.concatenate([widths[index], width * np.array(scaling.spread)])
    times = [_times(e, len(v), schema.step) for e, v in zip(data.episodes, values, strict=True)]
    episodes = tuple(map(_as_recorded, data.episodes, values, actions, environments))
    centre = padded(values)
    lower, upper = bounds(fitted, centre, padded(widths), np.array([e.environment for e in series]))
    return Prediction(
        observations=centre,
        lower=lower,
        upper=upper,
        time=padded(times),
        length=np.array([len(path) for path in values]),
        context=given,
        names=list(schema.observations),
        files=[episode.file for episode in data.episodes],
        environments=environments,
        closed_loop=[schema.actions[a] for a in driven if (handover < given + horizons).any()],
        _recordings=Trajectories(episodes, data.schema),
        _given=data,
    )


def _widening(
    fitted: Fitted, data: Trajectories, task: ForecastTask
) -> Float[np.ndarray, "episode observation"]:
    """Judge each context where it was recorded, whichever environment is asked about."""
    names = environments_of(fitted, data, None, task.context)
    contexts = [
        episode.cut(0, task.context)._replace(environment=fitted.manifest.data.environment_index(n))
        for episode, n in zip(task.series, names, strict=True)
    ]
    return widening(fitted.world, fitted.intervals, contexts)


def intervals_of(fitted: Fitted, *, closed_loop: bool) -> Intervals:
    """Return the intervals of forecasts in which the controller acts, or of the others."""
    return fitted.loop.intervals if closed_loop and fitted.loop else fitted.intervals


def bounds(
    fitted: Fitted,
    centre: Float[np.ndarray, "*batch time observation"],
    half_width: Float[np.ndarray, "*batch time observation"],
    environments: Int[np.ndarray, "*batch"],
) -> tuple[
    Float[np.ndarray, "*batch time observation"], Float[np.ndarray, "*batch time observation"]
]:
    """Return the ends of intervals in the user's units, within the limits of each column."""
    lower, upper = centre - half_width, centre + half_width
    limits = stops(fitted.world, environments)
    if fitted.manifest.variables != "columns" or limits is None:
        return lower, upper
    lowest, highest = fitted.manifest.observation_scaling.restore(limits)
    return np.minimum(lower.clip(lowest), centre), np.maximum(upper.clip(max=highest), centre)


def choose_context(fitted: Fitted, context: Span | None, room: int) -> int:
    """Return the user's context, or else what the model needs, as far as there is `room`."""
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
    """Return the frames to forecast in each episode: 0 where it has too few to start from."""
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
    for episode, horizon in zip(data.episodes, horizons, strict=True):
        if horizon and np.isnan(episode.observations[:context]).all():
            raise DataError(
                f"The first {counted(context, 'frame')} of {episode.file} are blank, so there is "
                "nothing to forecast from. Give a longer --context, or other --rows."
            )
    if short := int((horizons == 0).sum()):
        tell(f"Too short to forecast, and left as given: {counted(short, 'episode')}.")
    return horizons


def forecast_task(
    fitted: Fitted,
    data: Trajectories,
    context: int,
    horizons: Int[np.ndarray, " episode"],
    environments: list[str],
    closed_loop: bool,
    dictated: Collection[str] = (),
) -> ForecastTask:
    """Return what to forecast, having settled who chooses the actions that are not `dictated`."""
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
    handover = np.where((first < ends - 1) & bool(driven) & (horizons > 0), first, ends)
    series = fitted.series(data, environments)
    return ForecastTask(context, horizons, series, handover, steered)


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
