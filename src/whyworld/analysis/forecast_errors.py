"""Forecast errors from many start points, beside those of two baselines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.analysis.cases import cut_cases, model_forecast, persistence
from whyworld.analysis.ridge import Ridge, ridge_forecasts
from whyworld.analysis.scores.forecasts import column_errors, spreads
from whyworld.core.kinds import shortest, whole_turns
from whyworld.data.windows import Series
from whyworld.models.inference import variable_periods
from whyworld.models.world_model import WorldModel

_MOST_STARTS = 2_048


class Errors(NamedTuple):
    """These errors are RMSEs in each column's standard deviations, or NaN where there is none."""

    starts: int
    model: Float[np.ndarray, " observation"]
    ridge: Float[np.ndarray, " observation"]
    persistence: Float[np.ndarray, " observation"]


def forecast_errors(
    model: WorldModel,
    ridges: Sequence[Ridge],
    series: Sequence[Series],
    context: int,
    horizon: int,
    most: int = _MOST_STARTS,
) -> Errors:
    """Return the errors of the model and both baselines, `horizon` frames after the context."""
    cases, future = cut_cases(series, context, horizon, most=most)
    periods = variable_periods(model)
    spread = spreads(shortest(np.concatenate([episode.values for episode in series]), periods))

    def score(forecast: Float[np.ndarray, "case horizon observation"]) -> np.ndarray:
        last, actual = forecast[:, -1], future[:, -1]
        if periods is not None:
            last = last - whole_turns(np.nan_to_num(last - actual), periods)
        return column_errors(last, actual) / spread

    return Errors(
        len(future),
        score(model_forecast(model, cases).frames),
        min(map(score, ridge_forecasts(ridges, cases)), key=np.nansum),
        score(persistence(cases)),
    )
