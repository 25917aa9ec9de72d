"""Forecast intervals, from the errors that the model made on data it was not fitted to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from whyworld.analysis.cases import cut_cases, model_forecast
from whyworld.data.split import typical_length
from whyworld.data.windows import Series
from whyworld.models.inference import context_needed
from whyworld.models.trees import Part
from whyworld.models.world_model import WorldModel

COVERAGE = 0.9
_CASES = 256
_FEWEST_CASES = 10
_KNOTS = 24
_BLOCKS = 8
_FLATTERY = 1.1
_MOST_FOR_FEW = 0.03
_HIGHEST_LEVEL = 0.96
_LONGEST_HORIZON = 500
# The 90% bound on the distance between two unrelated standard normal values.
_UNINFORMED_WIDTH = 1.645 * 2**0.5


class Intervals(Part):
    """Intervals are half-widths in standard units, which never shrink as the horizon grows."""

    horizons: Int[np.ndarray, " knot"]
    widths: Float[np.ndarray, "environment knot observation"]
    closed_loop: bool = False
    """Whether they are of forecasts whose actions the controller chooses."""
    adaptive: bool = False
    """Whether a forecast's context may widen them. Files before format 4 keep their answers."""

    def half_widths(
        self, environment: int, horizon: int, widening: Float[np.ndarray, " observation"] | int = 1
    ) -> Float[np.ndarray, "horizon observation"]:
        """Return the half-widths for each frame up to `horizon`.

        Past what was measured, they grow in proportion until the forecast says nothing.
        """
        ahead = np.arange(1, horizon + 1)
        widths = self.widths[environment]
        measured = np.stack(
            [np.interp(ahead, self.horizons, column) for column in widths.T], axis=1
        )
        grown = widening * measured * np.maximum(ahead / self.horizons[-1], 1)[:, None]
        return np.minimum(grown, np.maximum(widths[-1], _UNINFORMED_WIDTH))

    def extend(self, model: WorldModel, series: Sequence[Series]) -> "Intervals":
        """Return the intervals with one more environment, measured on these series.

        The model was adapted on these very series, so its errors there flatter it. They may widen
        the reference's intervals, and never narrow them.
        """
        widths = self.widths[0]
        context, horizon = _extent(model, series, int(self.horizons[-1]))
        reached = self.horizons[self.horizons <= horizon]
        if (measured := _measure(model, series, context, reached, self.closed_loop)) is not None:
            widths = np.fmax(widths, measured.take(range(len(widths)), axis=0, mode="clip"))
        return replace(self, widths=np.concatenate([self.widths, widths[None]]))

    def blended(self, environments: Sequence[int]) -> "Intervals":
        """Return the intervals with one more environment, which has the widest of these."""
        widest = self.widths[list(environments)].max(axis=0, keepdims=True)
        return replace(self, widths=np.concatenate([self.widths, widest]))


def fit_intervals(
    model: WorldModel,
    training: Sequence[Series],
    held_out: Sequence[Series],
    environments: int,
    timescale: int,
    *,
    closed_loop: bool = False,
) -> Intervals:
    """Return conformal intervals, from the larger of the errors on held-out and on fitted data.

    A few held-out stretches may all be calm ones, while the fitted data shows every kind of motion
    but flatters the model.
    """
    context, horizon = _extent(model, held_out or training, min(4 * timescale, _LONGEST_HORIZON))
    horizons = np.unique(np.geomspace(1, horizon, _KNOTS).round().astype(np.int64))
    widths = np.full((environments, len(horizons), training[0].values.shape[1]), np.nan)
    for environment in range(environments):
        for source in (held_out, training):
            series = [episode for episode in source if episode.environment == environment]
            if (
                series
                and (measured := _measure(model, series, context, horizons, closed_loop))
                is not None
            ):
                measured = measured * (_FLATTERY if source is training else 1)
                widths[environment] = np.fmax(widths[environment], measured)
    widths = np.where(np.isnan(widths), np.fmax.reduce(widths, axis=0), widths)
    widths = np.where(np.isfinite(widths), widths, _UNINFORMED_WIDTH)
    return Intervals(horizons, np.maximum.accumulate(widths, axis=1), closed_loop, adaptive=True)


def _extent(model: WorldModel, series: Sequence[Series], longest: int) -> tuple[int, int]:
    """Return a context and a horizon that leave room for many starts."""
    length = typical_length(series)
    context = max(min(context_needed(model), length // 2), 1)
    return context, max(min(longest, 2 * (length - context) // 3), 1)


def _measure(
    model: WorldModel,
    series: Sequence[Series],
    context: int,
    horizons: Int[np.ndarray, " knot"],
    closed_loop: bool,
) -> Float[np.ndarray, "knot observation"] | None:
    cases, future = cut_cases(series, context, int(horizons[-1]), most=_CASES)
    if len(future) < _FEWEST_CASES:
        return None
    if closed_loop and model.policy is not None:
        cases = cases.without_future(model.policy.driven)
    errors = np.abs(model_forecast(model, cases).frames - future)[:, horizons - 1]
    errors[:, np.isnan(errors).all(axis=0)] = _UNINFORMED_WIDTH
    # Of n independent errors, one more stays below the kth with a chance of k / (n + 1).
    independent = sum(len(episode.values) for episode in series) / (context + horizons)
    margin = np.minimum(COVERAGE / independent, _MOST_FOR_FEW) + _unevenness(errors)
    levels = np.minimum(COVERAGE + margin, _HIGHEST_LEVEL)
    widths = [np.nanquantile(errors[:, knot], level, axis=0) for knot, level in enumerate(levels)]
    return np.maximum.accumulate(widths, axis=0)


def _unevenness(errors: Float[np.ndarray, "case knot observation"]) -> Float[np.ndarray, " knot"]:
    """Return the coverage's standard error from some stretches being harder than others."""
    outside = errors > np.nanquantile(errors, COVERAGE, axis=0)
    shares = np.array([block.mean(axis=0) for block in np.array_split(outside, _BLOCKS)])
    by_chance = COVERAGE * (1 - COVERAGE) * _BLOCKS / len(errors)
    return np.sqrt(np.maximum(shares.var(axis=0, ddof=1).mean(axis=1) - by_chance, 0) / _BLOCKS)
