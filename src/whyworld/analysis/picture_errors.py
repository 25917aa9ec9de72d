"""Forecasts of images, scored in pixels and by VCD's hits at 5, beside two baselines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyworld.analysis.cases import case_starts, cases_at, model_forecast, persistence
from whyworld.analysis.ridge import Ridge
from whyworld.analysis.scores.forecasts import hits, pixel_error
from whyworld.core.scaling import Scaling
from whyworld.data.windows import Series
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames
from whyworld.models.world_model import WorldModel

_MOST_STARTS = 400
_MOST_CELLS = 100_000_000


class PictureErrors(NamedTuple):
    """Picture errors are the scores of image forecasts at one horizon, by forecaster."""

    starts: int
    errors: dict[str, float]
    """RMSE, in the standard deviation of all pixels together."""
    hits: dict[str, float]


def picture_errors(
    model: WorldModel,
    ridge: Ridge,
    image_codec: AbstractImageCodec,
    scaling: Scaling,
    series: Sequence[Series],
    frames: Sequence[Frames],
    context: int,
    horizon: int,
    most: int = _MOST_STARTS,
) -> PictureErrors:
    """Return the scores exactly `horizon` frames after the context.

    `series` is what the image codec made of `frames`.
    """
    most = min(most, max(_MOST_CELLS // frames[0][0].size, 16))
    starts = case_starts(series, context, horizon, most=most)
    if not len(starts):
        return PictureErrors(0, {}, {})
    cases, future = cases_at(series, starts, context, horizon)
    every = [(clip, time) for clip in frames for time in range(len(clip))]
    last, actual = (
        np.stack([clip[time] for clip, time in (every[start + ahead - 1] for start in starts)])
        for ahead in (context, context + horizon)
    )
    forecasts = {
        "model": model_forecast(model, cases).frames[:, -1],
        "ridge": ridge.forecast(cases)[:, -1],
        "persistence": persistence(cases)[:, -1],
    }
    true = model.codec.encode_frames(future[:, -1])
    errors, found = {}, {}
    for name, values in forecasts.items():
        asked = scaling.restore(values), last, np.array([horizon])
        drawn = last if name == "persistence" else image_codec.decode_after(*asked)
        errors[name] = pixel_error(drawn, actual)
        found[name] = hits(model.codec.encode_frames(values), true)
    return PictureErrors(len(starts), errors, found)
