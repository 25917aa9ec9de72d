"""Forecasting problems cut from recordings, and a world model's answers to them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.windows import Series
from whyworld.models.inference import Forecast, forecast
from whyworld.models.world_model import WorldModel

_BATCH = 256
_MOST_VALUES = 10_000_000


class Cases(NamedTuple):
    """All that a forecaster may see. What happened next is kept apart."""

    context: Float[np.ndarray, "case context observation"]
    actions: Float[np.ndarray, "case context+horizon action"]
    environments: Int[np.ndarray, " case"]

    @property
    def horizon(self) -> int:
        return self.actions.shape[1] - self.context.shape[1]

    def without_future(self, hidden: Bool[np.ndarray, " action"]) -> Self:
        """With these actions unknown after the context."""
        actions = self.actions.copy()
        actions[:, self.context.shape[1] :, hidden] = np.nan
        return self._replace(actions=actions)

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(*(part[chosen] for part in self))


Forecaster = Callable[[Cases], Float[np.ndarray, "case horizon observation"]]


def cut_cases(
    series: Sequence[Series], context: int, horizon: int, *, most: int
) -> tuple[Cases, Float[np.ndarray, "case horizon observation"]]:
    """Up to `most` cases from all over the series, and what happened in each."""
    return cases_at(series, case_starts(series, context, horizon, most=most), context, horizon)


def case_starts(
    series: Sequence[Series], context: int, horizon: int, *, most: int
) -> Int[np.ndarray, " case"]:
    """Rows of all the series in turn. None crosses an episode's end, so there may be none."""
    values = np.concatenate([one.values for one in series])
    sizes = [len(one.values) for one in series]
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
    values = np.concatenate([one.values for one in series])
    actions = np.concatenate([one.actions for one in series])
    sizes = [len(one.values) for one in series]
    rows = starts[:, None] + np.arange(context + horizon)
    environments = np.repeat([one.environment for one in series], sizes)[starts]
    return Cases(values[rows[:, :context]], actions[rows], environments), values[rows[:, context:]]


def openings(series: Sequence[Series], context: int, horizon: int) -> Cases:
    """One case from the start of each series. Past its end, the last action is held."""
    frames = np.arange(context + horizon)
    return Cases(
        np.stack([one.values[:context] for one in series]),
        np.stack([one.actions.take(frames, axis=0, mode="clip") for one in series]),
        np.array([one.environment for one in series]),
    )


def model_forecast(model: WorldModel, cases: Cases) -> Forecast:
    """Forecast in batches of one size, so that all environments share one compilation."""
    result = np.empty((len(cases.context), cases.horizon, cases.context.shape[2]), np.float32)
    actions = cases.actions.copy()
    environments, counts = np.unique(cases.environments, return_counts=True)
    size = min(_BATCH, 1 << int(counts.max(initial=1) - 1).bit_length())
    for environment in environments:
        members = np.flatnonzero(cases.environments == environment)
        for chosen in np.split(members, range(size, len(members), size)):
            batch = cases.take(np.resize(chosen, size))
            found = forecast(model, batch.context, batch.actions, int(environment))
            result[chosen], actions[chosen] = (part[: len(chosen)] for part in found)
    return Forecast(result, actions)


def persistence(cases: Cases) -> Float[np.ndarray, "case horizon observation"]:
    """Nothing moves."""
    last = filled(cases.context)[:, -1:]
    return np.broadcast_to(last, (len(last), cases.horizon, last.shape[2]))


def filled(
    values: Float[np.ndarray, "*batch time column"],
) -> Float[np.ndarray, "*batch time column"]:
    """Hold the last value through each gap. Before the first take 0, which is the mean."""
    seen = np.isfinite(values)
    if seen.all():
        return values
    latest = np.maximum.accumulate(seen * np.arange(values.shape[-2])[:, None], axis=-2)
    return np.take_along_axis(np.where(seen, values, 0), latest, axis=-2)


def typical_length(series: Sequence[Series]) -> int:
    """The length of the episode that the median frame lies in, so that scraps do not count."""
    sizes = np.sort([len(one.values) for one in series])
    return int(sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)])
