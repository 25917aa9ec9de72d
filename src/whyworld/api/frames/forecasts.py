"""A forecast of an image codec's values, as images again."""

from dataclasses import replace

import numpy as np

from whyworld.api.results.prediction import Prediction
from whyworld.core.errors import SettingError
from whyworld.data.trajectories import Trajectories
from whyworld.formats.arrays.format import padded
from whyworld.models.codecs.images.codec import AbstractImageCodec

_MOST_BYTES = 2 * 2**30


def drawn(image_codec: AbstractImageCodec, forecast: Prediction, data: Trajectories) -> Prediction:
    """Return the forecast as images, starting with the frames that `data` gave."""
    if np.prod([*forecast.observations.shape[:2], *image_codec.shape], dtype=float) > _MOST_BYTES:
        raise SettingError(
            f"That forecast has over {_MOST_BYTES // 2**30} GiB of frames. "
            "Give a shorter --horizon, or fewer episodes at a time."
        )
    episodes, given, measured = [], slice(forecast.context), len(data.schema.measurements)
    for encoded, recorded in zip(forecast._recordings.episodes, data.episodes, strict=True):
        values, frames = encoded.observations, np.array(recorded.observations[given])
        ahead = np.arange(1, len(values) - len(frames) + 1)
        later = image_codec.decode_after(values[len(frames) :], frames[-1:], ahead)
        frames = np.concatenate([frames, later])
        beside = encoded.observations[:, -measured:] if measured else None
        episodes.append(replace(encoded, observations=frames, measurements=beside, picture=None))
    return replace(
        forecast,
        observations=padded([episode.observations for episode in episodes]),
        lower=None,
        upper=None,
        _recordings=Trajectories(tuple(episodes), data.schema),
        _given=data,
        measurements=_last_columns(forecast, data.schema.measurements) if measured else None,
    )


def _last_columns(forecast: Prediction, names: tuple[str, ...]) -> Prediction:
    """Return the forecast of the columns that were measured beside the frames."""
    last = np.s_[..., -len(names) :]

    def narrowed(data: Trajectories) -> Trajectories:
        episodes = (
            replace(e, observations=e.observations[last], picture=None) for e in data.episodes
        )
        schema = data.schema.model_copy(
            update={"observations": names, "codes": (), "layout": "table"}
        )
        return Trajectories(tuple(episodes), schema)

    assert forecast.lower is not None and forecast.upper is not None
    return replace(
        forecast,
        observations=forecast.observations[last],
        lower=forecast.lower[last],
        upper=forecast.upper[last],
        names=list(names),
        _recordings=narrowed(forecast._recordings),
        _given=narrowed(forecast._given),
    )
