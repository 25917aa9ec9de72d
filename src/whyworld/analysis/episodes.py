"""Forecasts of whole episodes, each from its first frames and to a horizon of its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.analysis.cases import model_forecast, openings
from whyworld.analysis.forecasts import Intervention
from whyworld.analysis.intervals import COVERAGE
from whyworld.data.windows import Series
from whyworld.models.world_model import WorldModel

# Steps of 15.2 days go once round the year, and fall on all weekdays and 24 different hours.
_DATES = np.arange(24) * (15 + 5 / 24)


class ForecastTask(NamedTuple):
    """A forecast task says how far each episode is forecast, and who chooses its actions."""

    context: int
    horizons: Int[np.ndarray, " episode"]
    series: list[Series]
    """Each in the environment that it is forecast as."""
    handover: Int[np.ndarray, " episode"]
    """The first frame whose actions are the controller's, or one past the end."""
    driven: list[int]
    """The actions that it chooses from there."""


def forecast_episodes(
    model: WorldModel,
    task: ForecastTask,
    intervention: Intervention | None,
    recordings: Sequence[Series] | None,
) -> Iterator[tuple[int, Float[np.ndarray, "horizon observation"], Float[np.ndarray, "_ action"]]]:
    """Yield the index, forecast and actions of each episode that has a horizon.

    With `recordings`, each in the environment where it was made, they are counterfactuals.
    """
    context, horizons, series, handover, driven = task
    # Horizons within a factor of four share a shape, and so a compilation.
    groups = defaultdict(list)
    for index in np.flatnonzero(horizons):
        groups[int(horizons[index]).bit_length() // 2].append(index)
    for members in groups.values():
        cases = openings(
            [series[index] for index in members], context, int(horizons[members].max())
        )
        for actions, index in zip(cases.actions, members, strict=True):
            if handover[index] < context + horizons[index]:
                actions[handover[index] :, driven] = np.nan
        factual = recordings and [recordings[index] for index in members]
        found = model_forecast(model, cases, intervention, factual)
        for index, path, actions in zip(members, *found, strict=True):
            yield index, path[: horizons[index]], actions[: context + horizons[index]]


def undated_widths(
    model: WorldModel, task: ForecastTask, intervention: Intervention | None
) -> dict[int, Float[np.ndarray, "horizon observation"]]:
    """Return, for each episode without dates, how far the calendar may move its forecast."""
    calendar = model.prior.structure().calendar
    undated = task._replace(horizons=task.horizons * np.isnan([one.start for one in task.series]))
    if calendar is None or not undated.horizons.any():
        return {}
    paths = defaultdict(list)
    for start in (np.nan, *_DATES / calendar.frame):
        dated = undated._replace(series=[one._replace(start=start) for one in task.series])
        for index, path, _ in forecast_episodes(model, dated, intervention, None):
            paths[int(index)].append(path)
    return {
        index: np.quantile(np.abs(np.subtract(dated, plain)), COVERAGE, axis=0)
        for index, (plain, *dated) in paths.items()
    }
