"""Forecasting problems cut from recordings, and a world model's answers to them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.analysis.forecasts import Forecast, Intervention, counterfactual, forecast
from whyworld.data.clock import filled
from whyworld.data.windows import Series
from whyworld.models.padding import padded_size
from whyworld.models.world_model import WorldModel

_BATCH = 256
_MOST_VALUES = 10_000_000


class Cases(NamedTuple):
    """Cases are forecasting problems: all that a forecaster may see, without what happened next."""

    context: Float[np.ndarray, "case context observation"]
    actions: Float[np.ndarray, "case context+horizon action"]
    environments: Int[np.ndarray, " case"]
    dates: Float[np.ndarray, " case"]
    """The `Series.start` of each."""

    @property
    def horizon(self) -> int:
        return self.actions.shape[1] - self.context.shape[1]

    def without_future(self, hidden: Bool[np.ndarray, " action"]) -> Self:
        """Return the same cases with these actions unknown after the context."""
        actions = self.actions.copy()
        actions[:, self.context.shape[1] :, hidden] = np.nan
        return self._replace(actions=actions)

    def take(self, chosen: np.ndarray) -> Self:
        """Return the cases at these indices, or under this mask."""
        return type(self)(*(part[chosen] for part in self))


Forecaster = Callable[[Cases], Float[np.ndarray, "case horizon observation"]]


def cut_cases(
    series: Sequence[Series], context: int, horizon: int, *, most: int
) -> tuple[Cases, Float[np.ndarray, "case horizon observation"]]:
    """Return up to `most` cases from all over the series, and what happened in each."""
    return cases_at(series, case_starts(series, context, horizon, most=most), context, horizon)


def case_starts(
    series: Sequence[Series], context: int, horizon: int, *, most: int
) -> Int[np.ndarray, " case"]:
    """Return where cases may start, as rows of all the series in turn.

    No case crosses an episode's end, so there may be none.
    """
    values = np.concatenate([episode.values for episode in series])
    sizes = [len(episode.values) for episode in series]
    ends = np.repeat(np.cumsum(sizes), sizes)
    length = context + horizon
    starts = np.flatnonzero(np.arange(len(values)) + length <= ends)
    # Nothing can be forecast from inside a gap.
    starts = starts[np.isfinite(values[starts + context - 1]).any(axis=1)]
    most = min(most, max(_MOST_VALUES // (length * values.shape[1]), 16))
    if len(starts) > most:
        # At random, since evenly spaced starts could fall in step with a periodic system.
        starts = np.sort(np.random.default_rng(0).choice(starts, most, replace=False))
    return starts


def cases_at(
    series: Sequence[Series], starts: Int[np.ndarray, " case"], context: int, horizon: int
) -> tuple[Cases, Float[np.ndarray, "case horizon observation"]]:
    """Return the cases that start at these rows, and what happened in each."""
    values = np.concatenate([episode.values for episode in series])
    actions = np.concatenate([episode.actions for episode in series])
    sizes = [len(episode.values) for episode in series]
    rows = starts[:, None] + np.arange(context + horizon)
    environments = np.repeat([episode.environment for episode in series], sizes)[starts]
    firsts = np.array([episode.start for episode in series]) - (np.cumsum(sizes) - sizes)
    dates = np.repeat(firsts, sizes)[starts] + starts
    cases = Cases(values[rows[:, :context]], actions[rows], environments, dates)
    return cases, values[rows[:, context:]]


def openings(series: Sequence[Series], context: int, horizon: int) -> Cases:
    """Return one case from the start of each series. Past its end, the last action is held."""
    frames = np.arange(context + horizon)
    return Cases(
        np.stack([episode.values[:context] for episode in series]),
        np.stack([episode.actions.take(frames, axis=0, mode="clip") for episode in series]),
        np.array([episode.environment for episode in series]),
        np.array([episode.start for episode in series]),
    )


def model_forecast(
    model: WorldModel,
    cases: Cases,
    intervention: Intervention | None = None,
    recordings: Sequence[Series] | None = None,
) -> Forecast:
    """Return the model's forecast of each case, or with its recording a counterfactual."""
    given, horizon = cases.context.shape[1], cases.horizon
    if intervention is not None:
        intervention = intervention._replace(values=intervention.values[:horizon])
    # A counterfactual keeps its recording exactly, wherever the intervention does not reach.
    dtype = np.float32 if recordings is None else np.float64
    frames = np.empty((len(cases.context), horizon, cases.context.shape[2]), dtype)
    actions, groups = cases.actions.copy(), defaultdict(list)
    for index, environment in enumerate(cases.environments.tolist()):
        groups[environment, recordings and recordings[index].environment].append(index)
    # Batches of one size share a compilation.
    size = padded_size(max(map(len, groups.values()), default=1), _BATCH)
    is_on_host = model.prior.structure().equations is not None
    for (environment, origin), members in groups.items():
        for chosen in np.split(np.array(members), range(size, len(members), size)):
            batch = chosen if is_on_host else np.resize(chosen, size)
            context, planned, _, dates = cases.take(batch)
            asked = model, model.scenario(environment), context, planned, intervention
            if recordings is None:
                found = forecast(*asked, dates)
            else:
                factual = _as_happened([recordings[index] for index in batch], given, horizon)
                found = counterfactual(*asked, factual, model.scenario(origin), dates)
            frames[chosen], actions[chosen] = (part[: len(chosen)] for part in found)
    if model.pool is None or recordings is not None:
        return Forecast(frames, actions)
    plain = Forecast(frames, actions)
    if intervention is not None:
        plain = model_forecast(replace(model, pool=None), cases)
    combined = model.pool.combined(model, cases._replace(actions=plain.actions), plain.frames)
    if (limits := stops(model, cases.environments)) is not None:
        lowest, highest = np.minimum(limits[0], plain.frames), np.maximum(limits[1], plain.frames)
        combined = combined.clip(lowest, highest)
    if intervention is not None:
        # What an intervention changes is for the mechanisms alone to say.
        is_set = ~np.isnan(intervention.values[:, : frames.shape[-1]])
        combined = np.where(is_set, frames, combined + (frames - plain.frames))
    return Forecast(combined.astype(dtype), actions)


def stops(
    model: WorldModel, environments: Int[np.ndarray, "*batch"]
) -> Float[np.ndarray, "2 *batch 1 latent"] | None:
    """Return the limits that no variable was seen to pass, where the prior has any.

    A blend of environments has the widest of all.
    """
    if (equations := model.prior.structure().equations) is None:
        return None
    each = equations.limits_in(np.arange(len(equations.owners))[:, None])
    widest = np.array([each[0].min(axis=0), each[1].max(axis=0)])
    each = np.concatenate([each, widest[:, None]], axis=1)
    return each.take(environments, axis=1, mode="clip")[..., None, :]


def _as_happened(series: Sequence[Series], context: int, horizon: int) -> Forecast:
    """Return what followed the context in each episode, with NaN past its end."""
    frames = np.full((len(series), horizon, series[0].values.shape[1]), np.nan)
    for rows, episode in zip(frames, series, strict=True):
        rows[: len(episode.values) - context] = episode.values[context : context + horizon]
    return Forecast(frames, openings(series, context, horizon).actions)


def persistence(cases: Cases) -> Float[np.ndarray, "case horizon observation"]:
    """Return the persistence forecast, in which nothing moves."""
    last = filled(cases.context)[:, -1:]
    return np.broadcast_to(last, (len(last), cases.horizon, last.shape[2]))
