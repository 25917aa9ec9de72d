"""Forecasts at every distance beside the baselines, and one of them to look at."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.analysis.cases import case_starts, cases_at, model_forecast, persistence
from whyworld.analysis.intervals import Intervals
from whyworld.analysis.ridge import Ridge, ridge_forecasts
from whyworld.analysis.scores.forecasts import column_errors, spreads
from whyworld.analysis.widening import widening
from whyworld.data.windows import Series
from whyworld.models.world_model import WorldModel

_MOST_STARTS = 256


class Outlook(NamedTuple):
    """An outlook is the forecast error at every horizon, and one example, in standard units.

    The keys are `model`, `ridge` and `persistence`.
    """

    starts: int
    errors: dict[str, Float[np.ndarray, " horizon"]]
    """In standard deviations of the data."""
    covered: float
    """The share of what happened that lay within the intervals."""
    episode: int
    frame: int
    """The first that the example forecasts."""
    forecasts: dict[str, Float[np.ndarray, "horizon observation"]]
    half_widths: Float[np.ndarray, "horizon observation"]


def outlook(
    model: WorldModel,
    ridges: Sequence[Ridge],
    intervals: Intervals,
    series: Sequence[Series],
    context: int,
    horizon: int,
    sizes: Float[np.ndarray, " observation"] | None,
) -> Outlook | None:
    """Return the errors of the model and both baselines at every horizon, with an example.

    The example is the case whose error is the median, of the half in which most happens.

    With the `sizes` of columns that share a unit, as an image's do, their errors are pooled. None
    where nothing can be scored.
    """
    starts = case_starts(series, context, horizon, most=_MOST_STARTS)
    cases, future = cases_at(series, starts, context, horizon)
    spread = spreads(np.concatenate([recording.values for recording in series]))
    scored = np.isfinite(future) & np.isfinite(spread)
    if not scored.any():
        return None
    rivals = np.array([*ridge_forecasts(ridges, cases)])
    best = np.argmin([np.nansum(column_errors(rival, future), axis=-1) for rival in rivals], axis=0)
    forecasts = {
        "model": model_forecast(model, cases).frames,
        "ridge": rivals[best, :, range(horizon)].swapaxes(0, 1),
        "persistence": persistence(cases),
    }
    errors, misses, power = {}, {}, 1 if sizes is None else 2
    weights = np.ones(len(spread)) if sizes is None else np.nan_to_num(sizes * spread) ** 2
    for name, forecast in forecasts.items():
        by_column = column_errors(forecast, future) / spread
        known = np.ma.masked_array(by_column**power, np.isnan(by_column))
        errors[name] = np.ma.filled(np.ma.average(known, axis=1, weights=weights), np.nan) ** (
            1 / power
        )
        squares = weights * ((forecast - future) / spread) ** 2
        misses[name] = np.where(scored, squares, 0).sum(axis=(1, 2))
    lively = np.argsort(misses["persistence"])[len(starts) // 2 :]
    typical = lively[np.argsort(misses["model"][lively])[len(lively) // 2]]
    environments = cases.environments.tolist()
    contexts = [*map(Series, cases.context, cases.actions[:, :context], environments, cases.dates)]
    factors = zip(environments, widening(model, intervals, contexts), strict=True)
    widths = np.array([intervals.half_widths(at, horizon, factor) for at, factor in factors])
    firsts = np.cumsum([0, *(len(recording.values) for recording in series)])
    episode = int(np.searchsorted(firsts, starts[typical], side="right") - 1)
    return Outlook(
        len(starts),
        errors,
        float(np.mean((np.abs(forecasts["model"] - future) <= widths)[scored])),
        episode,
        int(starts[typical] - firsts[episode] + context),
        {name: paths[typical] for name, paths in forecasts.items()},
        widths[typical],
    )
