"""How much harder to forecast a recording is than those on which the intervals were measured."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from jaxtyping import Float

from whyworld.analysis.cases import model_forecast, openings
from whyworld.analysis.intervals import COVERAGE, Intervals
from whyworld.data.windows import Series
from whyworld.models.inference import context_needed
from whyworld.models.world_model import WorldModel

# Each costs a forecast, and more would mostly repeat each other's errors.
_STARTS = 4
# With fewer frames to check, one unlucky step would widen a whole forecast.
_FEWEST_FRAMES = 10
# A half-width, over the mean size of the Gaussian errors that it is right for.
_WIDTH_PER_ERROR = NormalDist().inv_cdf((1 + COVERAGE) / 2) * float(np.sqrt(np.pi / 2))


def widening(
    model: WorldModel, intervals: Intervals, contexts: Sequence[Series]
) -> Float[np.ndarray, "context observation"]:
    """Return the factor, of at least 1, that the intervals would have needed within each context.

    Conformal intervals take new runs to be like the old. A context shows where that is untrue, so
    its later frames are forecast from its earlier ones. Each is in the environment that made it.
    """
    factors, lead = np.ones((len(contexts), intervals.widths.shape[-1])), context_needed(model)
    by_horizon = defaultdict(list)
    for at, context in enumerate(contexts if intervals.adaptive else ()):
        by_horizon[min(len(context.values) - lead, int(intervals.horizons[-1]))].append(at)
    for horizon, members in by_horizon.items():
        if horizon >= _FEWEST_FRAMES:
            ratios = _ratios(model, intervals, [contexts[at] for at in members], lead, horizon)
            sizes = np.ma.masked_invalid(ratios).mean(axis=1).filled(0)
            factors[members] = np.maximum(_WIDTH_PER_ERROR * sizes, 1)
    return factors


def _ratios(
    model: WorldModel, intervals: Intervals, contexts: Sequence[Series], lead: int, horizon: int
) -> Float[np.ndarray, "context error observation"]:
    """Return the errors of forecasts up to each context's end, over their half-widths."""
    lengths = horizon - horizon * np.arange(_STARTS) // _STARTS
    tails = [
        whole.cut(len(whole.values) - lead - n) for whole in contexts for n in lengths.tolist()
    ]
    frames = model_forecast(model, openings(tails, lead, horizon)).frames
    widths = {at: intervals.half_widths(at, horizon) for at in {t.environment for t in tails}}
    ratios = np.full(frames.shape, np.nan)
    for own, path, (values, _, environment, *_) in zip(ratios, frames, tails, strict=True):
        # A column that was not recorded at the start has no forecast to speak of.
        actual = np.where(np.isfinite(values[:lead]).any(axis=0), values[lead:], np.nan)
        rows = slice(len(actual))
        own[rows] = np.abs(path[rows] - actual) / (widths[environment][rows] + 1e-12)
    return ratios.reshape(len(contexts), -1, frames.shape[-1])
