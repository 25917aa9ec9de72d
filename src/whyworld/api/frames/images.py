"""Recordings of images as the values of an image codec."""

from dataclasses import replace

from whyworld.data.trajectories import Trajectories
from whyworld.methods.images import encode_episodes
from whyworld.models.codecs.images.codec import AbstractImageCodec


def encode_images(image_codec: AbstractImageCodec | None, data: Trajectories) -> Trajectories:
    """Return the data with each image replaced by its codec's values. Tables are left alone."""
    if image_codec is None:
        return data
    codes = encode_episodes(image_codec, [episode.observations for episode in data.episodes])
    episodes = (
        replace(episode, observations=values)
        for episode, values in zip(data.episodes, codes, strict=True)
    )
    schema = data.schema.model_copy(update={"observations": image_codec.names, "image": None})
    return replace(data, episodes=tuple(episodes), schema=schema)
