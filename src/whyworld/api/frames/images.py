"""Recordings of images as a lens sees them."""

from dataclasses import replace

from whyworld.core.progress import bar, showing
from whyworld.data.trajectories import Trajectories
from whyworld.models.codecs.images.codec import AbstractImageCodec

_FRAMES_WORTH_A_BAR = 20_000


def encode_images(image_codec: AbstractImageCodec | None, data: Trajectories) -> Trajectories:
    if image_codec is None:
        return data
    episodes, seen = [], image_codec.encode_each(episode.observations for episode in data.episodes)
    with showing(data.frames > _FRAMES_WORTH_A_BAR), bar("Reading frames", data.frames) as advance:
        for episode, values in zip(data.episodes, seen, strict=True):
            episodes.append(replace(episode, observations=values))
            advance(len(episode))
    schema = data.schema.model_copy(update={"observations": image_codec.names, "image": None})
    return replace(data, episodes=tuple(episodes), schema=schema)
