"""Recordings of images as their principal components, and forecasts as images again."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from whyworld.data.arrays import padded
from whyworld.data.columns import numbered
from whyworld.data.trajectories import Trajectories
from whyworld.models.projection import Projection
from whyworld.spec.errors import DataError, SettingError
from whyworld.spec.progress import bar, showing

if TYPE_CHECKING:
    from whyworld.api.prediction import Prediction

_MOST_BYTES = 2 * 2**30
_FRAMES_WORTH_A_BAR = 20_000


def find_projection(data: Trajectories, seed: int) -> Projection:
    projection = Projection.of([episode.observations for episode in data.episodes], seed)
    if not projection.components.size:
        raise DataError(
            "All frames are alike, so there is nothing to learn. Give other recordings."
        )
    return projection


def projected(projection: Projection | None, data: Trajectories) -> Trajectories:
    if projection is None:
        return data
    episodes = []
    with showing(data.frames > _FRAMES_WORTH_A_BAR), bar("Reading frames", data.frames) as advance:
        for episode in data.episodes:
            episodes.append(replace(episode, observations=projection.look(episode.observations)))
            advance(len(episode))
    names = numbered("component", projection.components.shape[1])
    schema = data.schema.model_copy(update={"observations": names, "image": None})
    return replace(data, episodes=tuple(episodes), schema=schema)


def drawn(projection: Projection, forecast: "Prediction", data: Trajectories) -> "Prediction":
    """A forecast of components as one of images, after the frames that `data` gave."""
    if np.prod([*forecast.observations.shape[:2], *projection.shape], dtype=float) > _MOST_BYTES:
        raise SettingError(
            f"That forecast has over {_MOST_BYTES // 2**30} GiB of frames. "
            "Give a shorter --horizon, or fewer episodes at a time."
        )
    episodes, given = [], slice(forecast.context)
    for own, recorded in zip(forecast._recordings.episodes, data.episodes, strict=True):
        frames = projection.draw(own.observations)
        frames[given] = recorded.observations[given]
        episodes.append(replace(own, observations=frames))
    return replace(
        forecast,
        observations=padded([episode.observations for episode in episodes]),
        lower=None,
        upper=None,
        _recordings=Trajectories(tuple(episodes), data.schema),
    )
