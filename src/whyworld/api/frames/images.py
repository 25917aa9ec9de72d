"""Recordings of images as a lens sees them, and forecasts as images again."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from whyworld.data.arrays.format import padded
from whyworld.data.trajectories import Trajectories
from whyworld.models.lens import AbstractLens
from whyworld.spec.errors import SettingError
from whyworld.spec.progress import bar, showing

if TYPE_CHECKING:
    from whyworld.api.results.prediction import Prediction

_MOST_BYTES = 2 * 2**30
_FRAMES_WORTH_A_BAR = 20_000


def seen_through(lens: AbstractLens | None, data: Trajectories) -> Trajectories:
    if lens is None:
        return data
    episodes, seen = [], lens.look_at_each(episode.observations for episode in data.episodes)
    with showing(data.frames > _FRAMES_WORTH_A_BAR), bar("Reading frames", data.frames) as advance:
        for episode, values in zip(data.episodes, seen, strict=True):
            episodes.append(replace(episode, observations=values))
            advance(len(episode))
    schema = data.schema.model_copy(update={"observations": lens.names, "image": None})
    return replace(data, episodes=tuple(episodes), schema=schema)


def drawn(lens: AbstractLens, forecast: "Prediction", data: Trajectories) -> "Prediction":
    """A forecast of a lens's values as one of images, after the frames that `data` gave."""
    if np.prod([*forecast.observations.shape[:2], *lens.shape], dtype=float) > _MOST_BYTES:
        raise SettingError(
            f"That forecast has over {_MOST_BYTES // 2**30} GiB of frames. "
            "Give a shorter --horizon, or fewer episodes at a time."
        )
    episodes, given = [], slice(forecast.context)
    for own, recorded in zip(forecast._recordings.episodes, data.episodes, strict=True):
        frames = lens.draw(own.observations)
        frames[given] = recorded.observations[given]
        episodes.append(replace(own, observations=frames))
    return replace(
        forecast,
        observations=padded([episode.observations for episode in episodes]),
        lower=None,
        upper=None,
        _recordings=Trajectories(tuple(episodes), data.schema),
        _given=data,
    )
